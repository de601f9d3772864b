//! The launch plan of translated kernels, and what stands in the way of dispatching them.

use super::{Kernels, push_constants};
use matrix_dialects::{Diagnostic, Severity};
use matrix_passes::llvm_to_spirv::{EntryPoint, SHADER_ATTRIBUTE};
use matrix_runtime::{
    Parameter, ParameterKind, Result, Signature,
    plan::{Binding, Buffer, Dispatch, Executable, Expr, Function, Step},
    profile::Profile,
};

impl Kernels {
    /// Each entry point becomes a function that takes its buffers and then its push constants, and dispatches it once.
    pub(crate) fn executable(&self, device: &Profile, grid: [u32; 3]) -> Result<Executable> {
        let mut executable = Executable::from_spirv(self.spirv.clone(), device.subgroup_size)?;
        executable.plan.functions = self
            .entries
            .iter()
            .map(|entry| function(entry, grid))
            .collect();
        Ok(executable)
    }

    /// The translation's warnings, and why the device, or else every built-in one, can't run the module.
    pub fn warnings(&self, device: Option<&Profile>) -> Vec<Diagnostic> {
        let built_in = || {
            Profile::built_in_names()
                .into_iter()
                .flat_map(Profile::find)
                .collect()
        };
        let devices = device.map_or_else(built_in, |device| vec![device.clone()]);
        let obstacles = self
            .obstacles(&devices)
            .into_iter()
            .map(|obstacle| format!("{} can't be dispatched: {obstacle}", self.name))
            .map(|message| Diagnostic::new(Severity::Warning, None, message));
        self.warnings.iter().cloned().chain(obstacles).collect()
    }

    fn obstacles(&self, devices: &[Profile]) -> Vec<String> {
        if self.entries.is_empty() {
            return vec![format!(
                "it has no entry point, which is a function with \"{SHADER_ATTRIBUTE}\"=\"compute\""
            )];
        }
        let narrowest = devices
            .iter()
            .map(|device| device.subgroup_size)
            .min()
            .unwrap_or(1);
        let mut plan = match Executable::from_spirv(self.spirv.clone(), narrowest) {
            Ok(executable) => executable.plan,
            Err(error) => return vec![error.to_string()],
        };
        let mut obstacles = Vec::new();
        for kernel in plan
            .kernels
            .iter_mut()
            .filter(|kernel| !kernel.matrices.is_empty())
        {
            let (name, [width, ..]) = (&kernel.name, &mut kernel.workgroup_size);
            if !width.is_multiple_of(narrowest) {
                obstacles.push(format!(
                    "@{name} has workgroups {width} wide, and cooperative matrices need whole subgroups of at least {narrowest}"
                ));
                // So that the check below finds what else is wrong.
                *width = narrowest;
            }
        }
        let refusals = devices.iter().map(|device| {
            plan.subgroup_size = device.subgroup_size;
            plan.check(device).err()
        });
        match refusals.collect::<Option<Vec<_>>>().as_deref() {
            Some([only]) => obstacles.push(only.to_string()),
            Some([.., last]) => {
                obstacles.push(format!("it suits no built-in device; for one, {last}"))
            }
            _ => {}
        }
        obstacles
    }
}

fn function(entry: &EntryPoint, grid: [u32; 3]) -> Function {
    let bindings = entry.buffers.iter().enumerate().map(|(i, buffer)| Binding {
        set: buffer.slot.set,
        binding: buffer.slot.binding,
        buffer: Buffer::Argument(i),
    });
    let arguments = entry.buffers.iter().map(|it| Parameter::buffer(it.element));
    let scalars = entry
        .push_constants
        .iter()
        .map(|it| Parameter::new(ParameterKind::Scalar, it.element, Vec::new()));
    let signature = Signature::new(
        entry.name.clone(),
        arguments.chain(scalars).collect(),
        Vec::new(),
    );
    let size_checks = entry.buffers.iter().enumerate().filter_map(|(i, buffer)| {
        let bytes = buffer.constant_bytes?;
        Some(Step::Require {
            condition: Expr::Number(bytes as i64).at_most(Expr::Bytes(i)),
            message: format!("argument {i} has {{}} bytes, and its constant buffer has {bytes}"),
            values: vec![Expr::Bytes(i)],
        })
    });
    let dispatch = Step::Dispatch(Dispatch {
        kernel: entry.name.clone(),
        grid: grid.map(|count| Expr::Number(count.into())),
        bindings: bindings.collect(),
        push_constants: push_constants::words(&entry.push_constants, entry.buffers.len()),
    });
    Function::new(
        signature,
        size_checks.chain([dispatch]).collect(),
        Vec::new(),
    )
}
