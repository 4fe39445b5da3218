//! Reads the pickle that `torch.cuda.memory._dump_snapshot` writes.

use super::pickle::{Pickle, Value};
use super::trace::{Allocation, Event, Trace};
use crate::record::Frame;
use crate::text::{counted, is_active};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::BufRead;

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "action", "addr", "size", "stream", "device_traces", "segments", "device", "address", "blocks", "state", "requested_size",
    "alloc", "free_requested", "free_completed", "segment_free", "segment_map", "segment_unmap", "oom", "active_allocated",
    "is_expandable", "allocator_settings", "expandable_segments", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF",
    "time_us", "frames", "filename", "line", "name",
];
/// The keys whose text is wanted.
const TEXT_KEYS: &[&str] = &["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "filename", "name"];
/// The keys under which `allocator_settings` has the settings as the user wrote them.
const SETTINGS_KEYS: &[&str] = &["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
const MOST_FRAMES: usize = 256;
const EXPANDABLE: &str = "torch-expandable";

/// What a snapshot has of one GPU.
#[derive(Default)]
struct Gpu<'p> {
    history: &'p [Value],
    /// What was allocated when the snapshot was taken.
    live: Vec<Allocation>,
}

impl Gpu<'_> {
    fn is_used(&self) -> bool {
        !self.history.is_empty() || !self.live.is_empty()
    }

    fn live_bytes(&self) -> i128 {
        self.live.iter().map(|buffer| i128::from(buffer.size)).sum()
    }
}

/// Reads the busiest GPU, or the one that is wanted.
pub fn read(input: impl BufRead, wanted_gpu: Option<usize>) -> Result<Trace, String> {
    let (pickle, top) = Pickle::read(input, WORDS, TEXT_KEYS)?;
    trace_of(&pickle, top, wanted_gpu)
}

/// Reads every GPU that was used, or the one that is wanted.
pub fn read_all(input: impl BufRead, wanted_gpu: Option<usize>) -> Result<Vec<Trace>, String> {
    let (pickle, top) = Pickle::read(input, WORDS, TEXT_KEYS)?;
    let used = top.iter().flat_map(|top| gpus(&pickle, *top)).filter(|(_, gpu)| gpu.is_used());
    let used: Vec<Option<usize>> = used.map(|(number, _)| Some(number)).collect();
    let wanted = if wanted_gpu.is_some() || used.is_empty() { vec![wanted_gpu] } else { used };
    wanted.into_iter().map(|gpu| trace_of(&pickle, top, gpu)).collect()
}

fn trace_of(pickle: &Pickle, top: Option<Value>, wanted_gpu: Option<usize>) -> Result<Trace, String> {
    let mut trace = Trace {
        allocator: if is_expandable(pickle) { EXPANDABLE } else { "torch" },
        origin: "a PyTorch memory snapshot",
        frees_the_rest: true,
        ..Trace::default()
    };
    let Some(top) = top else { return read_cut_off(pickle, trace) };
    if pickle.get(top, "device_traces").or(pickle.get(top, "segments")).is_none() {
        return Err("this pickle is no PyTorch memory snapshot: it has no `device_traces` or `segments`".into());
    }
    trace.torch_settings = settings(pickle, top);

    let mut gpus = gpus(pickle, top);
    let busiest = gpus.iter().max_by_key(|(number, gpu)| (gpu.history.len(), gpu.live_bytes(), Reverse(**number)));
    let number = wanted_gpu.or(busiest.map(|(number, _)| *number)).unwrap_or(0);
    let gpu = gpus.remove(&number).unwrap_or_default();
    let others: Vec<String> =
        gpus.iter().filter(|(_, gpu)| gpu.is_used()).map(|(other, _)| other.to_string()).collect();
    if !others.is_empty() {
        if !gpu.is_used() {
            return Err(format!("the snapshot has nothing on GPU {number}: `--gpu` takes {}", others.join(", ")));
        }
        trace.notes.push(format!("this is GPU {number}; the snapshot has others, which `--gpu` selects"));
    }
    if gpu.history.is_empty() {
        trace.note_gap("the snapshot has no history: call `torch.cuda.memory._record_memory_history()` first".into());
    }
    read_events(pickle, gpu, trace)
}

/// A pickle that is cut off has no lists yet, so its events are all that can be found.
fn read_cut_off(pickle: &Pickle, mut trace: Trace) -> Result<Trace, String> {
    let history: Vec<Value> = pickle.all_dicts().filter(|dict| pickle.get(*dict, "action").is_some()).collect();
    if history.is_empty() {
        return Err("the pickle is cut off before its first event".into());
    }
    let count = counted(history.len(), "event");
    trace.note_gap(format!("the pickle is cut off; this is its first {count}, of all GPUs"));
    read_events(pickle, Gpu { history: &history, live: Vec::new() }, trace)
}

/// Whether a segment or the settings say that segments expand.
fn is_expandable(pickle: &Pickle) -> bool {
    let says_so = |dict| ["is_expandable", "expandable_segments"].iter().any(|key| pickle.int(dict, key) == Some(1));
    pickle.all_dicts().any(says_so)
}

/// The program's settings, without those that the choice of allocator makes.
fn settings(pickle: &Pickle, top: Value) -> Option<String> {
    let all = pickle.get(top, "allocator_settings")?;
    let written = SETTINGS_KEYS.iter().find_map(|key| pickle.text(all, key))?;
    // PyTorch ignores white space in them.
    let written = written.replace(|c: char| c.is_whitespace() || is_active(c), "");
    let picks_allocator =
        |setting: &str| setting.starts_with("expandable_segments:") || setting.starts_with("backend:");
    let kept: Vec<&str> =
        written.split(',').filter(|setting| !setting.is_empty() && !picks_allocator(setting)).collect();
    (!kept.is_empty()).then(|| kept.join(","))
}

