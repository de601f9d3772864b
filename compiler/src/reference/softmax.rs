//! Upstream has no lowering for a softmax on buffers.

use std::iter;

use matrix_dialects::{Builder, Index, Op, arith, attr, math, memref};

pub(super) fn spell_out<'c>(b: Builder<'c>, op: Op<'c>) {
    b.move_before(op);
    let (input, ty) = (op.operand(0), op.operand(0).ty().element());
    let along = op
        .attribute(attr::DIMENSION)
        .and_then(|it| it.integer())
        .unwrap_or(0) as usize;
    let mut rows = b.sizes(input);
    let length = rows.remove(along);
    b.for_each_point(&rows, |row| {
        let place = |memref, i: Index<'c>| {
            let indices = [&row[..along], &[i], &row[along..]].concat().into_iter();
            iter::once(memref)
                .chain(indices.map(Index::value))
                .collect::<Vec<_>>()
        };
        let load = |i| b.op(memref::LOAD).operands(&place(input, i)).value(ty);
        let lowest = vec![b.float(ty, f64::NEG_INFINITY)];
        let largest = b.fold(0, length, 1, lowest, |i, x| {
            vec![b.binary(arith::MAXNUMF, x[0], load(i))]
        });
        let power = |i| math::exp(b, b.sub(load(i), largest[0])).value(ty);
        let total = b.fold(0, length, 1, vec![b.zero(ty)], |i, x| {
            vec![b.add(x[0], power(i))]
        });
        b.for_each(0, length, 1, |i| {
            let share = b.binary(arith::DIVF, power(i), total[0]);
            b.op(memref::STORE)
                .operands(&[share])
                .operands(&place(op.operand(1), i))
                .build();
        });
    });
    b.erase(op);
}
