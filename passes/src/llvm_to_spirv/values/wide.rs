//! Integers of more than 64 bits, which LLVM makes to copy a struct and to take it apart.
//!
//! Their lanes are *limbs*, the lowest first. They can be moved, cut and joined, but have no arithmetic.

use super::{Lanes, cast::bit_field};
use crate::{
    llvm_to_spirv::types::{lane_type, lanes_of},
    spirv::{emit::Lowered, integer::Int},
};
use matrix_dialects::{Builder, Op, Value, attr, llvm, llvm::ICmpPredicate};

pub(super) fn compute<'c>(
    b: Builder<'c>,
    name: &str,
    op: Op<'c>,
    operands: &[Lanes<'c>],
) -> Lowered<Lanes<'c>> {
    let refusal = || {
        "an integer of more than 64 bits has only casts, bitwise logic, tests for equality and shifts by a constant".to_owned()
    };
    let lane_of = |value: Value<'c>| -> Lowered<_> {
        let lanes = lanes_of(value.ty())?;
        Ok((lanes[0], lanes[0].bits().ok_or_else(refusal)?, lanes.len()))
    };
    let ((_, from_bits, _), (to, to_bits, count)) =
        (lane_of(op.operand(0))?, lane_of(op.result())?);
    let limbs =
        |i: usize| Vec::from_iter(operands[i].iter().map(|&it| Int::bits_of(b, it, from_bits)));
    let pairs = || limbs(0).into_iter().zip(limbs(1));
    let distance = || {
        let constant = op.operand(1).defined_by(llvm::MLIR_CONSTANT);
        let distance = constant.and_then(|it| it.attribute(attr::VALUE)?.integer_bits(0, 32));
        distance.map(|it| it as i64).ok_or_else(refusal)
    };
    let mut source = limbs(0);
    let start = match name {
        "and" => return Ok(pairs().map(|(x, y)| (x & y).lane()).collect()),
        "or" => return Ok(pairs().map(|(x, y)| (x | y).lane()).collect()),
        "xor" => return Ok(pairs().map(|(x, y)| (x ^ y).lane()).collect()),
        "icmp"
            if let Some(predicate @ (ICmpPredicate::Eq | ICmpPredicate::Ne)) =
                ICmpPredicate::of(op) =>
        {
            let zero = source[0].like(0);
            let difference = pairs().fold(zero, |all, (x, y)| all | (x ^ y));
            return Ok(vec![difference.compare(predicate, zero)]);
        }
        "bitcast" | "trunc" | "zext" | "sext" => 0,
        "lshr" | "ashr" => distance()?,
        "shl" => -distance()?,
        _ => return Err(refusal()),
    };
    if let ("sext" | "ashr", Some(top)) = (name, source.last()) {
        let signs = top.like(-1).or_else(top.is_negative(), top.like(0));
        source.extend(vec![
            signs;
            (count * to_bits as usize).div_ceil(from_bits as usize)
        ]);
    }
    let holder = lane_type(b, to)?;
    let field =
        |i| bit_field(b, &source, start + i as i64 * i64::from(to_bits), to_bits).read_as(holder);
    Ok((0..count).map(field).collect())
}
