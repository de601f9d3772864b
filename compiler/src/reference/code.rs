//! From the reference's source to a program in a child process.

use matrix_dialects::{Failed, Op};
use matrix_runtime::cpu::ProcessOptions;

use super::lowering;
use crate::{
    Program, Result, Weights, artifact::link, interface::Interface, llvm::Machine,
    melior::ir::Module, session::with_module,
};

pub(super) struct Source {
    pub bytes: Vec<u8>,
    pub name: String,
    pub weights: Option<Weights>,
}

impl Source {
    pub fn compile<T: Send>(
        &self,
        lower: impl FnOnce(&mut Module, Interface, &Machine) -> std::result::Result<T, Failed> + Send,
    ) -> Result<T> {
        let machine = crate::Target::Native.machine(Default::default())?;
        let lowered = with_module(&self.bytes, &self.name, |module| {
            self.weights.iter().try_for_each(|it| it.bind(module))?;
            let interface = Interface::of(Op::of_module(module));
            lower(module, interface, &machine)
        });
        Ok(lowered?.0)
    }
}

pub(super) struct Code {
    object: Vec<u8>,
    interface: Interface,
    machine: Machine,
}

impl Code {
    pub fn generate(
        module: &mut Module,
        interface: Interface,
        machine: &Machine,
    ) -> std::result::Result<Self, Failed> {
        let object = lowering::to_object(module, &interface, machine)?;
        Ok(Self {
            object,
            interface,
            machine: machine.clone(),
        })
    }

    pub fn link(&self) -> Result<Program> {
        link(
            &self.object,
            &self.interface,
            &self.machine,
            None,
            quietly(),
        )
    }
}

pub(super) fn quietly() -> ProcessOptions {
    let mut options = ProcessOptions::default();
    options.quiet = true;
    options
}
