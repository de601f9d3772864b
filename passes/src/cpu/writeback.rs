//! Takes a tile of sums to memory: adds the start, applies the epilogue, and minds the edges.

use super::{
    groups::GroupSums,
    lanes::{Lanes, Run, SingleVectors},
    operands::{Initial, Operands},
    plan::Plan,
    pointer::Operand,
    pointer::{Cache, Matrix, Pointer, convert},
    walk::{Trip, for_each_run, for_rows},
};
use crate::{contraction::Side, element::mlir_type};
use matrix_dialects::{Builder, Condition, Index, Op, OpName, Type, Value, arith, math};
use std::ops::Range;

/// An epilogue with more ops than this goes in a loop, and isn't repeated for every register.
const LIGHT_EPILOGUE: usize = 8;

/// The math ops that are instructions. The rest call libm, which takes no scalable vector.
const INLINE_MATH: &[OpName] = &[
    math::ABSF,
    math::ABSI,
    math::CEIL,
    math::COPYSIGN,
    math::FLOOR,
    math::FMA,
    math::ISNAN,
    math::ROUND,
    math::ROUNDEVEN,
    math::RSQRT,
    math::SQRT,
    math::TRUNC,
];

/// One tile's way out.
#[derive(Clone)]
pub struct Writeback<'a, 'c> {
    b: Builder<'c>,
    plan: &'a Plan,
    operands: &'a Operands<'a, 'c>,
    /// The rows and columns that lie inside the result.
    pub extent: [Index<'c>; 2],
    start: Option<Matrix<'c>>,
    sum: Matrix<'c>,
    inputs: Vec<Matrix<'c>>,
    outputs: Vec<Matrix<'c>>,
    /// Whether these are the first and the last of the products along K.
    ends: [Condition<'c>; 2],
    spill: Pointer<'c>,
    /// Takes the sums in place of all that, if they are those of one group.
    pub group: Option<GroupSums<'a, 'c>>,
}

impl<'a, 'c> Writeback<'a, 'c> {
    pub fn new(
        plan: &'a Plan,
        operands: &'a Operands<'a, 'c>,
        tile_of: impl Fn(&Operand<'c>) -> Matrix<'c>,
        extent: [Index<'c>; 2],
        ends: [Condition<'c>; 2],
        spill: Pointer<'c>,
    ) -> Self {
        let b = spill.b;
        Self {
            b,
            plan,
            operands,
            extent,
            start: match &operands.initial {
                Initial::Read(operand) => Some(tile_of(operand)),
                _ => None,
            },
            sum: tile_of(&operands.sum),
            inputs: operands.inputs.iter().map(&tile_of).collect(),
            outputs: operands.outputs.iter().map(&tile_of).collect(),
            ends,
            spill: spill.cast(mlir_type(b, plan.choice.instruction.accumulator)),
            group: None,
        }
    }

    /// The way out for one group's sums.
    pub fn of_group(&self, group: GroupSums<'a, 'c>, extent: [Index<'c>; 2]) -> Self {
        Self {
            group: Some(group),
            extent,
            ..self.clone()
        }
    }

    /// Finishes sums that wait in memory, in a type that needn't be the instruction's.
    pub fn store_totals(&self, totals: Matrix<'c>, unroll: i64) {
        let spill = self.spill.cast(totals.origin.element);
        Self {
            spill,
            ..self.clone()
        }
        .store_from(totals, unroll);
    }

    pub fn accumulator(&self) -> Type<'c> {
        self.spill.element
    }

    pub fn lanes(&self) -> Lanes {
        Lanes::new(self.plan.lanes, self.plan.scalable)
    }

    /// The rows and columns that have to be computed: fewer than a tile if that is static.
    pub fn held(&self) -> [i64; 2] {
        Side::BOTH.map(|side| self.extent[side].known().unwrap_or(self.plan.tile[side]))
    }

    /// Asks for the memory that it will write, a vector at a time.
    pub fn prefetch(&self) {
        let [rows, columns] = self.held();
        let skips_sum = self.has_epilogue() && self.ends.iter().all(|it| it.known() == Some(true));
        let written = self
            .outputs
            .last()
            .filter(|_| skips_sum)
            .unwrap_or(&self.sum);
        for row in (0..rows).filter(|_| self.group.is_none()) {
            for column in (0..columns).step_by(self.plan.lanes as usize) {
                written.at(row, column).prefetch(Cache::Second);
            }
        }
    }

    pub fn has_epilogue(&self) -> bool {
        !self.operands.epilogue.is_identity()
    }

    pub fn is_light(&self) -> bool {
        self.operands.epilogue.ops().len() <= LIGHT_EPILOGUE
    }

    /// Whether [`store`](Self::store) can be given vectors.
    pub fn takes_vectors(&self) -> Condition<'c> {
        let is_safe = |op: &Op| works_on_idle_lanes(*op, self.plan.scalable);
        let safe = self.operands.epilogue.ops().iter().all(is_safe);
        let read = self.start.iter().chain(&self.inputs);
        let read = read.filter(|matrix| !matrix.strides[1].is(0));
        let matrices = read.chain(&self.outputs).chain([&self.sum]);
        matrices.fold(self.b.known_condition(safe), |all, matrix| {
            all & matrix.strides[1].equals(1)
        })
    }

    /// Goes down some rows, giving the body the part of the tile that each trip starts at.
    pub fn for_rows(&self, rows: Range<Index<'c>>, unroll: i64, body: impl Fn(&Trip<'c>, &Self)) {
        let matrices = self
            .clone()
            .matrices()
            .map(|it| it.from(rows.start, 0))
            .collect::<Vec<_>>();
        for_rows(rows.end - rows.start, unroll, &matrices, |trip| {
            let mut below = self.clone();
            for (matrix, moved) in below.matrices().zip(&trip.matrices) {
                *matrix = *moved;
            }
            body(trip, &below);
        });
    }

    fn matrices(&mut self) -> impl Iterator<Item = &mut Matrix<'c>> {
        let read = self.start.iter_mut().chain(&mut self.inputs);
        read.chain(&mut self.outputs).chain([&mut self.sum])
    }

    /// Finishes the first rows from `column` on, as far as `run` goes.
    pub fn store(&self, run: &dyn Run<'c>, rows: &[Vec<Value<'c>>], column: Index<'c>) {
        let (b, operands, sums) = (self.b, self.operands, rows.concat());
        let (like, per_row) = (sums[0].ty(), rows[0].len());
        let load = |matrix: &Matrix<'c>| -> Vec<Value<'c>> {
            let load_row = |row: i64| match matrix.strides[1].is(0) {
                true => vec![b.broadcast(matrix.at(row, 0).load(), like); per_row],
                false => run.load(matrix.at(row, column)),
            };
            (0..rows.len() as i64).flat_map(load_row).collect()
        };
        let store = |matrix: &Matrix<'c>, values: &[Value<'c>]| {
            for (row, values) in (0_i64..).zip(values.chunks(per_row)) {
                run.store(matrix.at(row, column), values);
            }
        };
        let plus = |starts: Vec<Value<'c>>| -> Vec<Value<'c>> {
            let add = |(start, &sum)| b.add(convert(b, start, self.accumulator(), true), sum);
            starts.into_iter().zip(&sums).map(add).collect()
        };

        let [is_first, is_last] = self.ends;
        let started = || match &operands.initial {
            Initial::Zero => sums.clone(),
            Initial::Fill(value) => plus(vec![b.broadcast(*value, like); sums.len()]),
            _ => plus(load(self.start.as_ref().unwrap_or(&self.sum))),
        };
        let totals = match operands.initial {
            Initial::Sum => started(),
            _ => b.choose(is_first, &vec![like; sums.len()], started, || {
                plus(load(&self.sum))
            }),
        };
        let narrow = |&total| convert(b, total, self.sum.origin.element, true);
        let totals: Vec<_> = totals.iter().map(narrow).collect();

        let conclude = || {
            let inputs: Vec<_> = self.inputs.iter().map(load).collect();
            let results = totals.iter().enumerate().map(|(i, &total)| {
                let elements: Vec<_> = inputs.iter().map(|input| input[i]).collect();
                operands.epilogue.apply(b, total, &elements)
            });
            let results: Vec<_> = results.collect();
            for (i, output) in self.outputs.iter().enumerate() {
                store(output, &results.iter().map(|it| it[i]).collect::<Vec<_>>());
            }
        };
        let concludes = is_last & b.known_condition(self.has_epilogue());
        b.if_else(concludes, conclude, || store(&self.sum, &totals));
    }

