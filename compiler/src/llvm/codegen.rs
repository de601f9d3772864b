//! From the LLVM dialect to optimised IR, assembly or an object.

use super::{
    Machine, c_string, dispatchers, fatal, module::LlvmModule, protection, support, take_message,
    workarounds,
};
use llvm_sys::{
    core::*, support::LLVMParseCommandLineOptions, target::*, target_machine::*,
    transforms::pass_builder::*,
};
use matrix_dialects::{
    Failed, Op, llvm_edit, melior::ir::Module, stages::stage, subtarget::register_back_ends,
};
use std::{ptr::null_mut, slice, sync::Once};

/// Where this is set, all generated code goes through LLVM's machine verifier.
const VERIFY_VARIABLE: &str = "MATRIX_VERIFY_MACHINE_CODE";

/// How hard LLVM optimises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptLevel {
    O0,
    O1,
    #[default]
    O2,
    O3,
}

/// What code generation gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Optimised LLVM IR, as text.
    LlvmIr,
    Assembly,
    /// A position-independent object.
    Object,
}

/// Registers LLVM's back ends for the CPU targets. Later calls do nothing.
pub fn initialize() {
    register_back_ends();
    static DONE: Once = Once::new();
    // SAFETY: this runs once, and before any code is generated.
    DONE.call_once(|| unsafe {
        if std::env::var_os(VERIFY_VARIABLE).is_some() {
            let arguments = [c"matrix".as_ptr(), c"-verify-machineinstrs".as_ptr()];
            LLVMParseCommandLineOptions(2, arguments.as_ptr(), c"".as_ptr());
        }
    });
}

impl Machine {
    /// Compiles a module that [`lower`](Self::lower) has been run on. A failure is reported as a diagnostic.
    pub fn generate(
        &self,
        module: &mut Module,
        level: OptLevel,
        output: Output,
    ) -> Result<Vec<u8>, Failed> {
        let exported = stage("translate to LLVM IR", || LlvmModule::from_mlir(module))?;
        let machine = self.clone();
        fatal::contain(move || machine.compile(&exported, level, output))
            .map_err(|reason| self.blame(Op::of_module(module), &reason))
    }

    fn compile(
        &self,
        module: &LlvmModule,
        level: OptLevel,
        output: Output,
    ) -> Result<Vec<u8>, String> {
        let target = TargetMachine::new(self, level)?;
        target.adopt(module);
        module.verify()?;
        protection::mark(module, self);
        self.describe_in_functions(module);
        workarounds::before_optimising(module, self);
        stage("LLVM: optimise", || target.optimise(module, level))?;
        workarounds::after_optimising(module, self);
        support::add_routines(module, self)?;
        let emit = |kind| stage("LLVM: generate code", || target.emit(module, kind));
        let code = match output {
            Output::LlvmIr => module.to_text().into_bytes(),
            Output::Assembly => emit(LLVMCodeGenFileType::LLVMAssemblyFile)?,
            Output::Object => emit(LLVMCodeGenFileType::LLVMObjectFile)?,
        };
        module.check_errors().map(|()| code)
    }

    /// With these attributes, emitted IR compiles the same under a plain `llc`.
    fn describe_in_functions(&self, module: &LlvmModule) {
        for function in module
            .functions()
            .into_iter()
            .filter(|function| function.is_definition())
        {
            // On Arm a function's own features decide what its code means: whether it has SVE, for one.
            let own = function.attribute("target-features");
            match own.as_ref().filter(|_| self.streams()) {
                Some(own) => function.set_attribute(
                    "target-features",
                    &format!("{},{own}", self.feature_changes()),
                ),
                None => function.set_attribute("target-features", self.feature_changes()),
            }
            if own.is_none() || !self.streams() || !function.has_attribute("target-cpu") {
                function.set_attribute("target-cpu", self.cpu());
            }
            // A front end that gives features has also said which functions may throw.
            if own.is_none() && !function.handles_exceptions() {
                function.set_flag("nounwind");
            }
            if own.is_none() {
                function.add_unwind_table();
            }
            // Otherwise a large frame could step over the guard page, into another thread's stack.
            function.set_attribute("probe-stack", "inline-asm");
            if self.has("avx512f") {
                function.set_attribute("min-legal-vector-width", "512");
            }
        }
    }

    /// Reports LLVM's complaint at the intrinsic or the function that it names.
    fn blame(&self, module: Op, reason: &str) -> Failed {
        let words: Vec<&str> = reason
            .split(|c: char| !c.is_alphanumeric() && !"._".contains(c))
            .collect();
        let ops = module.walk();
        let intrinsic = ops.iter().find(|op| {
            let name = op
                .instruction_name()
                .replace("arm_sme.intr.", "llvm.aarch64.sme.");
            words.contains(&&*name)
        });
        let named = reason
            .split_once("In function: ")
            .map(|(_, name)| name.trim().to_owned());
        let function = || {
            ops.iter()
                .find(|op| named.is_some() && op.symbol_name() == named)
        };
        let summary = reason.lines().take(3).collect::<Vec<_>>().join("\n");
        let culprit = intrinsic.or_else(function).unwrap_or(&module);
        culprit.error(format!(
            "LLVM can't compile this for {} ({}): {summary}",
            self.triple(),
            self.cpu()
        ))
    }
}

