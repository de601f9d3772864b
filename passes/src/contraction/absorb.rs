//! Lets a contraction read a factor from where it came, if an earlier op only extended, transposed
//! or broadcast it, or took a zero point from it. Left extended, the factor would no longer suit the engine.

use super::{
    body::{Product, find_product},
    decoder::unconverted,
};
use crate::{
    memory::{
        Access, Aliasing, LoopNest, Operand, Overlap, generic, is_only_used_at, underlying_buffer,
    },
    option,
    structured::unextended,
};
use matrix_dialects::{
    Builder, Failed, LinearForm, Op, Options, Pass, PassBody, Use, Value, arith, memref,
};
use std::collections::HashMap;

pub static ABSORB_PRODUCERS: Pass = Pass {
    name: "matrix-absorb-producers",
    summary: "Fold extensions and transpositions of factors into contractions",
    options: &[&option::CONVERSIONS],
    body: PassBody::Rewrite(absorb_all),
};

/// Arguments may overlap on some targets, so they are taken to on all.
const ALIASING: Aliasing = Aliasing::CheckedAtRunTime;

/// The value from which a kernel can make a factor as it reads it.
type Origin = for<'c> fn(Value<'c>) -> Value<'c>;

/// With `conversions`, kernels also make floats of narrow integers.
fn absorb_all<'c>(b: Builder<'c>, root: Op<'c>, options: &Options) -> Result<(), Failed> {
    let origin: Origin = match options.flag(option::CONVERSIONS) {
        true => unconverted,
        false => |it| unextended(it).0,
    };
    for mut op in root.walk() {
        while let Some(Ok(product)) = op.block().and_then(|_| find_product(op))
            && let Some(producer) = (product.factors.iter()).find_map(|&it| {
                Producer::of(&product, it, origin).or_else(|| {
                    Producer::of(&product, it.defined_by(arith::SUBI)?.operand(0), origin)
                })
            })
        {
            op = producer.absorb(b, &product);
        }
    }
    Ok(())
}

struct Producer<'c> {
    nest: LoopNest<'c>,
    /// The contraction's body argument that it gives, and its own that it starts from.
    gives: Value<'c>,
    reads: Value<'c>,
    /// Its input, in the contraction's loops.
    source: Access<'c>,
    /// The same for its other inputs, from which the zero point comes, with their body arguments.
    zero_point: Vec<(Value<'c>, Operand<'c>)>,
    /// Whether nothing else reads what it writes.
    is_private: bool,
}

