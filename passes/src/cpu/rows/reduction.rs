//! The reductions whose terms can be taken in any order, and so a vector at a time.

use crate::structured::Structured;
use matrix_dialects::{Builder, Op, OpName, Value, arith, attr, vector};

#[derive(Clone, Copy)]
pub struct Reduction {
    pub op: OpName<'static>,
    /// What `vector.reduction` calls it.
    kind: &'static str,
    /// The term that changes nothing, unless any term can be taken twice.
    identity: Option<i64>,
}

const fn reduction(op: OpName<'static>, kind: &'static str, identity: Option<i64>) -> Reduction {
    Reduction { op, kind, identity }
}

const REDUCTIONS: &[Reduction] = &[
    reduction(arith::ADDF, "add", Some(0)),
    reduction(arith::ADDI, "add", Some(0)),
    reduction(arith::MULI, "mul", Some(1)),
    reduction(arith::XORI, "xor", Some(0)),
    reduction(arith::ANDI, "and", None),
    reduction(arith::ORI, "or", None),
    reduction(arith::MAXIMUMF, "maximumf", None),
    reduction(arith::MINIMUMF, "minimumf", None),
    reduction(arith::MAXNUMF, "maxnumf", None),
    reduction(arith::MINNUMF, "minnumf", None),
    reduction(arith::MAXSI, "maxsi", None),
    reduction(arith::MINSI, "minsi", None),
    reduction(arith::MAXUI, "maxui", None),
    reduction(arith::MINUI, "minui", None),
];

impl Reduction {
    pub fn of(op: Op) -> Option<Self> {
        let combiner = Structured::of(op)?.combiner()?;
        let is_number = combiner.result().ty().bits() >= Some(8);
        REDUCTIONS
            .iter()
            .copied()
            .find(|it| is_number && combiner.is(it.op))
    }

    /// What each lane starts from.
    pub fn neutral<'c>(self, b: Builder<'c>, start: Value<'c>) -> Value<'c> {
        match self.identity {
            None => start,
            Some(_) if start.ty().is_float() => b.float(start.ty(), -0.0),
            Some(number) => b.int(start.ty(), number),
        }
    }

    /// Combines the start and all the lanes of some vectors.
    pub fn finish<'c>(
        self,
        b: Builder<'c>,
        start: Value<'c>,
        vectors: Vec<Value<'c>>,
    ) -> Value<'c> {
        let combine = |x, y| b.binary(self.op, x, y);
        if !vectors[0].ty().is_scalable() {
            return combine(start, fold_lanes(b, vectors, combine));
        }
        let kind = b.dialect_attr(&format!("#vector.kind<{}>", self.kind));
        let mut reduction = vector::reduction(b, fold_in_pairs(vectors, combine), None, kind);
        if self.op == arith::ADDF {
            reduction =
                reduction.attribute(attr::FASTMATH, b.dialect_attr("#arith.fastmath<reassoc>"));
        }
        combine(start, reduction.value(start.ty()))
    }

    /// Whether streaming mode has an instruction for it.
    pub fn is_scalable(self) -> bool {
        self.kind != "mul"
    }
}

fn fold_in_pairs<'c>(
    mut values: Vec<Value<'c>>,
    combine: impl Fn(Value<'c>, Value<'c>) -> Value<'c>,
) -> Value<'c> {
    while values.len() > 1 {
        let pairs = values.chunks(2);
        values = pairs
            .filter_map(|pair| pair.iter().copied().reduce(&combine))
            .collect();
    }
    values[0]
}

/// Halves fixed-size vectors down to a scalar. Upstream's sum starts from +0, and LLVM lacks some
/// other reductions on some CPUs.
pub fn fold_lanes<'c>(
    b: Builder<'c>,
    vectors: Vec<Value<'c>>,
    combine: impl Fn(Value<'c>, Value<'c>) -> Value<'c>,
) -> Value<'c> {
    let mut vector = fold_in_pairs(vectors, &combine);
    while let lanes @ 2.. = vector.ty().vector_shape()[0] {
        let [low, high] = [0, lanes / 2]
            .map(|first| b.shuffle(vector, vector, &Vec::from_iter(first..first + lanes / 2)));
        vector = combine(low, high);
    }
    vector::extract(b, vector, &[], b.i64_array_attr(&[0])).value(vector.ty().element())
}
