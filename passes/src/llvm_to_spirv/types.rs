//! LLVM's types as lists of lanes, and their layout in memory.
//!
//! Vectors, arrays and structs are taken apart into their scalars and matrices, the *lanes*.
//! That serves vectors of any length, where SPIR-V's stop at four.

use super::matrix::Matrix;
use crate::spirv::{emit::Lowered, integer::container};
use matrix_dialects::{Builder, LlvmType, Op, Type, llvm};

/// The most lanes in one value, or in a global's initialiser.
pub const MOST_LANES: u64 = 4096;
/// The most members in one type, nested ones included.
const MOST_MEMBERS: usize = 1024;
/// Offsets are computed in 32 bits.
const MOST_BYTES: u64 = u32::MAX as u64;
/// LLVM lays a target type out as a pointer.
const MATRIX_BYTES: u64 = 8;

/// The type of a buffer's handle.
pub const BUFFER: &str = "spirv.VulkanBuffer";
/// The type of a gap in a constant buffer.
pub const PADDING: &str = "spirv.Padding";

/// Whether it is a pointer, or a buffer's handle.
pub(super) fn is_address(ty: Type) -> bool {
    match ty.llvm() {
        Some(LlvmType::Pointer { .. }) => true,
        Some(LlvmType::Target { name, .. }) => name == BUFFER,
        _ => false,
    }
}

pub(super) fn is_wide(ty: Type) -> bool {
    ty.is_integer() && ty.bits() > Some(64)
}

/// The width of the limbs of a wide integer that fills whole bytes.
pub(super) fn limb_bits(ty: Type) -> Option<u32> {
    let bits = ty.bits().filter(|_| is_wide(ty))?;
    [32, 16, 8]
        .into_iter()
        .find(|&limb| bits.is_multiple_of(limb))
}

/// The SPIR-V type that holds one lane.
pub(super) fn lane_type<'c>(b: Builder<'c>, lane: Type<'c>) -> Lowered<Type<'c>> {
    match lane.bits() {
        Some(1) => Ok(lane),
        Some(bits @ ..=64) if lane.is_integer() => Ok(b.int_type(container(bits))),
        Some(16 | 32 | 64) => Ok(lane),
        _ => Ok(Matrix::of(lane)?.spirv_type()),
    }
}

/// The bytes that one lane takes in memory.
pub(super) fn lane_bytes(lane: Type) -> u64 {
    Run { lane, count: 1 }.stored_bytes().next_power_of_two()
}

/// A type with its place in memory.
#[derive(Clone, Debug)]
pub(super) struct Layout<'c> {
    pub bytes: u64,
    /// The alignment under SPIR-V's data layout, and under LLVM's default one. They differ for `i64`.
    alignments: [u64; 2],
    /// Whether the default layout would pad it differently.
    is_ambiguous: bool,
    pub lanes: u64,
    pub form: Form<'c>,
}

