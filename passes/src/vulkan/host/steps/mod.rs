//! Reads a function whose work is all in kernels as the steps of a launch plan.

mod choice;
mod control;

use super::{
    Shared,
    dispatch::Passed,
    integers::{evaluate, wrap},
};
use crate::{
    element::element_bytes,
    memory::underlying_buffer,
    origin::source_name,
    vulkan::kernel::{assertion_messages, is_kernel},
};
use choice::{Backing, Operand};
use matrix_dialects::{Block, Failed, Op, Value, arith, attr, cf, func, memref, scf, vector};
use matrix_runtime::{
    Signature,
    plan::{Buffer, Expr, Function, Step},
};
use std::collections::HashMap;

/// A larger expression goes into a variable, so that the plan grows no faster than the IR.
const MOST_NODES: usize = 16;

/// A memref.
#[derive(Clone, PartialEq)]
struct Memory {
    backing: Backing,
    offset: Expr,
    sizes: Vec<Expr>,
    strides: Vec<Expr>,
}

/// What the host knows of a value.
#[derive(Clone, PartialEq)]
enum Known<'c> {
    Number(Expr),
    Memory(Memory),
    /// It comes from this op, which the host can't run. That matters only if the value is needed.
    Nothing(Op<'c>),
}

struct Planner<'a, 'c> {
    shared: &'a mut Shared<'c>,
    values: HashMap<Value<'c>, Known<'c>>,
    /// The allocation that each result is.
    results: Vec<Value<'c>>,
    /// The buffers that conditions choose between.
    candidates: Vec<Buffer>,
    steps: Vec<Step>,
    variables: usize,
    temporaries: usize,
    unrolled_trips: usize,
}

pub fn plan<'c>(
    shared: &mut Shared<'c>,
    function: Op<'c>,
    signature: Signature,
) -> Result<Function, Failed> {
    let body = function.body().expect("the function has a body");
    let mut planner = Planner {
        shared,
        values: (body.arguments().into_iter().map(|it| (it, argument(it)))).collect(),
        results: body.yielded().into_iter().map(underlying_buffer).collect(),
        candidates: Vec::new(),
        steps: Vec::new(),
        variables: 0,
        temporaries: 0,
        unrolled_trips: 0,
    };
    planner.run(body)?;
    let shapes = body
        .yielded()
        .into_iter()
        .map(|result| Ok(planner.memory(result)?.sizes));
    let shapes = shapes.collect::<Result<_, _>>()?;
    Ok(Function::new(signature, planner.steps, shapes))
}

fn argument(value: Value) -> Known {
    let (i, ty) = (value.position(), value.ty());
    let Some(layout) = ty.layout() else {
        let is_truth = ty.bits() == Some(1);
        return Known::Number(
            wrap(Expr::Scalar(i), 1)
                .filter(|_| is_truth)
                .unwrap_or(Expr::Scalar(i)),
        );
    };
    let or_given = |numbers: Vec<Option<i64>>, given: fn(usize, usize) -> Expr| {
        let numbers = numbers.into_iter().enumerate();
        numbers
            .map(|(d, number)| number.map_or(given(i, d), Expr::from))
            .collect()
    };
    let (buffer, sizes) = (Buffer::Argument(i), or_given(ty.shape(), Expr::Size));
    Known::Memory(match ty == ty.element().memref(&ty.shape()) {
        true => Memory::dense(buffer, sizes),
        false => Memory {
            backing: Backing::Fixed(buffer),
            offset: layout.offset.map_or(Expr::Offset(i), Expr::from),
            sizes,
            strides: or_given(layout.strides, Expr::Stride),
        },
    })
}

impl Memory {
    fn dense(buffer: Buffer, sizes: Vec<Expr>) -> Self {
        let stride = |i: usize| sizes[i + 1..].iter().cloned().product();
        Self {
            backing: Backing::Fixed(buffer),
            offset: 0.into(),
            strides: (0..sizes.len()).map(stride).collect(),
            sizes,
        }
    }
}

/// Constants and reads are left to the host only by an op that uses them and can't be a kernel.
fn is_to_blame(op: Op) -> bool {
    !matches!(
        op.name(),
        arith::CONSTANT | vector::TRANSFER_READ | vector::LOAD
    )
}

fn beyond_the_host(op: Op) -> Failed {
    let name = source_name(op);
    op.error(match op.dialect() {
        "vector" => format!("{name} cannot run on Vulkan, which takes contractions, transfers and element-wise ops on vectors"),
        _ if name.ends_with(".reshape") => format!("on Vulkan, the shape of {name} must come from sizes and integer arguments, and not from data"),
        _ if op.results().is_empty() => format!("{name} cannot run on Vulkan"),
        _ => format!("the result of {name} is needed to launch a Vulkan kernel, but only arithmetic on sizes and integer arguments is done before launches"),
    })
}

