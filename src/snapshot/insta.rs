//! What `cargo insta test` expects of the tests that it starts.

use super::{Stage, Store, files_under};
use crate::model::Error;
use std::collections::HashSet;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

impl Store {
    /// Tells cargo-insta, if it asks, that every snapshot here is in use. Its `--unreferenced=delete` would otherwise
    /// delete them, although most are of other machines, and cannot be made again on this one.
    pub fn tell_insta(&self) -> Result<(), Error> {
        let Some(list) = std::env::var_os("INSTA_SNAPSHOT_REFERENCES_FILE") else { return Ok(()) };
        let Ok(root) = self.root.canonicalize() else { return Ok(()) };
        let line = |path: &Path| [path.as_os_str().as_bytes(), b"\n"].concat();
        let accepted = files_under(&root)?.into_iter().filter(|(_, stage)| *stage == Stage::Accepted);
        let mut lines: Vec<Vec<u8>> = accepted.map(|(path, _)| line(&path)).collect();

        // Each test is a process of its own, and only the first has anything to add.
        let listed = std::fs::read(&list).unwrap_or_default();
        let listed: HashSet<&[u8]> = listed.split_inclusive(|byte| *byte == b'\n').collect();
        lines.retain(|line| !listed.contains(&line[..]));
        let file = std::fs::OpenOptions::new().append(true).create(true).open(&list);
        file.and_then(|mut file| file.write_all(&lines.concat()))
            .map_err(|error| Error::io("write", list.as_ref(), error))
    }
}
