//! Outer products in vector registers: an element of one factor times a row of the other.

use crate::cpu::{
    Engine, Panel,
    finish::Finish,
    lanes::{Run, SingleVectors},
    plan::{Placement, Plan},
    pointer::{Cache, Pointer, convert},
    scratch::CACHE_LINE,
    walk::fold_rows,
};
use crate::element::mlir_type;
use matrix_dialects::{Builder, Index, Value};

const PREFETCHED_BYTES: i64 = 1024;

pub struct Outer {
    /// The steps in one trip over a packed panel of floats.
    pub packed_unroll: i64,
    /// How many of the left factor's next rows each trip asks for.
    pub prefetched_rows: i64,
    /// Whether the packed right factor is read too fast for the hardware's own prefetch.
    pub prefetches_panel: bool,
}

/// `sum + x·y`, fused for floats. A word that holds a group gives the sum of its products.
pub fn multiply_add<'c>(
    b: Builder<'c>,
    plan: &Plan,
    sum: Value<'c>,
    [x, y]: [Value<'c>; 2],
) -> Value<'c> {
    let op = plan.choice.instruction.op;
    if sum.ty().element().is_float() {
        return b.op(op).operands(&[x, y, sum]).value(sum.ty());
    }
    let (format, count) = (
        plan.choice.formats[0],
        sum.ty().vector_shape()[0] * plan.group(),
    );
    // LLVM finds its dot-product instructions in this spelling, which runs on any CPU.
    let [x, y] = [x, y].map(|words| {
        let elements = mlir_type(b, format.packed.element).vector(&[count]);
        b.resize(
            b.cast("vector.bitcast", words, elements),
            sum.ty().element(),
            true,
        )
    });
    let products = b.binary(op, x, y);
    let every = |first| {
        let lanes: Vec<_> = (first..count).step_by(format.group as usize).collect();
        b.shuffle(products, products, &lanes)
    };
    match format.group {
        1 => b.add(sum, products),
        group => b.add(
            sum,
            (1..group).fold(every(0), |sums, i| b.add(sums, every(i))),
        ),
    }
}

/// Loads a factor's words in the accumulator's type, whether they were packed or not.
pub fn load_widened<'c>(
    plan: &Plan,
    side: usize,
    from: Pointer<'c>,
    load: impl FnOnce(Pointer<'c>) -> Vec<Value<'c>>,
) -> Vec<Value<'c>> {
    let (b, format) = (from.b, plan.choice.formats[side]);
    let wide = mlir_type(b, plan.choice.instruction.accumulator);
    let loaded = load(match plan.placements[side] {
        Placement::InPlace => from,
        _ => from.cast(wide),
    });
    let widen = |value| convert(b, value, wide, format.source.signed);
    loaded.into_iter().map(widen).collect()
}

impl Engine for Outer {
    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        finish: &Finish<'_, 'c>,
    ) {
        let [height, width] = finish.extent;
        let [rows, columns] = finish.held();
        let vectors = (columns + plan.lanes - 1) / plan.lanes;
        let zeros =
            vec![b.zero(finish.lanes().of(finish.accumulator())); (rows * vectors) as usize];
        // Rows past the edge repeat the last one.
        let line = |row| match plan.placements[0] {
            Placement::InPlace => panels[0].cells.strides[1] * (height - 1).min(row),
            _ => panels[0].cells.strides[1] * row,
        };
        let lines: Vec<_> = (0..rows).map(line).collect();
        let (is_packed, ahead) = (
            plan.placements[1] != Placement::InPlace,
            rows_ahead(plan, panels, self.prefetched_rows),
        );
        if is_packed {
            finish.prefetch();
        }

        let sum_products = |limit, unroll| {
            let run = SingleVectors::new(b, finish.lanes(), vectors, limit);
            fold_rows(
                steps,
                unroll,
                &panels.map(|it| it.cells),
                zeros.clone(),
                |trip, mut sums| {
                    for &row in ahead.iter().filter(|_| trip.rows > 1) {
                        trip.matrices[0].origin.at(row).prefetch(Cache::Second);
                    }
                    for step in 0..trip.rows {
                        let [lhs, rhs] = [0, 1].map(|side| trip.matrices[side].at(step, 0));
                        if is_packed && self.prefetches_panel {
                            prefetch_panel(plan, rhs, step);
                        }
                        let row = load_widened(plan, 1, rhs, |it| run.load(it));
                        for (&line, sums) in lines.iter().zip(sums.chunks_mut(row.len())) {
                            add_multiple(plan, sums, lhs.at(line), &row);
                        }
                    }
                    sums
                },
            )
        };
        let sums = b.choose(
            b.known_condition(is_packed) | width.equals(vectors * plan.lanes),
            &vec![zeros[0].ty(); zeros.len()],
            || sum_products(None, plan.unroll),
            || sum_products(Some(width), 1),
        );
        finish.store_registers(sums.chunks(vectors as usize).map(<[_]>::to_vec).collect());
    }
}

/// `sums += *element · row`.
fn add_multiple<'c>(plan: &Plan, sums: &mut [Value<'c>], element: Pointer<'c>, row: &[Value<'c>]) {
    let (b, x) = (
        element.b,
        load_widened(plan, 0, element, |it| vec![it.load()])[0],
    );
    let x = b.broadcast(x, row[0].ty());
    for (sum, &y) in sums.iter_mut().zip(row) {
        *sum = multiply_add(b, plan, *sum, [x, y]);
    }
}

fn prefetch_panel(plan: &Plan, row: Pointer, step: i64) {
    let word = plan.choice.word_bytes();
    let row = row.cast(mlir_type(row.b, plan.choice.instruction.accumulator));
    for column in 0..plan.tile[1] {
        if (step * plan.tile[1] + column) * word % CACHE_LINE == 0 {
            let ahead = row.at(column + PREFETCHED_BYTES / word);
            ahead.prefetch(Cache::First);
        }
    }
}

/// The offsets of this tile's share of the left factor's next rows. Unless they are asked for
/// early, the first tile of each row waits for them all.
fn rows_ahead<'c>(plan: &Plan, [lhs, rhs]: &[Panel<'c>; 2], count: i64) -> Vec<Index<'c>> {
    if plan.placements[0] != Placement::InPlace || plan.placements[1] == Placement::InPlace {
        return Vec::new();
    }
    let row = |i| (rhs.slot * count + i) % plan.tile[0] + plan.tile[0];
    (0..count).map(|i| lhs.cells.strides[1] * row(i)).collect()
}
