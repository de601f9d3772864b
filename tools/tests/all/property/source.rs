//! A case as MLIR text.
//!
//! The function takes A, B, C, a bias, a residual, a buffer for narrowed sums, each loop's size, and
//! the step of each operand's window. On tensors it returns C and the narrowed sums.

use std::fmt::Write;

use matrix_compiler::ElementType;

mod linalg;
mod vectors;

use super::{
    case::{Case, Layout, Role, Spelling, Step},
    oracle,
};

pub const ZERO_POINTS: [i64; 2] = [-3, 120];
pub const SCALE: i64 = -2;
pub const SHIFT: i64 = 9;

pub fn function(case: &Case, name: &str) -> String {
    let mut source = Source {
        case,
        body: String::new(),
        globals: String::new(),
        values: 0,
    };
    let [a, b, c] = [0, 1, 2].map(|operand| match case.constant == Some(operand) {
        true => source.constant_factor(operand, name),
        false => source.operand(operand),
    });
    let sums = if case.spelling.is_vector() {
        source.on_vectors([a, b, c])
    } else {
        source.on_buffers([a, b, c])
    };
    let narrowed = source.narrowed(&sums);
    let mut arguments: Vec<String> = (0..6).map(|i| source.argument(i).typed()).collect();
    arguments.extend((0..case.loops.len()).map(|i| format!("%size{i}: index")));
    arguments.extend((0..3).map(|i| format!("%step{i}: index")));
    let (results, returned) = match case.tensors {
        true => (
            format!(" -> ({}, {})", sums.ty, narrowed.ty),
            listed(&[&sums, &narrowed]),
        ),
        false => Default::default(),
    };
    format!(
        "{}func.func @{name}({}){results} {{\n{}  return {returned}\n}}\n",
        source.globals,
        arguments.join(", "),
        source.body
    )
}

#[derive(Clone)]
struct Value {
    name: String,
    ty: String,
}

impl Value {
    fn typed(&self) -> String {
        format!("{}: {}", self.name, self.ty)
    }
}

/// `%a, %b : A, B`
fn listed(values: &[&Value]) -> String {
    format!(
        "{} : {}",
        join(values, |value| value.name.clone()),
        join(values, |value| value.ty.clone())
    )
}

fn join<T>(items: impl IntoIterator<Item = T>, spell: impl FnMut(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(", ")
}

fn shaped(
    kind: &str,
    sizes: impl IntoIterator<Item = Option<usize>>,
    element: ElementType,
    layout: &str,
) -> String {
    let sizes: String = sizes
        .into_iter()
        .map(|size| or_dynamic(size) + "x")
        .collect();
    format!("{kind}<{sizes}{element}{layout}>")
}

fn or_dynamic(number: Option<impl ToString>) -> String {
    number.map_or("?".into(), |number| number.to_string())
}

fn literal(value: i64, element: ElementType) -> String {
    if element.is_float() {
        format!("{value}.0")
    } else {
        value.to_string()
    }
}

struct Source<'a> {
    case: &'a Case,
    body: String,
    globals: String,
    values: usize,
}

