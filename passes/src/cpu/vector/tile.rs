//! Outer products in vector registers: an element of one factor times a row of the other.

use super::signs;
use crate::element::mlir_type;
use crate::{
    contraction::Side,
    cpu::{
        Microkernel, Panel,
        decode::{self, Consumer, Place},
        lanes::{Run, SingleVectors, add_in_groups},
        plan::instruction::{Instruction, ShortSums},
        plan::{Placement, Plan},
        pointer::{Cache, Pointer, convert},
        scratch::CACHE_LINE,
        walk::fold_rows,
        writeback::Writeback,
    },
};
use matrix_dialects::{Builder, Index, Type, Value, vector};

const PREFETCHED_BYTES: i64 = 1024;

pub struct Outer {
    /// The steps in one trip over a packed panel of floats.
    pub packed_unroll: i64,
    /// How many of the left factor's next rows each trip asks for.
    pub prefetched_rows: i64,
    /// Whether the packed right factor is read too fast for the hardware's own prefetch.
    pub prefetches_panel: bool,
    /// Loads two vectors with one instruction, where LLVM wouldn't by itself.
    pub load_pair: Option<LoadPair>,
}

type LoadPair = for<'c> fn(Pointer<'c>, Type<'c>) -> [Value<'c>; 2];

pub fn fused<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    sum: Value<'c>,
    [x, y]: [Value<'c>; 2],
) -> Value<'c> {
    b.op(instruction.op())
        .operands(&[x, y, sum])
        .value(sum.ty())
}

/// A vector of words as the instruction's elements.
pub fn as_elements<'c>(b: Builder<'c>, instruction: &Instruction, words: Value<'c>) -> Value<'c> {
    let element = instruction.lhs.element;
    let count =
        words.ty().vector_shape()[0] * i64::from(instruction.accumulator.bits() / element.bits());
    b.cast(
        vector::BITCAST,
        words,
        mlir_type(b, element).vector(&[count]),
    )
}

/// Signed integers in plain arithmetic, which runs on any CPU.
pub fn sum_of_products<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    sum: Value<'c>,
    words: [Value<'c>; 2],
) -> Value<'c> {
    let [x, y] =
        words.map(|it| b.resize(as_elements(b, instruction, it), sum.ty().element(), true));
    add_in_groups(b, sum, b.mul(x, y))
}

/// Loads a factor's words in the accumulator's type, whether they were packed or not.
pub fn load_widened<'c>(
    plan: &Plan,
    side: Side,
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

/// Each of some rows' elements times a row of the right factor.
struct Products<'a, 'c> {
    plan: &'a Plan,
    /// Each row's offset in the left factor.
    lines: Vec<Index<'c>>,
    starts: Vec<Value<'c>>,
    short: Option<&'static ShortSums>,
}

impl<'c> Products<'_, 'c> {
    fn add(
        &self,
        left: Pointer<'c>,
        row: &[Value<'c>],
        mut sums: Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        for (&line, sums) in self.lines.iter().zip(sums.chunks_mut(row.len())) {
            let (b, instruction) = (left.b, self.plan.choice.instruction);
            let x = load_widened(self.plan, Side::Lhs, left.at(line), |it| vec![it.load()])[0];
            let x = b.broadcast(x, row[0].ty());
            for (sum, &y) in sums.iter_mut().zip(row) {
                *sum = match self.short {
                    Some(short) => (short.update)(b, instruction, *sum, [x, y]),
                    None => instruction.update(b, *sum, [x, y]),
                };
            }
        }
        sums
    }
}

impl<'c> Consumer<'c> for Products<'_, 'c> {
    fn start(&self) -> Vec<Value<'c>> {
        let zero = |it: &Value<'c>| self.lines[0].builder().zero(it.ty());
        self.short.map_or(self.starts.clone(), |_| {
            self.starts.iter().map(zero).collect()
        })
    }

    fn sums(&self, sums: Vec<Value<'c>>) -> Vec<Value<'c>> {
        let (b, Some(short)) = (self.lines[0].builder(), self.short) else {
            return sums;
        };
        let widened = sums.into_iter().map(|it| (short.widen)(b, it));
        widened
            .zip(&self.starts)
            .map(|(sum, &start)| b.add(start, sum))
            .collect()
    }

    fn take(&self, left: Place<'c>, row: &[Value<'c>], sums: Vec<Value<'c>>) -> Vec<Value<'c>> {
        let words = |&it| left.start.b.cast(vector::BITCAST, it, sums[0].ty());
        self.add(left.start, &Vec::from_iter(row.iter().map(words)), sums)
    }
}

impl Outer {
    pub const PLAIN: Self = Self {
        packed_unroll: super::UNROLL,
        prefetched_rows: 2,
        prefetches_panel: true,
        load_pair: None,
    };

    fn load_row<'c>(
        &self,
        run: &dyn Run<'c>,
        from: Pointer<'c>,
        plan: &Plan,
        vectors: i64,
    ) -> Vec<Value<'c>> {
        let is_packed = plan.placements[1] != Placement::InPlace;
        let Some(load) = self.load_pair.filter(|_| is_packed && vectors % 2 == 0) else {
            return run.load(from);
        };
        let pair = |i| {
            load(
                from.at(2 * i * plan.lanes),
                from.element.vector(&[plan.lanes]),
            )
        };
        (0..vectors / 2).flat_map(pair).collect()
    }
}

