//! The folder of `.npy` files in which a tool leaves what a call gave.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Array, Error, ParameterKind, Result, Signature, files, npy};

/// The files that [`write`] writes.
pub fn paths(folder: &Path, signature: &Signature) -> Vec<PathBuf> {
    let arguments = memrefs(signature).map(|i| format!("arg{i}.npy"));
    let results = (0..signature.results.len()).map(|i| format!("result{i}.npy"));
    (arguments.chain(results).map(|name| folder.join(name))).collect()
}

fn memrefs(signature: &Signature) -> impl Iterator<Item = usize> {
    (0..signature.arguments.len()).filter(|&i| signature.arguments[i].kind == ParameterKind::Memref)
}

/// Writes `argN.npy` for each memref argument and `resultN.npy` for each result into `folder`,
/// which is made if it is missing.
pub fn write(
    folder: impl AsRef<Path>,
    signature: &Signature,
    arguments: &[Array],
    results: &[Array],
) -> Result<()> {
    let folder = folder.as_ref();
    let arrays = memrefs(signature).map(|i| &arguments[i]).chain(results);
    let paths = paths(folder, signature).into_iter();
    let contents: Vec<_> = paths.zip(arrays.map(npy::encode)).collect();
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    files::write_all(&contents)
}
