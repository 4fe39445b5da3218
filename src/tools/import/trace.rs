//! What a trace says, whatever its format.

use crate::model::Kind;
use crate::record::Frame;
use crate::text::counted;
use std::collections::BTreeMap;

pub enum Event {
    Alloc(Allocation),
    Free { address: u64, time: Option<u64> },
    Trim,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub address: u64,
    pub size: i64,
    pub kind: Kind,
    pub stream: u64,
    /// The number of its stack, or 0 for none.
    pub stack: u32,
    /// In nanoseconds, from any start.
    pub time: Option<u64>,
}

impl Allocation {
    /// Device memory, with no stack and no time.
    pub fn plain(address: u64, size: i64, stream: u64) -> Allocation {
        Allocation { address, size, kind: Kind::Device, stream, stack: 0, time: None }
    }
}

#[derive(Default)]
pub struct Trace {
    /// What kind of file it is, as a sentence would name it.
    pub origin: &'static str,
    /// Who replays it, unless the user chooses another.
    pub allocator: &'static str,
    /// What the program had in `PYTORCH_CUDA_ALLOC_CONF`, apart from what picks the allocator.
    pub torch_settings: Option<String>,
    pub events: Vec<Event>,
    /// The frames of each stack, by its number.
    pub stacks: BTreeMap<u32, Vec<Frame>>,
    /// How many of the first events stand for buffers from before the trace.
    pub from_before: usize,
    /// Whether the trace ends before its program did, so that what is live then is no leak.
    pub frees_the_rest: bool,
    pub notes: Vec<String>,
    /// Those of the notes which say that some of what the program did is missing.
    pub gaps: Vec<String>,
}

impl Trace {
    pub fn note_gap(&mut self, gap: String) {
        self.notes.push(gap.clone());
        self.gaps.push(gap);
    }

    /// If asked to, leaves live what the program did. Where some stacks are known to be `leaking`, their buffers
    /// stay even if the program freed them as it ended, and no others do, so that the case blames one of those.
    pub fn keeping_live(mut self, keep_live: bool, leaking: &[u32]) -> Trace {
        if !keep_live {
            return self;
        }
        let last = self.events.iter().rposition(|event| matches!(event, Event::Alloc(_))).map_or(0, |last| last + 1);
        let cleaning_up = self.events.split_off(last);
        let mut live = BTreeMap::new();
        for event in &self.events {
            match event {
                Event::Alloc(allocation) => live.insert(allocation.address, allocation.stack),
                Event::Free { address, .. } => live.remove(address),
                Event::Trim => None,
            };
        }
        if !live.values().any(|stack| leaking.contains(stack)) {
            if !leaking.is_empty() {
                self.notes.push("what grows in the program is no buffer, so the case does not show that leak".into());
            }
            self.events.extend(cleaning_up);
        } else {
            live.retain(|_, stack| !leaking.contains(stack));
            self.events.extend(live.into_keys().map(|address| Event::Free { address, time: None }));
        }
        Trace { frees_the_rest: false, ..self }
    }

    pub fn note_failures(&mut self, count: usize) {
        if count > 0 {
            self.notes.push(format!("left out {}", counted(count, "failed allocation")));
        }
    }
}
