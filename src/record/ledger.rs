//! Follows the entries of a recording, and keeps what is live and a bounded history of each site.

use super::frames::cache_of;
use super::process::{Allocation, Key, Process};
use super::sites::Sort;
use super::witness::Witness;
use super::{Ending, Entry, Frame, Layer, Resource, When};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// No buffer is larger, so that sums cannot overflow even in a damaged recording.
const LARGEST_SIZE: i64 = 1 << 50;

pub struct Stack {
    pub frames: Arc<[Frame]>,
    /// The framework whose cache made this call.
    pub cache: Option<Layer>,
}

#[derive(Default)]
pub struct Ledger {
    pub(super) processes: BTreeMap<u32, Process>,
    pub(super) stacks: HashMap<u32, Stack>,
    pub(super) witness: Witness,
    pub(super) notes: BTreeSet<String>,
    pub(super) gaps: BTreeSet<String>,
    /// The size and the stack of the last allocation that failed.
    pub(super) out_of_memory: Option<(i64, u32)>,
    pub(super) ending: Option<Ending>,
    /// The latest time of any entry.
    pub(super) latest: u64,
}

impl Ledger {
    pub fn take(&mut self, entry: Entry) {
        match entry {
            Entry::Process { number, pid, command } => {
                let process = self.processes.entry(number).or_default();
                (process.pid, process.command) = (pid, command);
            }
            Entry::Stack { number, frames } => {
                self.stacks.insert(number, Stack { cache: cache_of(&frames), frames: frames.into() });
            }
            Entry::Alloc { when, layer, kind, address, size, stack, context, .. } => {
                if context != 0 {
                    self.witness.note_a_context();
                }
                let sort = self.sort_of(layer, kind, stack);
                let new =
                    Allocation { sort, address, size: size.clamp(0, LARGEST_SIZE), stack, context, born: when.time };
                self.process(when);
                let frames = || self.stacks.get(&stack).map(|stack| stack.frames.clone()).unwrap_or_default();
                self.processes.entry(when.process).or_default().allocate(new, frames);
            }
            Entry::Free { when, layer, kind, address, as_of } => {
                self.process(when).free(Key::new(layer, kind, address), as_of)
            }
            Entry::OutOfMemory { size, stack, .. } => self.out_of_memory = Some((size, stack)),
            Entry::Map { when, address, size, handle } => {
                self.process(when).map(address, size.max(0), Key::handle(handle))
            }
            Entry::Unmap { when, address, size } => self.process(when).unmap(address, size.max(0)),
            Entry::Retain { when, handle } => self.process(when).retain(Key::handle(handle)),
            Entry::ContextEnded { when, context } => self.process(when).end_context(context),
            Entry::Exit { when } => self.process(when).exit(),
            Entry::Sample(sample) => {
                self.latest = self.latest.max(sample.time());
                let known = self.processes.values().map(|process| process.on_device).fold(0, i64::saturating_add);
                self.witness.take(sample, self.processes.values().map(Process::work_of_frees).sum(), known);
            }
            Entry::Note(note) => drop(self.notes.insert(note)),
            Entry::Gap(gap) => drop(self.gaps.insert(gap)),
            Entry::End(ending) => self.ending = Some(ending),
        }
    }

    /// Starts again for the same processes, whose stacks and gaps still hold.
    pub(super) fn forget_what_is_live(&mut self) {
        self.processes.values_mut().for_each(|process| *process = process.afresh());
        self.notes.clear();
    }

    /// The layer and the address of each buffer that a process's latest entry ended. A release of VMM memory
    /// may end none, and the end of a context many.
    pub fn just_ended(&self, process: u32) -> &[(Layer, u64)] {
        self.processes.get(&process).map_or(&[], |process| &process.just_ended)
    }

    fn process(&mut self, when: When) -> &mut Process {
        self.latest = self.latest.max(when.time);
        self.processes.entry(when.process).or_default().advance(when)
    }

    /// JAX does not say where its arrays are, so its segments are known by who asks for them.
    fn sort_of(&self, layer: Layer, kind: Resource, stack: u32) -> Sort {
        let can_be_segment =
            layer == Layer::Driver && matches!(kind, Resource::Device | Resource::Vmm | Resource::Managed);
        if can_be_segment && self.stacks.get(&stack).is_some_and(|stack| stack.cache == Some(Layer::Jax)) {
            Sort { layer: Layer::Jax, kind, is_segment: true }
        } else {
            Sort { layer, kind, is_segment: false }
        }
    }
}
