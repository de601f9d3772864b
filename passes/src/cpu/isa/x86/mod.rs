//! x86-64, from SSE to AVX-512 and AMX.

mod amx;
mod model;

pub use model::MODEL_X86;

use super::{Bf16, Cpu, ToLlvm};
use crate::cpu::{
    plan::{Instruction, numbers::*},
    vector::{Outer, VectorUnit, as_elements, sum_of_products},
};
use matrix_dialects::{Builder, Value};
use matrix_runtime::{ElementType as Sum, machine::X86_64};

pub static X86: Cpu = Cpu {
    name: "x86",
    architecture: &X86_64,
    required: &["64bit", "sse2"],
    baseline: ("x86-64-v2", &[]),
    // A kernel knows only Linux's way to ask for the tile registers.
    system_allows: |triple, feature| !feature.starts_with("amx") || triple.contains("-linux"),
    matrix_engine: None,
    vector_units: &[&AVX512, &AVX2, &SSE],
    caches: None,
    to_llvm: ToLlvm {
        vector_options: "enable-x86vector",
        bf16: Bf16::IntegersPassedAsF16,
        ..ToLlvm::PLAIN
    },
};

static AVX512: VectorUnit = VectorUnit {
    features: &["avx512bw"],
    has_masks: true,
    grouped: AVX512_INSTRUCTIONS,
    ..VectorUnit::new("avx512", 64, 32, [32, 1024])
};

/// An AVX2 tile does few products for each load, so prefetches cost more than they save. Its kernel
/// needs little enough bandwidth that the packed right factor can live in L3.
static AVX2: VectorUnit = VectorUnit {
    features: &["avx2"],
    has_masks: true,
    grouped: AVX2_INSTRUCTIONS,
    outer: Outer {
        packed_unroll: 8,
        prefetched_rows: 1,
        prefetches_panel: false,
        load_pair: None,
    },
    band_steps: Some(8),
    block_growth: 8,
    ..VectorUnit::new("avx2", 32, 16, [32, 512])
};

static SSE: VectorUnit = VectorUnit {
    grouped: &[PAIRS],
    ..VectorUnit::new("sse", 16, 16, [32, 256])
};

/// LLVM finds `pmaddwd`, or VNNI's `vpdpwssd`, in the plain arithmetic.
const PAIRS: Instruction = Instruction::new(
    "vector dot product (16-bit)",
    "arith.muli",
    [S16, S16],
    Sum::I32,
)
.emitted_by(sum_of_products);

const BYTE_DOT: &str = "llvm.x86.avx512.vpdpbusd";
const BF16_DOT: &str = "llvm.x86.avx512bf16.dpbf16ps";

const fn dot(instruction: Instruction, features: &'static [&'static str]) -> Instruction {
    instruction.needing(features).emitted_by(call)
}

#[rustfmt::skip]
static AVX512_INSTRUCTIONS: &[Instruction] = &[
    amx::tiles(Instruction::new("tdpbssd",   "llvm.x86.tdpbssd",   [S8, S8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbuud",   "llvm.x86.tdpbuud",   [U8, U8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbsud",   "llvm.x86.tdpbsud",   [S8, U8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbusd",   "llvm.x86.tdpbusd",   [U8, S8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbf16ps", "llvm.x86.tdpbf16ps", [BF16, BF16], Sum::F32), &["amx-bf16"]),
    dot(Instruction::new("vpdpbusd",  BYTE_DOT, [U8, S8],     Sum::I32), &["avx512vnni"]),
    dot(Instruction::new("vpdpbusd",  BYTE_DOT, [S8, U8],     Sum::I32), &["avx512vnni"]),
    dot(Instruction::new("vdpbf16ps", BF16_DOT, [BF16, BF16], Sum::F32), &["avx512bf16"]),
    PAIRS,
];

#[rustfmt::skip]
static AVX2_INSTRUCTIONS: &[Instruction] = &[
    dot(Instruction::new("vpdpbusd", BYTE_DOT, [U8, S8], Sum::I32), &["avxvnni"]),
    dot(Instruction::new("vpdpbusd", BYTE_DOT, [S8, U8], Sum::I32), &["avxvnni"]),
    PAIRS,
];

fn call<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    sum: Value<'c>,
    words: [Value<'c>; 2],
) -> Value<'c> {
    let [mut x, mut y] = words.map(|it| as_elements(b, instruction, it));
    // The unsigned bytes come first.
    if !instruction.rhs.signed {
        (x, y) = (y, x);
    }
    let name = format!("{}.{}", instruction.op, 32 * sum.ty().vector_shape()[0]);
    b.intrinsic(&name, &[sum, x, y], &[sum.ty()])[0]
}
