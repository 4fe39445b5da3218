//! What one process of a program holds, and at which site it got each thing.

use super::path::Run;
use super::sites::{Sites, Sort};
use super::{Frame, Layer, Resource, When};
use crate::judge::{Level, Moment, Timeline};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// Names a live thing. Each kind of handle has numbers of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    layer: Layer,
    kind: Resource,
    address: u64,
}

impl Key {
    pub fn new(layer: Layer, kind: Resource, address: u64) -> Key {
        let is_plain = matches!(kind, Resource::Managed | Resource::Pinned | Resource::Pooled);
        Key { layer, kind: if is_plain { Resource::Device } else { kind }, address }
    }

    pub fn handle(handle: u64) -> Key {
        Key::new(Layer::Driver, Resource::Vmm, handle)
    }
}

struct Live {
    path: usize,
    size: i64,
    born: u64,
    context: u64,
    /// A VMM handle lives as long as a reference or a mapping does. Everything else has one.
    references: u64,
}

/// A new buffer or object.
pub struct Allocation {
    pub sort: Sort,
    pub address: u64,
    pub size: i64,
    pub stack: u32,
    pub context: u64,
    /// The time of its own record, which can be earlier than that of another thread's before it.
    pub born: u64,
}

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    pub sites: Sites,
    /// All that is live by an RMM log, whose sites are only sizes.
    pub in_a_log: Timeline,
    pub segments: Timeline,
    /// The device memory that it has from the driver, segments included.
    pub on_device: i64,
    /// The device memory in its buffers, which is that and what is cut from segments, without the segments.
    pub in_buffers: i64,
    /// How many buffers it has freed that are from before the recording.
    pub unknown_frees: i64,
    pub allocations: u64,
    pub last_peak: Moment,
    /// The frameworks that have told of a buffer.
    pub frameworks: BTreeSet<Layer>,
    /// The layer and the address of each buffer that its latest entry ended.
    pub just_ended: Vec<(Layer, u64)>,

    live: HashMap<Key, Live>,
    /// By their first address, the driver's buffers that are not known to be segments, and where they end.
    unclaimed: BTreeMap<u64, (u64, Key)>,
    /// By their first address, the handles that are mapped.
    mappings: BTreeMap<u64, Key>,
    /// The most that `in_buffers` has been just before a free.
    peak: i64,
    now: Moment,
    first_allocation: Option<u64>,
    last_allocation: Moment,
    exit: Option<Moment>,
    /// Frees count as one unit of work once an allocation has followed them. So cleaning up is next to none.
    frees_counted: u64,
    has_just_freed: bool,
}

impl Process {
    pub fn advance(&mut self, when: When) -> &mut Process {
        self.just_ended.clear();
        self.now = self.now.or_later(Moment { work: when.work + self.frees_counted, time: when.time });
        self
    }

    pub fn exit(&mut self) {
        self.exit.get_or_insert(self.now);
    }

    /// The work that frees have added to that of the kernels.
    pub fn work_of_frees(&self) -> u64 {
        self.frees_counted
    }

    /// `latest` is the time of the last look at a process that has yet to exit.
    pub fn run(&self, latest: u64) -> Run {
        let end = self.exit.unwrap_or(Moment { time: latest.max(self.now.time), ..self.now });
        let last = self.last_allocation;
        Run {
            first_allocation: self.first_allocation.unwrap_or(0),
            last_allocation: last.time,
            end: end.or_later(last),
        }
    }

    pub fn allocate(&mut self, new: Allocation, frames: impl FnOnce() -> Arc<[Frame]>) {
        let Allocation { sort, address, size, stack, context, born } = new;
        let key = Key::new(sort.layer, sort.kind, address);
        // The free of what had this address is still on its way from another thread.
        self.end(key);
        if std::mem::take(&mut self.has_just_freed) {
            self.now.work += 1;
            self.frees_counted += 1;
        }
        if self.exit.is_none() {
            self.last_allocation = self.now;
        }
        if sort.kind.is_memory() {
            self.allocations += 1;
            self.first_allocation.get_or_insert(self.now.time);
        }
        match sort.layer {
            Layer::Driver if matches!(sort.kind, Resource::Device | Resource::Managed) && !sort.is_segment => {
                self.unclaimed.insert(address, (address.saturating_add(size as u64), key));
            }
            Layer::Driver => {}
            // JAX does not say where its arrays are.
            Layer::Jax | Layer::Rmm => drop(self.frameworks.insert(sort.layer)),
            Layer::Torch | Layer::Cupy => {
                self.frameworks.insert(sort.layer);
                self.claim_segments(sort.layer, address, address.saturating_add(size as u64));
            }
        }
        let path = self.sites.path(stack, sort, frames);
        self.sites.paths[path].repeats += u64::from(self.sites.paths[path].has_freed);
        self.count(path, 1, size);
        self.live.insert(key, Live { path, size, born, context, references: 1 });
    }

