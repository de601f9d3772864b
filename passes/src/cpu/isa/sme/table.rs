//! SME2's lookup of nibbles in ZT0, which gives two or four vectors at a time.

use super::za::full_lanes;
use crate::cpu::{
    Microkernel, decode::LookUp, lanes::Lanes, pointer::Pointer, weights::new_constant,
};
use matrix_dialects::{Builder, Type};

/// Fills ZT0 with each nibble's value as an integer or an `f32`. No call may come before its last
/// use, since a callee is free to change it.
pub fn look_up<'c>(
    sme: &'static dyn Microkernel,
    b: Builder<'c>,
    element: Type<'c>,
    signed: bool,
) -> LookUp<'c> {
    let entry = |nibble: i32| {
        let number = if signed { nibble << 28 >> 28 } else { nibble };
        match element.is_float() {
            true => (number as f32).to_le_bytes(),
            false => number.to_le_bytes(),
        }
    };
    let (table, word) = (Vec::from_iter((0..16).flat_map(entry)), b.int_type(32));
    let operands = [b.zero(word), new_constant(b, 32, &table).address];
    b.intrinsic("llvm.aarch64.sme.ldr.zt", &operands, &[]);

    let (byte, bits) = (b.int_type(8), element.bits().expect("it is a number"));
    let per_register = i64::from(bits) / 4;
    Box::new(move |from: Pointer<'c>, vectors| {
        let (from, bytes) = (from.cast(byte), full_lanes(byte));
        let registers = match vectors / per_register {
            0 => {
                let count = Lanes::Scalable(16 * vectors / per_register).count(b);
                vec![from.load_like(bytes.of(byte), bytes.mask(b.index(0), count))]
            }
            count => sme.run(b, bytes, count, None).load(from),
        };
        let together = vectors.min(per_register).min(4);
        let name = format!("llvm.aarch64.sme.luti4.lane.zt.x{together}");
        let types = vec![full_lanes(element).of(element); together as usize];
        let look_up = |first: i64| {
            let segment = b.int(word, first % per_register / together);
            let operands = [
                b.zero(word),
                registers[(first / per_register) as usize],
                segment,
            ];
            b.intrinsic(&name, &operands, &types)
        };
        (0..vectors)
            .step_by(together as usize)
            .flat_map(look_up)
            .collect()
    })
}
