//! The reductions whose terms can be taken in any order, and so a vector at a time.

use crate::structured::Structured;
use matrix_dialects::{Builder, Op, Value};

#[derive(Clone, Copy)]
pub struct Reduction {
    op: &'static str,
    /// What `vector.reduction` calls it.
    kind: &'static str,
    /// The term that changes nothing, unless any term can be taken twice.
    identity: Option<i64>,
}

const fn reduction(op: &'static str, kind: &'static str, identity: Option<i64>) -> Reduction {
    Reduction { op, kind, identity }
}

const REDUCTIONS: &[Reduction] = &[
    reduction("arith.addf", "add", Some(0)),
    reduction("arith.addi", "add", Some(0)),
    reduction("arith.muli", "mul", Some(1)),
    reduction("arith.xori", "xor", Some(0)),
    reduction("arith.andi", "and", None),
    reduction("arith.ori", "or", None),
    reduction("arith.maximumf", "maximumf", None),
    reduction("arith.minimumf", "minimumf", None),
    reduction("arith.maxnumf", "maxnumf", None),
    reduction("arith.minnumf", "minnumf", None),
    reduction("arith.maxsi", "maxsi", None),
    reduction("arith.minsi", "minsi", None),
    reduction("arith.maxui", "maxui", None),
    reduction("arith.minui", "minui", None),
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
        mut vectors: Vec<Value<'c>>,
    ) -> Value<'c> {
        while vectors.len() > 1 {
            let combine = |pair: &[Value<'c>]| {
                pair[1..]
                    .iter()
                    .fold(pair[0], |x, &y| b.binary(self.op, x, y))
            };
            vectors = vectors.chunks(2).map(combine).collect();
        }
        let reduction = b.op("vector.reduction").operands(&vectors);
        let mut reduction = reduction.attribute(
            "kind",
            b.dialect_attr(&format!("#vector.kind<{}>", self.kind)),
        );
        if !vectors[0].ty().is_scalable() {
            return b.binary(self.op, start, self.halve(b, vectors[0]));
        } else if self.op == "arith.addf" {
            reduction = reduction.attribute("fastmath", b.dialect_attr("#arith.fastmath<reassoc>"));
        }
        b.binary(self.op, start, reduction.value(start.ty()))
    }

    /// Upstream's sum starts from +0, and LLVM lacks some other reductions on some CPUs.
    fn halve<'c>(self, b: Builder<'c>, mut vector: Value<'c>) -> Value<'c> {
        while let lanes @ 2.. = vector.ty().vector_shape()[0] {
            let [low, high] = [0, lanes / 2]
                .map(|first| b.shuffle(vector, vector, &Vec::from_iter(first..first + lanes / 2)));
            vector = b.binary(self.op, low, high);
        }
        let first = b.op("vector.extract").operands(&[vector]);
        first
            .attribute("static_position", b.i64_array_attr(&[0]))
            .value(vector.ty().element())
    }

    /// Whether streaming mode has an instruction for it.
    pub fn is_scalable(self) -> bool {
        self.kind != "mul"
    }
}
