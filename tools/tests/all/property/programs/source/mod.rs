//! A program as MLIR.

mod linalg;
mod vectors;

use std::{fmt::Display, mem};

use super::program::*;

/// The function of this name, and those that it calls.
pub fn functions(program: &Program, name: &str) -> String {
    let mut printer = Printer {
        program,
        name,
        text: String::new(),
        callees: String::new(),
        temporaries: 0,
        loops: Vec::new(),
    };
    printer.function(&format!("@{name}"), &program.body.arguments, &program.body);
    printer.callees + &printer.text
}

struct Printer<'a> {
    program: &'a Program,
    name: &'a str,
    text: String,
    callees: String,
    temporaries: usize,
    /// Each enclosing loop, with its induction variable.
    loops: Vec<(Loop, String)>,
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

fn names(ids: &[Id]) -> String {
    list(ids.iter().map(|id| format!("%v{id}")))
}

fn element(narrow: bool) -> &'static str {
    if narrow { "i8" } else { "i32" }
}

fn dense(elements: &[impl Display], columns: usize) -> String {
    format!(
        "dense<[{}]>",
        list(
            elements
                .chunks(columns)
                .map(|row| format!("[{}]", list(row)))
        )
    )
}

impl Loop {
    fn ty(&self) -> String {
        self.bits.map_or("index".into(), |bits| format!("i{bits}"))
    }

    fn index_cast(&self) -> &'static str {
        if self.unsigned {
            "arith.index_castui"
        } else {
            "arith.index_cast"
        }
    }
}

