//! Weak definitions of the routines that LLVM calls and libgcc 12 lacks.

use super::{
    Machine,
    module::{Function, LlvmModule},
};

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
];
const COMPATIBLE: &str = "aarch64_pstate_sm_compatible";
const STREAMING: &[&str] = &[
    "aarch64_pstate_sm_enabled",
    "aarch64_pstate_sm_body",
    COMPATIBLE,
];
const SAVE: &str = "__arm_tpidr2_save";

const ROUTINES: &[Routine] = &[
    Routine {
        name: SAVE,
        callers: &["aarch64_new_za"],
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
];

pub(super) fn add_routines(module: &LlvmModule, machine: &Machine) -> Result<(), String> {
    if !machine.is_sme() {
        return Ok(());
    }
    // LLVM's assembly doesn't say which extensions it uses.
    for extension in machine
        .features()
        .split(",+")
        .filter(|feature| feature.starts_with("sme"))
    {
        module.append_assembly(&format!(".arch_extension {extension}"));
    }
    let functions = module.functions();
    for routine in ROUTINES
        .iter()
        .filter(|routine| routine.is_needed(&functions))
    {
        module.append_assembly(&routine.definition());
    }
    Ok(())
}

impl Routine {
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

    /// In a group of its own, so that a program keeps one copy.
    fn definition(&self) -> String {
        let name = self.name;
        let code: Vec<&str> = self
            .code
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect();
        format!(
            ".pushsection .text.{name},\"axG\",@progbits,{name},comdat\n.weak {name}\n.hidden {name}\n.variant_pcs {name}\n\
             .type {name},@function\n.p2align 2\n{name}:\n{}\n.size {name},.-{name}\n.popsection",
            code.join("\n")
        )
    }
}
