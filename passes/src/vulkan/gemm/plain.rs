//! The kernel for contractions that aren't worth staging. Each invocation keeps a small block of sums in
//! registers. Its columns are spaced out, so that neighbouring invocations read neighbours.

use super::{Job, LEAST_PART, dimensions::Dimensions, output::Place};
use crate::{
    contraction::Contraction,
    element::mlir_type,
    vulkan::kernel::{Launcher, digits},
};
use matrix_dialects::{Builder, Failed, Index, Type, Value, arith, attr};
use matrix_runtime::{ElementType, profile::Profile};

const BLOCK_SIDE: i64 = 4;

/// The contraction's own type, or the 32-bit one that holds it.
pub fn sum_type<'c>(b: Builder<'c>, contraction: &Contraction) -> Type<'c> {
    mlir_type(
        b,
        match contraction.sum_type {
            wide if wide.bits() >= 32 => wide,
            narrow if narrow.is_float() => ElementType::F32,
            _ => ElementType::I32,
        },
    )
}

fn invocations_to_fill(device: &Profile) -> i64 {
    i64::from(device.compute_units) * Launcher::PLAIN_WORKGROUP
}

/// The rows and columns of an invocation's block, and the number of blocks along each.
fn blocks<'c>(dims: &Dimensions<'c>, device: &Profile) -> ([i64; 2], [Index<'c>; 2]) {
    let enough = invocations_to_fill(device) * BLOCK_SIDE * BLOCK_SIDE;
    let is_small = dims.outputs.known().is_some_and(|outputs| outputs < enough);
    let block = [0, 1].map(|i| match is_small {
        true => 1,
        false => (dims.side(i).size.known()).map_or(BLOCK_SIDE, |size| size.min(BLOCK_SIDE)),
    });
    (block, [0, 1].map(|i| dims.side(i).size.div_ceil(block[i])))
}

pub fn wanted_parts<'c>(dims: &Dimensions<'c>, device: &Profile) -> Index<'c> {
    let (b, (_, [down, across])) = (dims.outputs.builder(), blocks(dims, device));
    let parts = b.index(invocations_to_fill(device)) / (dims.batch.size * down * across).max(1);
    parts.min(dims.k.size / LEAST_PART)
}

pub fn launch<'c>(launcher: &Launcher, job: &Job<'_, 'c>) -> Result<(), Failed> {
    let (b, dims, contraction) = (job.parts.builder(), job.dims, job.contraction);
    let (block, [down, across]) = blocks(dims, launcher.device);
    let count = job.parts * dims.batch.size * down * across;
    launcher.invocations("plain", count, |k, number| {
        let [part, batch, row, column] =
            digits(number, &[job.parts, dims.batch.size, down, across])[..]
        else {
            unreachable!("there is a digit for each radix")
        };
        let rows: Vec<_> = (0..block[0]).map(|i| row * block[0] + i).collect();
        let columns: Vec<_> = (0..block[1]).map(|i| column + across * i).collect();
        let (ty, factors) = (
            sum_type(b, contraction),
            [&contraction.lhs, &contraction.rhs],
        );
        let starts = [0, 1].map(|i| {
            let (view, side) = (&factors[i].view, dims.side(i));
            let base = view.offset + dims.batch.offset(view, batch);
            let start = |&index: &Index<'c>| base + side.offset(view, index.min(side.size - 1));
            [&rows, &columns][i].iter().map(start).collect::<Vec<_>>()
        });
        let sums: Vec<_> = (0..block[0] * block[1])
            .map(|_| k.variable_of(b.zero(ty)))
            .collect();

        let [first, end] = job.range(part);
        b.for_each(first, end, 1, |deep| {
            let [lefts, rights] = [0, 1].map(|i| {
                let (view, signed) = (&factors[i].view, factors[i].number.signed);
                let along = dims.k.offset(view, deep);
                let element =
                    |&start: &Index<'c>| b.resize(job.read(k, i, start + along), ty, signed);
                starts[i].iter().map(element).collect::<Vec<_>>()
            });
            for (sum, (&left, &right)) in sums.iter().zip(pairs(&lefts, &rights)) {
                sum.set(multiply_add(b, [left, right, sum.get()]));
            }
        });

        let mut outcome = Ok(());
        for (sum, (&row, &column)) in sums.iter().zip(pairs(&rows, &columns)) {
            let place = Place {
                part,
                batch,
                row,
                column,
            };
            b.when(place.is_within(dims), || {
                outcome = outcome.and_then(|()| job.output.store(k, place, sum.get()));
            });
        }
        outcome
    })
}

/// `lhs · rhs + sum`, which the driver may fuse.
pub fn multiply_add<'c>(b: Builder<'c>, [lhs, rhs, sum]: [Value<'c>; 3]) -> Value<'c> {
    if !sum.ty().is_float() {
        return b.add(sum, b.mul(lhs, rhs));
    }
    let fusable = |name, operands: [Value<'c>; 2]| {
        let flags = b.dialect_attr("#arith.fastmath<contract>");
        b.op(name)
            .operands(&operands)
            .attribute(attr::FASTMATH, flags)
            .value(sum.ty())
    };
    fusable(arith::ADDF, [sum, fusable(arith::MULF, [lhs, rhs])])
}

pub fn pairs<'a, T>(firsts: &'a [T], seconds: &'a [T]) -> impl Iterator<Item = (&'a T, &'a T)> {
    (firsts.iter()).flat_map(move |first| seconds.iter().map(move |second| (first, second)))
}
