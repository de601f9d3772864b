//! Weak definitions of the routines that LLVM calls and libgcc 12 lacks.

use crate::llvm::module::{Function, LlvmModule};
use matrix_passes::Subtarget;

/// An SME support routine, and the attributes of the functions for which LLVM may call it.
struct Routine {
    name: &'static str,
    callers: &'static [&'static str],
    code: &'static str,
}

const WITH_ZA: &[&str] = &[
    "aarch64_new_za",
    "aarch64_in_za",
    "aarch64_out_za",
    "aarch64_inout_za",
    "aarch64_preserves_za",
    AGNOSTIC,
];
const AGNOSTIC: &str = "aarch64_za_state_agnostic";
const COMPATIBLE: &str = "aarch64_pstate_sm_compatible";
const STREAMING: &[&str] = &[
    "aarch64_pstate_sm_enabled",
    "aarch64_pstate_sm_body",
    COMPATIBLE,
];
const FEATURES: &str = "__matrix_cpu_features";
const SAVE: &str = "__arm_tpidr2_save";
const CURRENT_VG: &str = "__arm_get_current_vg";

const ROUTINES: &[Routine] = &[
    Routine {
        name: SAVE,
        callers: &["aarch64_new_za", "aarch64_new_zt0"],
        code: include_str!("tpidr2_save.s"),
    },
    Routine {
        name: "__arm_tpidr2_restore",
        callers: WITH_ZA,
        code: include_str!("tpidr2_restore.s"),
    },
    Routine {
        name: "__arm_sme_state",
        callers: &[COMPATIBLE],
        code: include_str!("sme_state.s"),
    },
    Routine {
        name: "__arm_sc_memcpy",
        callers: STREAMING,
        code: include_str!("memmove.s"),
    },
    Routine {
        name: "__arm_sc_memmove",
        callers: STREAMING,
        code: include_str!("memmove.s"),
    },
    Routine {
        name: "__arm_sc_memset",
        callers: STREAMING,
        code: include_str!("memset.s"),
    },
    Routine {
        name: "__arm_sc_memchr",
        callers: &[],
        code: include_str!("memchr.s"),
    },
    Routine {
        name: "__arm_za_disable",
        callers: &[],
        code: include_str!("za_disable.s"),
    },
    Routine {
        name: CURRENT_VG,
        callers: &[],
        code: include_str!("current_vg.s"),
    },
    Routine {
        name: "__arm_sme_state_size",
        callers: &[AGNOSTIC],
        code: include_str!("state_size.s"),
    },
    Routine {
        name: "__arm_sme_save",
        callers: &[AGNOSTIC],
        code: include_str!("state_save.s"),
    },
    Routine {
        name: "__arm_sme_restore",
        callers: &[AGNOSTIC],
        code: include_str!("state_restore.s"),
    },
    Routine {
        name: FEATURES,
        callers: &[],
        code: include_str!("cpu_features.s"),
    },
];

pub(super) fn add_routines(module: &LlvmModule, target: &Subtarget) {
    // LLVM's assembly doesn't say which extensions it uses.
    for extension in ["sme", "sme-f64f64", "sme-i16i64", "sme2"]
        .into_iter()
        .filter(|it| target.has(it))
    {
        module.append_assembly(&format!(".arch_extension {extension}"));
    }
    let functions = module.functions();
    let needed: Vec<_> = ROUTINES
        .iter()
        .filter(|it| it.is_needed(&functions))
        .collect();
    // A routine calls for itself whatever its callees call.
    let is_wanted = |routine: &&Routine| {
        let is_own = module
            .function(routine.name)
            .is_some_and(Function::is_definition);
        !is_own
            && needed
                .iter()
                .any(|it| it.name == routine.name || it.calls(routine))
    };
    for routine in ROUTINES.iter().filter(is_wanted) {
        module.append_assembly(&routine.definition(target.is_darwin()));
    }
}

impl Routine {
    fn calls(&self, other: &Self) -> bool {
        self.code
            .lines()
            .any(|line| line.split_whitespace().eq(["bl", other.name]))
    }

    fn is_needed(&self, functions: &[Function]) -> bool {
        let named = |prefix: &str| {
            functions
                .iter()
                .find(|function| function.name().starts_with(prefix))
        };
        if let Some(own) = functions
            .iter()
            .find(|function| function.name() == self.name)
        {
            return !own.is_definition();
        }
        let may_call = |function: &Function| {
            function.is_definition() && self.callers.iter().any(|it| function.has_attribute(it))
        };
        // Unwinding tables record the vector length before a change of mode.
        if self.name == CURRENT_VG {
            return functions
                .iter()
                .any(|it| it.is_definition() && it.may_be_unwound());
        }
        match self.name.strip_prefix("__arm_sc_") {
            Some(operation) => {
                named(&format!("llvm.{operation}")).is_some() && functions.iter().any(may_call)
            }
            // A function that turns ZA on by hand commits a lazy save in inline assembly.
            None => {
                functions.iter().any(may_call)
                    || (self.name == SAVE && named("llvm.aarch64.sme.za.").is_some())
            }
        }
    }

    /// Weak, and on ELF in a group of its own, so that a program keeps one copy.
    fn definition(&self, is_darwin: bool) -> String {
        let name = self.name;
        let code = match is_darwin && name == FEATURES {
            true => include_str!("darwin_features.s"),
            false => self.code,
        };
        let lines = code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        // A linker's veneer branches through a register, so each starts with `bti c`.
        let code = format!(
            ".cfi_startproc\nhint #34\n{}\n.cfi_endproc",
            Vec::from_iter(lines).join("\n")
        );
        match is_darwin {
            true => format!(
                ".pushsection __TEXT,__text\n.globl _{name}\n.weak_definition _{name}\n.private_extern _{name}\n\
                 .p2align 2\n_{name}:\n{}\n.popsection",
                code.replace("bl      ", "bl      _")
            ),
            false => format!(
                ".pushsection .text.{name},\"axG\",@progbits,{name},comdat\n.weak {name}\n.hidden {name}\n.variant_pcs {name}\n\
                 .type {name},@function\n.p2align 2\n{name}:\n{code}\n.size {name},.-{name}\n.popsection"
            ),
        }
    }
}
