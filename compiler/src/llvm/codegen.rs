//! From the LLVM dialect to optimised IR, assembly or an object.

use super::{
    Machine, OptLevel, dispatchers, fatal,
    join::join,
    large_constants::LargeConstants,
    module::LlvmModule,
    parts::{self, Parts},
    protection,
    target_machine::TargetMachine,
    translate,
};
use bytes::Bytes;
use llvm_sys::target_machine::LLVMCodeGenFileType;
use matrix_dialects::{Failed, Op, melior::ir::Module, stages::stage};
use std::{sync::Mutex, thread};

/// What code generation gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// Optimised LLVM IR, as text.
    LlvmIr,
    Assembly,
    /// A position-independent object.
    Object,
}

impl Machine {
    /// Compiles a module that [`lower`](Self::lower) has been run on. A failure is reported as a diagnostic.
    ///
    /// The output is the parts one after another. An ELF object shares its `large_constants`, each
    /// of which is the storage of a private, constant global of scalars.
    pub fn generate(
        &self,
        module: &mut Module,
        level: OptLevel,
        output: Output,
        large_constants: &[Bytes],
    ) -> Result<Vec<Bytes>, Failed> {
        let is_elf = output == Output::Object && !self.is_darwin();
        let kept_from_llvm = if is_elf { large_constants } else { &[] };
        let constants = LargeConstants::take(Op::of_module(module), kept_from_llvm);
        let exported = stage("translate to LLVM IR", || translate::export(module))?;
        let machine = self.clone();
        fatal::contain(move || machine.compile(&exported, constants, level, output))
            .map_err(|reason| self.blame(Op::of_module(module), &reason))
    }

    fn compile(
        &self,
        module: &LlvmModule,
        mut constants: LargeConstants,
        level: OptLevel,
        output: Output,
    ) -> Result<Vec<Bytes>, String> {
        let (isa, target) = (self.isa(), self.target_machine(level)?);
        target.adopt(module);
        constants.declare(module);
        module.verify()?;
        if protection::is_wanted(module, self) {
            isa.protect(module);
        }
        self.describe_in_functions(module);
        isa.before_optimising(module, self);
        let parts = match output == Output::Object && !self.is_darwin() {
            true => parts::split_off(module),
            false => Parts::default(),
        };
        let is_split = !parts.bitcode.is_empty();
        let mut compile_rest = || {
            if is_split {
                target.run_passes(module, "globaldce")?;
            }
            stage("LLVM: optimise", || self.optimise(module, &target, level))?;
            constants.define(module);
            stage("LLVM: generate code", || emit(module, &target, output))
        };
        let code = match is_split {
            false => compile_rest()?,
            true => stage("LLVM: compile kernels", || {
                self.compile_parts(parts, level, compile_rest)
            })?,
        };
        constants.append_to(code, self.is_big_endian())
    }

    /// Gives one object. This thread helps with the parts once it has done the rest of the module.
    fn compile_parts(
        &self,
        parts: Parts,
        level: OptLevel,
        rest: impl FnOnce() -> Result<Vec<u8>, String>,
    ) -> Result<Vec<u8>, String> {
        let mut objects = vec![Ok(Vec::new()); parts.bitcode.len()];
        let helpers = thread::available_parallelism()
            .map_or(1, usize::from)
            .min(objects.len() + 1)
            - 1;
        let queue = Mutex::new(parts.bitcode.into_iter().zip(&mut objects));
        let next = || queue.lock().expect("taking a part can't panic").next();
        let work = || {
            while let Some((bitcode, object)) = next() {
                let machine = self.clone();
                *object = fatal::contain(move || machine.compile_part(&bitcode, level));
            }
        };
        let rest = thread::scope(|scope| {
            // The work gets done without a thread that can't be started.
            (0..helpers).for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
            let rest = rest();
            work();
            rest
        });
        let objects: Vec<_> = [rest]
            .into_iter()
            .chain(objects)
            .collect::<Result<_, _>>()?;
        join(&objects, &parts.kernels).map_err(|why| format!("its objects can't be joined: {why}"))
    }

    fn compile_part(&self, bitcode: &[u8], level: OptLevel) -> Result<Vec<u8>, String> {
        let (module, target) = (
            LlvmModule::parse(bitcode, "kernels")?,
            self.target_machine(level)?,
        );
        self.optimise(&module, &target, level)?;
        emit(&module, &target, Output::Object)
    }

    fn optimise(
        &self,
        module: &LlvmModule,
        target: &TargetMachine,
        level: OptLevel,
    ) -> Result<(), String> {
        target.run_passes(module, &format!("default<{level:?}>"))?;
        if level != OptLevel::O0 {
            dispatchers::exempt(module, target, self.isa())?;
        }
        self.isa().after_optimising(module, self);
        Ok(())
    }

    /// With these attributes, emitted IR compiles the same under a plain `llc`.
    fn describe_in_functions(&self, module: &LlvmModule) {
        let keeps_own = self.isa().keeps_own_features(self);
        for function in module.definitions() {
            let own = function.attribute("target-features");
            match own.as_ref().filter(|_| keeps_own) {
                Some(own) => function.set_attribute(
                    "target-features",
                    &format!("{},{own}", self.feature_changes()),
                ),
                None => function.set_attribute("target-features", self.feature_changes()),
            }
            if own.is_none() || !keeps_own || !function.has_attribute("target-cpu") {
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
        }
    }

    /// Reports LLVM's complaint at the intrinsic or the function that it names.
    fn blame(&self, module: Op, reason: &str) -> Failed {
        let words: Vec<&str> = reason
            .split(|c: char| !c.is_alphanumeric() && !"._".contains(c))
            .collect();
        let ops = module.walk();
        let isa = self.isa();
        let intrinsic = (ops.iter()).find(|&&op| words.contains(&&*isa.intrinsic_name(op)));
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

fn emit(module: &LlvmModule, target: &TargetMachine, output: Output) -> Result<Vec<u8>, String> {
    let code = match output {
        Output::LlvmIr => module.to_text().into_bytes(),
        Output::Assembly => target.emit(module, LLVMCodeGenFileType::LLVMAssemblyFile)?,
        Output::Object => target.emit(module, LLVMCodeGenFileType::LLVMObjectFile)?,
    };
    module.check_errors().map(|()| code)
}
