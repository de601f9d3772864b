//! A linalg op on tensors or on buffers, whose subscripts may divide.

use matrix_dialects::{Block, Builder, Op, Point, Subscript, Value, arith, linalg, math};

#[derive(Clone)]
pub struct Structured<'c> {
    pub op: Op<'c>,
    pub body: Block<'c>,
    /// The inputs, then the outputs. The body has an argument for each.
    pub operands: Vec<(Value<'c>, Vec<Subscript>)>,
    /// For each loop, an operand and a dimension of it that has its size: a static one if any.
    pub extents: Vec<(Value<'c>, usize)>,
}

/// A body that yields `old + lhs · rhs`, or `old - lhs · rhs`.
pub struct MultiplyAdd<'c> {
    pub factors: [Value<'c>; 2],
    pub subtracts: bool,
}

impl<'c> Structured<'c> {
    pub fn of(op: Op<'c>) -> Option<Self> {
        if op.dialect() != "linalg" {
            return None;
        }
        let (maps, body) = (op.indexing_maps()?, op.body()?);
        let subscripts = maps.iter().map(|map| map.subscripts());
        let subscripts: Vec<_> = subscripts.collect::<Option<_>>()?;
        let operands: Vec<_> = op.operands().into_iter().zip(subscripts).collect();
        let extent = |i| {
            let extents = extents_of(&operands, i).into_iter();
            extents.min_by_key(|&(operand, at)| operand.ty().shape()[at].is_none())
        };
        let extents = (0..maps.first()?.input_count()).map(extent);
        let extents = extents.collect::<Option<_>>()?;
        let is_whole = operands.len() == body.arguments().len() && !body.yielded().is_empty();
        is_whole.then_some(Self {
            op,
            body,
            operands,
            extents,
        })
    }

    pub fn input_count(&self) -> usize {
        self.operands.len() - self.body.yielded().len()
    }

    pub fn inputs(&self) -> &[(Value<'c>, Vec<Subscript>)] {
        &self.operands[..self.input_count()]
    }

    pub fn outputs(&self) -> &[(Value<'c>, Vec<Subscript>)] {
        &self.operands[self.input_count()..]
    }

    /// The body's ops, without its terminator.
    pub fn computation(&self) -> Vec<Op<'c>> {
        let mut ops = self.body.ops();
        ops.pop();
        ops
    }

    pub fn size(&self, index: usize) -> Option<i64> {
        let (operand, dimension) = self.extents[index];
        operand.ty().shape()[dimension]
    }

    /// The loops that may have other than one trip.
    pub fn loops(&self) -> Vec<usize> {
        let loops = 0..self.extents.len();
        loops.filter(|&i| self.size(i) != Some(1)).collect()
    }

    /// Those of them along which the first output stays the same.
    pub fn reduced_loops(&self) -> Vec<usize> {
        let mut loops = self.loops();
        loops.retain(|&i| !varies(&self.outputs()[0].1, i));
        loops
    }

    /// The number of terms in each result, where that is static.
    pub fn depth(&self) -> Option<i64> {
        let mut sizes = self.reduced_loops().into_iter().map(|i| self.size(i));
        sizes.try_fold(1_i64, |product, size| product.checked_mul(size?))
    }

    /// Whether the outputs have the same loops, each along a dimension of its own.
    pub fn has_plain_outputs(&self) -> bool {
        let reduced = self.reduced_loops();
        self.outputs().iter().all(|(_, subscripts)| {
            self.loops().into_iter().all(|i| {
                let along: Vec<_> = subscripts.iter().filter(|it| it.varies_with(i)).collect();
                match reduced.contains(&i) {
                    true => along.is_empty(),
                    false => along == [&Subscript::Loop(i)],
                }
            })
        })
    }

    /// Whether the body's ops can be moved, repeated and dropped, given what memory holds.
    pub fn is_movable(&self) -> bool {
        self.computation().into_iter().all(|op| {
            let only_reads = (op.effects().iter()).all(|it| !it.writes && it.buffer.is_some());
            only_reads && (op.is(linalg::INDEX) || op.find_all(linalg::INDEX).is_empty())
        })
    }

    /// The op that alone uses the one output's old value, and gives its new one.
    pub fn combiner(&self) -> Option<Op<'c>> {
        let combiner = self.body.arguments().last()?.only_use()?.op;
        (self.body.yielded() == combiner.results() && self.outputs().len() == 1).then_some(combiner)
    }

    /// The value that the combiner takes with the old one, if the old one may come first.
    pub fn term(&self) -> Option<Value<'c>> {
        let (combiner, old) = (self.combiner()?, *self.body.arguments().last()?);
        match combiner.operands()[..] {
            [first, term] if first == old => Some(term),
            [term, _] if !combiner.is_any(&[arith::SUBF, arith::SUBI]) => Some(term),
            _ => None,
        }
    }

    pub fn multiply_add(&self) -> Option<MultiplyAdd<'c>> {
        let (combiner, old) = (self.combiner()?, *self.body.arguments().last()?);
        let product = match combiner.name() {
            math::FMA if combiner.operand(2) == old => combiner,
            arith::ADDF | arith::SUBF => self.term()?.defined_by(arith::MULF)?,
            arith::ADDI | arith::SUBI => self.term()?.defined_by(arith::MULI)?,
            _ => return None,
        };
        Some(MultiplyAdd {
            factors: [product.operand(0), product.operand(1)],
            subtracts: combiner.is_any(&[arith::SUBF, arith::SUBI]),
        })
    }

    /// For a product of a matrix and one row, or a batch of them, the input that is the matrix:
    /// no two results share an element of it.
    pub fn matrix_of_one_row(&self) -> Option<usize> {
        let [lhs, rhs] = self.multiply_add()?.factors.map(|it| unextended(it).0);
        let (loops, reduced) = (self.loops(), self.reduced_loops());
        let kept = || loops.iter().filter(|i| !reduced.contains(i));
        let is_window = |it: &Subscript| {
            reduced.iter().any(|&i| it.varies_with(i)) && kept().any(|&i| it.varies_with(i))
        };
        let has_window = (self.inputs().iter()).any(|(_, it)| it.iter().any(is_window));
        if lhs == rhs || has_window || !self.has_plain_outputs() {
            return None;
        }
        let mut inputs = self.inputs().iter().zip(self.body.arguments());
        inputs.position(|((_, subscripts), element)| {
            element.is_used()
                && kept().all(|&i| varies(subscripts, i))
                && reduced.iter().any(|&i| varies(subscripts, i))
        })
    }
}

