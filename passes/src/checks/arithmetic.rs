//! Integer division, which traps, and the sizes of allocations, which could overflow.

use super::Checker;
use crate::element::element_bytes;
use matrix_dialects::{Builder, Op, OpName, Value, arith, arith::CmpIPredicate, index};

const SIGNED_DIVISIONS: &[OpName] = &[
    arith::CEILDIVSI,
    arith::DIVSI,
    arith::FLOORDIVSI,
    arith::REMSI,
    index::CEILDIVS,
    index::DIVS,
    index::FLOORDIVS,
    index::REMS,
];

const UNSIGNED_DIVISIONS: &[OpName] = &[
    arith::CEILDIVUI,
    arith::DIVUI,
    arith::REMUI,
    index::CEILDIVU,
    index::DIVU,
    index::REMU,
];

/// Checks a CPU's division, if that is what the op is.
pub fn check_division<'c>(b: Builder<'c>, op: Op<'c>) {
    Checker::before(b, op, false).division();
}

/// Checks that a `memref.alloc` or a `memref.alloca` asks for as many bytes as its sizes need.
pub fn check_allocation<'c>(b: Builder<'c>, op: Op<'c>) {
    let (checker, ty) = (Checker::before(b, op, false), op.result().ty());
    let mut given = op.operand_groups().swap_remove(0).into_iter();
    let size = |size: Option<i64>| {
        size.map_or_else(
            || b.index(given.next().expect("it is verified")),
            |it| b.index(it),
        )
    };
    let mut factors = Vec::from_iter(ty.shape().into_iter().map(size));
    if ty.element().is_vector() {
        factors.extend(b.indices(&ty.element().vector_shape()));
    }
    factors.push(b.index(element_bytes(ty.element().element())));
    let is_sound = checker.product(&factors).1;
    checker.require(is_sound, |_| {
        "an array's size is negative, or too large for any memory".into()
    });
}

impl<'c> Checker<'c> {
    pub(super) fn division(self) {
        let (b, op) = (self.b, self.op);
        let is_signed = op.is_any(SIGNED_DIVISIONS);
        if !is_signed && !op.is_any(UNSIGNED_DIVISIONS) {
            return;
        }
        let (dividend, divisor, ty) = (op.operand(0), op.operand(1), op.result().ty());
        // Neither a GPU nor SVE traps.
        if ty.is_tensor() || ty.is_vector() && (self.on_device || ty.is_scalable() && ty.rank() > 1)
        {
            return;
        }
        let known = |value: Value| {
            value
                .constant()
                .and_then(|it| it.splat().unwrap_or(it).integer())
        };
        let equals = |value, number| b.compare(CmpIPredicate::Eq, value, b.int(ty, number));
        if known(divisor).is_none_or(|it| it == 0) {
            let is_zero = b.condition(self.reduce("or", equals(divisor, 0)));
            self.require(!is_zero, |op| format!("{op} divides by zero"));
        }
        if is_signed && known(divisor).is_none_or(|it| it == -1) {
            let bits = ty.element().bits().unwrap_or(64);
            let least = match bits {
                ..=64 => b.int(ty, -1 << (bits - 1)),
                _ => b.binary(arith::SHLI, b.int(ty, 1), b.int(ty, i64::from(bits) - 1)),
            };
            let is_least = b.compare(CmpIPredicate::Eq, dividend, least);
            let overflows = self.reduce("or", b.binary(arith::ANDI, is_least, equals(divisor, -1)));
            self.require(!b.condition(overflows), |op| {
                format!("{op} overflows: it divides the least integer by -1")
            });
        }
    }
}
