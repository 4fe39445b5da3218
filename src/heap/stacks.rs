//! The stacks of a trace. Each frame is kept once, however many stacks have it.

use crate::trace::{Caller, Frame, Role, Stack, call_in, caller_of, sets_up_cublas};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

#[derive(Default)]
pub struct KnownStack {
    pub number: u32,
    pub frames: Stack,
    pub caller: Option<Caller>,
    pub role: Option<Role>,
    /// Stands for the frames down to a call that makes one step's tensors, if it is inside one.
    pub call: Option<u64>,
    /// Stands for the thread, as well as its outermost function can.
    pub thread: u64,
    pub has_python: bool,
    pub sets_up_cublas: bool,
}

#[derive(Default)]
pub struct Stacks {
    by_number: HashMap<u32, Arc<KnownStack>>,
    frames: HashSet<Arc<Frame>>,
}

impl Stacks {
    pub fn add(&mut self, number: u32, frames: Vec<Arc<Frame>>) {
        let frames: Stack = frames.into_iter().map(|frame| self.shared(frame)).collect();
        let (call, hasher) = (call_in(&frames), FixedState::default());
        // Within its own frame, a call moves from line to line.
        let callers = |position: usize| Vec::from_iter(frames[position + 1..].iter().map(Arc::as_ptr));
        let known = KnownStack {
            number,
            caller: caller_of(&frames),
            role: call.and_then(|call| call.role),
            call: call.map(|call| hasher.hash_one(callers(call.position))),
            thread: hasher.hash_one(frames.last().map(|frame| &frame.function)),
            has_python: frames.iter().any(|frame| frame.is_python()),
            sets_up_cublas: sets_up_cublas(&frames),
            frames,
        };
        self.by_number.insert(number, known.into());
    }

    fn shared(&mut self, frame: Arc<Frame>) -> Arc<Frame> {
        self.frames.get(&frame).cloned().unwrap_or_else(|| {
            self.frames.insert(frame.clone());
            frame
        })
    }

    /// One that the trace lacks has no frames.
    pub fn get(&self, number: u32) -> Arc<KnownStack> {
        self.by_number.get(&number).cloned().unwrap_or_default()
    }
}
