//! The math ops. Those that upstream's lowerings lack or get wrong are spelt out in others.

use crate::{Builder, Op, Value, arith};

include!(concat!(env!("OUT_DIR"), "/math.rs"));

/// Replaces `clampf`, `isinf`, `isnormal` and `sincos` on scalars and vectors.
pub fn spell_out_composites<'c>(b: Builder<'c>, root: Op<'c>) {
    for op in root.walk() {
        let is_composite = matches!(op.name(), CLAMPF | ISINF | ISNORMAL | SINCOS);
        if !is_composite || op.operand(0).ty().is_tensor() {
            continue;
        }
        b.move_before(op);
        let x = op.operand(0);
        let results = match op.name() {
            // Upstream swaps the bounds.
            CLAMPF => {
                let capped = b.binary(arith::MINIMUMF, x, op.operand(2));
                vec![b.binary(arith::MAXIMUMF, capped, op.operand(1))]
            }
            SINCOS => vec![b.unary(SIN, x), b.unary(COS, x)],
            ISINF => vec![is_infinite(b, x)],
            _ => vec![is_normal(b, x)],
        };
        b.replace(op, &results);
    }
}

fn is_infinite<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    b.is_equal(b.unary(ABSF, x), b.float(x.ty(), f64::INFINITY))
}

/// A normal number's exponent has both a bit that is set and one that is clear.
fn is_normal<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    let width = x.ty().element().bits().expect("a float has a width");
    let ty = x.ty().with_element(b.int_type(width));
    let bits = |value| b.cast(arith::BITCAST, value, ty);
    let all_set = bits(b.float(x.ty(), f64::INFINITY));
    let exponent = b.binary(arith::ANDI, bits(x), all_set);
    let has_set_bit = b.is_less(b.zero(ty), exponent);
    b.binary(arith::ANDI, has_set_bit, b.is_less(exponent, all_set))
}
