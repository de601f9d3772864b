//! MLIR to LLVM IR and back, with our ops and attributes.

use super::{c_string, fatal, module::LlvmModule, read};
use llvm_sys::core::*;
use matrix_dialects::{
    Builder, Failed, Op,
    melior::{Context, ir::Module},
    run_pipeline,
};
use matrix_passes::{
    llvm_to_spirv::intrinsics, ppc_mma, register_passes, sme, to_llvm::FINISH_WRAPPERS,
};

/// Translates the LLVM dialect, `ppc_mma` and the SME intrinsic ops to LLVM IR text.
pub fn export_text(module: &mut Module) -> Result<String, Failed> {
    register_passes();
    let mut passes = vec![
        sme::IMPORT.name,
        FINISH_WRAPPERS.name,
        sme::INSERT_ZA.name,
        sme::EXPORT.name,
    ];
    if Op::of_module(module)
        .walk()
        .iter()
        .any(|op| op.dialect() == "ppc_mma")
    {
        // A branch that carries an accumulator can become LLVM's only once that is a vector.
        passes.extend([ppc_mma::EXPORT.name, "convert-cf-to-llvm"]);
    }
    run_pipeline(module, &passes.join(","))?;
    Builder::edit(module, intrinsics::declare)?;
    Ok(LlvmModule::from_mlir(module)?.to_text())
}

/// Translates LLVM IR text or bitcode to MLIR. Diagnostics call the source `name`.
pub fn import<'c>(context: &'c Context, source: &[u8], name: &str) -> Result<Module<'c>, Failed> {
    register_passes();
    let refuse = |message: String| read::refusal(&message, name).emit(context);
    let (owned_source, owned_name) = (source.to_vec(), name.to_owned());
    let parsed =
        fatal::contain(
            move || Ok(read::read(&owned_source, &owned_name).map(|(module, _)| module)),
        );
    let parsed = parsed
        .map_err(refuse)?
        .map_err(|refusal| refusal.emit(context))?;
    rename_intrinsics(&parsed);
    pass_sme_attributes_through(&parsed);
    let mut module = parsed.into_mlir(context).map_err(refuse)??;
    Builder::edit(&mut module, intrinsics::drop_declarations);
    run_pipeline(
        &mut module,
        &[sme::IMPORT.name, ppc_mma::IMPORT.name].join(","),
    )?;
    Ok(module)
}

fn rename_intrinsics(module: &LlvmModule) {
    for function in module
        .functions()
        .into_iter()
        .filter(|function| !function.is_definition())
    {
        let name = function.name();
        let Some((_, new)) = ppc_mma::RENAMED_INTRINSICS
            .iter()
            .find(|(old, _)| *old == name)
        else {
            continue;
        };
        // SAFETY: both are functions of this module, and the old one isn't looked at once it is deleted.
        unsafe {
            let existing = LLVMGetNamedFunction(module.raw, c_string(new).as_ptr());
            if existing.is_null() {
                LLVMSetValueName2(function.raw, new.as_ptr().cast(), new.len());
            } else {
                LLVMReplaceAllUsesWith(function.raw, existing);
                LLVMDeleteFunction(function.raw);
            }
        }
    }
}

/// Upstream's importer keeps only one attribute for the mode and one for ZA. Under names that it
/// doesn't know they all reach `passthrough`, where `arm-sme-import` finds them.
fn pass_sme_attributes_through(module: &LlvmModule) {
    for function in module.functions() {
        for (name, llvm_name) in sme::LLVM_NAMES
            .iter()
            .filter(|(_, llvm_name)| function.has_attribute(llvm_name))
        {
            function.remove_attribute(llvm_name);
            function.set_attribute(name, "");
        }
    }
}
