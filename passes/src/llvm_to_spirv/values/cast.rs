//! Conversions between scalar types, and of bits between lanes of different widths.

use super::integer::Int;
use crate::llvm_to_spirv::{Lowered, emit::Emit, types::lane_type};
use matrix_dialects::{Builder, Type, Value};

/// The converted value, or `None` if `name` is not a conversion.
pub(super) fn convert<'c>(
    b: Builder<'c>,
    name: &str,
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
        "trunc" | "zext" => int().resize(to_bits, false).lane(),
        "sext" => int().resize(to_bits, true).lane(),
        "uitofp" => b.spirv("ConvertUToF", &[int().unsigned()], to),
        "sitofp" => b.spirv("ConvertSToF", &[int().signed()], to),
        "fptoui" => to_int("ConvertFToU"),
        "fptosi" => to_int("ConvertFToS"),
        "fpext" | "fptrunc" => b.spirv("FConvert", &[value], to),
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
    let output = |index: u32| {
        let start = index * to_bits;
        let pieces = (start / from_bits..(start + to_bits).div_ceil(from_bits)).map(|input| {
            let (piece, position) = (inputs[input as usize], input * from_bits);
            let low = piece.shifted_down(start.saturating_sub(position));
            (low.resize(to_bits, false)).shifted_up(position.saturating_sub(start))
        });
        let bits = pieces.reduce(|all, piece| all | piece);
        bits.expect("a lane has bits").read_as(holder)
    };
    Ok((0..lanes.len() as u32 * from_bits / to_bits)
        .map(output)
        .collect())
}