impl<'c> Producer<'c> {
    fn of(product: &Product<'c>, factor: Value<'c>, origin: Origin) -> Option<Self> {
        let (op, gives) = (product.nest.op, origin(factor));
        let access = product.nest.operand_of(gives)?.access()?;
        // A producer's output is its last operand. Weights have too many readers to ask each what it does.
        let uses = access.memref.uses().into_iter();
        let users =
            uses.filter_map(|at| (at.operand + 1 == at.op.operands().len()).then_some(at.op));
        let writers =
            users.filter(|&user| user.is_before(op) && ALIASING.may_write(user, access.memref));
        let writer =
            writers.reduce(|latest, user| if latest.is_before(user) { user } else { latest })?;
        let nest = LoopNest::of(writer)?;
        let given = *nest.body.yielded().first()?;
        let is_centred =
            product.factors.contains(&factor) && given.ty() == product.sum.memref.ty().element();
        let difference = given.defined_by(arith::SUBI).filter(|_| is_centred);
        let reads = origin(difference.map_or(given, |it| it.operand(0)));
        let (input, output) = (nest.operand_of(reads)?.access()?, nest.only_output()?);
        let permutation = |it: &Access| it.plain_loops().filter(|loops| loops.len() == nest.loops);
        let (from, to) = (input.plain_loops()?, permutation(output)?);
        // A loop along which it is broadcast must still get its size from the sum.
        let is_sized = |(index, at): (&usize, &LinearForm)| {
            from.contains(index) || at.as_input().is_some() && product.sum.subscripts.contains(at)
        };
        let subscript =
            |index| Some(access.subscripts[to.iter().position(|&it| it == index)?].clone());
        let only_extends = nest.computation().iter().all(|&op| {
            op.is_any(arith::EXTENSIONS)
                || op.is_any(arith::INTEGER_TO_FLOAT)
                || Some(op) == difference
        });
        if output.memref != access.memref
            || !only_extends
            || !to.iter().zip(&access.subscripts).all(is_sized)
        {
            return None;
        }
        let broadcasts = from.len() < to.len();
        let source = Access {
            memref: input.memref,
            subscripts: from.into_iter().map(subscript).collect::<Option<_>>()?,
        };
        let mut zero_point = Vec::new();
        for argument in difference.iter().flat_map(|it| nest.slice(it.operand(1)).1) {
            let operand = match nest
                .operand_of(argument)
                .filter(|_| argument != reads && argument.position() < nest.input_count())?
            {
                Operand::Scalar(scalar) => Operand::Scalar(*scalar),
                Operand::Memory(own) => {
                    let subscripts = own
                        .plain_loops()?
                        .into_iter()
                        .map(subscript)
                        .collect::<Option<_>>()?;
                    let access = Access {
                        memref: own.memref,
                        subscripts,
                    };
                    let is_along_k = |i| access.varies_with(i) && !product.sum.varies_with(i);
                    (!(0..product.nest.loops).any(is_along_k)).then_some(Operand::Memory(access))?
                }
            };
            zero_point.push((argument, operand));
        }

        let read = Vec::from_iter(
            zero_point
                .iter()
                .filter_map(|it| it.1.access())
                .chain([input]),
        );
        let mut between = writer.following().take_while(|&next| next != op);
        let changes = |op| {
            read.iter()
                .chain([&output])
                .any(|it| ALIASING.may_write(op, it.memref))
        };
        let overlaps = |other: &Access<'c>| {
            read.iter()
                .any(|it| ALIASING.overlap(it.memref, other.memref) == Overlap::Possible)
        };
        if between.any(changes) || overlaps(output) || overlaps(&product.sum) {
            return None;
        }
        let own_uses = [(writer, nest.input_count()), (op, gives.position())];
        let own_uses = own_uses.map(|(op, operand)| Use { op, operand });
        let is_private = is_only_used_at(access.memref, &own_uses);
        let extends = !nest.computation().is_empty();
        let is_constant = underlying_buffer(input.memref)
            .defined_by(memref::GET_GLOBAL)
            .is_some();
        let pays = extends
            || broadcasts
            || is_constant
            || is_private && !is_contiguous_along_batch(product, &source);
        pays.then_some(Self {
            gives,
            nest,
            reads,
            source,
            zero_point,
            is_private,
        })
    }

    /// Gives the new contraction.
    fn absorb(&self, b: Builder<'c>, product: &Product<'c>) -> Op<'c> {
        let (nest, mut renames) = (&product.nest, HashMap::new());
        let (mut arguments, mut inputs) = (nest.body.arguments(), Vec::new());
        let old_sum = arguments.pop().expect("there is an output");
        arguments.retain(|&argument| {
            match &nest.operands[argument.position()] {
                _ if argument == self.gives => inputs.push(self.source.clone()),
                Operand::Memory(access) => inputs.push(access.clone()),
                Operand::Scalar(scalar) => return renames.insert(argument, *scalar).is_some(),
            }
            true
        });
        for (argument, operand) in &self.zero_point {
            match operand {
                Operand::Memory(access) => {
                    inputs.push(access.clone());
                    arguments.push(*argument);
                }
                Operand::Scalar(scalar) => _ = renames.insert(*argument, *scalar),
            }
        }
        b.move_before(nest.op);
        let absorbing = generic(b, nest.loops, &inputs, &product.sum, |elements, sum| {
            renames.extend(arguments.into_iter().zip(elements.iter().copied()));
            renames.extend([(old_sum, sum), (self.reads, renames[&self.gives])]);
            let mut copy = |from: &LoopNest<'c>, gives: Value<'c>| {
                for op in from.computation() {
                    b.clone_op(op, &mut renames);
                }
                let value = renames[&from.body.yielded()[0]];
                renames.insert(gives, value);
                value
            };
            copy(&self.nest, self.gives);
            copy(nest, old_sum)
        });
        b.erase(nest.op);
        if self.is_private {
            b.erase(self.nest.op);
        }
        absorbing
    }
}

/// Packing would have to gather such a factor an element at a time.
fn is_contiguous_along_batch<'c>(product: &Product<'c>, source: &Access<'c>) -> bool {
    let operands = || product.nest.operands.iter().filter_map(Operand::access);
    let mut innermost = source
        .subscripts
        .last()
        .into_iter()
        .flat_map(|it| it.inputs());
    innermost.any(|index| operands().all(|it| it.varies_with(index)))
}
