//! The registry of targets, and the passes that take a target by name.

use crate::{
    cpu,
    memory::EXPAND_VIEWS,
    polynomials::EXPAND_MATH,
    prepare::{PREPARE, before_folding},
    to_llvm::ERASE_SCHEDULE,
    vulkan,
};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody};

/// A machine that contractions are compiled for.
pub(crate) trait Target: Sync {
    /// Whether its kernels run on a device, where arguments are distinct buffers.
    fn has_device_memory(&self) -> bool {
        false
    }

    /// Its whole pipeline, given the part that prepares the IR and calls [`lower`](Self::lower).
    fn pipeline(&self, lowering: String, _: &Options) -> String {
        lowering
    }

    /// Lowers the contractions in prepared IR, by way of `contraction::lower_contractions`.
    fn lower<'c>(&self, b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed>;
}

/// The options that every target's lowering is handed.
pub(crate) const OPTIONS: &[&str] = &[
    "target",
    "require-engine",
    "report",
    "checks",
    "row-kernels",
    "triple",
    "cpu",
    "features",
    "big-endian",
    "device",
    "threads",
    "products-per-thread",
    "l1-cache",
    "l2-cache",
    "vector-unit",
];

pub static LOWER_CONTRACTIONS: Pass = Pass {
    name: "matrix-lower-contractions",
    summary: "Replace every contraction with a kernel for a target's engine",
    options: OPTIONS,
    body: PassBody::Pipeline(pipeline),
};

pub static EMIT_KERNELS: Pass = Pass {
    name: "matrix-emit-kernels",
    summary: "Replace the contractions in prepared IR with kernels",
    options: OPTIONS,
    body: PassBody::Rewrite(|b, module, options| {
        chosen(module, options)?.lower(b, module, options)
    }),
};

fn chosen(module: Op, options: &Options) -> Result<&'static dyn Target, Failed> {
    let name = options.value("target").unwrap_or_default();
    let mut names = Vec::from_iter(cpu::names());
    if names.contains(&name) {
        return Ok(&cpu::AnyCpu);
    } else if name == vulkan::NAME {
        return Ok(&vulkan::Vulkan);
    }
    names.push(vulkan::NAME);
    names.sort_unstable();
    Err(module.error(format!(
        "unknown target '{name}'; the targets are: {}",
        names.join(", ")
    )))
}

fn pipeline(module: Op, options: &Options) -> Result<String, Failed> {
    let target = chosen(module, options)?;
    let device_memory = target.has_device_memory();
    let (prepare, emit) = (PREPARE.name, EMIT_KERNELS.name);
    // A call to libm takes one lane at a time, and has to leave SME's streaming mode.
    let activations = match device_memory {
        true => String::new(),
        false => format!("{},upstream-approximate-tanh,", EXPAND_MATH.name),
    };
    // On a CPU, the rest of a user's own pipeline would have to lower the assertions.
    let checks = match options.value("checks") {
        Some(_) => options.flag("checks").map_err(|e| module.error(e))?,
        None => device_memory,
    };
    let rows = options.flag("row-kernels").map_err(|e| module.error(e))?;
    // A temporary that a row kernel has done without goes once nothing asks for its strides.
    let tidy = match rows {
        true => format!(
            "{},matrix-canonicalize,matrix-cse,{}{{checks={checks}}}",
            EXPAND_VIEWS.name,
            cpu::PLAN_WORKSPACE.name
        ),
        false => "matrix-canonicalize,matrix-cse".into(),
    };
    let mut prepare =
        format!("{prepare}{{device-memory={device_memory} checks={checks} fuse={rows}}}");
    if rows && !device_memory {
        let [find, block] = [&cpu::FIND_ATTENTION, &cpu::BLOCK_ATTENTION].map(|it| it.name);
        prepare = format!("convert-elementwise-to-linalg,{find},{prepare},{block}");
    }
    let lowering = format!("{prepare},{activations}{emit}{{{options}}},{tidy}");
    let mut steps = vec![before_folding(module), target.pipeline(lowering, options)];
    // On a CPU, a script stays until the module is lowered to LLVM, so it can still be applied.
    if device_memory {
        steps.insert(0, ERASE_SCHEDULE.name.into());
    }
    Ok(steps.join(","))
}
