//! Integer instructions and intrinsics, on at most 64 bits.

use super::{Lanes, unsupported};
use crate::spirv::{
    emit::{Emit, Lowered},
    integer::Int,
};
use matrix_dialects::{Builder, Op, Value, llvm::ICmpPredicate, spirv};

/// One lane of an integer instruction or intrinsic. Those that report overflow have two results.
pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    bits: u32,
    lanes: &[Value<'c>],
) -> Lowered<Lanes<'c>> {
    match (name, bits) {
        ("and", 1) => return Ok(vec![b.test(spirv::LOGICAL_AND, lanes)]),
        ("or", 1) => return Ok(vec![b.test(spirv::LOGICAL_OR, lanes)]),
        ("xor", 1) => return Ok(vec![b.test(spirv::LOGICAL_NOT_EQUAL, lanes)]),
        _ if !lanes.iter().all(|lane| lane.ty() == lanes[0].ty()) => return Err(unsupported()),
        _ => {}
    }
    let operands: Vec<Int> = lanes.iter().map(|&lane| Int::new(b, lane, bits)).collect();
    let result = match (name, &operands[..]) {
        ("icmp", &[x, y]) => {
            return Ok(vec![
                x.compare(ICmpPredicate::of(op).ok_or_else(unsupported)?, y),
            ]);
        }
        ("scmp" | "ucmp", &[x, y]) => {
            let width = op.result().ty().element().bits().ok_or_else(unsupported)?;
            let bit =
                |x: Int<'c>, y| Int::new(b, x.is_below(y, name == "scmp"), 1).resize(width, false);
            bit(y, x) - bit(x, y)
        }
        (_, &[x, y]) if let Some(name) = name.strip_suffix(".with.overflow") => {
            let (wrapped, overflowed) = x.overflowing(name, y)?;
            return Ok(vec![wrapped.lane(), overflowed]);
        }
        (_, &[x, y]) if let Some(name) = name.strip_suffix(".sat") => x.saturating(name, y)?,
        (_, &[x, y]) => binary(name, x, y)?,
        ("abs", &[x]) => x.magnitude(),
        ("ctpop", &[x]) => x.ones(),
        ("ctlz", &[x]) => x.leading_zeros(),
        ("cttz", &[x]) => x.trailing_zeros(),
        ("bswap", &[x]) => x.reversed(8),
        ("bitreverse", &[x]) => x.reversed(1),
        ("fshl" | "fshr", &[high, low, amount]) => high.funnel(low, amount, name == "fshl"),
        _ => return Err(unsupported()),
    };
    Ok(vec![result.lane()])
}

fn binary<'c>(name: &str, x: Int<'c>, y: Int<'c>) -> Lowered<Int<'c>> {
    Ok(match name {
        "add" => x + y,
        "sub" => x - y,
        "mul" => x * y,
        "udiv" => x / y,
        "urem" => x % y,
        "sdiv" => x.signed_quotient(y),
        // Vulkan leaves `OpSRem` of a negative number undefined.
        "srem" => x - x.signed_quotient(y) * y,
        "and" => x & y,
        "or" => x | y,
        "xor" => x ^ y,
        "shl" => x << y,
        "lshr" => x >> y,
        "ashr" => x.shifted_down_with_sign(y),
        "smin" | "umin" => x.or_else(x.is_below(y, name == "smin"), y),
        "smax" | "umax" => y.or_else(x.is_below(y, name == "smax"), x),
        _ => return Err(unsupported()),
    })
}

impl<'c> Int<'c> {
    /// The wrapped result of a signed or unsigned `add`, `sub`, `mul` or `shl`, and whether it overflowed.
    fn overflowing(self, name: &str, y: Self) -> Lowered<(Self, Value<'c>)> {
        let x = self;
        Ok(match name {
            "uadd" => (x + y, (x + y).is_below(x, false)),
            "usub" => (x - y, x.is_below(y, false)),
            "umul" => {
                let divisor = x.like(1).or_else(x.equals(x.like(0)), x);
                (x * y, (x.like(-1) / divisor).is_below(y, false))
            }
            "smul" => {
                let (size, is_huge) = x.magnitude().overflowing("umul", y.magnitude())?;
                let greatest = x.like(!(1 << (x.bits() - 1))) + (x ^ y).shifted_down(x.bits() - 1);
                (
                    x * y,
                    x.b.test(
                        spirv::LOGICAL_OR,
                        &[is_huge, greatest.is_below(size, false)],
                    ),
                )
            }
            "ushl" => (x << y, ((x << y) >> y).compare(ICmpPredicate::Ne, x)),
            "sshl" => (
                x << y,
                (x << y)
                    .shifted_down_with_sign(y)
                    .compare(ICmpPredicate::Ne, x),
            ),
            "sadd" => (x + y, (((x + y) ^ x) & ((x + y) ^ y)).is_negative()),
            "ssub" => (x - y, (((x - y) ^ x) & (x ^ y)).is_negative()),
            _ => return Err(unsupported()),
        })
    }

    fn saturating(self, name: &str, other: Self) -> Lowered<Self> {
        let (wrapped, overflowed) = self.overflowing(name, other)?;
        let least = 1i64 << (self.bits() - 1);
        let bound = match name {
            "uadd" | "ushl" => self.like(-1),
            "usub" => self.like(0),
            _ => (self.like(least)).or_else(self.is_negative(), self.like(!least)),
        };
        Ok(bound.or_else(overflowed, wrapped))
    }
}
