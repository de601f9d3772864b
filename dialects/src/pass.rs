//! Passes written in Rust, registered with MLIR by name so that any pipeline can hold them.

use crate::{
    AnyKey, Builder, Failed, Key, Op, OptionValue, Options, Pipeline,
    capi::{string_ref, text},
    context::{has_our_dialects, load_emitted_dialects},
    stages::{stage, watch_passes},
};
use melior::{ir::Module, utility::register_all_passes};
use mlir_sys::*;
use std::{
    ffi::c_void,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// The name under which upstream's `convert-vector-to-llvm` stays available.
const UPSTREAM_VECTOR_TO_LLVM: &str = "upstream-convert-vector-to-llvm";

/// Upstream's `convert-vector-to-llvm`, with options as it spells them.
pub fn upstream_vector_to_llvm(options: &str) -> Pipeline {
    format!("{UPSTREAM_VECTOR_TO_LLVM}{{{options}}}")
        .as_str()
        .into()
}

/// Starts the error that a panic in a pass becomes.
pub const PASS_PANICKED: &str = "internal fault in ";

/// A named pass.
#[derive(Debug)]
pub struct Pass {
    /// Its flag, and its name in a pipeline.
    pub name: &'static str,
    pub summary: &'static str,
    pub options: &'static [&'static dyn AnyKey],
    pub body: PassBody,
}

/// What a pass does to the op that it runs on.
#[derive(Debug)]
pub enum PassBody {
    /// Edits it.
    Rewrite(for<'c> fn(Builder<'c>, Op<'c>, &Options) -> Result<(), Failed>),
    /// Chooses other passes to run on it.
    Pipeline(for<'c> fn(Op<'c>, &Options) -> Result<Pipeline, Failed>),
}

/// One of our passes with its options.
pub struct Configured(&'static Pass, Options);

impl Pass {
    pub fn given(&'static self, options: &Options) -> Configured {
        Configured(self, options.clone())
    }

    pub fn with<T: OptionValue>(
        &'static self,
        key: Key<T>,
        value: impl Into<Option<T>>,
    ) -> Configured {
        Configured(self, Options::default()).with(key, value)
    }
}

impl Configured {
    pub fn with<T: OptionValue>(self, key: Key<T>, value: impl Into<Option<T>>) -> Self {
        Self(self.0, self.1.with(key, value))
    }
}

impl From<Configured> for Pipeline {
    fn from(Configured(pass, options): Configured) -> Self {
        format!("{}{{{options}}}", pass.name).as_str().into()
    }
}

impl From<&Pass> for Pipeline {
    fn from(pass: &Pass) -> Self {
        pass.name.into()
    }
}

/// The same layout as `MatrixPassHooks` in the bridge.
#[repr(C)]
struct Hooks {
    pass: *const c_void,
    name: MlirStringRef,
    summary: MlirStringRef,
    load_dialects: extern "C" fn(MlirContext),
    check_options: extern "C" fn(*const c_void, MlirStringRef, Reply, *mut c_void) -> bool,
    only_chooses_passes: bool,
    run: extern "C" fn(*const c_void, MlirStringRef, MlirOperation, Reply, *mut c_void) -> bool,
}

type Reply = unsafe extern "C" fn(MlirStringRef, *mut c_void);

unsafe extern "C" {
    fn matrixRegisterPass(hooks: Hooks);
    fn matrixRegisterUpstreamPatterns();
    fn matrixRegisterUpstreamVectorToLLVM(name: MlirStringRef);
}

/// Registers these passes and then upstream's, so that ours keep a name that both use.
/// MLIR's registry is global and unlocked: call this once, before any pipeline is parsed.
pub fn register_passes(passes: impl IntoIterator<Item = &'static Pass>) {
    for pass in passes {
        capi!(matrixRegisterPass(Hooks {
            pass: std::ptr::from_ref(pass).cast(),
            name: string_ref(pass.name),
            summary: string_ref(pass.summary),
            load_dialects: load_emitted_dialects,
            check_options,
            only_chooses_passes: matches!(pass.body, PassBody::Pipeline(_)),
            run,
        }));
    }
    capi!(matrixRegisterUpstreamVectorToLLVM(string_ref(
        UPSTREAM_VECTOR_TO_LLVM
    )));
    capi!(matrixRegisterUpstreamPatterns());
    register_all_passes();
}

/// Runs passes on a module.
pub fn run_pipeline(module: &mut Module, pipeline: impl Into<Pipeline>) -> Result<(), Failed> {
    run_passes(module, &pipeline.into().text(), true)
}

/// The same, but only the result is verified, and not what each pass leaves.
pub fn run_pipeline_unverified(
    module: &mut Module,
    pipeline: impl Into<Pipeline>,
) -> Result<(), Failed> {
    run_passes(module, &pipeline.into().text(), false)?;
    stage("verify", || Op::of_module(module).verify())
}

fn run_passes(module: &mut Module, pipeline: &str, verifies: bool) -> Result<(), Failed> {
    let root = Op::of_module(module);
    let manager = capi!(mlirPassManagerCreate(root.context()));
    capi!(mlirPassManagerEnableVerifier(manager, verifies));
    watch_passes(manager);
    let passes = capi!(mlirPassManagerGetAsOpPassManager(manager));
    let mut parsed = false;
    let complaint = crate::capi::printed(|print, output| {
        let pipeline = string_ref(pipeline);
        parsed = capi!(mlirOpPassManagerAddPipeline(
            passes, pipeline, print, output
        ))
        .value
            != 0;
    });
    let result = if !parsed {
        Err(root.error(String::from_utf8_lossy(&complaint)))
    } else if capi!(mlirPassManagerRunOnOp(manager, root.raw)).value == 0 {
        Err(Failed)
    } else {
        Ok(())
    };
    capi!(mlirPassManagerDestroy(manager));
    result
}

fn registered(pass: *const c_void) -> &'static Pass {
    // SAFETY: the bridge gives back the `&'static Pass` that `register_passes` gave it.
    unsafe { &*pass.cast() }
}

