//! Reads weights that are stored narrower than the instruction takes them.
//!
//! They lie in the order of a packed panel. Nibbles from the same place in several rows share a
//! cell, so a vector of cells gives a vector of each row by shifts alone.

use super::{
    Panel,
    groups::fused,
    lanes::{Lanes, Run, SingleVectors},
    plan::{
        Plan, Storage,
        numbers::{S4, S8},
    },
    pointer::{Matrix, Pointer, convert},
    walk::fold_rows,
};
use crate::{contraction::Decoder, element::mlir_type};
use matrix_dialects::{Builder, Index, Value};

/// The rows in one trip of the loop.
const UNROLL: i64 = 8;

/// The vectors of sums for which every vector unit has registers to spare.
const MOST_SUMS: usize = 16;

/// Sums of this many products of bytes can't wrap.
const SHIFTED_DEPTH: i64 = 1 << 15;

/// A stored panel on its way to registers.
pub struct Reader<'a, 'c> {
    b: Builder<'c>,
    plan: &'a Plan,
    side: usize,
    storage: Storage,
    panel: &'a Panel<'c>,
    lanes: Lanes,
    deferred: Deferred,
}

/// A part of decoding that is done to a group's sums, and not to each of its weights.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Deferred {
    Nothing,
    /// Signed nibbles stay in the top of their bytes, which saves extending them.
    Shift,
    Scale,
}

impl<'a, 'c> Reader<'a, 'c> {
    pub fn new(plan: &'a Plan, side: usize, panel: &'a Panel<'c>) -> Self {
        let format = plan.choice.formats[side];
        let row = plan.tile[side] * format.group;
        let vector = 8 * plan.lanes * plan.choice.sum_bytes() / i64::from(format.cell_bits());
        Self {
            b: panel.cells.origin.b,
            plan,
            side,
            storage: plan.storage[side].expect("the panel is stored narrow"),
            panel,
            lanes: Lanes::new(if row % vector == 0 { vector } else { row }, plan.scalable),
            deferred: Deferred::Nothing,
        }
    }

