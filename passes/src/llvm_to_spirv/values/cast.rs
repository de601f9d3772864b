//! Conversions between scalar types, and of bits between lanes of different widths.

use crate::{
    llvm_to_spirv::types::lane_type,
    spirv::{
        emit::{Emit, Lowered},
        integer::Int,
    },
};
use matrix_dialects::{Builder, OpName, Type, Value, llvm, spirv};

/// The converted value, or `None` if `name` is not a conversion.
pub(super) fn convert<'c>(
    b: Builder<'c>,
    name: OpName,
    value: Value<'c>,
    from: Type<'c>,
    to: Type<'c>,
) -> Lowered<Option<Value<'c>>> {
    let (Some(from_bits), Some(to_bits)) = (from.bits(), to.bits()) else {
        return Ok(None);
    };
    let int = || Int::new(b, value, from_bits);
    let to_int = |op| Int::wrap(b, b.spirv(op, &[value], Int::ty(b, to_bits)), to_bits).lane();
    let converted = match name {
        llvm::TRUNC | llvm::ZEXT => int().resize(to_bits, false).lane(),
        llvm::SEXT => int().resize(to_bits, true).lane(),
        llvm::UITOFP => b.spirv(spirv::CONVERT_U_TO_F, &[int().unsigned()], to),
        llvm::SITOFP => b.spirv(spirv::CONVERT_S_TO_F, &[int().signed()], to),
        llvm::FPTOUI => to_int(spirv::CONVERT_F_TO_U),
        llvm::FPTOSI => to_int(spirv::CONVERT_F_TO_S),
        llvm::FPEXT | llvm::FPTRUNC => b.spirv(spirv::F_CONVERT, &[value], to),
        _ => return Ok(None),
    };
    if (from.is_bf16() || to.is_bf16()) && !(from.is_f32() || to.is_f32()) {
        return Err("bfloat converts only to and from float".into());
    }
    Ok(Some(converted))
}

/// Reads lanes of one type as lanes of another, with the first lane in the lowest bits.
pub(in crate::llvm_to_spirv) fn regroup<'c>(
    b: Builder<'c>,
    lanes: &[Value<'c>],
    from: Type<'c>,
    to: Type<'c>,
) -> Lowered<Vec<Value<'c>>> {
    if from == to {
        return Ok(lanes.to_vec());
    }
    let (Some(from_bits), Some(to_bits)) = (from.bits(), to.bits()) else {
        return Err("a matrix can't be read as anything else".into());
    };
    let holder = lane_type(b, to)?;
    let inputs: Vec<Int> = (lanes.iter().map(|&lane| Int::bits_of(b, lane, from_bits))).collect();
    let output =
        |index: u32| bit_field(b, &inputs, (index * to_bits).into(), to_bits).read_as(holder);
    Ok((0..lanes.len() as u32 * from_bits / to_bits)
        .map(output)
        .collect())
}

/// `bits` bits from `start` on, of integers of one width that lie end to end. Outside them all bits are zero.
pub(super) fn bit_field<'c>(b: Builder<'c>, inputs: &[Int<'c>], start: i64, bits: u32) -> Int<'c> {
    let width = inputs.first().map_or(1, |it| i64::from(it.bits()));
    let overlapping = start.div_euclid(width)..=(start + i64::from(bits) - 1).div_euclid(width);
    let pieces = overlapping.filter_map(|i| {
        let (input, position) = (inputs.get(usize::try_from(i).ok()?)?, i * width);
        let low = input.shifted_down((start - position).max(0) as u32);
        Some((low.resize(bits, false)).shifted_up((position - start).max(0) as u32))
    });
    (pieces.reduce(|all, piece| all | piece)).unwrap_or_else(|| Int::constant(b, bits, 0))
}
