//! The math ops that upstream's lowerings lack or get wrong, in terms of others.

use crate::{Builder, Op, Value};

/// Replaces `clampf`, `isinf`, `isnormal` and `sincos` on scalars and vectors.
pub fn spell_out_composites<'c>(b: Builder<'c>, root: Op<'c>) {
    for op in root.walk() {
        let is_composite = matches!(
            op.name(),
            "math.clampf" | "math.isinf" | "math.isnormal" | "math.sincos"
        );
        if !is_composite || op.operand(0).ty().is_tensor() {
            continue;
        }
        b.move_before(op);
        let x = op.operand(0);
        let results = match op.name() {
            // Upstream swaps the bounds.
            "math.clampf" => {
                let capped = b.binary("arith.minimumf", x, op.operand(2));
                vec![b.binary("arith.maximumf", capped, op.operand(1))]
            }
            "math.sincos" => vec![b.unary("math.sin", x), b.unary("math.cos", x)],
            "math.isinf" => vec![is_infinite(b, x)],
            _ => vec![is_normal(b, x)],
        };
        b.replace(op, &results);
    }
}

fn is_infinite<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    b.is_equal(b.unary("math.absf", x), b.float(x.ty(), f64::INFINITY))
}

/// A normal number's exponent has both a bit that is set and one that is clear.
fn is_normal<'c>(b: Builder<'c>, x: Value<'c>) -> Value<'c> {
    let width = x.ty().element().bits().expect("a float has a width");
    let ty = x.ty().with_element(b.int_type(width));
    let bits = |value| b.cast("arith.bitcast", value, ty);
    let all_set = bits(b.float(x.ty(), f64::INFINITY));
    let exponent = b.binary("arith.andi", bits(x), all_set);
    let has_set_bit = b.is_less(b.zero(ty), exponent);
    b.binary("arith.andi", has_set_bit, b.is_less(exponent, all_set))
}
