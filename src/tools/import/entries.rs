//! A PyTorch snapshot or an RMM log as the entries of a recording, so that one judge serves all three.

use super::trace::{Allocation, Event, Trace};
use crate::figures::readable_bytes;
use crate::record::{Entry, Frame, Layer, Resource, Sources, When};
use std::collections::HashMap;

/// The time between the events of a trace that has no times.
const MILLISECOND: u64 = 1_000_000;
const DAY: u64 = 24 * 3600 * 1000 * MILLISECOND;
/// Beyond this many sizes, a buffer with no stack is known by the power of two above its size.
const MOST_SIZES: usize = 1000;

/// Gives the entries of several traces, each as one process.
pub struct Entries<'a> {
    take: &'a mut dyn FnMut(Entry),
    layer: Layer,
    processes: u32,
    stacks: u32,
    sources: Sources,
    /// The stacks that stand for a size, by their description.
    sizes: HashMap<(i64, bool), u32>,
}

impl<'a> Entries<'a> {
    pub fn new(layer: Layer, take: &'a mut dyn FnMut(Entry)) -> Self {
        Entries { take, layer, processes: 0, stacks: 0, sources: Sources::default(), sizes: HashMap::new() }
    }

    pub fn give(&mut self, trace: &Trace) {
        self.processes += 1;
        let (layer, kind, process) = (self.layer, Resource::Device, self.processes);
        (self.take)(Entry::Process { number: process, pid: process, command: trace.origin.into() });
        // The stacks of a first trace keep their numbers.
        let numbered = trace.stacks.iter().map(|(number, frames)| (*number, self.stack(frames.clone())));
        let stacks: HashMap<u32, u32> = numbered.filter(|(number, _)| !trace.stacks[number].is_empty()).collect();
        let mut clock = Clock::default();
        for (index, event) in trace.events.iter().enumerate() {
            match *event {
                Event::Alloc(Allocation { address, size, stream, stack, time, .. }) => {
                    let is_from_before = index < trace.from_before;
                    let when = When::from((process, if is_from_before { 0 } else { clock.read(time) }, 0));
                    let stack = stacks.get(&stack).copied().unwrap_or_else(|| self.stack_for(size));
                    (self.take)(Entry::Alloc { when, layer, kind, address, size, stack, context: 0, stream });
                }
                Event::Free { address, time } => {
                    let when = When::from((process, clock.read(time), 0));
                    (self.take)(Entry::Free { when, layer, kind, address, as_of: u64::MAX });
                }
                Event::Trim => {}
            }
        }
        if clock.has_guessed {
            (self.take)(Entry::Note("the trace has no times, so each event is taken for a millisecond".into()));
        }
    }

    fn stack(&mut self, mut frames: Vec<Frame>) -> u32 {
        frames.iter_mut().for_each(|frame| self.sources.add_to(frame));
        self.stacks += 1;
        (self.take)(Entry::Stack { number: self.stacks, frames });
        self.stacks
    }

    /// Where there are no stacks, buffers of one size are taken to come from one place.
    fn stack_for(&mut self, size: i64) -> u32 {
        let is_exact = self.sizes.len() < MOST_SIZES || self.sizes.contains_key(&(size, true));
        let size = if is_exact { size } else { (size.clamp(1, 1 << 61) as u64).next_power_of_two() as i64 };
        if let Some(stack) = self.sizes.get(&(size, is_exact)) {
            return *stack;
        }
        let function = format!("buffers of {}{}", if is_exact { "" } else { "up to " }, readable_bytes(size));
        let stack = self.stack(vec![Frame { function: Some(function), ..Frame::default() }]);
        self.sizes.insert((size, is_exact), stack);
        stack
    }
}

/// Turns a trace's own times into the time since its first event.
#[derive(Default)]
struct Clock {
    last_given: Option<u64>,
    now: u64,
    has_guessed: bool,
}

impl Clock {
    fn read(&mut self, given: Option<u64>) -> u64 {
        let passed = match (self.last_given, given) {
            (_, None) => MILLISECOND,
            (None, Some(_)) => 0,
            // A log has only the time of day.
            (Some(last), Some(given)) if last.saturating_sub(given) > DAY / 2 => (given + DAY).saturating_sub(last),
            // Threads write their events slightly out of order.
            (Some(last), Some(given)) if given < last => return self.now,
            (Some(last), Some(given)) => given - last,
        };
        self.has_guessed |= given.is_none();
        self.last_given = given.or(self.last_given);
        self.now = self.now.saturating_add(passed);
        self.now
    }
}
