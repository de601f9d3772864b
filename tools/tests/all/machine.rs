//! Runs one test on every target.

use matrix_compiler::{Compiler, Program, Result, Target};
use matrix_runtime::{cpu::ProcessOptions, vulkan::Device};

/// Compiles for a target, and loads on whatever runs it here.
pub struct Machine {
    pub target: Target,
    device: Option<Device>,
}

impl Machine {
    pub fn new(target: Target) -> Self {
        let device = (target == Target::Vulkan).then(|| Device::open().unwrap());
        Self { target, device }
    }

    pub fn load(&self, source: &str) -> Result<Program> {
        let compiler = Compiler::new(self.target);
        match &self.device {
            Some(device) => {
                (compiler.device(device.profile().clone()).compile(source)?).load_on(device)
            }
            None => (compiler.compile(source)?).load_in_child(&ProcessOptions::default()),
        }
    }
}

/// A module with a test for each target, which calls `$check` on its machine.
macro_rules! on_every_target {
    ($check:ident) => {
        mod $check {
            crate::machine::on_every_target!(
                $check: arm_sme ArmSme, arm_sme2 ArmSme2, native Native, ppc_mma PpcMma, vulkan Vulkan
            );
        }
    };
    ($check:ident: $($name:ident $target:ident),*) => {$(
        #[test]
        fn $name() {
            super::$check(&crate::machine::Machine::new(matrix_compiler::Target::$target));
        }
    )*};
}
pub(crate) use on_every_target;
