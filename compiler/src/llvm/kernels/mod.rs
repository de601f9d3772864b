//! Compute kernels in LLVM IR to SPIR-V for Vulkan. `docs/llvm-ir-kernels.md` says what they may hold.

mod convergence;
mod extensions;
mod handles;
mod inline;
mod launch;
mod members;
mod metadata;
mod push_constants;
mod sites;
mod sizes;

pub use extensions::Extensions;

use super::{fatal, module::LlvmModule, read};
use crate::{Error, Result, session::bytecode, spirv};
use matrix_dialects::{Diagnostic, collect_diagnostics, new_context, without_byte_order_mark};
use matrix_passes::llvm_to_spirv::{self, EntryPoint, Settings};
use sites::Sites;

/// A translated module.
#[derive(Debug)]
pub struct Kernels {
    name: String,
    spirv: Vec<u8>,
    lowered: Vec<u8>,
    entries: Vec<EntryPoint>,
    warnings: Vec<Diagnostic>,
}

impl Kernels {
    /// Translates text or bitcode. Diagnostics call the source `name`.
    pub fn translate(source: &[u8], name: &str, extensions: Extensions) -> Result<Self> {
        let (source, owned_name) = (without_byte_order_mark(source).to_vec(), name.to_owned());
        fatal::contain(move || Ok(translate(&source, &owned_name, &extensions)))
            .unwrap_or_else(|reason| Err(Error::Invalid(vec![read::refusal(&reason, name)])))
    }

    pub fn spirv(&self) -> &[u8] {
        &self.spirv
    }

    /// The module in the `spirv` dialect, as bytecode.
    pub(crate) fn lowered(&self) -> &[u8] {
        &self.lowered
    }

    /// For each entry point, whether it may write to each of its arguments.
    pub(crate) fn written_buffers(&self) -> impl Iterator<Item = Vec<bool>> {
        self.entries.iter().map(|entry| {
            let buffers = entry.buffers.iter().map(|buffer| buffer.is_written);
            buffers
                .chain(entry.push_constants.iter().map(|_| false))
                .collect()
        })
    }
}

fn translate(source: &[u8], name: &str, extensions: &Extensions) -> Result<Kernels> {
    let (module, sites) =
        read_with_sites(source, name).map_err(|error| Error::Invalid(vec![error]))?;
    let unsupported = |error| Error::Unsupported(vec![error]);
    let of_file = |message: String| unsupported(read::refusal(&message, name));
    let settings = Settings {
        aligns_i64: metadata::settle_data_layout(&module).map_err(of_file)?,
        memory_model: metadata::memory_model(&module).map_err(of_file)?,
        extensions: extensions.names(),
    };
    inline::drop_unreachable(&module).map_err(of_file)?;
    sizes::check(&module, &sites, name).map_err(unsupported)?;
    inline::check_calls(&module, &sites).map_err(unsupported)?;
    convergence::remove_tokens(&module);
    inline::flatten(&module).map_err(of_file)?;
    convergence::settle_back_edges(&module);
    handles::take_out_of_globals(&module).map_err(of_file)?;
    handles::drop_unused_counters(&module);
    handles::bind_implicit(&module, &sites).map_err(unsupported)?;
    members::point_into_buffers(&module, &sites).map_err(unsupported)?;
    let mut warnings = handles::shared_bindings(&module, &sites);

    let context = new_context();
    let (outcome, diagnostics) = collect_diagnostics(&context, || {
        let imported = module.into_mlir(&context);
        let mut module =
            imported.map_err(|message| read::refusal(&message, name).emit(&context))??;
        let entries = llvm_to_spirv::convert(&mut module, &settings)?;
        spirv::serialize(&module).map(|spirv| (spirv, bytecode(&module), entries))
    });
    warnings.extend(sites.explain(diagnostics));
    match outcome {
        Ok((spirv, lowered, entries)) => Ok(Kernels {
            name: name.into(),
            spirv,
            lowered,
            entries,
            warnings,
        }),
        Err(_) => Err(Error::Unsupported(warnings)),
    }
}

/// A verified module, whose debug locations are the numbers of its sites.
fn read_with_sites(
    source: &[u8],
    name: &str,
) -> std::result::Result<(LlvmModule, Sites), Diagnostic> {
    let (module, spans) = read::read(source, name)?;
    sites::forget_debug_information(&module);
    module
        .verify()
        .map_err(|message| read::refusal(&message, name))?;
    if read::is_bitcode(source) {
        let (module, sites) = read_with_sites(module.to_text().as_bytes(), name)?;
        return Ok((module, sites.without_positions()));
    }
    let sites = Sites::mark(&module, &spans, source, name);
    Ok((module, sites))
}