impl Source<'_> {
    fn line(&mut self, text: impl AsRef<str>) {
        writeln!(self.body, "  {}", text.as_ref()).unwrap();
    }

    /// Defines a value by an op, which is followed by its type.
    fn define(&mut self, op: impl AsRef<str>, ty: impl ToString) -> Value {
        self.values += 1;
        let value = Value {
            name: format!("%v{}", self.values),
            ty: ty.to_string(),
        };
        self.line(format!("{} = {} {}", value.name, op.as_ref(), value.ty));
        value
    }

    fn index(&mut self, value: usize) -> String {
        self.define(format!("arith.constant {value} :"), "index")
            .name
    }

    fn constant(&mut self, literal: &str, ty: &str) -> Value {
        let value = if ty.starts_with("vector") {
            format!("dense<{literal}>")
        } else {
            literal.into()
        };
        self.define(format!("arith.constant {value} :"), ty)
    }

    fn binary(&mut self, [float, integer]: [&str; 2], x: &Value, y: &Value) -> Value {
        let op = if self.sum().is_float() {
            float
        } else {
            integer
        };
        self.define(format!("arith.{op} {}, {} :", x.name, y.name), &x.ty)
    }

    fn sum(&self) -> ElementType {
        self.case.types.elements[2]
    }

    fn static_size(&self, index: usize) -> Option<usize> {
        Some(self.case.loops[index].size).filter(|_| !self.case.loops[index].dynamic)
    }

    fn size(&self, index: usize) -> String {
        self.static_size(index)
            .map_or(format!("%size{index}"), |size| size.to_string())
    }

    fn argument(&self, index: usize) -> Value {
        let (element, loops, layout) = self.case.argument(index);
        let sizes = loops.iter().enumerate().map(|(i, &each)| {
            self.static_size(each)
                .map(|size| layout.whole_size(size, i + 1 == loops.len()))
        });
        let layout = match layout {
            Layout::Strided { stride, offset } => format!(
                ", strided<[{}{stride}], offset: {offset}>",
                "?, ".repeat(loops.len() - 1)
            ),
            _ => String::new(),
        };
        let kind = if self.case.tensors {
            "tensor"
        } else {
            "memref"
        };
        Value {
            name: format!("%arg{index}"),
            ty: shaped(kind, sizes, element, &layout),
        }
    }

    fn constant_factor(&mut self, factor: usize, function: &str) -> Value {
        let (array, ty) = (
            oracle::constant(self.case, factor),
            self.argument(factor).ty,
        );
        let digits: String = array
            .bytes()
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        if self.case.tensors {
            return self.define(format!("arith.constant dense<\"0x{digits}\"> :"), ty);
        }
        self.globals = format!(
            "memref.global \"private\" constant @{function}.factor : {ty} = dense<\"0x{digits}\">\n"
        );
        self.define(format!("memref.get_global @{function}.factor :"), ty)
    }

    /// A, B or C: the argument, or its window.
    fn operand(&mut self, index: usize) -> Value {
        let ((element, loops, layout), whole) = (self.case.argument(index), self.argument(index));
        let Layout::Window {
            margin,
            step,
            dynamic_step,
        } = layout
        else {
            return whole;
        };
        let (last, outer) = (loops[loops.len() - 1], loops.len() - 1);
        let mut strides = vec![Some(1); loops.len()];
        for i in (0..outer).rev() {
            let size = self
                .static_size(loops[i + 1])
                .map(|size| layout.whole_size(size, i + 1 == outer));
            strides[i] = strides[i + 1].zip(size).map(|(stride, size)| stride * size);
        }
        let offset = strides
            .iter()
            .map(|stride| Some(margin * (*stride)?))
            .sum::<Option<usize>>()
            .filter(|_| step > 0);
        strides[outer] = (!dynamic_step).then_some(step as usize);
        let start = match step {
            1.. => margin.to_string(),
            _ => {
                let before = self.index(margin - 1);
                self.define(format!("arith.addi %size{last}, {before} :"), "index")
                    .name
            }
        };
        let step = if dynamic_step {
            format!("%step{index}")
        } else {
            step.to_string()
        };
        let layout = format!(
            ", strided<[{}], offset: {}>",
            join(strides, or_dynamic),
            or_dynamic(offset)
        );
        let (margins, sizes) = (
            format!("{margin}, ").repeat(outer),
            join(loops, |&i| self.size(i)),
        );
        let op = format!(
            "memref.subview {}[{margins}{start}] [{sizes}] [{}{step}] : {} to",
            whole.name,
            "1, ".repeat(outer),
            whole.ty
        );
        self.define(
            op,
            shaped(
                "memref",
                loops.iter().map(|&i| self.static_size(i)),
                element,
                &layout,
            ),
        )
    }

    fn maps(&self) -> String {
        let all = join(0..self.case.loops.len(), |i| format!("d{i}"));
        let map = |loops: &Vec<usize>| {
            format!(
                "affine_map<({all}) -> ({})>",
                join(loops, |i| format!("d{i}"))
            )
        };
        format!("indexing_maps = [{}]", join(&self.case.subscripts, map))
    }

    fn traits(&self) -> String {
        let kind = |role| {
            if role == Role::K {
                "\"reduction\""
            } else {
                "\"parallel\""
            }
        };
        format!(
            "{}, iterator_types = [{}]",
            self.maps(),
            join(&self.case.loops, |each| kind(each.role).into())
        )
    }

    fn widen(&mut self, operand: usize, value: Value, wide: String) -> Value {
        let op = match self.case.types.signed[operand] {
            _ if value.ty == wide => return value,
            _ if self.sum().is_float() => "extf",
            true => "extsi",
            false => "extui",
        };
        self.define(format!("arith.{op} {} : {} to", value.name, value.ty), wide)
    }

    /// One step of the epilogue, on scalars or vectors. `other` is the bias or the residual.
    fn step(&mut self, step: Step, x: &Value, other: Option<Value>) -> Value {
        let (op, constant) = match step {
            Step::Bias | Step::Residual => (["addf", "addi"], 0),
            Step::Scale => (["mulf", "muli"], SCALE),
            Step::Relu => (["maximumf", "maxsi"], 0),
        };
        let other = other.unwrap_or_else(|| self.constant(&literal(constant, self.sum()), &x.ty));
        self.binary(op, x, &other)
    }
}
