//! Contexts that know every upstream dialect and ours, and parsing into them.

use crate::{Diagnostic, Failed, Op, capi::string_ref, collect_diagnostics, limits};
use melior::{Context, dialect::DialectRegistry, ir::Module, utility};
use mlir_sys::*;

unsafe extern "C" {
    fn matrixRegisterDialects(registry: MlirDialectRegistry);
    fn matrixImportLLVMIR(context: MlirContext, module: LLVMModuleRef) -> MlirModule;
    fn matrixParseModule(
        context: MlirContext,
        source: MlirStringRef,
        name: MlirStringRef,
    ) -> MlirModule;
}

/// Upstream's dialects whose ops, types and attributes our passes create.
const EMITTED_DIALECTS: &[&str] = &[
    "affine",
    "amx",
    "arith",
    "arm_neon",
    "arm_sme",
    "arm_sve",
    "bufferization",
    "cf",
    "func",
    "gpu",
    "linalg",
    "llvm",
    "math",
    "memref",
    "scf",
    "spirv",
    "tensor",
    "ub",
    "vector",
    "x86vector",
];

fn emitted_dialects() -> impl Iterator<Item = &'static str> {
    let own = include!(concat!(env!("OUT_DIR"), "/own_dialects.rs"));
    EMITTED_DIALECTS.iter().copied().chain(own)
}

/// Adds every upstream dialect and ours to a registry.
pub fn register_dialects(registry: &DialectRegistry) {
    utility::register_all_dialects(registry);
    capi!(matrixRegisterDialects(registry.to_raw()));
}

/// A single-threaded context with all dialects and their translations to LLVM IR.
pub fn new_context() -> Context {
    let registry = DialectRegistry::new();
    register_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    utility::register_all_llvm_translations(&context);
    context
}

/// Parses and verifies text or bytecode that is within the [`limits`]. Diagnostics call the source `name`.
pub fn parse_module<'c>(
    context: &'c Context,
    source: &[u8],
    name: &str,
) -> Result<Module<'c>, Failed> {
    let source = without_byte_order_mark(source);
    limits::check_text(source, name).map_err(|refusal| refusal.emit(context))?;
    let module = parse_unverified(context, source, name)?;
    Op::of_module(&module).verify()?;
    Ok(module)
}

/// Refuses text or bytecode that is past the [`limits`], for a caller that leaves the parsing to MLIR.
pub fn check_source(source: &[u8], name: &str) -> Result<(), Diagnostic> {
    if !limits::is_bytecode(source) {
        return limits::check_text(source, name);
    }
    let context = new_context();
    context.set_allow_unregistered_dialects(true);
    let (_, diagnostics) = collect_diagnostics(&context, || {
        parse_unverified(&context, source, name).map(drop)
    });
    let refusal = diagnostics.into_iter().find(limits::is_refusal);
    refusal.map_or(Ok(()), Err)
}

/// A module as the text of a file.
pub fn print_module(module: &Module) -> Vec<u8> {
    let mut text = Op::of_module(module).to_string().into_bytes();
    text.truncate(text.trim_ascii_end().len());
    text.push(b'\n');
    text
}

/// Editors on Windows put this mark before text.
pub fn without_byte_order_mark(source: &[u8]) -> &[u8] {
    source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source)
}

fn parse_unverified<'c>(
    context: &'c Context,
    source: &[u8],
    name: &str,
) -> Result<Module<'c>, Failed> {
    let module = capi!(matrixParseModule(
        context.to_raw(),
        string_ref(source),
        string_ref(name)
    ));
    // SAFETY: the bridge hands over a module of this context, or null.
    let module = unsafe { Module::from_option_raw(module) }.ok_or(Failed)?;
    if let Err(failed) = limits::check_nesting(Op::of_module(&module)) {
        // Freeing it would recurse as deep as it is nested.
        std::mem::forget(module);
        return Err(failed);
    }
    limits::check_vectors(Op::of_module(&module))?;
    Ok(module)
}

/// Translates LLVM IR to the `llvm` dialect with upstream's importer.
///
/// # Safety
///
/// `module` is an `LLVMModuleRef` that passes LLVM's verifier. This call frees it.
pub unsafe fn import_llvm_module(
    context: &Context,
    module: *mut std::ffi::c_void,
) -> Result<Module<'_>, Failed> {
    let module = capi!(matrixImportLLVMIR(context.to_raw(), module.cast()));
    // SAFETY: the bridge hands over a module of this context, or null.
    unsafe { Module::from_option_raw(module) }.ok_or(Failed)
}

/// Translates the `llvm` dialect to a new `LLVMModuleRef` with upstream's exporter.
///
/// # Safety
///
/// `context` is an `LLVMContextRef` that no other thread is using.
pub unsafe fn export_llvm_module(
    module: &Module,
    context: *mut std::ffi::c_void,
) -> Result<*mut std::ffi::c_void, Failed> {
    let root = Op::of_module(module);
    limits::check_filled_globals(root)?;
    capi!(mlirRegisterAllLLVMTranslations(root.context()));
    let exported = capi!(mlirTranslateModuleToLLVMIR(root.raw, context.cast()));
    (!exported.is_null())
        .then_some(exported.cast())
        .ok_or(Failed)
}

/// Making a type or an op of a dialect that isn't loaded crashes MLIR.
pub(crate) extern "C" fn load_emitted_dialects(context: MlirContext) {
    for name in emitted_dialects() {
        capi!(mlirContextGetOrLoadDialect(context, string_ref(name)));
    }
}

pub(crate) fn has_our_dialects(context: MlirContext) -> bool {
    let is_known = |name| {
        !capi!(mlirContextGetOrLoadDialect(context, string_ref(name)))
            .ptr
            .is_null()
    };
    emitted_dialects().all(is_known)
}
