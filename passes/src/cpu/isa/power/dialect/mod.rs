//! The `ppc_mma` dialect to and from LLVM's intrinsics.
//!
//! The ops count rows, lanes and mask bits in memory order. The intrinsics count as the
//! instructions do, which depends on the byte order.

mod arrays;
mod carry;
mod conversions;
mod export;
mod import;
mod legalize;

pub(crate) use arrays::WRAP_ARRAYS;
pub(crate) use carry::CARRY_IN_VECTORS;
pub(crate) use conversions::KEEP_CONVERSIONS_IN_VECTORS;
pub use export::EXPORT;
pub use import::{IMPORT, RENAMED_INTRINSICS};
pub(crate) use legalize::LEGALIZE;

use crate::byte_order::is_big_endian;
use matrix_dialects::{
    Builder, Op, OpName, Options, Type, Value, arith, builtin, llvm,
    op_info::Mask,
    ppc_mma::{ASSEMBLE_ACC, ASSEMBLE_PAIR, DISASSEMBLE_ACC, DISASSEMBLE_PAIR, Slot},
    vector,
};

const CAST: OpName = builtin::UNREALIZED_CONVERSION_CAST;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Endian {
    Little,
    Big,
}

impl Endian {
    fn of(root: Op, options: &Options) -> Self {
        if is_big_endian(root, options) {
            Self::Big
        } else {
            Self::Little
        }
    }

    /// Turns an op's mask into the intrinsic's, or back.
    fn swap_mask(self, mask: &Mask, bits: u32) -> u32 {
        match self {
            Self::Little => bits,
            Self::Big => bits.reverse_bits() >> (u32::BITS - mask.width),
        }
    }

    /// Turns an op's operands into the intrinsic's order, or back.
    fn swap_operands(self, name: OpName, operands: &mut [Value]) {
        if self == Self::Little && matches!(name, ASSEMBLE_ACC | ASSEMBLE_PAIR) {
            operands.reverse();
        }
    }
}

/// An accumulator or a pair.
#[derive(Clone, Copy)]
struct Register<'c> {
    b: Builder<'c>,
    ty: Type<'c>,
    /// The vector of bits that stands for it in LLVM.
    llvm_type: Type<'c>,
    assemble: OpName<'static>,
    disassemble: OpName<'static>,
    rows: usize,
}

impl<'c> Register<'c> {
    fn both(b: Builder<'c>) -> [Self; 2] {
        [
            (Slot::Acc, [ASSEMBLE_ACC, DISASSEMBLE_ACC], 4),
            (Slot::Pair, [ASSEMBLE_PAIR, DISASSEMBLE_PAIR], 2),
        ]
        .map(|(slot, [assemble, disassemble], rows)| Self {
            b,
            ty: slot_type(b, slot),
            llvm_type: intrinsic_type(b, slot),
            assemble,
            disassemble,
            rows,
        })
    }

