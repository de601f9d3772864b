//! Finding the fastest of a folder of candidate plans.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use matrix_runtime::Error;
use matrix_runtime::profile::PreferredTiling;
use matrix_runtime::vulkan::{Device, Expectation};

use crate::{Cli, Result, load};

const REFERENCE: &str = "reference.json";

/// Checks and times each candidate, with a line of progress for each.
///
/// One that the device cannot run is passed over. A wrong result ends the search, since it shows
/// a fault in the compiler or the driver.
pub fn best(cli: &Cli, device: &Device, folder: &Path) -> Result<PreferredTiling> {
    let reference = load(device, &folder.join(REFERENCE))?;
    let signature = &reference.plan().function(cli.entry.as_deref())?.signature;
    let arguments = cli.arguments(signature)?;
    let mut out = io::stdout();
    writeln!(
        out,
        "tuning @{} on {}",
        signature.name,
        device.profile().name
    )?;
    let expectation = Expectation::new(&reference, &signature.name, &arguments)?;
    let paths = candidates(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
    let mut timed = Vec::new();
    for (i, path) in paths.iter().enumerate() {
        write!(
            out,
            "[{}/{}] {}: ",
            i + 1,
            paths.len(),
            path.file_stem().unwrap_or_default().display()
        )?;
        out.flush()?;
        let outcome = load(device, path).and_then(|program| {
            expectation.check(&program)?;
            Ok((
                program.bench(&signature.name, &arguments)?,
                program.plan().candidate,
            ))
        });
        match outcome {
            Ok((timing, candidate)) => {
                writeln!(out, "{timing}")?;
                timed.extend(candidate.map(|candidate| (timing, candidate)));
            }
            Err(Error::Unsuited { reason, .. }) => writeln!(out, "passed over, since {reason}")?,
            Err(error) => return Err(format!("{}: {error}", path.display()).into()),
        }
    }
    let (timing, winner) = timed
        .into_iter()
        .min_by_key(|(timing, _)| timing.median)
        .ok_or("no candidate ran")?;
    writeln!(out, "best: {}: {timing}", winner.tiling)?;
    Ok(winner)
}

/// The plans that have a module beside them: a profile may lie in the folder too.
fn candidates(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.extension().is_some_and(|x| x == "json")
            && path.with_extension("spv").exists()
            && !path.ends_with(REFERENCE)
    });
    paths.sort();
    Ok(paths)
}