impl Microkernel for Outer {
    fn for_one_row(&'static self) -> Option<&'static dyn Microkernel> {
        Some(self)
    }

    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let [height, width] = writeback.extent;
        let [rows, columns] = writeback.held();
        let vectors = (columns + plan.lanes - 1) / plan.lanes;
        let starts = signs::starts(plan, &panels[0], [rows, vectors]);
        // Rows past the edge repeat the last one.
        let line = |row| match plan.placements[0] {
            Placement::InPlace => panels[0].cells.strides[1] * (height - 1).min(row),
            _ => panels[0].cells.strides[1] * row,
        };
        let products = Products {
            plan,
            lines: (0..rows).map(line).collect(),
            starts: starts.clone(),
            short: plan.choice.short_sums(steps.known()),
        };
        let (is_packed, ahead) = (
            plan.placements[1] != Placement::InPlace,
            rows_ahead(plan, panels, self.prefetched_rows),
        );
        if is_packed {
            writeback.prefetch();
        }

        let sum_products = |limit, unroll| {
            let run = SingleVectors::new(b, writeback.lanes(), vectors, limit);
            fold_rows(
                steps,
                unroll,
                &panels.each_ref().map(|it| it.cells),
                products.start(),
                |trip, mut sums| {
                    for &row in ahead.iter().filter(|_| trip.rows > 1) {
                        trip.matrices[0].origin.at(row).prefetch(Cache::Second);
                    }
                    for step in 0..trip.rows {
                        let [lhs, rhs] =
                            Side::BOTH.map(|side| trip.matrices[side as usize].at(step, 0));
                        if is_packed && self.prefetches_panel {
                            prefetch_panel(plan, rhs, step);
                        }
                        let row = load_widened(plan, Side::Rhs, rhs, |it| {
                            self.load_row(&run, it, plan, vectors)
                        });
                        sums = products.add(lhs, &row, sums);
                    }
                    sums
                },
            )
        };
        if let Some(sums) = decode::sum_products(plan, panels, steps, [rows, vectors], &products) {
            return store(writeback, &sums, vectors);
        }
        let sums = b.choose(
            b.known_condition(is_packed) | width.equals(vectors * plan.lanes),
            &vec![starts[0].ty(); starts.len()],
            || sum_products(None, plan.unroll),
            || sum_products(Some(width), 1),
        );
        store(writeback, &products.sums(sums), vectors);
    }

    fn compute_compensation<'c>(
        &self,
        plan: &Plan,
        side: Side,
        panel: &Panel<'c>,
        steps: Index<'c>,
    ) {
        signs::sum_rows(plan, side, panel, steps);
    }
}

/// The same on packed panels, where an instruction takes its element from a lane of a register.
pub struct ByLane;

impl Microkernel for ByLane {
    fn for_one_row(&'static self) -> Option<&'static dyn Microkernel> {
        Some(&Outer::PLAIN)
    }

    fn multiply<'c>(
        &self,
        b: Builder<'c>,
        plan: &Plan,
        panels: &[Panel<'c>; 2],
        steps: Index<'c>,
        writeback: &Writeback<'_, 'c>,
    ) {
        let (held, lanes) = (writeback.held(), plan.lanes);
        let counts = held.map(|it| (it + lanes - 1) / lanes);
        let starts = signs::starts(plan, &panels[0], [held[0], counts[1]]);
        let sums = fold_rows(
            steps,
            plan.unroll,
            &panels.each_ref().map(|it| it.cells),
            starts,
            |trip, sums| {
                (0..trip.rows).fold(sums, |mut sums, step| {
                    let [column, row] = Side::BOTH.map(|side| {
                        let run = SingleVectors::new(b, writeback.lanes(), counts[side], None);
                        load_widened(plan, side, trip.matrices[side as usize].at(step, 0), |it| {
                            run.load(it)
                        })
                    });
                    for (i, sums) in (0..).zip(sums.chunks_mut(row.len())) {
                        let holder = column[(i / lanes) as usize];
                        let x = b.shuffle(holder, holder, &vec![i % lanes; lanes as usize]);
                        for (sum, &y) in sums.iter_mut().zip(&row) {
                            *sum = plan.choice.instruction.update(b, *sum, [x, y]);
                        }
                    }
                    sums
                })
            },
        );
        store(writeback, &sums, counts[1]);
    }

    fn compute_compensation<'c>(
        &self,
        plan: &Plan,
        side: Side,
        panel: &Panel<'c>,
        steps: Index<'c>,
    ) {
        signs::sum_rows(plan, side, panel, steps);
    }
}

fn store<'c>(writeback: &Writeback<'_, 'c>, sums: &[Value<'c>], across: i64) {
    writeback.store_registers(sums.chunks(across as usize).map(<[_]>::to_vec).collect());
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