    fn assemble(self, rows: &[Value<'c>]) -> Value<'c> {
        self.b.op(self.assemble).operands(rows).value(self.ty)
    }

    fn disassemble(self, register: Value<'c>) -> Vec<Value<'c>> {
        let rows = vec![slot_type(self.b, Slot::Row); self.rows];
        self.b
            .op(self.disassemble)
            .operands(&[register])
            .results(&rows)
            .build()
            .results()
    }

    fn zero(self) -> Value<'c> {
        self.assemble(&vec![
            llvm::mlir_zero(self.b)
                .value(slot_type(self.b, Slot::Row));
            self.rows
        ])
    }

    /// LLVM can't select between registers of this kind without optimising.
    fn select(self, condition: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        let rows = self
            .disassemble(then)
            .into_iter()
            .zip(self.disassemble(otherwise));
        let select = |(then, otherwise): (Value<'c>, _)| {
            llvm::select(self.b, condition, then, otherwise).value(then.ty())
        };
        self.assemble(&rows.map(select).collect::<Vec<_>>())
    }
}

/// The type that the intrinsics use for a slot.
fn intrinsic_type(b: Builder<'_>, slot: Slot) -> Type<'_> {
    match slot {
        Slot::Acc => b.int_type(1).vector(&[512]),
        Slot::Pair => b.int_type(1).vector(&[256]),
        Slot::Pointer => b.pointer_type(),
        _ => slot_type(b, Slot::Row),
    }
}

/// The same bits as another type. It looks through earlier casts, so that LLVM never has to hold
/// a vector of `i4` or `bf16` that nothing else needs.
fn bitcast<'c>(b: Builder<'c>, mut value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    while value.ty() != ty
        && let Some(cast) = value.definition()
        && matches!(
            cast.name(),
            llvm::BITCAST | vector::BITCAST | arith::BITCAST
        )
    {
        value = cast.operand(0);
    }
    b.cast(llvm::BITCAST, value, ty)
}

/// Turns the value of an op's slot into the intrinsic's.
fn to_intrinsic<'c>(b: Builder<'c>, slot: Slot, value: Value<'c>) -> Value<'c> {
    let ty = intrinsic_type(b, slot);
    match slot {
        Slot::Acc | Slot::Pair | Slot::Pointer => convert_register(b, value, ty),
        // The instructions keep a bf16 in the low half of each word.
        Slot::Bf16x4 => {
            let halves = bitcast(b, value, b.int_type(16).vector(&[4]));
            bitcast(
                b,
                b.cast(llvm::ZEXT, halves, b.int_type(32).vector(&[4])),
                ty,
            )
        }
        _ => bitcast(b, value, ty),
    }
}

/// Turns the value of an intrinsic's slot into the op's, which has type `ty`.
fn from_intrinsic<'c>(b: Builder<'c>, slot: Slot, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    match slot {
        Slot::Acc | Slot::Pair | Slot::Pointer => convert_register(b, value, ty),
        Slot::Bf16x4 => {
            let words = bitcast(b, value, b.int_type(32).vector(&[4]));
            bitcast(
                b,
                b.cast(llvm::TRUNC, words, b.int_type(16).vector(&[4])),
                ty,
            )
        }
        _ => bitcast(b, value, ty),
    }
}

/// Between a register's own type and LLVM's.
fn convert_register<'c>(b: Builder<'c>, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
    let source = value
        .defined_by(CAST)
        .and_then(|cast| cast.operands().first().copied());
    source
        .filter(|source| source.ty() == ty)
        .unwrap_or_else(|| b.cast(CAST, value, ty))
}

/// Erases the conversions that [`bitcast`] and [`convert_register`] looked through.
fn erase_unused_casts<'c>(b: Builder<'c>, root: Op<'c>) {
    for op in root.walk().into_iter().rev() {
        if matches!(
            op.name(),
            CAST | llvm::BITCAST | vector::BITCAST | arith::BITCAST
        ) && op.is_dead()
        {
            b.erase(op);
        }
    }
}

/// A `Row` is any vector of 128 bits, and here one of bytes.
fn slot_type(b: Builder<'_>, slot: Slot) -> Type<'_> {
    match slot {
        Slot::Acc => b.dialect_type("!ppc_mma.acc"),
        Slot::Pair => b.dialect_type("!ppc_mma.pair"),
        Slot::Pointer => b.pointer_type(),
        Slot::Row | Slot::I8x16 => b.int_type(8).vector(&[16]),
        Slot::I4x32 => b.int_type(4).vector(&[32]),
        Slot::I16x8 => b.int_type(16).vector(&[8]),
        Slot::F16x8 => b.f16_type().vector(&[8]),
        Slot::Bf16x4 => b.bf16_type().vector(&[4]),
        Slot::Bf16x8 => b.bf16_type().vector(&[8]),
        Slot::F32x4 => b.f32_type().vector(&[4]),
        Slot::F64x2 => b.f64_type().vector(&[2]),
    }
}
