//! Writing output files so that a failure leaves the old ones as they were.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::slice;

use tempfile::NamedTempFile;

use crate::interrupt::{CleanUp, uninterrupted};
use crate::{Error, Result};

/// Replaces the file at `path` with `bytes`, wholly or not at all.
///
/// A symbolic link is followed. A device or a pipe, which cannot be replaced, is written to.
pub fn write(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_all(&[(path, bytes)])
}

/// Like [`write`] for several files, none of which is replaced until all have been written.
pub fn write_all(files: &[(impl AsRef<Path>, impl AsRef<[u8]>)]) -> Result<()> {
    replace(
        files
            .iter()
            .map(|(path, bytes)| (path.as_ref(), slice::from_ref(bytes))),
    )
}

/// Like [`write`] for a file that is several parts, one after another.
pub fn write_parts(path: impl AsRef<Path>, parts: &[impl AsRef<[u8]>]) -> Result<()> {
    replace([(path.as_ref(), parts)])
}

fn replace<'a, Part: AsRef<[u8]> + 'a>(
    files: impl IntoIterator<Item = (&'a Path, &'a [Part])>,
) -> Result<()> {
    let mut staged = Vec::new();
    for (path, parts) in files {
        staged.extend(stage(path, parts).map_err(Error::io(path))?);
    }
    uninterrupted(|| {
        for (file, path, _clean_up) in staged {
            file.persist(&path)
                .map_err(|failure| Error::io(&path)(failure.error))?;
        }
        Ok(())
    })
}

/// Refuses to go on if a file that a tool names by itself is one that it has read.
pub fn spare_inputs(outputs: &[PathBuf], inputs: &[impl AsRef<Path>]) -> Result<()> {
    // A hard link needs no care, since a file is replaced and not written into.
    let inputs: Vec<_> = (inputs.iter())
        .flat_map(|path| path.as_ref().canonicalize())
        .collect();
    let is_input = |path: &&PathBuf| path.canonicalize().is_ok_and(|it| inputs.contains(&it));
    match outputs.iter().find(is_input) {
        Some(path) => Err(Error::file(
            path,
            "this input would be overwritten; rename it, or write the output elsewhere",
        )),
        None => Ok(()),
    }
}

/// Writes a temporary file, and returns it with the path that it is to replace.
fn stage(
    path: &Path,
    parts: &[impl AsRef<[u8]>],
) -> io::Result<Option<(NamedTempFile, PathBuf, CleanUp)>> {
    let fill = |mut file: &fs::File| parts.iter().try_for_each(|it| file.write_all(it.as_ref()));
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&fs::File::create(path)?).map(|()| None);
    }
    let path = if old.is_some() {
        path.canonicalize()?
    } else {
        std::path::absolute(path)?
    };
    let folder = path.parent().unwrap_or(&path);
    let (file, clean_up) = uninterrupted(|| {
        // Made by hand so that it gets the usual permissions, and errors that do not name it.
        let file = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
        let name = file.path().to_owned();
        io::Result::Ok((file, CleanUp::new(move || drop(fs::remove_file(&name)))))
    })?;
    fill(file.as_file())?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    Ok(Some((file, path, clean_up)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_keeps_every_old_file() {
        let folder = tempfile::tempdir().unwrap();
        let (kept, impossible) = (folder.path().join("a"), folder.path().join("no/b"));
        write(&kept, "old").unwrap();
        let error = write_all(&[(&kept, "new"), (&impossible, "new")]).unwrap_err();
        assert!(error.to_string().contains("no/b: No such file"), "{error}");
        assert_eq!(fs::read_to_string(&kept).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    #[cfg(unix)]
    fn links_and_sockets_stay_what_they_are() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link, socket] = ["file", "link", "socket"].map(|name| folder.path().join(name));
        write(&file, "old").unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");

        let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        assert!(write(&socket, "new").is_err());
        assert!(!socket.is_file());
    }
}