impl<'c> Planner<'_, 'c> {
    fn number(&self, value: Value<'c>) -> Result<Expr, Failed> {
        match &self.values[&value] {
            Known::Number(number) => Ok(number.clone()),
            Known::Nothing(cause) => Err(beyond_the_host(*cause)),
            Known::Memory(_) => unreachable!("the IR is verified"),
        }
    }

    fn numbers(&self, values: &[Value<'c>]) -> Result<Vec<Expr>, Failed> {
        values.iter().map(|&value| self.number(value)).collect()
    }

    fn memory(&self, value: Value<'c>) -> Result<Memory, Failed> {
        match &self.values[&value] {
            Known::Memory(memory) => Ok(memory.clone()),
            Known::Nothing(cause) => Err(beyond_the_host(*cause)),
            Known::Number(_) => unreachable!("the IR is verified"),
        }
    }

    fn known(&self, values: &[Value<'c>]) -> Vec<Known<'c>> {
        values
            .iter()
            .map(|value| self.values[value].clone())
            .collect()
    }

    fn new_variable(&mut self) -> usize {
        self.variables += 1;
        self.variables - 1
    }

    fn remember(&mut self, value: Expr) -> Expr {
        let variable = self.new_variable();
        self.steps.push(Step::Set { variable, value });
        Expr::Variable(variable)
    }

    /// Takes a block's steps, and gives what it yields.
    fn run(&mut self, block: Block<'c>) -> Result<Vec<Known<'c>>, Failed> {
        for op in block
            .ops()
            .into_iter()
            .filter(|&op| Some(op) != block.terminator())
        {
            let results = self.step(op)?;
            self.values.extend(op.results().into_iter().zip(results));
        }
        Ok(self.known(&block.yielded()))
    }

    fn step(&mut self, op: Op<'c>) -> Result<Vec<Known<'c>>, Failed> {
        let memory = |memory| Ok(vec![Known::Memory(memory)]);
        match op.name() {
            func::CALL => self.call(op).map(|()| Vec::new()),
            cf::ASSERT => self.require(op).map(|()| Vec::new()),
            scf::FOR => self.repeat(op),
            scf::IF => self.branch(op),
            arith::SELECT if op.result().ty().is_memref() => self.select(op),
            memref::DEALLOC => Ok(Vec::new()),
            memref::ALLOC | memref::ALLOCA => memory(self.allocate(op)?),
            memref::CAST | memref::ASSUME_ALIGNMENT => Ok(self.known(&op.operands())),
            memref::GET_GLOBAL => {
                let global = self.shared.symbol(op, "name").expect("the IR is verified");
                let sizes = op.result().ty().vector_shape().into_iter().map(Expr::from);
                memory(Memory::dense(
                    self.shared.constants.buffer(global)?,
                    sizes.collect(),
                ))
            }
            memref::REINTERPRET_CAST => memory(Memory {
                backing: self.memory(op.operand(0))?.backing,
                offset: self.mixed(op, "static_offsets", 1)?.remove(0),
                sizes: self.mixed(op, "static_sizes", 2)?,
                strides: self.mixed(op, "static_strides", 3)?,
            }),
            memref::EXTRACT_STRIDED_METADATA => {
                let whole = self.memory(op.operand(0))?;
                let numbers = [vec![whole.offset], whole.sizes, whole.strides].concat();
                let base = Known::Memory(Memory {
                    backing: whole.backing,
                    offset: 0.into(),
                    sizes: Vec::new(),
                    strides: Vec::new(),
                });
                Ok([base]
                    .into_iter()
                    .chain(numbers.into_iter().map(Known::Number))
                    .collect())
            }
            memref::DIM => {
                let wanted = self.number(op.operand(1))?;
                let sizes = (0..).zip(self.memory(op.operand(0))?.sizes);
                let size = sizes.fold(0.into(), |other: Expr, (i, size)| {
                    wanted.clone().equals(i).select(size, other)
                });
                Ok(vec![Known::Number(size)])
            }
            _ => self.compute(op),
        }
    }

    fn compute(&mut self, op: Op<'c>) -> Result<Vec<Known<'c>>, Failed> {
        let (mut operands, mut cause) = (Vec::new(), op);
        for operand in self.known(&op.operands()) {
            match operand {
                Known::Number(number) => operands.push(number),
                Known::Nothing(earlier) if is_to_blame(earlier) => cause = earlier,
                _ => {}
            }
        }
        if op.effects().iter().any(|effect| effect.writes) {
            return Err(beyond_the_host(if op.dialect() == "vector" {
                cause
            } else {
                op
            }));
        }
        let has_operands = operands.len() == op.operands().len();
        Ok(
            match has_operands.then(|| evaluate(op, &operands)).flatten() {
                Some(large) if large.node_count() > MOST_NODES => {
                    vec![Known::Number(self.remember(large))]
                }
                Some(small) => vec![Known::Number(small)],
                None => vec![Known::Nothing(cause); op.results().len()],
            },
        )
    }

    /// A list with its static entries in an attribute, and the rest in an operand group.
    fn mixed(&self, op: Op<'c>, list: &str, group: usize) -> Result<Vec<Expr>, Failed> {
        let numbers = op.attribute(list).and_then(|list| list.integers());
        let statics = numbers
            .into_iter()
            .flatten()
            .map(|it| (it != i64::MIN).then_some(it));
        self.fill_in(statics, &op.operand_groups()[group])
    }

    fn fill_in(
        &self,
        statics: impl Iterator<Item = Option<i64>>,
        dynamics: &[Value<'c>],
    ) -> Result<Vec<Expr>, Failed> {
        let mut dynamics = self.numbers(dynamics)?.into_iter();
        let entries = statics.filter_map(|it| it.map(Expr::from).or_else(|| dynamics.next()));
        Ok(entries.collect())
    }

    fn allocate(&mut self, op: Op<'c>) -> Result<Memory, Failed> {
        if let Some(messages) = assertion_messages(op) {
            return Ok(Memory::dense(Buffer::Assertions(messages), Vec::new()));
        }
        let ty = op.result().ty();
        let sizes = self.fill_in(ty.shape().into_iter(), &op.operand_groups()[0])?;
        if ty.layout() != ty.element().memref(&ty.shape()).layout() {
            return Err(op.error("a Vulkan temporary must be dense and row-major"));
        }
        if let Some(result) = self.results.iter().position(|&it| it == op.result()) {
            return Ok(Memory::dense(Buffer::Result(result), sizes));
        }
        let temporary = self.temporaries;
        self.temporaries += 1;
        let bytes = sizes.iter().cloned().product::<Expr>() * element_bytes(ty);
        // Wider elements reach Vulkan's limit on a buffer first.
        let can_be_indexed = bytes.clone().at_most(1_i64 << 31);
        if element_bytes(ty) == 1 && can_be_indexed.known() != Some(1) {
            self.steps.push(Step::Require {
                condition: can_be_indexed,
                message: "kernels index in 32 bits, and a temporary has {} elements".into(),
                values: vec![bytes.clone()],
            });
        }
        self.steps.push(Step::Reserve { temporary, bytes });
        Ok(Memory::dense(Buffer::Temporary(temporary), sizes))
    }

    fn require(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let message = op
            .attribute(attr::MSG)
            .and_then(|it| it.string())
            .unwrap_or_default();
        let compared = op.operand(0).defined_by(arith::CMPI).map(Op::operands);
        let shown = compared
            .filter(|_| message.contains("{}"))
            .unwrap_or_default();
        let (condition, values) = (self.number(op.operand(0))?, self.numbers(&shown)?);
        if condition.known() != Some(1) {
            self.steps.push(Step::Require {
                condition,
                message,
                values,
            });
        }
        Ok(())
    }

    fn call(&mut self, op: Op<'c>) -> Result<(), Failed> {
        let kernel = self.shared.symbol(op, "callee").filter(|&it| is_kernel(it));
        let kernel = kernel.ok_or_else(|| beyond_the_host(op))?;
        let parameters = kernel.body().expect("a kernel has a body").arguments();
        let operands = op.operands();
        let passed = operands
            .iter()
            .zip(parameters)
            .map(|(&operand, parameter)| {
                Ok(match parameter.ty().is_memref() {
                    _ if !parameter.is_used() => Operand::Plain(Passed::Nothing),
                    true => Operand::Array(self.memory(operand)?.backing),
                    false => Operand::Plain(Passed::Number(self.number(operand)?)),
                })
            });
        let passed = passed.collect::<Result<_, _>>()?;
        let [x, y] = *operands.last_chunk().expect("a kernel's grid comes last");
        let grid = [self.number(x)?, self.number(y)?];
        let steps = self.dispatch_cases(op, passed, 1, &|planner, passed| {
            Step::Dispatch((planner.shared.entries).dispatch(kernel, passed, grid.clone()))
        })?;
        self.steps.extend(steps);
        Ok(())
    }
}
