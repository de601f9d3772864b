//! Integer powers, and the counts of bits that upstream doesn't convert.

use matrix_dialects::{Builder, Op, Value, arith, math};

/// `None` if Vulkan has the op.
pub(super) fn expand<'c>(b: Builder<'c>, op: Op<'c>) -> Option<Value<'c>> {
    let x = op.operand(0);
    let bits = x.ty().element().bits()?;
    let inverse = |value| b.with_int(arith::XORI, value, -1);
    Some(match op.name() {
        math::IPOWI => power(b, x, op.operand(1), bits),
        math::CTPOP => count_ones(b, x, bits),
        math::CTTZ => count_ones(
            b,
            b.binary(arith::ANDI, inverse(x), b.with_int(arith::SUBI, x, 1)),
            bits,
        ),
        math::CTLZ if bits != 32 => {
            let smear = |x, i: u32| b.binary(arith::ORI, x, b.with_int(arith::SHRUI, x, 1 << i));
            count_ones(b, inverse((0..bits.ilog2()).fold(x, smear)), bits)
        }
        _ => return None,
    })
}

/// Sums the counts of neighbouring fields, whose width doubles at each step.
fn count_ones<'c>(b: Builder<'c>, x: Value<'c>, bits: u32) -> Value<'c> {
    (0..bits.ilog2()).fold(x, |counts, step| {
        let mask = (0..bits)
            .filter(|i| i >> step & 1 == 0)
            .map(|i| 1 << i)
            .sum();
        let upper = b.with_int(arith::SHRUI, counts, 1 << step);
        b.add(
            b.with_int(arith::ANDI, counts, mask),
            b.with_int(arith::ANDI, upper, mask),
        )
    })
}

/// By repeated squaring. A negative power is 0, unless the base is 1 or -1.
fn power<'c>(b: Builder<'c>, x: Value<'c>, n: Value<'c>, bits: u32) -> Value<'c> {
    let (zero, one) = (b.zero(x.ty()), b.int(x.ty(), 1));
    let squares = std::iter::successors(Some(x), |&it| Some(b.mul(it, it)));
    let product = (0..bits).zip(squares).fold(one, |product, (i, square)| {
        let bit = b.with_int(arith::ANDI, b.with_int(arith::SHRUI, n, i.into()), 1);
        b.select(b.is_equal(bit, one), b.mul(product, square), product)
    });
    let of_negative = b.select(b.is_equal(b.unary(math::ABSI, x), one), product, zero);
    b.select(b.is_less(n, zero), of_negative, product)
}
