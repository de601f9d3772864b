//! Integer ops as the expressions of a launch plan.
//!
//! An expression holds an integer's signed value, but an `i1` as 0 or 1.

use matrix_dialects::{Op, Type, arith, arith::CmpIPredicate, attr};
use matrix_runtime::plan::{Expr, Operator::*};

/// The value of an op's result, if the host can work it out.
pub fn evaluate(op: Op, operands: &[Expr]) -> Option<Expr> {
    let name = Some(op.name()).filter(|it| it.dialect() == "arith")?;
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
        (arith::CONSTANT, []) => return Some(op.attribute(attr::VALUE)?.integer()?.into()),
        (arith::SELECT, [condition, x, y]) => return Some(condition.clone().select(x, y)),
        (arith::CMPI, [x, y]) => {
            let (x, y) = (&signed(x), &signed(y));
            return Some(match CmpIPredicate::of(op)? {
                CmpIPredicate::Eq => x.clone().equals(y),
                CmpIPredicate::Ne => !x.clone().equals(y),
                CmpIPredicate::Slt => less(x, y),
                CmpIPredicate::Sle => x.clone().at_most(y),
                CmpIPredicate::Sgt => less(y, x),
                CmpIPredicate::Sge => y.clone().at_most(x),
                CmpIPredicate::Ult => less_unsigned(x, y),
                CmpIPredicate::Ule => !less_unsigned(y, x),
                CmpIPredicate::Ugt => less_unsigned(y, x),
                CmpIPredicate::Uge => !less_unsigned(x, y),
            });
        }
        (arith::ANDI, [x, y]) if bits == 1 => return Some(x.clone().and(y.clone())),
        (arith::ORI, [x, y]) if bits == 1 => return Some(x.clone().or(y.clone())),
        (arith::XORI, [x, y]) if bits == 1 => return Some(!x.clone().equals(y)),
        (arith::EXTSI | arith::INDEX_CAST, [x]) if from <= bits => return Some(signed(x)),
        (arith::EXTUI | arith::INDEX_CASTUI, [x]) if from <= bits => return Some(unsigned(x)),
        (arith::TRUNCI | arith::INDEX_CAST | arith::INDEX_CASTUI, [x]) => x.clone(),
        (_, [_, _]) if bits == 1 => return None,
        (arith::ADDI, [x, y]) if wraps => Expr::binary(WrappingAdd, x, y),
        (arith::SUBI, [x, y]) if wraps => Expr::binary(WrappingSub, x, y),
        (arith::MULI, [x, y]) if wraps => Expr::binary(WrappingMul, x, y),
        (arith::SHLI, [x, y]) if wraps => Expr::binary(WrappingMul, x, power_of_two(y)?),
        (arith::ADDI, [x, y]) => x + y,
        (arith::SUBI, [x, y]) => x - y,
        (arith::MULI, [x, y]) => x * y,
        (arith::DIVSI, [x, y]) => x / y,
        (arith::REMSI, [x, y]) => x % y,
        (arith::CEILDIVSI, [x, y]) => x.clone().ceil_div(y),
        (arith::FLOORDIVSI, [x, y]) => Expr::from(0) - (Expr::from(0) - x).ceil_div(y),
        (arith::DIVUI, [x, y]) => quotient(x, y),
        (arith::REMUI, [x, y]) => remainder(x, y),
        (arith::CEILDIVUI, [x, y]) => {
            Expr::binary(WrappingAdd, quotient(x, y), !remainder(x, y).equals(0))
        }
        (arith::MINSI, [x, y]) => x.clone().lesser(y),
        (arith::MAXSI, [x, y]) => x.clone().greater(y),
        (arith::MINUI, [x, y]) => less_unsigned(x, y).select(x, y),
        (arith::MAXUI, [x, y]) => less_unsigned(x, y).select(y, x),
        (arith::SHLI, [x, y]) => x * power_of_two(y)?,
        (arith::SHRUI, [x, y]) => Expr::binary(UnsignedDiv, unsigned(x), power_of_two(y)?),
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
