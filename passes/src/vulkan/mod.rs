//! The Vulkan target.
//!
//! Each linalg op becomes a call of a kernel function. What is left of a public function round
//! those calls becomes the steps of a launch plan, and the kernels become one `spirv.module`.

mod assemble;
mod attention;
mod bit_fields;
mod gemm;
mod host;
mod interface;
mod kernel;
mod nest;
mod signature;
mod stream;

pub use gemm::{candidate_tilings, instruction_for, used_tilings};
pub use host::Launches;

use crate::{
    canonicalize::CANONICALIZE, contraction::lower_contractions, cse::CSE, fuse::FUSE_PRODUCERS,
    memory::EXPAND_VIEWS, option, spirv::DEDUCE_REQUIREMENTS, target::Target,
};
use matrix_dialects::{Builder, Failed, Op, Options, Pipeline, pipeline};
use matrix_runtime::profile::Profile;

/// A module's attribute that holds a device profile as JSON. The option `device` overrides it.
pub const DEVICE_ATTRIBUTE: &str = "matrix.device";

/// A module's unit attribute that keeps its contractions from being staged.
pub const PLAIN_ATTRIBUTE: &str = "matrix.plain_kernels";

pub(crate) use {
    assemble::ASSEMBLE, attention::FIND_ATTENTION, bit_fields::DECODE_BIT_FIELDS,
    host::PLAN_LAUNCHES, interface::SETTLE_INTERFACE, nest::DISPATCH_NESTS,
};

fn device(module: Op, options: &Options) -> Result<Profile, Failed> {
    let attached = module.attribute(DEVICE_ATTRIBUTE);
    match (
        options.get(option::DEVICE).as_deref(),
        attached.and_then(|it| it.string()),
    ) {
        (Some(name), _) => Profile::find(name),
        (None, Some(json)) => Profile::from_json(&json),
        (None, None) => Ok(Profile::default()),
    }
    .map_err(|error| module.error(error))
}

pub(crate) const NAME: &str = "vulkan";

pub(crate) struct Vulkan;

impl Target for Vulkan {
    fn has_device_memory(&self) -> bool {
        true
    }

    fn pipeline(&self, lowering: Pipeline, options: &Options) -> Pipeline {
        pipeline![
            "inline{default-pipeline=matrix-canonicalize}",
            "symbol-dce",
            "lower-affine",
            &SETTLE_INTERFACE,
            "convert-elementwise-to-linalg",
            FIND_ATTENTION.given(options),
            FUSE_PRODUCERS.with(option::DEVICE_MEMORY, true),
            lowering,
            "scf-forall-to-for",
            "lower-affine",
            DISPATCH_NESTS.given(options),
            &EXPAND_VIEWS,
            "lower-affine",
            &CANONICALIZE,
            &CSE,
            &DECODE_BIT_FIELDS,
            PLAN_LAUNCHES.given(options),
            "math-extend-to-supported-types",
            "arith-expand",
            &CSE,
            "convert-math-to-spirv",
            "convert-scf-to-spirv",
            "reconcile-unrealized-casts",
            ASSEMBLE.given(options),
            &DEDUCE_REQUIREMENTS
        ]
    }

    fn lower<'c>(&self, b: Builder<'c>, module: Op<'c>, options: &Options) -> Result<(), Failed> {
        let device = device(module, options)?;
        host::move_data_to_device(b, module);
        let lowering = gemm::Gemm::new(
            &device,
            module.attribute(PLAIN_ATTRIBUTE).is_some(),
            options,
        );
        lower_contractions(b, module, &lowering, options)?;
        lowering.record_tilings(b, module);
        attention::lower_all(b, module, &device, options)
    }
}
