//! MLIR to LLVM IR and back, with our ops and attributes.

use super::{call_sites, constant_buffers, fatal, isa::Isa, module::LlvmModule, read};
use matrix_dialects::{
    Builder, Failed, Op, Pipeline, export_llvm_module,
    melior::{Context, ir::Module},
    run_pipeline,
};
use matrix_passes::{
    call_sites::{apply_markers, insert_markers},
    llvm_to_spirv::intrinsics,
    register_passes,
};
use std::collections::HashSet;

/// Translates the LLVM dialect and each architecture's own ops to LLVM IR text.
pub(crate) fn export_text(module: &mut Module, isas: &[&dyn Isa]) -> Result<String, Failed> {
    register_passes();
    let root = Op::of_module(module);
    let passes = isas.iter().map(|isa| isa.export_passes(root));
    let passes = passes.fold(Pipeline::default(), Pipeline::then);
    run_pipeline(module, passes)?;
    Builder::edit(module, intrinsics::declare)?;
    let exported = export(module)?;
    constant_buffers::export(Op::of_module(module), &exported);
    Ok(exported.to_text())
}

/// Hands a module to upstream's exporter, and leaves markers in it.
pub(super) fn export(module: &mut Module) -> Result<LlvmModule, Failed> {
    let lists = Builder::edit(module, insert_markers)?;
    let mut exported = LlvmModule::empty();
    // SAFETY: the context is new.
    exported.raw = unsafe { export_llvm_module(module, exported.context.cast()) }?.cast();
    call_sites::apply_markers(&exported, &lists).map_err(|why| Op::of_module(module).error(why))?;
    Ok(exported)
}

/// Translates LLVM IR text or bitcode to MLIR. Diagnostics call the source `name`.
pub(crate) fn import<'c>(
    context: &'c Context,
    source: &[u8],
    name: &str,
    isas: &[&dyn Isa],
) -> Result<Module<'c>, Failed> {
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
    isas.iter().for_each(|isa| isa.before_import(&parsed));
    // So that a complaint quotes no marker.
    parsed.verify().map_err(refuse)?;
    let attributes = call_sites::insert_markers(&parsed);
    let (layout, buffers) = (parsed.data_layout(), constant_buffers::names(&parsed));
    let mut module = parsed.into_mlir(context).map_err(refuse)??;
    Builder::edit(&mut module, |b, root| {
        apply_markers(b, root, &attributes);
        keep_data_layout(b, root, &layout);
        constant_buffers::import(b, root, &buffers);
        intrinsics::drop_suffixes(b, root);
        drop_intrinsic_declarations(b, root);
    });
    let passes = isas.iter().map(|isa| isa.import_passes());
    run_pipeline(
        &mut module,
        passes.fold(Pipeline::default(), Pipeline::then),
    )?;
    Ok(module)
}

/// Upstream describes only part of a layout, and gives a module that has none its own default.
fn keep_data_layout<'c>(b: Builder<'c>, root: Op<'c>, layout: &str) {
    match layout {
        "" => root.remove_attribute("dlti.dl_spec"),
        _ => root.set_attribute("llvm.data_layout", b.string_attr(layout)),
    }
}

/// Upstream leaves the declaration of each intrinsic that it has no op for, though it calls them by name.
fn drop_intrinsic_declarations<'c>(b: Builder<'c>, root: Op<'c>) {
    let symbols = |op: Op| ["callee", "global_name"].map(|name| op.attribute(name)?.string());
    let used: HashSet<_> = root
        .walk()
        .into_iter()
        .flat_map(symbols)
        .flatten()
        .collect();
    for function in root.functions() {
        if function
            .symbol_name()
            .is_some_and(|name| name.starts_with("llvm.") && !used.contains(&name))
        {
            b.erase(function);
        }
    }
}