/// A `linalg.generic` whose last operands are its outputs. The body gets an element of
/// each operand, and gives one for each output.
pub fn generic<'c>(
    b: Builder<'c>,
    loops: usize,
    operands: &[(Value<'c>, Vec<Subscript>)],
    outputs: usize,
    body: impl FnOnce(&[Value<'c>]) -> Vec<Value<'c>>,
) -> Op<'c> {
    let inputs = operands.len() - outputs;
    let maps = (operands.iter()).map(|(_, it)| b.affine_map(loops, it).to_attribute());
    let iterators = (0..loops).map(|i| match varies(&operands[inputs].1, i) {
        true => b.dialect_attr("#linalg.iterator_type<parallel>"),
        false => b.dialect_attr("#linalg.iterator_type<reduction>"),
    });
    let values: Vec<_> = operands.iter().map(|(value, _)| *value).collect();
    let (ins, outs) = values.split_at(inputs);
    let op = linalg::generic(
        b,
        ins,
        outs,
        b.array_attr(&Vec::from_iter(maps)),
        b.array_attr(&Vec::from_iter(iterators)),
    )
    .results(&Vec::from_iter(
        outs.iter().map(|it| it.ty()).filter(|it| it.is_tensor()),
    ))
    .build();
    let block = op.append_block(0);
    let elements = values.iter().map(|it| match it.ty().is_shaped() {
        true => block.add_argument(it.ty().element()),
        false => block.add_argument(it.ty()),
    });
    let elements: Vec<_> = elements.collect();
    b.at(Point::EndOf(block), || {
        let results = body(&elements);
        linalg::r#yield(b, &results).build();
    });
    op
}

pub fn varies(subscripts: &[Subscript], index: usize) -> bool {
    subscripts.iter().any(|it| it.varies_with(index))
}

/// Each operand and dimension that has just this loop for its subscript.
pub fn extents_of<'c>(
    operands: &[(Value<'c>, Vec<Subscript>)],
    index: usize,
) -> Vec<(Value<'c>, usize)> {
    let mut extents = Vec::new();
    for (operand, subscripts) in operands {
        let dimensions = (0..subscripts.len()).filter(|&i| subscripts[i].as_loop() == Some(index));
        extents.extend(dimensions.map(|dimension| (*operand, dimension)));
    }
    extents
}

/// The value before its extensions, and whether they amount to a signed one.
pub fn unextended(mut value: Value) -> (Value, bool) {
    let mut signed = true;
    while let Some(op) = value.definition() {
        match op.name() {
            arith::EXTUI => signed = false,
            // Zero-extending what was sign-extended is neither kind of extension.
            arith::EXTSI if signed => {}
            arith::EXTF => {}
            _ => break,
        }
        value = op.operand(0);
    }
    (value, signed)
}