pub(super) struct TargetMachine(LLVMTargetMachineRef);

impl Drop for TargetMachine {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { LLVMDisposeTargetMachine(self.0) }
    }
}

impl TargetMachine {
    pub fn new(machine: &Machine, level: OptLevel) -> Result<Self, String> {
        initialize();
        let level = match level {
            // The fast register allocator reuses the VSRs of an accumulator that it has left primed.
            OptLevel::O0 if machine.is_power() => LLVMCodeGenOptLevel::LLVMCodeGenLevelLess,
            OptLevel::O0 => LLVMCodeGenOptLevel::LLVMCodeGenLevelNone,
            OptLevel::O1 => LLVMCodeGenOptLevel::LLVMCodeGenLevelLess,
            OptLevel::O2 => LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
            OptLevel::O3 => LLVMCodeGenOptLevel::LLVMCodeGenLevelAggressive,
        };
        let [triple, cpu, features] =
            [machine.triple(), machine.cpu(), machine.feature_changes()].map(c_string);
        let (mut target, mut message) = (null_mut(), null_mut());
        // SAFETY: LLVM copies the strings, and the options are freed after their one use.
        unsafe {
            if LLVMGetTargetFromTriple(triple.as_ptr(), &raw mut target, &raw mut message) != 0 {
                return Err(take_message(message));
            }
            let options = LLVMCreateTargetMachineOptions();
            LLVMTargetMachineOptionsSetCPU(options, cpu.as_ptr());
            LLVMTargetMachineOptionsSetFeatures(options, features.as_ptr());
            LLVMTargetMachineOptionsSetCodeGenOptLevel(options, level);
            LLVMTargetMachineOptionsSetRelocMode(options, LLVMRelocMode::LLVMRelocPIC);
            if machine.is_power() {
                LLVMTargetMachineOptionsSetABI(options, machine.power_abi().as_ptr());
            }
            let created = LLVMCreateTargetMachineWithOptions(target, triple.as_ptr(), options);
            LLVMDisposeTargetMachineOptions(options);
            if created.is_null() {
                return Err(format!("LLVM has no back end for {}", machine.triple()));
            }
            // GlobalISel, the default without optimisation on AArch64, doesn't know SME.
            LLVMSetTargetMachineGlobalISel(created, 0);
            llvm_edit::use_init_array(created.cast());
            Ok(Self(created))
        }
    }

    pub fn data_layout(&self) -> String {
        // SAFETY: the layout and its text are ours to free.
        unsafe {
            let layout = LLVMCreateTargetDataLayout(self.0);
            let text = take_message(LLVMCopyStringRepOfTargetData(layout));
            LLVMDisposeTargetData(layout);
            text
        }
    }

    fn adopt(&self, module: &LlvmModule) {
        // SAFETY: LLVM copies the strings.
        unsafe {
            LLVMSetTarget(
                module.raw,
                c_string(&take_message(LLVMGetTargetMachineTriple(self.0))).as_ptr(),
            );
            LLVMSetDataLayout(module.raw, c_string(&self.data_layout()).as_ptr());
        }
    }

    fn optimise(&self, module: &LlvmModule, level: OptLevel) -> Result<(), String> {
        self.run_passes(module, &format!("default<{level:?}>"))?;
        match level {
            OptLevel::O0 => Ok(()),
            _ => dispatchers::exempt(module, self),
        }
    }

    pub fn run_passes(&self, module: &LlvmModule, pipeline: &str) -> Result<(), String> {
        // SAFETY: the machine is live, and the options are ours to free.
        unsafe {
            let options = LLVMCreatePassBuilderOptions();
            // Kernels arrive unrolled as far as their registers allow.
            LLVMPassBuilderOptionsSetLoopUnrolling(options, 0);
            LLVMPassBuilderOptionsSetLoopInterleaving(options, 0);
            LLVMPassBuilderOptionsSetLoopVectorization(options, 1);
            let outcome = module.run_passes(pipeline, self.0, options);
            LLVMDisposePassBuilderOptions(options);
            outcome
        }
    }

    fn emit(&self, module: &LlvmModule, kind: LLVMCodeGenFileType) -> Result<Vec<u8>, String> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        // SAFETY: on success the buffer is ours, and is copied before it is freed.
        unsafe {
            if LLVMTargetMachineEmitToMemoryBuffer(
                self.0,
                module.raw,
                kind,
                &raw mut message,
                &raw mut buffer,
            ) != 0
            {
                return Err(take_message(message));
            }
            let code =
                slice::from_raw_parts(LLVMGetBufferStart(buffer).cast(), LLVMGetBufferSize(buffer))
                    .to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            Ok(code)
        }
    }
}
