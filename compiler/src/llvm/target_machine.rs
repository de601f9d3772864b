//! LLVM's optimiser and back end for one CPU.

use super::{c_string, module::LlvmModule, take_message};
use llvm_sys::{
    core::*, support::LLVMParseCommandLineOptions, target::*, target_machine::*,
    transforms::pass_builder::*,
};
use matrix_dialects::{llvm_edit, subtarget::register_back_ends};
use matrix_passes::Subtarget;
use std::{ffi::CStr, ptr::null_mut, slice, sync::Once};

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

pub(super) struct TargetMachine(LLVMTargetMachineRef);

impl Drop for TargetMachine {
    fn drop(&mut self) {
        // SAFETY: it is ours.
        unsafe { LLVMDisposeTargetMachine(self.0) }
    }
}

impl TargetMachine {
    pub fn new(machine: &Subtarget, abi: Option<&CStr>, level: OptLevel) -> Result<Self, String> {
        initialize();
        let level = match level {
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
            if let Some(abi) = abi {
                LLVMTargetMachineOptionsSetABI(options, abi.as_ptr());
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

    pub fn adopt(&self, module: &LlvmModule) {
        // SAFETY: LLVM copies the strings.
        unsafe {
            LLVMSetTarget(
                module.raw,
                c_string(&take_message(LLVMGetTargetMachineTriple(self.0))).as_ptr(),
            );
            LLVMSetDataLayout(module.raw, c_string(&self.data_layout()).as_ptr());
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

    pub fn emit(&self, module: &LlvmModule, kind: LLVMCodeGenFileType) -> Result<Vec<u8>, String> {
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
