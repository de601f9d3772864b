//! A CPU target, fitted to what a module says of itself.

use super::{
    isa::Isa,
    target_machine::{OptLevel, TargetMachine},
};
use matrix_dialects::{
    Builder, Failed, Op, melior::ir::Module, run_pipeline, run_pipeline_unverified,
};
use matrix_passes::{Subtarget, option, to_llvm::LOWER_TO_LLVM};
use matrix_runtime::machine::Requirements;
use std::{ffi::CStr, ops::Deref};

/// The lowering has some forty passes. Verifying a larger module after each would take as long as they do.
const MOST_OPS_VERIFIED_OFTEN: usize = 10_000;

/// A CPU target as one module is compiled for it.
#[derive(Clone, Debug)]
pub struct Machine {
    subtarget: Subtarget,
    isa: &'static dyn Isa,
    /// LLVM's name for the module's ABI, where the triple leaves that open.
    abi: Option<&'static CStr>,
}

impl Deref for Machine {
    type Target = Subtarget;

    fn deref(&self) -> &Subtarget {
        &self.subtarget
    }
}

/// What keeps a call from harming its host.
#[derive(Clone, Copy, Debug)]
pub struct Safety {
    /// Whether sizes, indices and divisions are checked.
    pub checks: bool,
    /// Whether calls from C wait for each other.
    pub serialises: bool,
}

impl Machine {
    pub(crate) fn new(subtarget: Subtarget, isa: &'static dyn Isa) -> Self {
        Self {
            subtarget,
            isa,
            abi: isa.abi(None),
        }
    }

    /// This machine as a module's own triple and data layout want it. If `is_chosen`, the user has
    /// given this machine's triple, and the module may not contradict it.
    pub fn for_module(self, module: Op, is_chosen: bool) -> Result<Self, Failed> {
        let stated = |name| {
            module
                .attribute(name)?
                .string()
                .filter(|text| !text.is_empty())
        };
        let mut machine = self;
        if let Some(triple) = stated("llvm.target_triple") {
            let own = machine
                .with_triple(&triple)
                .map(|it| Self::new(it, machine.isa))
                .map_err(|why| {
                    module.error(format!("the module has a triple of its own, and {why}"))
                })?;
            if !is_chosen {
                machine = own;
            } else if !machine.agrees_with(&own) {
                return Err(module.error(format!(
                    "the triple '{}' contradicts the module's own, '{triple}'",
                    machine.triple()
                )));
            }
        }
        let Some(layout) = stated("llvm.data_layout") else {
            return Ok(machine);
        };
        if layout.split('-').any(|it| it == "E") != machine.is_big_endian() {
            return Err(module.error(format!(
                "the module's data layout has another byte order than the triple '{}'",
                machine.triple()
            )));
        }
        machine.abi = machine.isa().abi(Some(&layout));
        Ok(machine)
    }

    /// Whether code for the two can mix. The vendor doesn't matter, nor what either leaves open.
    fn agrees_with(&self, other: &Self) -> bool {
        let mut parts = self
            .triple()
            .split('-')
            .zip(other.triple().split('-'))
            .skip(2);
        self.is_big_endian() == other.is_big_endian()
            && parts
                .all(|(x, y)| x.starts_with(y) || y.starts_with(x) || [x, y].contains(&"unknown"))
    }

    /// This machine with only the features that a loader can check.
    pub fn for_saving(&self) -> Self {
        Self {
            subtarget: self.detectable(),
            ..*self
        }
    }

    /// What has to be checked before its code runs here. Code for this very machine runs anyway.
    pub fn to_check(&self) -> Requirements {
        match self.is_host() {
            true => self.detectable().requirements(),
            false => self.requirements(),
        }
    }

    pub(super) fn isa(&self) -> &'static dyn Isa {
        self.isa
    }

    pub(super) fn target_machine(&self, level: OptLevel) -> Result<TargetMachine, String> {
        TargetMachine::new(self, self.abi, self.isa().back_end_level(level))
    }

    /// Lowers all that is left in a module to the LLVM dialect, which stock `mlir-translate` accepts.
    pub fn lower(
        &self,
        module: &mut Module,
        Safety { checks, serialises }: Safety,
    ) -> Result<(), Failed> {
        Builder::edit(module, |b, root| {
            // The exporter folds constants by the layout, so it must know the byte order.
            let layout = self
                .target_machine(OptLevel::O0)
                .map_err(|error| root.error(error))?
                .data_layout();
            root.remove_attribute("dlti.dl_spec");
            root.set_attribute("llvm.data_layout", b.string_attr(&layout));
            root.set_attribute("llvm.target_triple", b.string_attr(self.triple()));
            Ok(())
        })?;
        let lower = LOWER_TO_LLVM
            .given(&self.options())
            .with(option::SAFE_CALLS, true)
            .with(option::CHECKS, checks)
            .with(option::SERIALISE, serialises);
        match Op::of_module(module).walk().len() {
            ..=MOST_OPS_VERIFIED_OFTEN => run_pipeline(module, lower),
            _ => run_pipeline_unverified(module, lower),
        }
    }
}
