//! Any linalg op on buffers as a loop nest, and new ones from views.

use super::View;
use matrix_dialects::{Block, Builder, Index, LinearForm, Op, Point, Value, linalg, memref};
use std::collections::HashSet;

/// A memref, with its subscripts in terms of a nest's loops.
#[derive(Clone, Debug, PartialEq)]
pub struct Access<'c> {
    pub memref: Value<'c>,
    pub subscripts: Vec<LinearForm>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Operand<'c> {
    Scalar(Value<'c>),
    Memory(Access<'c>),
}

/// A linalg op whose operands are scalars and strided memrefs under linear subscripts.
#[derive(Clone, Debug)]
pub struct LoopNest<'c> {
    pub op: Op<'c>,
    pub loops: usize,
    /// The inputs, then the outputs. The body has an argument for each.
    pub operands: Vec<Operand<'c>>,
    /// It yields a value for each output.
    pub body: Block<'c>,
}

impl<'c> Access<'c> {
    /// A memref whose dimensions these of the `loops` run along.
    pub fn along(memref: Value<'c>, loops: usize, indexed_by: &[usize]) -> Self {
        let subscripts = indexed_by.iter().map(|&i| LinearForm::input(i, loops));
        Self {
            memref,
            subscripts: subscripts.collect(),
        }
    }

    pub fn varies_with(&self, index: usize) -> bool {
        (self.subscripts.iter()).any(|subscript| subscript.coefficients[index] != 0)
    }

    /// The loop along each dimension, if every dimension has one of its own.
    pub fn plain_loops(&self) -> Option<Vec<usize>> {
        let loops = self.subscripts.iter().map(LinearForm::as_input);
        let loops: Vec<usize> = loops.collect::<Option<_>>()?;
        let distinct = (0..loops.len()).all(|i| !loops[..i].contains(&loops[i]));
        distinct.then_some(loops)
    }

    /// The same access in a nest of other loops, given the old loop that each new one is.
    pub fn renumbered(&self, loops: usize, old: impl Fn(usize) -> Option<usize>) -> Self {
        let renumber = |at: &LinearForm| LinearForm {
            coefficients: (0..loops)
                .map(|new| old(new).map_or(0, |i| at.coefficients[i]))
                .collect(),
            constant: at.constant,
        };
        Self {
            memref: self.memref,
            subscripts: self.subscripts.iter().map(renumber).collect(),
        }
    }

    /// Loads its element at a point of the nest.
    pub fn load(&self, b: Builder<'c>, point: &[Index<'c>]) -> Value<'c> {
        let index = |at: &LinearForm| {
            let terms = point.iter().zip(&at.coefficients);
            terms
                .fold(b.index(at.constant), |sum, (&i, &step)| sum + i * step)
                .value()
        };
        let indices = Vec::from_iter(self.subscripts.iter().map(index));
        memref::load(b, self.memref, &indices).value(self.memref.ty().element())
    }

    /// The same elements with a stride for each of the `loops`.
    pub fn view(&self, b: Builder<'c>, loops: usize) -> View<'c> {
        let memory = View::of(b, self.memref);
        let along = |weight: &dyn Fn(&LinearForm) -> i64| {
            let terms = memory.strides.iter().zip(&self.subscripts);
            terms.fold(b.index(0), |sum, (&stride, at)| sum + stride * weight(at))
        };
        View {
            buffer: memory.buffer,
            offset: memory.offset + along(&|at| at.constant),
            strides: (0..loops)
                .map(|i| along(&|at| at.coefficients[i]))
                .collect(),
        }
    }
}

impl<'c> Operand<'c> {
    pub fn access(&self) -> Option<&Access<'c>> {
        match self {
            Self::Memory(access) => Some(access),
            Self::Scalar(_) => None,
        }
    }
}

impl<'c> LoopNest<'c> {
    pub fn of(op: Op<'c>) -> Option<Self> {
        if op.dialect() != "linalg" {
            return None;
        }
        let (maps, body) = (op.indexing_maps()?, op.body()?);
        let operand = |(value, map): (Value<'c>, &matrix_dialects::AffineMap)| {
            if !value.ty().is_shaped() {
                return Some(Operand::Scalar(value));
            }
            value.ty().layout()?;
            let (memref, subscripts) = (value, map.linear_forms()?);
            Some(Operand::Memory(Access { memref, subscripts }))
        };
        let operands = op.operands().into_iter().zip(&maps).map(operand);
        let operands: Vec<_> = operands.collect::<Option<_>>()?;
        (operands.len() == body.arguments().len()).then_some(Self {
            op,
            loops: maps.first()?.input_count(),
            operands,
            body,
        })
    }

