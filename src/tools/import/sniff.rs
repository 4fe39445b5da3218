//! Tells the trace formats apart by their content, and reads each for `import` or for `explain`.

use super::entries::Entries;
use super::recording::Gathered;
use super::replay::replay;
use super::trace::Trace;
use super::{rmm, torch};
use crate::model::Error;
use crate::record::{Entry, Heading, Layer, Ledger, Options, is_recording, read_recording};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

const LARGEST_LOG: u64 = 400 << 20;

enum Input {
    Recording(BufReader<File>),
    Pickle(BufReader<File>),
    Log(Vec<u8>),
}

fn open(path: &Path, verb: &str) -> Result<Input, Error> {
    let unreadable = |error| Error::io("read", path, error);
    let refuse = |why: &str| Err(Error::io(verb, path, why));
    let mut file = BufReader::with_capacity(1 << 16, File::open(path).map_err(unreadable)?);
    match file.fill_buf().map_err(unreadable)? {
        [] => refuse("the file is empty"),
        start if is_recording(start) => Ok(Input::Recording(file)),
        [0x80, 0..=5, ..] | [b'(', b'd', ..] | [b'}', b'q', ..] => Ok(Input::Pickle(file)),
        [b'P', b'K', ..] | [0x1f, 0x8b, ..] => {
            refuse("this is an archive: give the recording, the RMM log or the `_dump_snapshot` pickle itself")
        }
        _ => {
            let mut bytes = Vec::new();
            file.take(LARGEST_LOG + 1).read_to_end(&mut bytes).map_err(unreadable)?;
            if bytes.len() as u64 > LARGEST_LOG {
                refuse("a log is at most 400 MiB: give its first lines")
            } else {
                Ok(Input::Log(bytes))
            }
        }
    }
}

/// What to make of a trace.
pub struct Wanted<'a> {
    pub allocator: Option<&'a str>,
    pub gpu: Option<usize>,
    /// Whether the case is to leave live what the program did, so that it shows the leak.
    pub keep_live: bool,
}

/// The YAML of the case that replays a trace, and notes on where it departs from the trace.
pub fn import(path: &Path, wanted: &Wanted) -> Result<(String, Vec<String>), Error> {
    let trace = match open(path, "import")? {
        Input::Recording(file) => of_recording(file, wanted.keep_live),
        Input::Pickle(file) => torch::read(file, wanted.gpu).map(|trace| of_snapshot(trace, wanted.keep_live)),
        Input::Log(bytes) => rmm::read(bytes).map(|trace| trace.keeping_live(wanted.keep_live, &[])),
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    trace.and_then(|trace| replay(trace, &name, wanted.allocator)).map_err(|why| Error::io("import", path, why))
}

/// The numbers of the stacks at whose sites memory grows.
fn leaking_stacks(ledger: &Ledger) -> Vec<u32> {
    let findings = ledger.findings(&Heading { hooked: true, ..Heading::default() }, Options::default());
    let sites = findings.sites[..findings.blamed].iter().filter(|site| !site.sort.is_segment);
    sites.flat_map(|site| site.stacks.iter().copied()).collect()
}

fn of_recording(file: impl BufRead, keep_live: bool) -> Result<Trace, String> {
    let (mut gathered, mut ledger) = (Gathered::default(), Ledger::default());
    read_recording(file, |entry| {
        ledger.take(entry.clone());
        gathered.take(entry, &ledger);
    })?;
    let leaking = leaking_stacks(&ledger);
    Ok(gathered.into_trace(&leaking).keeping_live(keep_live, &leaking))
}

fn of_snapshot(trace: Trace, keep_live: bool) -> Trace {
    if !keep_live {
        return trace;
    }
    let mut ledger = Ledger::default();
    Entries::new(Layer::Torch, &mut |entry| ledger.take(entry)).give(&trace);
    trace.keeping_live(true, &leaking_stacks(&ledger))
}

/// Gives any trace to `take` as the entries of a recording.
pub fn entries(path: &Path, gpu: Option<usize>, take: &mut dyn FnMut(Entry)) -> Result<Heading, Error> {
    let unexplained = |why| Error::io("explain", path, why);
    let (layer, traces) = match open(path, "explain")? {
        Input::Recording(file) => return read_recording(file, take).map_err(unexplained),
        Input::Pickle(file) => (Layer::Torch, torch::read_all(file, gpu).map_err(unexplained)?),
        Input::Log(bytes) => (Layer::Rmm, vec![rmm::read(bytes).map_err(unexplained)?]),
    };
    let mut entries = Entries::new(layer, take);
    traces.iter().for_each(|trace| entries.give(trace));
    for trace in &traces {
        trace.gaps.iter().for_each(|gap| take(Entry::Gap(gap.clone())));
    }
    if layer == Layer::Torch {
        take(Entry::Note(
            "a snapshot has only PyTorch's own tensors; `memback watch` also sees pinned memory and libraries".into(),
        ));
    }
    let origin = traces.first().map_or("", |trace| trace.origin);
    Ok(Heading { subject: format!("{}, {origin}", path.display()), machine: None, hooked: true })
}
