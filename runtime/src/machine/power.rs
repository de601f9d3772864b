use super::{Architecture, Qemu, Variant};

pub static POWER: Architecture = Architecture {
    name: "powerpc64",
    variants: &[
        Variant {
            spellings: &["powerpc64le", "ppc64le"],
            is_big_endian: false,
            libraries: Ok("libc6-dev-ppc64el-cross libgcc-12-dev-ppc64el-cross"),
            qemu: "ppc64le",
        },
        Variant {
            spellings: &["powerpc64", "ppc64"],
            is_big_endian: true,
            libraries: Err(&["-mabi=elfv2", "-mcpu=pwr10", "-ffreestanding", "-nostdlib"]),
            qemu: "ppc64",
        },
    ],
    features: &[
        ("mma", "POWER10 Power11 POWER11"),
        ("isa-future-instructions", ""),
    ],
    ops: &["ppc_mma.", "llvm.ppc."],
    emulator: |_, _| Qemu {
        oldest: [7, 2],
        source: "Debian's qemu-user",
        model: "power10".into(),
        description: "Power10".into(),
    },
};