    pub fn input_count(&self) -> usize {
        self.operands.len() - self.body.yielded().len()
    }

    /// The output, if there is exactly one.
    pub fn only_output(&self) -> Option<&Access<'c>> {
        match &self.operands[self.input_count()..] {
            [output] => output.access(),
            _ => None,
        }
    }

    /// The operand whose element a value in the body is.
    pub fn operand_of(&self, value: Value<'c>) -> Option<&Operand<'c>> {
        let is_argument = value.definition().is_none() && value.block() == self.body;
        is_argument.then(|| &self.operands[value.position()])
    }

    /// The body's ops, without its terminator.
    pub fn computation(&self) -> Vec<Op<'c>> {
        let mut ops = self.body.ops();
        ops.pop();
        ops
    }

    /// The ops of the body from which a value is computed, in order, and the arguments that they use.
    pub fn slice(&self, value: Value<'c>) -> (Vec<Op<'c>>, Vec<Value<'c>>) {
        let mut needed = HashSet::from([value]);
        let mut ops = self.computation();
        ops.reverse();
        ops.retain(|op| {
            let is_needed = op.results().iter().any(|result| needed.contains(result));
            if is_needed {
                needed.extend(op.operands().into_iter().chain(op.captures()));
            }
            is_needed
        });
        ops.reverse();
        let mut arguments = self.body.arguments();
        arguments.retain(|argument| needed.contains(argument));
        (ops, arguments)
    }

    /// The loops with which a value of the body varies.
    pub fn loops_of(&self, value: Value<'c>) -> Vec<usize> {
        let (ops, arguments) = self.slice(value);
        let indices = ops.iter().flat_map(|op| op.find_all(linalg::INDEX));
        let indices = Vec::from_iter(indices.filter_map(Op::counted_loop));
        let accesses = || (arguments.iter()).filter_map(|&value| self.operand_of(value)?.access());
        (0..self.loops)
            .filter(|&i| indices.contains(&i) || accesses().any(|at| at.varies_with(i)))
            .collect()
    }

    /// The trip count of each loop, static if any operand has it so.
    pub fn sizes(&self, b: Builder<'c>) -> Vec<Index<'c>> {
        let mut sizes: Vec<Option<Index>> = vec![None; self.loops];
        for access in self.operands.iter().filter_map(Operand::access) {
            for (subscript, size) in access.subscripts.iter().zip(b.sizes(access.memref)) {
                if let Some(i) = subscript.as_input()
                    && (sizes[i].is_none() || size.known().is_some())
                {
                    sizes[i] = Some(size);
                }
            }
        }
        let verified = |size: Option<_>| size.expect("linalg verifies that each loop has a size");
        sizes.into_iter().map(verified).collect()
    }
}

/// A `linalg.generic` with one output. The body gets each input's element, then the output's.
pub fn generic<'c>(
    b: Builder<'c>,
    loops: usize,
    inputs: &[Access<'c>],
    output: &Access<'c>,
    body: impl FnOnce(&[Value<'c>], Value<'c>) -> Value<'c>,
) -> Op<'c> {
    let accesses = || inputs.iter().chain([output]);
    let maps = accesses().map(|access| b.linear_map(loops, &access.subscripts).to_attribute());
    let iterators = (0..loops).map(|i| match output.varies_with(i) {
        true => b.dialect_attr("#linalg.iterator_type<parallel>"),
        false => b.dialect_attr("#linalg.iterator_type<reduction>"),
    });
    let memrefs: Vec<_> = inputs.iter().map(|access| access.memref).collect();
    let op = linalg::generic(
        b,
        &memrefs,
        &[output.memref],
        b.array_attr(&maps.collect::<Vec<_>>()),
        b.array_attr(&iterators.collect::<Vec<_>>()),
    )
    .build();
    let block = op.append_block(0);
    let elements = accesses().map(|access| block.add_argument(access.memref.ty().element()));
    let elements: Vec<_> = elements.collect();
    b.at(Point::EndOf(block), || {
        let result = body(&elements[..inputs.len()], elements[inputs.len()]);
        linalg::r#yield(b, &[result]).build();
    });
    op
}

fn whole(memref: Value) -> Access {
    let rank = memref.ty().rank();
    Access::along(memref, rank, &(0..rank).collect::<Vec<_>>())
}

pub fn fill<'c>(b: Builder<'c>, memref: Value<'c>, scalar: Value<'c>) {
    generic(b, memref.ty().rank(), &[], &whole(memref), |_, _| scalar);
}

pub fn copy<'c>(b: Builder<'c>, source: Value<'c>, target: Value<'c>) {
    let loops = target.ty().rank();
    generic(b, loops, &[whole(source)], &whole(target), |from, _| {
        from[0]
    });
}