extern "C" fn check_options(
    pass: *const c_void,
    options: MlirStringRef,
    reply: Reply,
    state: *mut c_void,
) -> bool {
    let pass = registered(pass);
    let Err(complaint) = Options::parse(&text(options), pass.options) else {
        return true;
    };
    let complaint = format!("{}: {complaint}\n", pass.name);
    capi!(reply(string_ref(&complaint), state));
    false
}

extern "C" fn run(
    pass: *const c_void,
    options: MlirStringRef,
    op: MlirOperation,
    reply: Reply,
    state: *mut c_void,
) -> bool {
    let (pass, op) = (registered(pass), Op::new(op));
    let body = || {
        let options = Options::parse(&text(options), pass.options).map_err(|e| op.error(e))?;
        match pass.body {
            PassBody::Rewrite(rewrite) => {
                Builder::session(op, |b, op| rewrite(b, op, &options)).map(|()| Pipeline::default())
            }
            PassBody::Pipeline(choose) => choose(op, &options),
        }
    };
    // Unwinding into C++ would abort the host.
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let message = (panic.downcast_ref::<String>().map(String::as_str))
            .or(panic.downcast_ref::<&str>().copied())
            .unwrap_or("a panic");
        if !has_our_dialects(op.context()) {
            return Err(op.error(format!(
                "{} needs dialects that this context lacks; make it from a registry that `register_dialects` has filled",
                pass.name
            )));
        }
        Err(op.error(format!("{PASS_PANICKED}{}: {message}", pass.name)))
    });
    outcome
        .map(|next| capi!(reply(string_ref(&next.text()), state)))
        .is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{collect_diagnostics, new_context, parse_module};

    static FAULTY: Pass = Pass {
        name: "faulty",
        summary: "Asks for an operand that isn't there",
        options: &[],
        body: PassBody::Rewrite(|_, module, _| {
            module.operand(0).definition().map(drop).ok_or(Failed)
        }),
    };

    #[test]
    fn a_panic_in_a_pass_is_an_error() {
        register_passes([&FAULTY]);
        let context = new_context();
        let mut module = parse_module(&context, b"module {}", "empty.mlir").unwrap();
        let (outcome, diagnostics) =
            collect_diagnostics(&context, || run_pipeline(&mut module, "faulty"));
        assert_eq!(outcome, Err(Failed));
        assert!(
            diagnostics[0]
                .to_string()
                .starts_with("empty.mlir:1:1: error: internal fault in faulty")
        );
    }
}