fn gpus(pickle: &Pickle, top: Value) -> BTreeMap<usize, Gpu<'_>> {
    let mut gpus = BTreeMap::<usize, Gpu>::new();
    for (number, history) in pickle.items(pickle.get(top, "device_traces")).iter().enumerate() {
        gpus.entry(number).or_default().history = pickle.items(Some(*history));
    }
    // A pickle can list one segment many times over, and its blocks with it.
    let mut seen = HashSet::new();
    for &segment in pickle.items(pickle.get(top, "segments")) {
        if let Some(Value::List(blocks)) = pickle.get(segment, "blocks")
            && seen.insert(blocks)
        {
            let number = pickle.int(segment, "device").unwrap_or(0) as usize;
            gpus.entry(number).or_default().live.extend(live_buffers(pickle, segment));
        }
    }
    gpus
}

fn live_buffers(pickle: &Pickle, segment: Value) -> Vec<Allocation> {
    let mut address = pickle.int(segment, "address").unwrap_or(0) as u64;
    let stream = pickle.int(segment, "stream").unwrap_or(0) as u64;
    let mut live = Vec::new();
    for &block in pickle.items(pickle.get(segment, "blocks")) {
        let size = pickle.int(block, "size").unwrap_or(0);
        if pickle.word(block, "state") == Some("active_allocated") {
            live.push(Allocation::plain(address, pickle.int(block, "requested_size").unwrap_or(size), stream));
        }
        address = address.wrapping_add(size as u64);
    }
    live
}

fn read_events(pickle: &Pickle, gpu: Gpu, mut trace: Trace) -> Result<Trace, String> {
    // A block can be used again only once its free has completed, so that is the free that counts.
    let completes = gpu.history.iter().any(|entry| pickle.word(*entry, "action") == Some("free_completed"));
    let mut seen = HashSet::new();
    let mut from_before = Vec::new();
    let mut failures = 0;
    let mut stacks = Stacks::default();
    for (index, &entry) in gpu.history.iter().enumerate() {
        let action = pickle.word(entry, "action").unwrap_or_default();
        let field = |key| pickle.int(entry, key).ok_or_else(|| format!("event {index}, `{action}`, has no `{key}`"));
        let stream = field("stream").unwrap_or(0) as u64;
        let time = pickle.int(entry, "time_us").map(|micros| (micros as u64).saturating_mul(1000));
        if matches!(action, "segment_map" | "segment_unmap") {
            trace.allocator = EXPANDABLE;
        }
        match action {
            "alloc" => {
                let address = field("addr")? as u64;
                seen.insert(address);
                let stack = stacks.number_of(pickle, entry, &mut trace.stacks);
                trace.events.push(Event::Alloc(Allocation {
                    stack,
                    time,
                    ..Allocation::plain(address, field("size")?, stream)
                }));
            }
            "free_requested" if completes => {}
            "free_requested" | "free_completed" => {
                let address = field("addr")? as u64;
                if seen.insert(address) {
                    from_before.push(Allocation::plain(address, field("size").unwrap_or(0), stream));
                }
                trace.events.push(Event::Free { address, time });
            }
            // The trace does not record `empty_cache`, but segments go back for little else.
            "segment_free" | "segment_unmap" if !matches!(trace.events.last(), Some(Event::Trim)) => {
                trace.events.push(Event::Trim)
            }
            "oom" => failures += 1,
            _ => {}
        }
    }
    from_before.extend(gpu.live.into_iter().filter(|buffer| !seen.contains(&buffer.address)));
    if !from_before.is_empty() {
        let count = counted(from_before.len(), "buffer");
        let note = format!("the trace has wrapped or began late: the case starts by allocating {count} from before it");
        trace.notes.push(note);
        trace.from_before = from_before.len();
        trace.events.splice(..0, from_before.into_iter().map(Event::Alloc));
    }
    trace.note_failures(failures);
    Ok(trace)
}

/// The function, the file and the line.
type RawFrame<'p> = (Option<&'p str>, Option<&'p str>, Option<i64>);

/// Gives each different list of frames a number.
#[derive(Default)]
struct Stacks<'p>(HashMap<Vec<RawFrame<'p>>, u32>);

impl<'p> Stacks<'p> {
    fn number_of(&mut self, pickle: &'p Pickle, event: Value, all: &mut BTreeMap<u32, Vec<Frame>>) -> u32 {
        let frames = pickle.items(pickle.get(event, "frames")).iter().take(MOST_FRAMES);
        let frames = frames
            .map(|frame| (pickle.text(*frame, "name"), pickle.text(*frame, "filename"), pickle.int(*frame, "line")));
        let number = self.0.len() as u32 + 1;
        *self.0.entry(frames.collect()).or_insert_with_key(|frames| {
            all.insert(number, frames.iter().map(|(function, file, line)| frame(*function, *file, *line)).collect());
            number
        })
    }
}

fn frame(function: Option<&str>, file: Option<&str>, line: Option<i64>) -> Frame {
    // By default PyTorch adds the frames of its own C++ and of the interpreter, with whatever files they came from.
    let is_python = file.is_some_and(|file| file.ends_with(".py") || file.starts_with('<'));
    Frame {
        function: function.map(Into::into),
        file: file.filter(|_| is_python).map(Into::into),
        line: line.filter(|_| is_python).and_then(|line| line.try_into().ok()),
        library: (!is_python).then(|| "/site-packages/torch/native code".into()),
        source: Vec::new(),
    }
}
