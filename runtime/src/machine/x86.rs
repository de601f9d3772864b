use super::{Architecture, Qemu, Variant};

#[rustfmt::skip]
pub static X86_64: Architecture = Architecture {
    name: "x86_64",
    variants: &[Variant {
        spellings: &["x86_64", "amd64"],
        is_big_endian: false,
        libraries: Ok("libc6-dev-amd64-cross libgcc-12-dev-amd64-cross"),
        qemu: "x86_64",
    }],
    features: &[
        ("adx", "adx"), ("amx-bf16", "amx_bf16"), ("amx-int8", "amx_int8"), ("amx-tile", "amx_tile"), ("avx", "avx"),
        ("avx2", "avx2"), ("avx512bf16", "avx512_bf16"), ("avx512bitalg", "avx512_bitalg"), ("avx512bw", "avx512bw"),
        ("avx512cd", "avx512cd"), ("avx512dq", "avx512dq"), ("avx512f", "avx512f"), ("avx512fp16", "avx512_fp16"),
        ("avx512ifma", "avx512ifma"), ("avx512vbmi", "avx512vbmi"), ("avx512vbmi2", "avx512_vbmi2"),
        ("avx512vl", "avx512vl"), ("avx512vnni", "avx512_vnni"), ("avx512vpopcntdq", "avx512_vpopcntdq"),
        ("avxvnni", "avx_vnni"), ("bmi", "bmi1"), ("bmi2", "bmi2"), ("cx16", "cx16"), ("f16c", "f16c"), ("fma", "fma"),
        ("fma4", "fma4"), ("gfni", "gfni"), ("lzcnt", "abm"), ("movbe", "movbe"), ("popcnt", "popcnt"), ("sse3", "pni"),
        ("sse4.1", "sse4_1"), ("sse4.2", "sse4_2"), ("sse4a", "sse4a"), ("ssse3", "ssse3"), ("tbm", "tbm"), ("xop", "xop"),
        ("avx10.1", ""), ("avx10.2", ""), ("avxifma", ""), ("avxneconvert", ""), ("avxvnniint16", ""), ("avxvnniint8", ""),
        ("ccmp", ""), ("cf", ""), ("egpr", ""), ("ndd", ""), ("nf", ""), ("ppx", ""), ("push2pop2", ""), ("zu", ""),
    ],
    ops: &["amx.", "x86vector.", "llvm.x86."],
    emulator: |_, _| Qemu {
        oldest: [7, 2],
        source: "Debian's qemu-user",
        model: "max".into(),
        description: "x86-64".into(),
    },
};