impl Printer<'_> {
    fn line(&mut self, line: impl Display) {
        self.text += &format!("  {line}\n");
    }

    /// Adds an op with one result, and gives that.
    fn value(&mut self, op: impl Display) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.line(format!("{name} = {op}"));
        name
    }

    fn of(&self, id: Id) -> Type {
        self.program.types[id]
    }

    fn ty(&self, id: Id) -> String {
        self.spell(self.of(id), self.program.dynamic)
    }

    fn types(&self, ids: &[Id]) -> String {
        list(ids.iter().map(|&id| self.ty(id)))
    }

    fn spell(&self, ty: Type, dynamic: bool) -> String {
        let size = |size: usize| match dynamic && ty.kind != Kind::Vector {
            true => "?".into(),
            false => size.to_string(),
        };
        let layout = ty.strides.map_or(String::new(), |[row, column]| {
            format!(", strided<[{}, {column}], offset: ?>", size(row))
        });
        let kind = format!("{:?}", ty.kind).to_lowercase();
        format!(
            "{kind}<{}x{}x{}{layout}>",
            size(ty.shape[0]),
            size(ty.shape[1]),
            element(ty.narrow)
        )
    }

    /// Sizes as they go in a slice or an allocation.
    fn sizes(&mut self, shape: Shape) -> String {
        list(shape.map(|size| match self.program.dynamic {
            true => {
                let size = self.index(Index::Constant(size));
                self.value(format!("arith.addi {size}, %zero : index"))
            }
            false => size.to_string(),
        }))
    }

    fn counter(&mut self, depth: usize) -> String {
        match self.loops[depth].clone() {
            (Loop { bits: None, .. }, counter) => counter,
            (it, counter) => self.value(format!(
                "{} {counter} : {} to index",
                it.index_cast(),
                it.ty()
            )),
        }
    }

    fn index(&mut self, index: Index) -> String {
        match index {
            Index::Constant(number) => self.value(format!("arith.constant {number} : index")),
            Index::Scalar(i) => format!("%n{i}"),
            Index::Progress(depth) if self.loops[depth].0.bits == Some(64) => {
                let (bounds, counter) = self.loops[depth].clone();
                let start = self.value(format!("arith.constant {} : i64", bounds.start));
                let progress = self.value(format!("arith.subi {counter}, {start} : i64"));
                self.value(format!("{} {progress} : i64 to index", bounds.index_cast()))
            }
            Index::Progress(depth) => {
                let start = self.value(format!(
                    "arith.constant {} : index",
                    self.loops[depth].0.start
                ));
                let counter = self.counter(depth);
                self.value(format!("arith.subi {counter}, {start} : index"))
            }
            Index::Remaining(total, depth) => {
                let operands = self.indices(&[Index::Constant(total), Index::Progress(depth)]);
                self.value(format!("arith.subi {operands} : index"))
            }
        }
    }

    fn indices(&mut self, indices: &[Index]) -> String {
        list(indices.iter().map(|&index| self.index(index)))
    }

    fn function(&mut self, name: &str, arguments: &[Id], body: &Block) {
        let arguments: String = arguments
            .iter()
            .map(|&id| format!(", %v{id}: {}", self.ty(id)))
            .collect();
        let results = self.types(&body.yielded);
        self.text += &format!(
            "func.func {name}(%n0: index, %n1: index, %zero: index{arguments}) -> ({results}) {{\n"
        );
        self.block(body, "return");
        self.text += "}\n";
    }

    fn block(&mut self, block: &Block, terminator: &str) {
        block
            .statements
            .iter()
            .for_each(|statement| self.statement(statement));
        for statement in &block.statements {
            if let (Op::Empty, &[id]) = (&statement.op, &statement.results[..])
                && self.of(id).kind == Kind::Memref
            {
                self.line(format!("memref.dealloc %v{id} : {}", self.ty(id)));
            }
        }
        match &block.yielded[..] {
            [] => self.line(terminator),
            ids => self.line(format!("{terminator} {} : {}", names(ids), self.types(ids))),
        }
    }

    /// Adds the op that gives a statement's results.
    fn define(&mut self, statement: &Statement, op: impl Display) {
        match &statement.results[..] {
            [] => self.line(op),
            ids => self.line(format!("{} = {op}", names(ids))),
        }
    }

    fn statement(&mut self, statement: &Statement) {
        let (blocks, results) = (&statement.blocks, self.types(&statement.results));
        match statement.op {
            Op::If(index) => {
                let operands = self.indices(&[index, Index::Constant(2)]);
                let condition = self.value(format!("arith.cmpi slt, {operands} : index"));
                self.define(statement, format!("scf.if {condition} -> ({results}) {{"));
                self.block(&blocks[0], "scf.yield");
                self.line("} else {");
                self.block(&blocks[1], "scf.yield");
                self.line("}");
            }
            Op::For(bounds) => self.repeat(statement, bounds),
            Op::Call => {
                self.temporaries += 1;
                let name = format!("@{}_callee{}", self.name, self.temporaries);
                let (arguments, caller) = (
                    Vec::from_iter(blocks[0].captures()),
                    mem::take(&mut self.text),
                );
                self.function(&format!("private {name}"), &arguments, &blocks[0]);
                self.callees += &mem::replace(&mut self.text, caller);
                let (values, types): (String, String) = (arguments.iter())
                    .map(|&id| (format!(", %v{id}"), format!(", {}", self.ty(id))))
                    .unzip();
                self.define(statement, format!("func.call {name}(%n0, %n1, %zero{values}) : (index, index, index{types}) -> ({results})"));
            }
            _ => {
                let mut values = statement.operands.iter().chain(&statement.results);
                let op = match values.any(|&id| self.of(id).kind == Kind::Vector) {
                    true => self.on_vectors(statement),
                    false => self.on_arrays(statement),
                };
                self.define(statement, op);
            }
        }
    }

    fn repeat(&mut self, statement: &Statement, bounds: Loop) {
        let (ty, body) = (bounds.ty(), &statement.blocks[0]);
        let [start, step] =
            [bounds.start, bounds.step].map(|it| self.value(format!("arith.constant {it} : {ty}")));
        let mut length = self.index(bounds.length);
        if bounds.bits.is_some() {
            length = self.value(format!("arith.index_cast {length} : index to {ty}"));
        }
        let end = self.value(format!("arith.addi {start}, {length} : {ty}"));
        let (counter, sign) = (
            format!("%i{}", self.loops.len()),
            if bounds.unsigned { "unsigned " } else { "" },
        );
        let pairs = body.arguments.iter().zip(&statement.operands);
        let carried = match list(pairs.map(|(argument, start)| format!("%v{argument} = %v{start}")))
        {
            none if none.is_empty() => none,
            pairs => format!("iter_args({pairs}) -> ({})", self.types(&statement.results)),
        };
        self.define(
            statement,
            format!("scf.for {sign}{counter} = {start} to {end} step {step} {carried} : {ty} {{"),
        );
        self.loops.push((bounds, counter));
        self.block(body, "scf.yield");
        self.loops.pop();
        self.line("}");
    }

    /// The last op of a function, on scalars or on whole values. `ty` spells a type of that shape.
    fn arithmetic(
        &mut self,
        function: Function,
        inputs: &[String],
        ty: &dyn Fn(bool) -> String,
    ) -> String {
        let (narrow, wide, x) = (ty(true), ty(false), &inputs[0]);
        let splat = |it: &mut Self, scalar: String| match wide.starts_with("vector") {
            true => it.value(format!("vector.broadcast {scalar} : i32 to {wide}")),
            false => scalar,
        };
        let (op, y) = match function {
            Function::Fill(_) | Function::Copy => unreachable!("these compute nothing"),
            Function::Extend { signed } => {
                return format!(
                    "arith.ext{}i {x} : {narrow} to {wide}",
                    if signed { 's' } else { 'u' }
                );
            }
            Function::Truncate => return format!("arith.trunci {x} : {wide} to {narrow}"),
            Function::Restart(depth) => {
                let operands = self.indices(&[Index::Progress(depth), Index::Constant(0)]);
                let is_first = self.value(format!("arith.cmpi eq, {operands} : index"));
                let sum = self.value(format!("arith.addi {x}, {} : i32", inputs[1]));
                return format!("arith.select {is_first}, {x}, {sum} : i32");
            }
            Function::Add | Function::Accumulate => ("addi", inputs[1].clone()),
            Function::Subtract => ("subi", inputs[1].clone()),
            Function::Multiply => ("muli", inputs[1].clone()),
            Function::Relu => {
                let zero = self.value("arith.constant 0 : i32");
                ("maxsi", splat(self, zero))
            }
            Function::AddCounter(depth) => {
                let (bounds, counter) = self.loops[depth].clone();
                let op = match bounds.bits {
                    None => "index_cast",
                    Some(32) => "bitcast",
                    Some(64) => "trunci",
                    _ if bounds.unsigned => "extui",
                    _ => "extsi",
                };
                let counter = self.value(format!("arith.{op} {counter} : {} to i32", bounds.ty()));
                ("addi", splat(self, counter))
            }
            Function::AddColumnNumber => {
                let column = self.value("linalg.index 1 : index");
                (
                    "addi",
                    self.value(format!("arith.index_cast {column} : index to i32")),
                )
            }
        };
        format!("arith.{op} {x}, {y} : {wide}")
    }
}

/// The indexing maps of a product, over M, N and K.
fn product_maps(product: &Product) -> String {
    let [lhs, rhs] = [(0, ["m", "k"]), (1, ["k", "n"])]
        .map(|(i, pair)| list(swapped_if(product.transposed[i], pair)));
    list([&lhs[..], &rhs, "m, n"].map(|it| format!("affine_map<(m, n, k) -> ({it})>")))
}

const PRODUCT_ITERATORS: &str = r#"iterator_types = ["parallel", "parallel", "reduction"]"#;
