//! Loops: the sizes that a linalg op ties together, the windows that it reads, and an `scf.for`'s step.

use super::{Checker, HUGE};
use matrix_dialects::{Index, Subscript, linalg, memref, scf};

pub(super) fn check(c: Checker) {
    match c.op.name() {
        scf::FOR => c.step(),
        memref::COPY | linalg::SOFTMAX => c.equal_shapes(),
        _ if c.op.dialect() == "linalg" => _ = c.subscripts(),
        _ => {}
    }
}

impl<'c> Checker<'c> {
    fn step(self) {
        let (end, step) = (self.op.operand(1), self.op.operand(2));
        if !step.ty().is_index() {
            return;
        }
        let (end, step) = (self.b.index(end), self.b.index(step));
        self.require(step.at_least(1), |op| {
            format!("the step of {op} must be positive")
        });
        if !step.is(1) && !self.on_device {
            let has_room = end.at_most(self.b.index(i64::MAX) - (step - 1));
            self.require(has_room, |op| format!("the counter of {op} would overflow"));
        }
    }

    fn equal_shapes(self) {
        let operands = self.op.operands();
        if operands.iter().all(|it| it.ty().is_memref()) {
            for sizes in self
                .sizes(operands[0])
                .into_iter()
                .zip(self.sizes(operands[1]))
            {
                self.require_equal(sizes.into(), |op| {
                    format!("the source and the result of {op} must agree in size")
                });
            }
        }
    }

    fn subscripts(self) -> Option<()> {
        let operands = self.op.operands();
        let maps = self.op.indexing_maps()?;
        if (operands.iter()).all(|it| !it.ty().is_memref() || !it.ty().shape().contains(&None)) {
            // The verifier has seen to it.
            return None;
        }
        let mut extents: Vec<Option<(usize, Index)>> = vec![None; maps.first()?.input_count()];
        let mut windows = Vec::new();
        for (number, (operand, map)) in operands.into_iter().zip(maps).enumerate() {
            if !operand.ty().is_memref() {
                continue;
            }
            for (dimension, size) in self.sizes(operand).into_iter().enumerate() {
                let Some(subscript) = map.results()[dimension]
                    .subscripts()
                    .and_then(|mut it| it.pop())
                else {
                    continue;
                };
                let Some(i) = subscript.as_loop() else {
                    windows.push((number, dimension, subscript, size));
                    continue;
                };
                let (other, extent) = *extents[i].get_or_insert((number, size));
                self.require_equal([extent, size], |op| {
                    format!("operands {other} and {number} of {op} must agree in size")
                });
            }
        }
        let extents: Vec<_> = (extents.into_iter().map(|it| Some(it?.1))).collect::<Option<_>>()?;
        for (number, dimension, subscript, size) in windows {
            let longest = HUGE / weight(&subscript).max(1);
            let used = (0..extents.len()).filter(|&i| subscript.varies_with(i) && !self.on_device);
            let is_exact = self.all(used.map(|i| extents[i].at_most(longest)));
            let [least, most] = self.range(&subscript, &extents);
            let is_inside = is_exact & least.at_least(0) & most.less_than(size);
            self.require(self.any_is_zero(&extents) | is_inside, |op| {
                format!("dimension {dimension} of operand {number} of {op} is too small for the other operands")
            });
        }
        Some(())
    }

    /// The least and the greatest value of a subscript, if every loop has a trip.
    fn range(self, subscript: &Subscript, extents: &[Index<'c>]) -> [Index<'c>; 2] {
        let (b, range) = (self.b, |it| self.range(it, extents));
        match subscript {
            Subscript::Loop(i) => [b.index(0), (extents[*i] - 1).max(0)],
            Subscript::Constant(number) => [b.index(*number); 2],
            Subscript::Sum(terms) => {
                let [x, y] = [range(&terms[0]), range(&terms[1])];
                [x[0] + y[0], x[1] + y[1]]
            }
            Subscript::Multiple(it, factor) => {
                let [least, most] = range(it).map(|end| end * *factor);
                if *factor < 0 {
                    [most, least]
                } else {
                    [least, most]
                }
            }
            Subscript::Quotient(it, divisor) => range(it).map(|end| end / *divisor),
            Subscript::Remainder(it, divisor) => {
                let [least, most] = range(it);
                let is_monotonic = (least / *divisor).equals(most / *divisor);
                [
                    is_monotonic.select(least % *divisor, 0),
                    is_monotonic.select(most % *divisor, *divisor - 1),
                ]
            }
        }
    }
}

/// How far a subscript can move when each loop takes one step.
fn weight(subscript: &Subscript) -> i64 {
    match subscript {
        Subscript::Loop(_) => 1,
        Subscript::Constant(_) => 0,
        Subscript::Sum(terms) => weight(&terms[0]).saturating_add(weight(&terms[1])),
        Subscript::Multiple(it, factor) => weight(it).saturating_mul(factor.saturating_abs()),
        Subscript::Quotient(it, _) | Subscript::Remainder(it, _) => weight(it),
    }
}
