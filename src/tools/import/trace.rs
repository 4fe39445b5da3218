//! What a trace says, whatever its format.

use crate::text::counted;

pub enum Event {
    Alloc { address: u64, size: i64, stream: u64 },
    Free { address: u64 },
    Trim,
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
    /// Whether the trace ends before its program did, so that what is live then is no leak.
    pub frees_the_rest: bool,
    pub notes: Vec<String>,
}

impl Trace {
    pub fn note_failures(&mut self, count: usize) {
        if count > 0 {
            self.notes.push(format!("left out {}", counted(count, "failed allocation")));
        }
    }
}