    /// A driver's buffer that a framework has cut one of its own from is a segment of that framework's cache.
    fn claim_segments(&mut self, layer: Layer, start: u64, end: u64) {
        while let Some((&first, &(_, key))) =
            self.unclaimed.range(..end).next_back().filter(|(_, (last, _))| *last > start)
        {
            self.unclaimed.remove(&first);
            let Some(&Live { path, size, .. }) = self.live.get(&key) else { continue };
            let old = &self.sites.paths[path];
            let (stack, frames) = (old.stack, old.frames.clone());
            let segment =
                self.sites.path(stack, Sort { layer, is_segment: true, ..self.sites.sort_of(path) }, || frames);
            self.sites.disown(path);
            self.count(path, -1, size);
            self.count(segment, 1, size);
            self.live.entry(key).and_modify(|live| live.path = segment);
        }
    }

    fn count(&mut self, path: usize, count: i64, size: i64) {
        let (sort, change) = (self.sites.sort_of(path), Level { count, bytes: count * size });
        if self.sites.change(path, self.now, change) && sort.kind.is_memory() {
            self.last_peak = self.now;
        }
        if sort.kind.is_memory() && (sort.is_segment || sort.layer == Layer::Rmm) {
            let total = if sort.is_segment { &mut self.segments } else { &mut self.in_a_log };
            total.set(self.now, total.level().plus(change));
        }
        if !sort.is_segment && !sort.kind.is_on_host() {
            self.in_buffers = self.in_buffers.saturating_add(change.bytes);
        }
        if (sort.is_segment || sort.layer == Layer::Driver) && !sort.kind.is_on_host() {
            self.on_device = self.on_device.saturating_add(change.bytes);
        }
    }

    /// Drops a reference to what had a key at the time `as_of`.
    pub fn free(&mut self, key: Key, as_of: u64) {
        self.unknown_frees += i64::from(key.kind.is_memory() && !self.live.contains_key(&key));
        let Some(live) = self.live.get_mut(&key).filter(|live| live.born <= as_of) else { return };
        live.references -= 1;
        if live.references == 0 {
            self.end(key);
        }
    }

    fn end(&mut self, key: Key) {
        let Some(Live { path, size, .. }) = self.live.remove(&key) else { return };
        // A new segment counts as a buffer until the first is cut from it, so a peak is not taken as it is reached.
        self.peak = self.peak.max(self.in_buffers);
        if key.layer == Layer::Driver && key.kind == Resource::Device {
            self.unclaimed.remove(&key.address);
        }
        if key.kind.is_memory() {
            self.just_ended.push((key.layer, key.address));
        }
        self.sites.paths[path].has_freed = true;
        self.has_just_freed = true;
        self.count(path, -1, size);
    }

    /// The most that `in_buffers` has been since this was last asked.
    pub fn take_peak(&mut self) -> i64 {
        std::mem::take(&mut self.peak).max(self.in_buffers)
    }

    /// The address and the size of all that is live at a site.
    pub fn live_at(&self, site: usize) -> Vec<(u64, i64)> {
        // A JAX array goes by its id, which is the address of no memory of its size.
        let size = |key: &Key, live: &Live| if key.layer == Layer::Jax { 0 } else { live.size };
        let here = self.live.iter().filter(|(_, live)| self.sites.paths[live.path].site == site);
        here.map(|(key, live)| (key.address, size(key, live))).collect()
    }

    /// The same process, as if the recording began now.
    pub fn afresh(&self) -> Process {
        Process { pid: self.pid, frameworks: self.frameworks.clone(), ..Process::default() }
    }

    pub fn retain(&mut self, key: Key) {
        self.live.entry(key).and_modify(|live| live.references += 1);
    }

    pub fn map(&mut self, address: u64, size: i64, handle: Key) {
        self.retain(handle);
        self.mappings.insert(address, handle);
        self.unclaimed.insert(address, (address.saturating_add(size as u64), handle));
    }

    /// One call can end many mappings.
    pub fn unmap(&mut self, address: u64, size: i64) {
        let end = address.saturating_add(size as u64);
        while let Some((&first, &handle)) = self.mappings.range(address..end).next() {
            self.mappings.remove(&first);
            self.unclaimed.remove(&first);
            self.free(handle, u64::MAX);
        }
    }

    /// Ends all that lived in a context. Pooled and VMM memory outlive it, and so do other contexts.
    pub fn end_context(&mut self, context: u64) {
        let ends = |key: &Key, live: &Live| {
            let kind = self.sites.sort_of(live.path).kind;
            let outlives = matches!(kind, Resource::Pooled | Resource::Vmm | Resource::Pool | Resource::Context);
            key.layer == Layer::Driver && live.context == context && context != 0 && !outlives
        };
        let ended: Vec<Key> = self.live.iter().filter(|(key, live)| ends(key, live)).map(|(key, _)| *key).collect();
        ended.into_iter().for_each(|key| self.end(key));
    }
}
