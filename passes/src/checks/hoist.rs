//! Takes checks out of loops. An index that moves evenly is in bounds on every trip if it is on the
//! first and the last. The loop is then free to be vectorised, or to go.

use super::{CHECK, HUGE};
use crate::memory::VIEWS;
use matrix_dialects::{
    Builder, Index, Op, Value, affine, arith, arith::CmpIPredicate, attr, func, llvm, memref, scf,
    vector,
};
use std::collections::HashMap;

pub(super) fn out_of_loops<'c>(b: Builder<'c>, module: Op<'c>) {
    // Inner loops come first, so that a check can leave several.
    for op in module.find_all(scf::FOR).into_iter().rev() {
        let body = op.body().expect("a loop has a body");
        let mut checks = body.ops();
        checks.retain(|it| it.has_attribute(CHECK));
        // A call may end the process before the trip that would fail.
        let has_calls = || {
            op.walk().iter().any(|it| {
                it.is_any(&[
                    func::CALL,
                    func::CALL_INDIRECT,
                    llvm::CALL,
                    llvm::CALL_INTRINSIC,
                ])
            })
        };
        if checks.is_empty()
            || !op.operand(0).ty().is_index()
            || op.has_attribute(attr::UNSIGNEDCMP)
            || has_calls()
        {
            continue;
        }
        let mut motion = Motion {
            op,
            slopes: HashMap::from([(body.arguments()[0], Some(1))]),
            steepest: 1,
        };
        checks.retain(|check| motion.holds_on_an_interval(check.operand(0)));
        if !checks.is_empty() {
            motion.hoist(b, &checks);
        }
    }
}

/// How values change from trip to trip of one loop.
struct Motion<'c> {
    op: Op<'c>,
    /// How much each grows when the counter grows by 1, if that is constant.
    slopes: HashMap<Value<'c>, Option<i64>>,
    steepest: i64,
}

/// Whether an op can run where its loop would not have run it.
fn is_speculatable(op: Op) -> bool {
    let name = op.name();
    let is_positive = |value: Value| value.constant().and_then(|it| it.integer()) > Some(0);
    match op.dialect() {
        "arith" => !op.is_any(arith::DIVISIONS) || is_positive(op.operand(1)),
        "affine" => {
            matches!(name, affine::APPLY | affine::MIN | affine::MAX)
                && op
                    .attribute(attr::MAP)
                    .and_then(|it| it.map()?.linear_forms())
                    .is_some()
        }
        _ => {
            matches!(name, memref::DIM | vector::VSCALE)
                || VIEWS.contains(&name) && name != memref::ASSUME_ALIGNMENT
        }
    }
}

impl<'c> Motion<'c> {
    fn slope(&mut self, value: Value<'c>) -> Option<i64> {
        if !value.is_defined_inside(self.op) {
            return Some(0);
        }
        if let Some(&slope) = self.slopes.get(&value) {
            return slope;
        }
        let slope = self.work_out_slope(value);
        self.slopes.insert(value, slope);
        slope
    }

    fn work_out_slope(&mut self, value: Value<'c>) -> Option<i64> {
        let op = value.definition().filter(|&op| is_speculatable(op))?;
        let slopes: Vec<_> =
            (op.operands().into_iter().map(|it| self.slope(it))).collect::<Option<_>>()?;
        let constant = |i| op.operand(i).constant()?.integer();
        match (op.name(), &slopes[..]) {
            _ if slopes.iter().all(|&it| it == 0) => Some(0),
            (arith::ADDI, [x, y]) => x.checked_add(*y),
            (arith::SUBI, [x, y]) => x.checked_sub(*y),
            (arith::MULI, [x, 0]) => x.checked_mul(constant(1)?),
            (arith::MULI, [0, y]) => y.checked_mul(constant(0)?),
            (affine::APPLY, _) => {
                let form = op.attribute(attr::MAP)?.map()?.linear_forms()?.pop()?;
                let mut terms = form.coefficients.into_iter().zip(slopes);
                terms.try_fold(0_i64, |sum, (factor, slope)| {
                    sum.checked_add(factor.checked_mul(slope)?)
                })
            }
            _ => None,
        }
    }

    /// Whether a condition that holds on two trips holds on those between.
    fn holds_on_an_interval(&mut self, condition: Value<'c>) -> bool {
        let is_fixed = self.slope(condition) == Some(0);
        let Some(op) = condition.definition().filter(|_| !is_fixed) else {
            return is_fixed;
        };
        let [x, y] = op.operands()[..] else {
            return false;
        };
        let is_bound = matches!(
            CmpIPredicate::of(op),
            Some(CmpIPredicate::Ult | CmpIPredicate::Ule)
        );
        match op.name() {
            arith::ANDI => self.holds_on_an_interval(x) && self.holds_on_an_interval(y),
            arith::ORI => [(x, y), (y, x)].into_iter().any(|(fixed, other)| {
                self.slope(fixed) == Some(0) && self.holds_on_an_interval(other)
            }),
            _ if is_bound => {
                let slope = self.slope(x).filter(|_| self.slope(y) == Some(0));
                slope
                    .inspect(|it| self.steepest = self.steepest.max(it.saturating_abs()))
                    .is_some()
            }
            _ => false,
        }
    }

    fn hoist(&self, b: Builder<'c>, checks: &[Op<'c>]) {
        b.move_before(self.op);
        let [first, end, step] = [0, 1, 2].map(|i| b.index(self.op.operand(i)));
        let has_no_trips = end.at_most(first);
        let span = has_no_trips.select(0, end - first - 1).round_down(step);
        // Over a longer span, an index could wrap round and be back in bounds at the end.
        let cannot_wrap = span.at_most_unsigned(HUGE / self.steepest);
        let counter = self.op.body().expect("a loop has a body").arguments()[0];
        let mut trips =
            [first, first + span].map(|it: Index| HashMap::from([(counter, it.value())]));
        for &check in checks {
            let condition = check.operand(0);
            let [on_first, on_last] = trips
                .each_mut()
                .map(|it| b.condition(self.copy(b, condition, it)));
            let on_all = match self.slopes.get(&condition).is_none_or(|it| *it == Some(0)) {
                true => on_first,
                false => on_first & on_last & cannot_wrap,
            };
            check.set_operand(0, (has_no_trips | on_all).value());
            b.adopt(check);
        }
    }

    fn copy(
        &self,
        b: Builder<'c>,
        value: Value<'c>,
        copies: &mut HashMap<Value<'c>, Value<'c>>,
    ) -> Value<'c> {
        if let Some(op) = value
            .definition()
            .filter(|&op| self.op.contains(op) && !copies.contains_key(&value))
        {
            for operand in op.operands() {
                self.copy(b, operand, copies);
            }
            b.clone_op(op, copies);
        }
        *copies.get(&value).unwrap_or(&value)
    }
}
