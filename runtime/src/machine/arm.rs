use super::{Architecture, Qemu, Requirements, Variant};

#[rustfmt::skip]
pub static AARCH64: Architecture = Architecture {
    name: "aarch64",
    variants: &[Variant {
        spellings: &["aarch64", "arm64"],
        is_big_endian: false,
        libraries: Ok("libc6-dev-arm64-cross libgcc-12-dev-arm64-cross"),
        qemu: "aarch64",
    }],
    features: &[
        ("bf16", "bf16"), ("cmpbr", "cmpbr"), ("complxnum", "fcma"), ("cssc", "cssc"), ("dotprod", "asimddp"),
        ("fp16fml", "asimdfhm"), ("fptoint", "frint"), ("fullfp16", "asimdhp"), ("i8mm", "i8mm"), ("lse", "atomics"),
        ("lse128", "lse128"), ("mops", "mops"), ("rcpc", "lrcpc"), ("rcpc-immo", "ilrcpc"), ("rcpc3", "lrcpc3"),
        ("rdm", "asimdrdm"), ("sha3", "sha3"), ("sme", "sme"), ("sme-f64f64", "smef64f64"), ("sme-i16i64", "smei16i64"),
        ("sme2", "sme2"), ("sme2p1", "sme2p1"), ("sve", "sve"), ("sve2", "sve2"), ("sve2p1", "sve2p1"),
    ],
    ops: &["arm_neon.", "arm_sme.", "arm_sve.", "llvm.aarch64."],
    emulator,
};

const USUAL_VECTOR_LENGTH: u32 = 512;

/// The oldest core that has all the features is emulated, so that any other instruction traps.
const CORES: &[(&str, &[&str])] = &[
    ("cortex-a72", &[]),
    (
        "neoverse-n1",
        &["dotprod", "fullfp16", "lse", "rcpc", "rdm"],
    ),
];

fn emulator(code: &Requirements, vector_length: Option<u32>) -> Qemu {
    let has_all =
        |(_, features): &&(_, &[&str])| code.features.iter().all(|it| features.contains(&&**it));
    let core = CORES.iter().find(has_all).map_or("max", |(name, _)| name);
    let bits = vector_length.unwrap_or(USUAL_VECTOR_LENGTH);
    let (model, description) = match code.needs("sme") {
        true => (
            format!("max,sme_fa64=off,sme-default-vector-length={}", bits / 8),
            format!("{bits}-bit streaming vectors"),
        ),
        false => (core.into(), format!("AArch64, {core}")),
    };
    Qemu {
        // Older ones run SME, but compute its integer outer products wrongly.
        oldest: [10, code.needs("sme2").into()],
        source: "conda-forge's qemu-execve-aarch64",
        model,
        description,
    }
}
