//! Contexts that know every upstream dialect and ours, and parsing into them.

use crate::{Failed, capi::string_ref};
use melior::{Context, dialect::DialectRegistry, ir::Module, utility};
use mlir_sys::{MlirContext, MlirModule, MlirStringRef, mlirContextGetOrLoadDialect};

unsafe extern "C" {
    fn matrixParseModule(
        context: MlirContext,
        source: MlirStringRef,
        name: MlirStringRef,
    ) -> MlirModule;
}

/// The dialects whose ops, types and attributes our passes create.
const EMITTED_DIALECTS: &[&str] = &[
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
    "ppc_mma",
    "scf",
    "spirv",
    "tensor",
    "ub",
    "vector",
    "x86vector",
];

/// Adds every upstream dialect and ours to a registry.
pub fn register_dialects(registry: &DialectRegistry) {
    utility::register_all_dialects(registry);
}

/// A single-threaded context with all dialects and their translations to LLVM IR.
pub fn new_context() -> Context {
    let registry = DialectRegistry::new();
    register_dialects(&registry);
    let context = Context::new_with_registry(&registry, false);
    utility::register_all_llvm_translations(&context);
    context
}

/// Parses and verifies text or bytecode. Diagnostics call the source `name`.
pub fn parse_module<'c>(
    context: &'c Context,
    source: &[u8],
    name: &str,
) -> Result<Module<'c>, Failed> {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let module = capi!(matrixParseModule(
        context.to_raw(),
        string_ref(source),
        string_ref(name)
    ));
    // SAFETY: the bridge hands over a module of this context, or null.
    unsafe { Module::from_option_raw(module) }.ok_or(Failed)
}

/// Making a type or an op of a dialect that isn't loaded crashes MLIR.
pub(crate) extern "C" fn load_emitted_dialects(context: MlirContext) {
    for name in EMITTED_DIALECTS {
        capi!(mlirContextGetOrLoadDialect(context, string_ref(name)));
    }
}
