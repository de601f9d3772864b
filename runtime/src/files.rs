//! Writing output files so that a failure leaves the old ones as they were.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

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
    let mut staged = Vec::new();
    for (path, bytes) in files {
        let path = path.as_ref();
        staged.extend(stage(path, bytes.as_ref()).map_err(Error::io(path))?);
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
fn stage(path: &Path, bytes: &[u8]) -> io::Result<Option<(NamedTempFile, PathBuf, CleanUp)>> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fs::write(path, bytes).map(|()| None);
    }
    let path = if old.is_some() {
        path.canonicalize()?
    } else {
        std::path::absolute(path)?
    };
    let folder = path.parent().unwrap_or(&path);
    let (mut file, clean_up) = uninterrupted(|| {
        // Made by hand so that it gets the usual permissions, and errors that do not name it.
        let file = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
        let name = file.path().to_owned();
        io::Result::Ok((file, CleanUp::new(move || drop(fs::remove_file(&name)))))
    })?;
    file.as_file_mut().write_all(bytes)?;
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
