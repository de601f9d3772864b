//! Attention as one kernel on cooperative matrices.

mod accumulators;
mod block;
mod kernel;
mod plan;

use super::kernel::Launcher;
use crate::{
    attention::{Attention, outline_all},
    contraction::report_instruction,
    option,
};
use matrix_dialects::{Builder, Failed, Op, Options, Pass, PassBody, func};
use matrix_runtime::profile::Profile;
use plan::Plan;

pub static FIND_ATTENTION: Pass = Pass {
    name: "matrix-vulkan-find-attention",
    summary: "Replace each attention on tensors that can be one kernel with a call",
    options: option::OF_TARGETS,
    body: PassBody::Rewrite(|b, module, options| {
        let device = super::device(module, options)?;
        outline_all(b, module, |attention| {
            Plan::new(attention, &device).is_some()
        });
        Ok(())
    }),
};

/// Replaces those calls with kernels.
pub fn lower_all<'c>(
    b: Builder<'c>,
    module: Op<'c>,
    device: &Profile,
    options: &Options,
) -> Result<(), Failed> {
    let launcher = Launcher::new(device, options);
    for call in module.find_all(func::CALL) {
        let Some(attention) = Attention::of(b, call, true) else {
            continue;
        };
        let plan =
            Plan::new(&attention.description, device).expect("it had a plan when it was found");
        launcher.printer.print(b, &plan);
        kernel::launch(&launcher, &attention, &plan)?;
        for (location, axis) in attention.products(b) {
            let instruction = format!("{}, in an attention kernel", plan.instruction);
            report_instruction(
                b,
                call,
                location,
                instruction,
                attention.sizes[axis].known(),
            );
        }
        attention.erase(b);
    }
    Ok(())
}