#[derive(Clone, Debug)]
pub(super) enum Form<'c> {
    /// A scalar, a vector or a matrix.
    Dense(Run<'c>),
    Array(Box<Layout<'c>>, u64),
    /// Each field with its offset.
    Struct(Vec<(u64, Layout<'c>)>),
}

/// Lanes of one type, side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run<'c> {
    pub lane: Type<'c>,
    pub count: usize,
}

impl Run<'_> {
    /// The bytes that a store of it writes.
    pub fn stored_bytes(self) -> u64 {
        let bits = self.lane.bits().map_or(8 * MATRIX_BYTES, u64::from);
        (bits * self.count as u64).div_ceil(8)
    }
}

impl<'c> Layout<'c> {
    pub fn of(ty: Type<'c>) -> Lowered<Self> {
        Self::within(ty, &mut { MOST_MEMBERS })
    }

    fn within(ty: Type<'c>, members: &mut usize) -> Lowered<Self> {
        *members = (members.checked_sub(1))
            .ok_or_else(|| format!("a type may have at most {MOST_MEMBERS} members"))?;
        let layout = match ty.llvm() {
            _ if is_address(ty) => {
                return Err(
                    "a pointer or a handle can't be kept in memory or in an aggregate".into(),
                );
            }
            Some(LlvmType::Array { element, length }) => {
                Self::within(element, members)?.repeated(length)?
            }
            Some(LlvmType::Struct { fields, packed }) => {
                let fields = fields.into_iter().map(|field| Self::within(field, members));
                Self::of_struct(fields.collect::<Lowered<_>>()?, packed)
            }
            Some(LlvmType::Token) => Self::of_struct(Vec::new(), false),
            Some(LlvmType::Target { name, numbers, .. })
                if let (PADDING, &[bytes]) = (&*name, &numbers[..]) =>
            {
                Self {
                    bytes: bytes.into(),
                    ..Self::of_struct(Vec::new(), true)
                }
            }
            _ if let Some(bits) = limb_bits(ty) => Self::of_limbs(ty, bits)?,
            _ => Self::dense(ty)?,
        };
        layout.checked()
    }

    /// An array of these.
    pub fn repeated(self, length: u64) -> Lowered<Self> {
        let array = Self {
            bytes: self.bytes.saturating_mul(length),
            alignments: self.alignments,
            is_ambiguous: self.is_ambiguous,
            lanes: self.lanes.saturating_mul(length),
            form: Form::Array(Box::new(self), length),
        };
        array.checked()
    }

    fn checked(self) -> Lowered<Self> {
        match self.bytes {
            ..=MOST_BYTES => Ok(self),
            _ => Err("a type must be smaller than 4 GiB".into()),
        }
    }

    fn dense(ty: Type<'c>) -> Lowered<Self> {
        let lane = ty.element();
        let is_number = match lane.bits() {
            Some(bits) if lane.is_integer() => bits <= 64,
            bits => matches!(bits, Some(16 | 32 | 64)),
        };
        if ty.is_scalable() || !is_number {
            Matrix::of(ty)?;
        }
        let lanes = ty.vector_shape().first().map_or(1, |&lanes| lanes as u64);
        if lanes > MOST_LANES {
            return Err(too_many_lanes());
        }
        let run = Run {
            lane,
            count: lanes as usize,
        };
        let bytes = run.stored_bytes().next_power_of_two();
        Ok(Self {
            bytes,
            alignments: [bytes, if ty.is_integer() { bytes.min(4) } else { bytes }],
            is_ambiguous: false,
            lanes,
            form: Form::Dense(run),
        })
    }

    /// A wide integer is aligned as `i64` is.
    fn of_limbs(ty: Type<'c>, limb_bits: u32) -> Lowered<Self> {
        let count = ty.bits().expect("an integer has a width") / limb_bits;
        let limbs = Self::dense(ty.integer_of(limb_bits).vector(&[count.into()]))?;
        Ok(Self {
            bytes: u64::from(count * limb_bits / 8).next_multiple_of(8),
            alignments: [8, 4],
            ..limbs
        })
    }

    fn of_struct(fields: Vec<Self>, packed: bool) -> Self {
        let mut is_ambiguous = fields.iter().any(|field| field.is_ambiguous);
        let mut align = |offset: u64, alignments: [u64; 2]| {
            let [spirv, default] = alignments.map(|alignment| offset.next_multiple_of(alignment));
            is_ambiguous |= spirv != default;
            spirv
        };
        let (mut end, mut lanes, mut alignments, mut placed) = (0, 0, [1, 1], Vec::new());
        for field in fields {
            let wanted = if packed { [1, 1] } else { field.alignments };
            let offset = align(end, wanted);
            alignments = [0, 1].map(|i| wanted[i].max(alignments[i]));
            (end, lanes) = (offset + field.bytes, lanes + field.lanes);
            placed.push((offset, field));
        }
        Self {
            bytes: align(end, alignments),
            alignments,
            is_ambiguous,
            lanes,
            form: Form::Struct(placed),
        }
    }

    /// Every run of a value of this type, with its offset in bytes.
    pub fn runs(&self) -> Lowered<Vec<(u64, Run<'c>)>> {
        if self.lanes > MOST_LANES {
            return Err(too_many_lanes());
        }
        let mut runs = Vec::new();
        self.collect_runs(0, &mut runs);
        Ok(runs)
    }

    fn collect_runs(&self, start: u64, runs: &mut Vec<(u64, Run<'c>)>) {
        match &self.form {
            _ if self.lanes == 0 => {}
            Form::Dense(run) => runs.push((start, *run)),
            Form::Array(element, length) => {
                (0..*length).for_each(|i| element.collect_runs(start + i * element.bytes, runs));
            }
            Form::Struct(fields) => {
                (fields.iter())
                    .for_each(|(offset, field)| field.collect_runs(start + offset, runs));
            }
        }
    }

    /// The end of its last lane, without the padding after that.
    pub fn used_bytes(&self) -> u64 {
        match &self.form {
            _ if self.lanes == 0 => 0,
            Form::Dense(run) => run.stored_bytes(),
            Form::Array(element, length) => (length - 1) * element.bytes + element.used_bytes(),
            Form::Struct(fields) => {
                let last = fields.iter().rfind(|(_, field)| field.lanes > 0);
                last.map_or(0, |(offset, field)| offset + field.used_bytes())
            }
        }
    }

    /// The kinds of run that occur in it, however often.
    pub fn leaves(&self) -> Vec<Run<'c>> {
        match &self.form {
            Form::Dense(run) => vec![*run],
            Form::Array(element, _) => element.leaves(),
            Form::Struct(fields) => fields
                .iter()
                .flat_map(|(_, field)| field.leaves())
                .collect(),
        }
    }
}

/// Whether an op lays out a type in memory whose padding depends on the alignment of `i64`.
pub(super) fn has_ambiguous_padding(op: Op) -> bool {
    let declared = ["elem_type", "global_type"]
        .into_iter()
        .filter_map(|name| op.attribute(name)?.ty());
    let values = op
        .operands()
        .into_iter()
        .chain(op.results())
        .map(|value| value.ty());
    let in_memory = values.filter_map(|ty| match ty.llvm() {
        Some(LlvmType::Target { types, .. }) => types.first().copied(),
        _ => (op.is(llvm::LOAD) || op.is(llvm::STORE)).then_some(ty),
    });
    declared
        .chain(in_memory)
        .any(|ty| Layout::of(ty).is_ok_and(|layout| layout.is_ambiguous))
}

fn too_many_lanes() -> String {
    format!("a value may hold at most {MOST_LANES} scalars")
}

/// The LLVM type of each lane of a value.
pub(super) fn lanes_of(ty: Type) -> Lowered<Vec<Type>> {
    let runs = Layout::of(ty)?.runs()?;
    Ok((runs.iter().flat_map(|(_, run)| vec![run.lane; run.count])).collect())
}