    /// Finishes a tile that is held in vector registers, given row by row.
    pub fn store_registers(&self, rows: Vec<Vec<Value<'c>>>) {
        if let Some(group) = &self.group {
            return group.add_registers(&rows);
        }
        let (b, [height, width]) = (self.b, self.extent);
        let vectors = rows[0].len() as i64;
        let static_limit = (self.plan.has_masks && width.known().is_some()).then_some(width);
        let is_whole = height.equals(rows.len() as i64)
            & (b.known_condition(static_limit.is_some()) | width.equals(vectors * self.plan.lanes));
        let run = |limit| SingleVectors::new(b, self.lanes(), vectors, limit);
        b.if_else(
            b.known_condition(self.is_light()) & is_whole & self.takes_vectors(),
            || self.store(&run(static_limit), &rows, b.index(0)),
            || {
                let spilled = self.spilled();
                for (row, sums) in (0_i64..).zip(&rows) {
                    run(None).store(spilled.at(row, 0), sums);
                }
                self.store_from(spilled, 1);
            },
        );
    }

    /// The same way out, with its rows as columns.
    pub fn transposed(&self) -> Self {
        let mut transposed = self.clone();
        transposed.matrices().for_each(|it| *it = it.transposed());
        transposed.extent.reverse();
        transposed
    }