    /// Sums products with the rows of some steps: `add` is as the body of [`fold`](Self::fold).
    pub fn sum_products(
        mut self,
        steps: Index<'c>,
        vectors: i64,
        left: Matrix<'c>,
        starts: Vec<Value<'c>>,
        add: impl Fn(Pointer<'c>, Vec<Value<'c>>, Vec<Value<'c>>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (b, plan, format) = (self.b, self.plan, self.plan.choice.formats[self.side]);
        let (words, depth) = (
            starts[0].ty(),
            plan.block_steps.max(plan.block_multiple()) * plan.group(),
        );
        let is_scaled = |it: &Decoder| it.only_scales() && it.converted == words.element();
        self.deferred = match &self.panel.decoder {
            Some(it) if is_scaled(it) && 2 * starts.len() <= MOST_SUMS => Deferred::Scale,
            None if self.storage.number == S4 && format.packed == S8 && depth <= SHIFTED_DEPTH => {
                Deferred::Shift
            }
            _ => Deferred::Nothing,
        };
        let sums = self.fold(steps, vectors, left, starts, |left, row, sums| {
            add(
                left,
                row.iter()
                    .map(|&it| b.cast("vector.bitcast", it, words))
                    .collect(),
                sums,
            )
        });
        match self.deferred {
            Deferred::Shift => sums
                .iter()
                .map(|&it| b.with_int("arith.shrsi", it, 4))
                .collect(),
            _ => sums,
        }
    }

    /// Writes some steps out as the instruction takes them.
    pub fn expand(&self, steps: Index<'c>, to: Pointer<'c>) {
        let (b, plan, format) = (self.b, self.plan, self.plan.choice.formats[self.side]);
        let (Lanes::Fixed(lanes) | Lanes::Scalable(lanes)) = self.lanes else {
            unreachable!("a row is made of vectors")
        };
        let vectors = plan.tile[self.side] * format.group / lanes;
        let run = plan.engine.run(b, self.lanes, vectors, None);
        let to = Matrix {
            origin: to.cast(mlir_type(b, format.packed.element)),
            strides: [plan.tile_width(b, self.side) * format.group, b.index(1)],
        };
        self.fold(steps, vectors, to, Vec::new(), |to, row, nothing| {
            run.store(to, &row);
            nothing
        });
    }

    /// Gives `body` the first vectors of each row in some steps, with the same row of `beside`.
    fn fold(
        &self,
        steps: Index<'c>,
        vectors: i64,
        beside: Matrix<'c>,
        initial: Vec<Value<'c>>,
        body: impl Fn(Pointer<'c>, Vec<Value<'c>>, Vec<Value<'c>>) -> Vec<Value<'c>>,
    ) -> Vec<Value<'c>> {
        let (b, per_cell) = (self.b, self.storage.rows_per_cell);
        let run = SingleVectors::new(b, self.lanes, vectors, None);
        let is_grouped = self.panel.decoder.is_some() && !self.panel.scales.is_empty();
        let (groups, steps) = match self.plan.group_steps.filter(|_| is_grouped) {
            Some(each) => (steps / each, b.index(each)),
            None => (b.index(1), steps),
        };
        let cells = steps * self.plan.rows_per_step(self.side) / per_cell;
        let mut matrices = vec![
            self.panel.cells.every(cells),
            beside.every(cells * per_cell),
        ];
        matrices.extend(self.panel.scales.iter().filter(|_| is_grouped));
        fold_rows(groups, 1, &matrices, initial, |group, values| {
            let scales = group.matrices[2..].iter().map(|it| run.load(it.origin));
            let scales = Vec::from_iter(scales);
            let mut matrices = [self.panel.cells, beside.every(b.index(per_cell))];
            for (matrix, moved) in matrices.iter_mut().zip(&group.matrices) {
                matrix.origin = moved.origin;
            }
            let scales_of =
                |j: usize| Vec::from_iter(scales.iter().map(|it| it[j % vectors as usize]));
            let scaling =
                (self.panel.decoder.as_ref()).filter(|_| self.deferred == Deferred::Scale);
            let starts = Vec::from_iter(
                values
                    .iter()
                    .map(|&it| scaling.map_or(it, |_| b.zero(it.ty()))),
            );
            let sums = fold_rows(
                cells,
                UNROLL / per_cell,
                &matrices,
                starts,
                |trip, values| {
                    (0..trip.rows).fold(values, |values, i| {
                        let cells = run.load(trip.matrices[0].at(i, 0));
                        (0..per_cell).fold(values, |values, field| {
                            let decode = |(j, &cell): (usize, &Value<'c>)| {
                                self.decode(cell, field, &scales_of(j))
                            };
                            let row = cells.iter().enumerate().map(decode).collect();
                            let at = trip.matrices[1].at(i, 0).at(beside.strides[0] * field);
                            body(at, row, values)
                        })
                    })
                },
            );
            let total = |(j, sum): (usize, Value<'c>)| {
                scaling.map_or(sum, |it| {
                    fused(
                        b,
                        b.add(values[j], it.formula.apply(b, sum, &scales_of(j))[0]),
                    )
                })
            };
            sums.into_iter().enumerate().map(total).collect()
        })
    }

    fn decode(&self, cells: Value<'c>, field: i64, scales: &[Value<'c>]) -> Value<'c> {
        let (b, stored) = (self.b, self.storage.number);
        let packed = mlir_type(b, self.plan.choice.formats[self.side].packed.element);
        let numbers = match stored.element.is_float() {
            true => cells,
            false => self.extract(cells, field),
        };
        let Some(decoder) = &self.panel.decoder else {
            return convert(b, numbers, packed, stored.signed);
        };
        let to = numbers.ty().with_element(decoder.converted);
        // Only the signed conversion is a single instruction on every CPU.
        let fills_lanes = numbers.ty().element().bits() == Some(stored.element.bits());
        let converted = match decoder.converted.is_float() && !stored.element.is_float() {
            true if fills_lanes && !stored.signed => b.cast("arith.uitofp", numbers, to),
            true => b.cast("arith.sitofp", numbers, to),
            false => convert(b, numbers, decoder.converted, stored.signed),
        };
        if self.deferred == Deferred::Scale {
            return converted;
        }
        let decoded = decoder.formula.apply(b, converted, scales)[0];
        convert(b, decoded, packed, true)
    }

    /// One integer from each cell, extended to the width of a packed element.
    fn extract(&self, cells: Value<'c>, field: i64) -> Value<'c> {
        let (b, stored) = (self.b, self.storage.number);
        let width = self.plan.choice.formats[self.side].cell_bits();
        let wide = b.resize(cells, b.int_type(width), stored.signed);
        let (bits, width) = (i64::from(stored.element.bits()), i64::from(width));
        match (bits, stored.signed) {
            (8.., _) => wide,
            (_, true) => {
                let top = b.with_int("arith.shli", wide, width - bits * (field + 1));
                match self.deferred {
                    Deferred::Shift => b.with_int("arith.andi", top, -1 << bits),
                    _ => b.with_int("arith.shrsi", top, width - bits),
                }
            }
            (_, false) => {
                let bottom = b.with_int("arith.shrui", wide, bits * field);
                b.with_int("arith.andi", bottom, (1 << bits) - 1)
            }
        }
    }
}
