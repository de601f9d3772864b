//! x86-64, from SSE to AVX-512 and AMX.

mod amx;
mod model;

pub use model::MODEL_X86;

use super::{Bf16, Cpu, Passes, ToLlvm};
use crate::contraction::Number;
use crate::cpu::plan::instruction::Spelling;
use crate::cpu::plan::instruction::Spelling::Intrinsic;
use crate::cpu::{
    plan::instruction::{Instruction, ShortSums, numbers::*},
    vector::{Outer, VectorUnit, as_elements, sum_of_products},
};
use matrix_dialects::{Builder, Type, Value, arith, vector};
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
    passes: Passes {
        steps: &[&MODEL_X86],
        ..Passes::NONE
    },
    to_llvm: ToLlvm {
        vector_options: "enable-x86vector",
        bf16: |_| Bf16::IntegersPassedAsF16,
        ..ToLlvm::PLAIN
    },
};

static AVX512: VectorUnit = VectorUnit {
    features: &["avx512bw"],
    has_masks: true,
    grouped: AVX512_INSTRUCTIONS,
    prefetches_rows: true,
    ..VectorUnit::new("avx512", 64, 32, [32, 1024])
};

/// An AVX2 tile does few products for each load, so prefetches cost more than they save. Its kernel
/// needs little enough bandwidth that the packed right factor can live in L3.
static AVX2: VectorUnit = VectorUnit {
    features: &["avx2"],
    has_masks: true,
    grouped: AVX2_INSTRUCTIONS,
    prefetches_rows: true,
    outer: Outer {
        packed_unroll: 8,
        prefetched_rows: 1,
        prefetches_panel: false,
        ..Outer::PLAIN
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
    Spelling::Op(arith::MULI),
    [S16, S16],
    Sum::I32,
)
.emitted_by(sum_of_products);

const BYTE_DOT: &str = "llvm.x86.avx512.vpdpbusd";
const BYTE_PAIRS: &str = "llvm.x86.avx512.pmaddubs.w.512";
const WORD_PAIRS: &str = "llvm.x86.avx512.pmaddw.d.512";
const BF16_DOT: &str = "llvm.x86.avx512bf16.dpbf16ps";

const fn dot(instruction: Instruction, features: &'static [&'static str]) -> Instruction {
    instruction.needing(features).emitted_by(call)
}

#[rustfmt::skip]
static AVX512_INSTRUCTIONS: &[Instruction] = &[
    amx::tiles(Instruction::new("tdpbssd",   Intrinsic("llvm.x86.tdpbssd"),   [S8, S8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbuud",   Intrinsic("llvm.x86.tdpbuud"),   [U8, U8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbsud",   Intrinsic("llvm.x86.tdpbsud"),   [S8, U8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbusd",   Intrinsic("llvm.x86.tdpbusd"),   [U8, S8],     Sum::I32), &["amx-int8"]),
    amx::tiles(Instruction::new("tdpbf16ps", Intrinsic("llvm.x86.tdpbf16ps"), [BF16, BF16], Sum::F32), &["amx-bf16"]),
    dot(Instruction::new("vpdpbusd",  Intrinsic(BYTE_DOT), [U8, S8],     Sum::I32), &["avx512vnni"]),
    dot(Instruction::new("vpdpbusd",  Intrinsic(BYTE_DOT), [S8, U8],     Sum::I32), &["avx512vnni"]),
    dot(Instruction::new("vdpbf16ps", Intrinsic(BF16_DOT), [BF16, BF16], Sum::F32), &["avx512bf16"]),
    pairs_of_bytes([S8, U8]),
    pairs_of_bytes([U8, S8]),
    PAIRS,
];

#[rustfmt::skip]
static AVX2_INSTRUCTIONS: &[Instruction] = &[
    dot(Instruction::new("vpdpbusd", Intrinsic(BYTE_DOT), [U8, S8], Sum::I32), &["avxvnni"]),
    dot(Instruction::new("vpdpbusd", Intrinsic(BYTE_DOT), [S8, U8], Sum::I32), &["avxvnni"]),
    pairs_of_bytes([S8, U8]),
    pairs_of_bytes([U8, S8]),
    PAIRS,
];

/// With 7 bits on the right, no pair of products reaches 2¹⁵.
const fn pairs_of_bytes(factors: [Number; 2]) -> Instruction {
    let short = ShortSums {
        update: |b, instruction, sums, words| {
            let pairs = multiply_pairs(b, instruction, words);
            let halves = b.add(b.cast(vector::BITCAST, sums, pairs.ty()), pairs);
            b.cast(vector::BITCAST, halves, sums.ty())
        },
        widen: |b, sums| add_halves(b, sums, sums.ty()),
    };
    Instruction::new("vpmaddubsw", Intrinsic(BYTE_PAIRS), factors, Sum::I32)
        .emitted_by(|b, instruction, sums, words| {
            b.add(
                sums,
                add_halves(b, multiply_pairs(b, instruction, words), sums.ty()),
            )
        })
        .saturating(7, short)
}

fn multiply_pairs<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    words: [Value<'c>; 2],
) -> Value<'c> {
    let halves = b
        .int_type(16)
        .vector(&[2 * words[0].ty().vector_shape()[0]]);
    let name = match halves.vector_shape()[0] {
        16 => "llvm.x86.avx2.pmadd.ub.sw",
        _ => instruction.intrinsic(),
    };
    b.intrinsic(name, &unsigned_first(b, instruction, words), &[halves])[0]
}

fn add_halves<'c>(b: Builder<'c>, halves: Value<'c>, words: Type<'c>) -> Value<'c> {
    let ty = b.int_type(16).vector(&[2 * words.vector_shape()[0]]);
    let name = match words.vector_shape()[0] {
        8 => "llvm.x86.avx2.pmadd.wd",
        _ => WORD_PAIRS,
    };
    b.intrinsic(
        name,
        &[b.cast(vector::BITCAST, halves, ty), b.int(ty, 1)],
        &[words],
    )[0]
}

fn unsigned_first<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    words: [Value<'c>; 2],
) -> [Value<'c>; 2] {
    let [x, y] = words.map(|it| as_elements(b, instruction, it));
    if instruction.rhs.signed {
        [x, y]
    } else {
        [y, x]
    }
}

fn call<'c>(
    b: Builder<'c>,
    instruction: &Instruction,
    sum: Value<'c>,
    words: [Value<'c>; 2],
) -> Value<'c> {
    let [x, y] = unsigned_first(b, instruction, words);
    let name = format!(
        "{}.{}",
        instruction.intrinsic(),
        32 * sum.ty().vector_shape()[0]
    );
    b.intrinsic(&name, &[sum, x, y], &[sum.ty()])[0]
}