    /// Finishes a tile that is held in vector registers, each of which is part of a column.
    pub fn store_columns(&self, columns: &[Vec<Value<'c>>]) {
        let (b, lanes) = (self.b, self.plan.lanes);
        let spilled = Matrix {
            origin: self.spill,
            strides: [b.index(self.plan.spill_rows), b.index(1)],
        };
        for (first_column, square) in (0_i64..)
            .step_by(lanes as usize)
            .zip(columns.chunks(lanes as usize))
        {
            for vector in 0..columns[0].len() as i64 {
                // Columns past the edge repeat the last one.
                let column =
                    |i: i64| vec![square[(i as usize).min(square.len() - 1)][vector as usize]];
                let rows = self.lanes().interleave(b, (0..lanes).map(column).collect());
                for (row, sums) in (vector * lanes..).zip(rows) {
                    spilled.at(row, first_column).store(sums);
                }
            }
        }
        self.store_from(spilled, 1);
    }

    /// Finishes the first row an element at a time.
    pub fn store_scalars(&self, sums: &[Value<'c>]) {
        let (b, spill) = (self.b, self.spill);
        SingleVectors::new(b, self.lanes(), sums.len() as i64, None).store(spill, sums);
        let scalar = SingleVectors::new(b, Lanes::Scalar, 1, None);
        b.for_each(0, self.extent[1], 1, |column| {
            self.store(&scalar, &[vec![spill.at(column).load()]], column);
        });
    }

    /// Finishes sums that wait in memory, `unroll` rows at a time.
    pub fn store_from(&self, sums: Matrix<'c>, unroll: i64) {
        let (plan, [height, width]) = (self.plan, self.extent);
        if let Some(group) = &self.group {
            return group.add_from(sums, height, self.held()[1] / plan.lanes);
        }
        for_each_run(
            plan,
            plan.lanes,
            width,
            self.takes_vectors(),
            |column, run| {
                self.for_rows(self.b.index(0)..height, unroll, |trip, below| {
                    let load = |row| run.load(sums.from(trip.first, column).at(row, 0));
                    below.store(run, &(0..trip.rows).map(load).collect::<Vec<_>>(), column);
                });
            },
        );
    }

    pub fn spilled(&self) -> Matrix<'c> {
        Matrix {
            origin: self.spill,
            strides: [self.plan.tile[1], 1].map(|stride| self.b.index(stride)),
        }
    }
}

/// Whether an op can run on vectors whose masked-off lanes hold anything. Integer division traps.
pub fn works_on_idle_lanes(op: Op, scalable: bool) -> bool {
    match (op.dialect(), op.name()) {
        (_, arith::DIVF) => true,
        (_, arith::REMF) => !scalable,
        (_, math::IPOWI | math::FPOWI) => false,
        ("arith", _) => !op.is_any(arith::DIVISIONS),
        ("math", _) => !scalable || !calls_libm(op),
        _ => false,
    }
}

pub fn calls_libm(op: Op) -> bool {
    op.dialect() == "math" && !op.is_any(INLINE_MATH)
}
