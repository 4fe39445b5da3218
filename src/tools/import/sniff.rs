//! Tells the trace formats apart by their content.

use super::replay::replay;
use super::{rmm, torch};
use crate::case::Case;
use crate::model::Error;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

const LARGEST_LOG: u64 = 400 << 20;

/// The case that replays a trace, and notes on where it departs from the trace.
pub fn import(path: &Path, allocator: Option<&str>, gpu: Option<usize>) -> Result<(Case, Vec<String>), Error> {
    let unreadable = |error| Error::io("read", path, error);
    let mut file = BufReader::with_capacity(1 << 16, std::fs::File::open(path).map_err(unreadable)?);
    let trace = match file.fill_buf().map_err(unreadable)? {
        [] => Err("the file is empty".into()),
        [0x80, ..=5, ..] | [b'(', b'd', ..] | [b'}', b'q', ..] => torch::read(file, gpu),
        [b'P', b'K', ..] | [0x1f, 0x8b, ..] => {
            Err("this is an archive: import the RMM log or the `_dump_snapshot` pickle itself".into())
        }
        _ => {
            let mut bytes = Vec::new();
            file.take(LARGEST_LOG + 1).read_to_end(&mut bytes).map_err(unreadable)?;
            if bytes.len() as u64 > LARGEST_LOG {
                Err("a log is at most 400 MiB: import its first lines".into())
            } else {
                rmm::read(bytes)
            }
        }
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    trace
        .and_then(|trace| replay(trace, &name, allocator))
        .map_err(|why| Error::Input(format!("cannot import {}: {why}", path.display())))
}
