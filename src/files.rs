//! Writes files whole or not at all, and leaves nothing else behind.
//!
//! A file is written under no name, so the kernel removes it if the process dies. It has a temporary name only for
//! the instant before the rename, or all along on a file system that has no nameless files.

use crate::model::Error;
use nix::fcntl::{AT_FDCWD, AtFlags};
use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::{Builder, TempPath};

/// A temporary name is this, and then some letters and digits.
const PREFIX: &str = ".memback";
const RANDOM_CHARACTERS: usize = 6;
/// The umask narrows this.
const MODE: u32 = 0o666;

/// Replaces `path`. A full disk or a signal leaves the old file as it was.
pub fn replace(path: &Path, text: &str) -> Result<(), Error> {
    let written = if path.exists() && !path.is_file() {
        // A rename would replace a device or a pipe instead of writing to it.
        std::fs::write(path, text)
    } else {
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        write_beside(&target, text, |finished| Ok(finished.persist(&target)?))
    };
    written.map_err(|error| Error::io("write", path, error))
}

/// Writes `path` unless it exists, and says whether it did.
pub fn create(path: &Path, text: &str) -> Result<bool, Error> {
    match write_beside(path, text, |finished| Ok(finished.persist_noclobber(path)?)) {
        Ok(()) => Ok(true),
        Err(_) if path.symlink_metadata().is_ok() => Ok(false),
        Err(error) => Err(Error::io("write", path, error)),
    }
}

/// Removes the temporary files that killed processes have left in the folder of `path`.
pub fn remove_leftovers_beside(path: &Path) {
    let folder = folder_of(path);
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let leftovers: Vec<_> = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_temporary)).collect();
    // Whoever is writing in the folder holds a shared lock on it.
    if !leftovers.is_empty()
        && let Ok(lock) = File::open(&folder)
        && lock.try_lock().is_ok()
    {
        for leftover in leftovers {
            let _ = std::fs::remove_file(leftover.path());
        }
    }
}

fn is_temporary(name: &str) -> bool {
    let is_random = |rest: &str| rest.len() == RANDOM_CHARACTERS && rest.chars().all(|c| c.is_ascii_alphanumeric());
    name.strip_prefix(PREFIX).is_some_and(is_random)
}

/// Writes a temporary file in the folder of `path`, for `rename` to put in its place.
fn write_beside(path: &Path, text: &str, rename: impl FnOnce(TempPath) -> io::Result<()>) -> io::Result<()> {
    let folder = folder_of(path);
    std::fs::create_dir_all(&folder)?;
    // While this is held, nobody takes the temporary file for a leftover. Waiting for it could hang, since a user
    // may run the whole program under `flock FOLDER`.
    let _writing = File::open(&folder).ok().filter(|folder| folder.try_lock_shared().is_ok());
    let finished = write_nameless(&folder, text).or_else(|_| write_named(&folder, text))?;
    rename(finished)
}

fn folder_of(path: &Path) -> PathBuf {
    Path::new(".").join(path.parent().unwrap_or(Path::new(".")))
}

fn temporary() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(PREFIX).rand_bytes(RANDOM_CHARACTERS);
    builder
}

fn fill(file: &mut File, text: &str) -> io::Result<()> {
    file.write_all(text.as_bytes())?;
    file.sync_data()
}

fn write_nameless(folder: &Path, text: &str) -> io::Result<TempPath> {
    let mut file = OpenOptions::new().write(true).mode(MODE).custom_flags(nix::libc::O_TMPFILE).open(folder)?;
    fill(&mut file, text)?;
    let handle = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |name: &Path| Ok(nix::unistd::linkat(AT_FDCWD, &*handle, AT_FDCWD, name, AtFlags::AT_SYMLINK_FOLLOW)?);
    Ok(temporary().make_in(folder, link)?.into_temp_path())
}

fn write_named(folder: &Path, text: &str) -> io::Result<TempPath> {
    let mut file = temporary().permissions(Permissions::from_mode(MODE)).tempfile_in(folder)?;
    fill(file.as_file_mut(), text)?;
    Ok(file.into_temp_path())
}
