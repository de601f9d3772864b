//! Integer ops as the expressions of a launch plan.
//!
//! An expression holds an integer's signed value, but an `i1` as 0 or 1.

use matrix_dialects::{Op, Type};
use matrix_runtime::plan::{Expr, Operator::*};

/// The value of an op's result, if the host can work it out.
pub fn evaluate(op: Op, operands: &[Expr]) -> Option<Expr> {
    let name = op.name().strip_prefix("arith.")?;
    let ty = op.result().ty();
    let bits = width(ty)?;
    let from = op
        .operands()
        .last()
        .map_or(Some(bits), |it| width(it.ty()))?;
    let signed = |x: &Expr| {
        if from == 1 {
            Expr::from(0) - x
        } else {
            x.clone()
        }
    };
    let unsigned = |x: &Expr| match from {
        2..=62 => is_negative(x).select(x + (1 << from), x),
        _ => x.clone(),
    };
    let less_unsigned = |x: &Expr, y: &Expr| {
        let alike = is_negative(x).equals(is_negative(y));
        alike.select(less(x, y), is_negative(y))
    };
    // An index that overflows is a size gone wrong, and the host refuses the call.
    let wraps = bits == 64 && !ty.is_index();
    let quotient = |x, y| Expr::binary(UnsignedDiv, unsigned(x), unsigned(y));
    let remainder = |x, y| Expr::binary(UnsignedRem, unsigned(x), unsigned(y));
    let unwrapped = match (name, operands) {
        ("constant", []) => return Some(op.attribute("value")?.integer()?.into()),
        ("select", [condition, x, y]) => return Some(condition.clone().select(x, y)),
        ("cmpi", [x, y]) => {
            let (x, y) = (&signed(x), &signed(y));
            return Some(match op.attribute("predicate")?.integer()? {
                0 => x.clone().equals(y),
                1 => !x.clone().equals(y),
                2 => less(x, y),
                3 => x.clone().at_most(y),
                4 => less(y, x),
                5 => y.clone().at_most(x),
                6 => less_unsigned(x, y),
                7 => !less_unsigned(y, x),
                8 => less_unsigned(y, x),
                _ => !less_unsigned(x, y),
            });
        }
        ("andi", [x, y]) if bits == 1 => return Some(x.clone().and(y.clone())),
        ("ori", [x, y]) if bits == 1 => return Some(x.clone().or(y.clone())),
        ("xori", [x, y]) if bits == 1 => return Some(!x.clone().equals(y)),
        ("extsi" | "index_cast", [x]) if from <= bits => return Some(signed(x)),
        ("extui" | "index_castui", [x]) if from <= bits => return Some(unsigned(x)),
        ("trunci" | "index_cast" | "index_castui", [x]) => x.clone(),
        (_, [_, _]) if bits == 1 => return None,
        ("addi", [x, y]) if wraps => Expr::binary(WrappingAdd, x, y),
        ("subi", [x, y]) if wraps => Expr::binary(WrappingSub, x, y),
        ("muli", [x, y]) if wraps => Expr::binary(WrappingMul, x, y),
        ("shli", [x, y]) if wraps => Expr::binary(WrappingMul, x, power_of_two(y)?),
        ("addi", [x, y]) => x + y,
        ("subi", [x, y]) => x - y,
        ("muli", [x, y]) => x * y,
        ("divsi", [x, y]) => x / y,
        ("remsi", [x, y]) => x % y,
        ("ceildivsi", [x, y]) => x.clone().ceil_div(y),
        ("floordivsi", [x, y]) => Expr::from(0) - (Expr::from(0) - x).ceil_div(y),
        ("divui", [x, y]) => quotient(x, y),
        ("remui", [x, y]) => remainder(x, y),
        ("ceildivui", [x, y]) => {
            Expr::binary(WrappingAdd, quotient(x, y), !remainder(x, y).equals(0))
        }
        ("minsi", [x, y]) => x.clone().lesser(y),
        ("maxsi", [x, y]) => x.clone().greater(y),
        ("minui", [x, y]) => less_unsigned(x, y).select(x, y),
        ("maxui", [x, y]) => less_unsigned(x, y).select(y, x),
        ("shli", [x, y]) => x * power_of_two(y)?,
        ("shrui", [x, y]) => Expr::binary(UnsignedDiv, unsigned(x), power_of_two(y)?),
        _ => return None,
    };
    wrap(unwrapped, bits)
}

/// Wraps a number to a width.
pub fn wrap(number: Expr, bits: u32) -> Option<Expr> {
    match bits {
        1 => Some(!(number % 2).equals(0)),
        2..=32 => {
            let (range, half) = (1 << bits, 1 << (bits - 1));
            Some((number % range + (range + half)) % range - half)
        }
        64 => Some(number),
        _ => None,
    }
}

fn width(ty: Type) -> Option<u32> {
    match ty.is_index() {
        true => Some(64),
        false => ty.bits().filter(|&bits| ty.is_integer() && bits <= 64),
    }
}

fn less(x: &Expr, y: &Expr) -> Expr {
    !y.clone().at_most(x)
}

fn is_negative(x: &Expr) -> Expr {
    x.clone().at_most(-1)
}

fn power_of_two(exponent: &Expr) -> Option<i64> {
    let exponent = exponent.known().filter(|it| (0..63).contains(it))?;
    Some(1 << exponent)
}
