//! Spells a gather of rows, such as an embedding's lookup, as loops that read each row's number
//! once. Its check can then leave the inner loop, and LLVM vectorises that.

use crate::{
    checks::check_bodies,
    memory::{Access, Aliasing, LoopNest, Operand, Overlap, effects},
};
use matrix_dialects::{Builder, Index, Op, Value, attr, linalg, memref};
use std::collections::HashMap;

pub fn lower_all<'c>(b: Builder<'c>, module: Op<'c>, checks: bool) {
    for op in module.find_all(linalg::GENERIC) {
        if let Some(nest) = LoopNest::of(op).filter(gathers_rows) {
            if checks {
                check_bodies(b, op);
            }
            b.move_before(op);
            emit(b, &nest);
            b.erase(op);
        }
    }
}

/// Whether a map reads memory in its body, and has inputs that stay the same along its last loop.
fn gathers_rows(nest: &LoopNest) -> bool {
    let Some(output) = nest.only_output() else {
        return false;
    };
    let is_map = nest.loops > 1 && output.plain_loops() == Some(Vec::from_iter(0..nest.loops));
    let is_apart = |it: &Access| {
        Aliasing::CheckedAtRunTime.overlap(it.memref, output.memref) == Overlap::Never
    };
    let of_rows = || {
        nest.operands
            .iter()
            .filter_map(Operand::access)
            .filter(|it| !it.varies_with(nest.loops - 1))
    };
    let only_reads = |op: &Op| op.regions().is_empty() && effects(*op).iter().all(|it| !it.writes);
    is_map
        && nest.computation().iter().any(|it| it.is(memref::LOAD))
        && nest.computation().iter().all(only_reads)
        && of_rows().next().is_some()
        && of_rows().all(is_apart)
}

fn emit<'c>(b: Builder<'c>, nest: &LoopNest<'c>) {
    let (sizes, last) = (nest.sizes(b), nest.loops - 1);
    let indices = |access: &Access<'c>, point: &[Index<'c>]| {
        let subscripts = access.subscripts.iter().map(|it| {
            let terms = point.iter().zip(&it.coefficients);
            terms
                .fold(b.index(it.constant), |sum, (&i, &step)| sum + i * step)
                .value()
        });
        Vec::from_iter(subscripts)
    };
    // A row's point is short of the last index.
    let read = |values: &mut HashMap<Value<'c>, Value<'c>>, point: &[Index<'c>]| {
        for (argument, operand) in nest.body.arguments().into_iter().zip(&nest.operands) {
            let element = match operand {
                _ if !argument.is_used() || values.contains_key(&argument) => continue,
                Operand::Scalar(scalar) => *scalar,
                Operand::Memory(it) if it.varies_with(last) && point.len() == last => continue,
                Operand::Memory(it) => {
                    memref::load(b, it.memref, &indices(it, point)).value(argument.ty())
                }
            };
            values.insert(argument, element);
        }
    };
    let output = nest.only_output().expect("it is a map");
    b.when(sizes[last].at_least(1), || {
        b.for_each_point(&sizes[..last], |row| {
            let mut values = HashMap::new();
            read(&mut values, row);
            b.for_each(0, sizes[last], 1, |column| {
                let point = [row, &[column]].concat();
                read(&mut values, &point);
                for op in nest.computation() {
                    match op
                        .attribute(attr::DIM)
                        .and_then(|it| it.integer())
                        .filter(|_| op.is(linalg::INDEX))
                    {
                        Some(i) => _ = values.insert(op.result(), point[i as usize].value()),
                        None => _ = b.clone_op(op, &mut values),
                    }
                }
                let result = nest.body.yielded()[0];
                memref::store(
                    b,
                    *values.get(&result).unwrap_or(&result),
                    output.memref,
                    &indices(output, &point),
                )
                .build();
            });
        })
    });
}
