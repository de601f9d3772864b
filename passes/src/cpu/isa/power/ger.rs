//! The outer products, and the loads of their operands.

use super::{ACCUMULATOR_ROWS, VECTOR_BYTES};
use crate::{
    contraction::Side,
    cpu::{
        plan::Plan,
        pointer::{Matrix, Pointer},
        walk::fold_rows,
    },
    element::mlir_type,
};
use matrix_dialects::{Builder, Index, Type, Value, ppc_mma, vector};

/// A plan's instruction, with its operands and accumulators.
#[derive(Clone, Copy)]
pub struct Ger<'a, 'c> {
    pub b: Builder<'c>,
    pub plan: &'a Plan,
}

impl<'c> Ger<'_, 'c> {
    /// The rows or columns that one operand gives.
    pub fn width(self, side: Side) -> i64 {
        [ACCUMULATOR_ROWS, self.plan.lanes][side]
    }

    /// A register of packed elements.
    pub fn vector(self, side: Side) -> Type<'c> {
        let format = self.plan.choice.formats[side];
        mlir_type(self.b, format.packed.element).vector(&[self.plan.lanes * format.group])
    }

    /// Loads a step's first operands in pairs. For `f64`, each of the left ones is a whole pair.
    pub fn load(self, side: Side, step: Pointer<'c>, count: i64) -> Vec<Value<'c>> {
        let pair = |i: i64| step.cast(self.b.int_type(8)).at(i * 2 * VECTOR_BYTES);
        if self.width(side) > self.plan.lanes {
            return (0..count).map(|i| whole_pair(pair(i))).collect();
        }
        let halves = |i| load_pair(pair(i), self.vector(side));
        let halves = (0..(count + 1) / 2).flat_map(halves);
        halves.take(count as usize).collect()
    }

    pub fn zeros(self, count: i64) -> Vec<Value<'c>> {
        let ty = self.b.dialect_type("!ppc_mma.acc");
        Vec::from_iter((0..count).map(|_| ppc_mma::xxsetaccz(self.b).value(ty)))
    }

    /// The sums over some steps of each left operand times each right one, as rows of vectors.
    pub fn sum_products(
        self,
        starts: Vec<Value<'c>>,
        across: i64,
        steps: Index<'c>,
        panels: &[Matrix<'c>],
        operands: impl Fn(Vec<Pointer<'c>>) -> [Vec<Value<'c>>; 2],
    ) -> Vec<Vec<Value<'c>>> {
        let (b, instruction) = (self.b, self.plan.choice.instruction);
        let ty = b.dialect_type("!ppc_mma.acc");
        let sums = fold_rows(steps, self.plan.unroll, panels, starts, |trip, sums| {
            (0..trip.rows).fold(sums, |sums, step| {
                let [lhs, rhs] = operands(trip.matrices.iter().map(|it| it.at(step, 0)).collect());
                let pairs = lhs.iter().flat_map(|&x| rhs.iter().map(move |&y| (x, y)));
                let update =
                    |(sum, (x, y))| b.op(instruction.op()).operands(&[sum, x, y]).value(ty);
                sums.into_iter().zip(pairs).map(update).collect()
            })
        });

        let row = mlir_type(b, instruction.accumulator).vector(&[self.plan.lanes]);
        let disassemble = |&sum: &Value<'c>| {
            let rows = ppc_mma::disassemble_acc(b, sum);
            rows.results(&[row; ACCUMULATOR_ROWS as usize])
                .build()
                .results()
        };
        let band_rows = |band: &[Value<'c>]| {
            let blocks: Vec<_> = band.iter().map(disassemble).collect();
            (0..ACCUMULATOR_ROWS as usize).map(move |i| blocks.iter().map(|it| it[i]).collect())
        };
        sums.chunks(across as usize).flat_map(band_rows).collect()
    }
}

fn whole_pair(from: Pointer<'_>) -> Value<'_> {
    let pair = from.b.dialect_type("!ppc_mma.pair");
    from.b
        .op(ppc_mma::LXVP)
        .operands(&[from.address])
        .value(pair)
}

/// Two vectors with one instruction.
pub fn load_pair<'c>(from: Pointer<'c>, ty: Type<'c>) -> [Value<'c>; 2] {
    let b = from.b;
    // A pair has no halves of `i4`.
    let half = match ty.element().bits() < Some(8) {
        true => b.int_type(8).vector(&[VECTOR_BYTES]),
        false => ty,
    };
    let halves = ppc_mma::disassemble_pair(b, whole_pair(from));
    let halves = halves.results(&[half; 2]).build().results();
    [0, 1].map(|i| b.cast(vector::BITCAST, halves[i], ty))
}
