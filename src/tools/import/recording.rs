//! The part of a recording that a case can replay: the buffers of one process, from one allocator.

use super::trace::{Allocation, Event, Trace};
use crate::allocator::DRIVER;
use crate::model::Kind;
use crate::record::{Entry, Layer, Ledger, Resource};
use std::collections::BTreeMap;

/// Gathers the entries of a recording.
#[derive(Default)]
pub struct Gathered {
    trace: Trace,
    /// By process and allocator.
    events: BTreeMap<(u32, Layer), Vec<Event>>,
    /// How many things a case has no step for.
    objects: usize,
}

fn kind_of(resource: Resource) -> Option<Kind> {
    match resource {
        Resource::Device | Resource::Array => Some(Kind::Device),
        Resource::Managed => Some(Kind::Managed),
        Resource::Pinned => Some(Kind::Pinned),
        Resource::Registered => Some(Kind::Registered),
        Resource::Pooled => Some(Kind::Pooled),
        Resource::Vmm => Some(Kind::Vmm),
        Resource::Stream
        | Resource::Event
        | Resource::Graph
        | Resource::Module
        | Resource::Context
        | Resource::Pool => None,
    }
}

impl Gathered {
    /// Takes an entry that the ledger has just taken.
    pub fn take(&mut self, entry: Entry, ledger: &Ledger) {
        if let Entry::Alloc { when, .. }
        | Entry::Free { when, .. }
        | Entry::Unmap { when, .. }
        | Entry::ContextEnded { when, .. } = entry
        {
            for &(layer, address) in ledger.just_ended(when.process) {
                self.events.entry((when.process, layer)).or_default().push(Event::Free { address, time: None });
            }
        }
        match entry {
            Entry::Stack { number, frames } => drop(self.trace.stacks.insert(number, frames)),
            Entry::Alloc { when, layer, kind, address, size, stack, .. } => match kind_of(kind) {
                Some(kind) => {
                    let allocation = Allocation { kind, stack, ..Allocation::plain(address, size, 0) };
                    self.events.entry((when.process, layer)).or_default().push(Event::Alloc(allocation));
                }
                None => self.objects += 1,
            },
            Entry::Gap(gap) => self.trace.notes.push(gap),
            _ => {}
        }
    }

    /// The trace of the process and allocator that have one of the `leaking` stacks, or else of the busiest.
    pub fn into_trace(self, leaking: &[u32]) -> Trace {
        let leaks = |events: &[Event]| {
            events.iter().any(|event| matches!(event, Event::Alloc(it) if leaking.contains(&it.stack)))
        };
        let mut trace = Trace { origin: "a recording", allocator: DRIVER, frees_the_rest: true, ..self.trace };
        let has_others = self.events.len() > 1;
        let chosen = self.events.into_iter().max_by_key(|(_, events)| (leaks(events), events.len()));
        let Some(((_, layer), events)) = chosen else { return trace };
        trace.events = events;
        trace.allocator = match layer {
            Layer::Driver | Layer::Rmm => DRIVER,
            Layer::Torch => "torch",
            Layer::Cupy => "cupy",
            Layer::Jax => "jax",
        };
        if has_others {
            trace.notes.push(format!(
                "these are the buffers that one process got from {}; the recording has others",
                layer.name()
            ));
        }
        if self.objects > 0 {
            trace.notes.push("left out the program's streams, events and other objects".into());
        }
        trace
    }
}
