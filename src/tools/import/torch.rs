//! Reads the pickle that `torch.cuda.memory._dump_snapshot` writes.

use super::pickle::{Pickle, Value};
use super::replay::{Event, Trace};
use crate::text::counted;
use std::collections::HashSet;
use std::io::BufRead;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "action", "addr", "size", "stream", "device_traces", "segments", "device", "address", "blocks", "state", "requested_size",
    "alloc", "free_requested", "free_completed", "segment_free", "segment_map", "segment_unmap", "oom", "active_allocated",
];

pub fn read(input: impl BufRead, gpu: Option<usize>) -> Result<Trace, String> {
    let (pickle, top) = Pickle::read(input, WORDS)?;
    let mut trace =
        Trace { allocator: "torch", origin: "a PyTorch memory snapshot", frees_the_rest: true, ..Trace::default() };
    let Some(top) = top else {
        let entries: Vec<Value> = pickle.all_dicts().filter(|dict| pickle.get(*dict, "action").is_some()).collect();
        if entries.is_empty() {
            return Err("the pickle is cut off before its first event".into());
        }
        trace
            .notes
            .push(format!("the pickle is cut off; this is its first {}, of all GPUs", counted(entries.len(), "event")));
        return replay(&pickle, &entries, Vec::new(), trace);
    };
    if pickle.get(top, "device_traces").or(pickle.get(top, "segments")).is_none() {
        return Err("this pickle is no PyTorch memory snapshot: it has no `device_traces` or `segments`".into());
    }
    let traces: Vec<&[Value]> =
        pickle.items(pickle.get(top, "device_traces")).iter().map(|list| pickle.items(Some(*list))).collect();
    let gpu = gpu.or_else(|| (0..traces.len()).rev().max_by_key(|gpu| traces[*gpu].len())).unwrap_or(0);
    if traces.iter().enumerate().any(|(other, entries)| other != gpu && !entries.is_empty()) {
        trace.notes.push(format!("this is GPU {gpu}; the snapshot has others, which `--gpu` selects"));
    }
    if gpu >= traces.len().max(1) {
        return Err(format!("the snapshot has no GPU {gpu}"));
    }
    let entries = traces.get(gpu).copied().unwrap_or_default();
    if entries.is_empty() {
        trace.notes.push("the snapshot has no history: call `torch.cuda.memory._record_memory_history()` first".into());
    }
    // A pickle can list one segment many times over, and its blocks with it.
    let mut seen = HashSet::new();
    let mut live = Vec::new();
    for segment in pickle
        .items(pickle.get(top, "segments"))
        .iter()
        .filter(|segment| pickle.int(**segment, "device").unwrap_or(0) == gpu as i64)
    {
        let (mut address, stream) =
            (pickle.int(*segment, "address").unwrap_or(0), pickle.int(*segment, "stream").unwrap_or(0) as u64);
        let blocks =
            pickle.get(*segment, "blocks").filter(|blocks| matches!(blocks, Value::List(list) if seen.insert(*list)));
        for block in pickle.items(blocks) {
            let size = pickle.int(*block, "size").unwrap_or(0);
            if pickle.word(*block, "state") == Some("active_allocated") {
                live.push((address as u64, pickle.int(*block, "requested_size").unwrap_or(size), stream));
            }
            address = address.wrapping_add(size);
        }
    }
    replay(&pickle, entries, live, trace)
}

/// `live` is what was allocated when the snapshot was taken: address, size and stream.
fn replay(pickle: &Pickle, entries: &[Value], live: Vec<(u64, i64, u64)>, mut trace: Trace) -> Result<Trace, String> {
    // A block can be used again only once its free has completed, so that is the free that counts.
    let completes = entries.iter().any(|entry| pickle.word(*entry, "action") == Some("free_completed"));
    let (mut seen, mut earlier, mut failures) = (HashSet::new(), Vec::new(), 0);
    for (index, entry) in entries.iter().enumerate() {
        let action = pickle.word(*entry, "action").unwrap_or_default();
        let field = |key| pickle.int(*entry, key).ok_or_else(|| format!("event {index}, `{action}`, has no `{key}`"));
        let stream = field("stream").unwrap_or(0) as u64;
        match action {
            "alloc" => {
                let address = field("addr")? as u64;
                seen.insert(address);
                trace.events.push(Event::Alloc { address, size: field("size")?, stream });
            }
            "free_requested" if completes => {}
            "free_requested" | "free_completed" => {
                let address = field("addr")? as u64;
                earlier.extend(seen.insert(address).then_some((address, field("size").unwrap_or(0), stream)));
                trace.events.push(Event::Free { address });
            }
            // The trace does not record `empty_cache`, but segments go back for little else.
            "segment_free" | "segment_unmap" if !matches!(trace.events.last(), Some(Event::Trim)) => {
                trace.events.push(Event::Trim)
            }
            "segment_map" => trace.allocator = "torch-expandable",
            "oom" => failures += 1,
            _ => {}
        }
    }
    earlier.extend(live.into_iter().filter(|(address, ..)| !seen.contains(address)));
    if !earlier.is_empty() {
        let count = counted(earlier.len(), "buffer");
        trace
            .notes
            .push(format!("the trace has wrapped or began late: the case starts by allocating {count} from before it"));
        trace
            .events
            .splice(..0, earlier.into_iter().map(|(address, size, stream)| Event::Alloc { address, size, stream }));
    }
    trace.notes.extend((failures > 0).then(|| format!("left out {}", counted(failures, "failed allocation"))));
    Ok(trace)
}
