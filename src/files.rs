//! Writes files whole or not at all.

use crate::model::Error;
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::NamedTempFile;

/// A finished temporary file beside `path`, so that a rename can put it in place.
fn staged(path: &Path, text: &str) -> std::io::Result<NamedTempFile> {
    let folder = Path::new(".").join(path.parent().unwrap_or(Path::new(".")));
    std::fs::create_dir_all(&folder)?;
    let mut file =
        tempfile::Builder::new().prefix(".memback").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_data()?;
    Ok(file)
}

/// Replaces `path`. A full disk or a signal leaves the old file as it was.
pub fn replace(path: &Path, text: &str) -> Result<(), Error> {
    let written = match path.canonicalize() {
        // A rename would replace a device or a pipe instead of writing to it.
        _ if path.exists() && !path.is_file() => std::fs::write(path, text),
        target => {
            let target = target.unwrap_or_else(|_| path.into());
            staged(&target, text).and_then(|file| Ok(file.persist(&target)?)).map(drop)
        }
    };
    written.map_err(|error| Error::io("write", path, error))
}

/// Writes `path` unless it exists, and says whether it did.
pub fn create(path: &Path, text: &str) -> Result<bool, Error> {
    match staged(path, text).and_then(|file| Ok(file.persist_noclobber(path)?)) {
        Ok(_) => Ok(true),
        Err(_) if path.symlink_metadata().is_ok() => Ok(false),
        Err(error) => Err(Error::io("write", path, error)),
    }
}
