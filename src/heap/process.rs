//! What one process holds, and how each entry changes that.

use super::caches::Spans;
use super::clock::Clock;
use super::failures::Failures;
use super::gauge::Gauge;
use super::holders::Searches;
use super::live_buffer::{HandleKey, LiveBuffer};
use super::stacks::KnownStack;
use super::{AllocationClass, Level, Memory, MemoryState, StackStats, Survivor, Timestamp};
use crate::model::Floor;
use crate::trace::{Allocation, Caller, Frame, Layer, Moment, Resource, When, blamed};
use crate::units::{KIB, MIB};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Frees are no teardown if the process lives on for this many nanoseconds.
const LONGEST_TEARDOWN: u64 = 500_000_000;
/// What PyTorch gives cuBLAS since Hopper and before, and what it gives cuBLASLt.
const WORKSPACE_SIZES: [i64; 3] = [32 * MIB, 8 * MIB + 128 * KIB, MIB];

/// A line at which a process allocates one class of thing in one memory.
#[derive(Default)]
pub struct Site {
    pub class: AllocationClass,
    pub memory: Memory,
    /// The indexes of the `StackStats` that lead to it.
    pub stacks: Vec<usize>,
    /// Those as if they were one, once there are several.
    pub as_one: Option<Box<StackStats>>,
    /// Its mark is the peak of the chart's column.
    pub(super) level: Gauge<1>,
    pub most: Level,
}

/// A call that makes one step's tensors: what stands for its frames, its number, and how many tensors were live.
type RunningCall = (Option<u64>, u64, i64);

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    pub command: String,
    pub clock: Clock,
    pub devices: BTreeMap<Memory, MemoryState>,
    pub stats: Vec<StackStats>,
    pub sites: Vec<Site>,
    pub failures: Failures,
    pub allocations: u64,
    /// When a stack last held more buffers than ever before.
    pub last_record: Timestamp,
    /// The frameworks that have told of a buffer.
    pub frameworks: BTreeSet<Layer>,
    pub has_python: bool,
    /// How many buffers from before the trace or the first round have been freed.
    pub replaced: Floor,
    /// What its latest entry ended: the class, the memory and the address. That of a context can end many.
    pub just_ended: Vec<(AllocationClass, Memory, u64)>,
    /// The most that has been live since this was last set to 0, on all GPUs.
    pub recent_peak: i64,

    pub(super) live: HashMap<HandleKey, LiveBuffer>,
    pub(super) spans: Spans,
    pub(super) searches: Searches,
    deferred: HashMap<HandleKey, (Memory, i64)>,
    pools: HashMap<u64, i64>,
    stats_by_stack: HashMap<(u32, AllocationClass, Memory), usize>,
    site_by_place: HashMap<(Option<Frame>, AllocationClass, Memory), usize>,
    /// By thread.
    calls: HashMap<u64, RunningCall>,
    calls_begun: u64,
    awaits_a_workspace: bool,
    /// The work at the last free and its time, unless a request has followed.
    pub(super) last_free: Option<(u64, u64)>,
}

impl Process {
    pub(super) fn advance(&mut self, when: When) -> &mut Process {
        self.just_ended.clear();
        self.clock.advance(when);
        self
    }

    pub(super) fn device(&mut self, memory: Memory) -> &mut MemoryState {
        self.devices.entry(memory).or_default()
    }

    pub(super) fn allocate(&mut self, new: &Allocation, stack: &Arc<KnownStack>) {
        let (key, memory) = (HandleKey::new(new.layer, new.kind, new.address), Memory::of(new));
        let replaces_an_array = new.layer == Layer::Jax && self.live.contains_key(&key);
        // The free of what had this address is still on its way from another thread.
        self.end(key);
        if replaces_an_array {
            self.clock.note_a_replaced_array();
        }
        self.clock.note_an_allocation();
        self.last_free = None;
        self.has_python |= stack.has_python;
        self.allocations += u64::from(new.kind.is_memory());
        if new.layer != Layer::Driver {
            self.frameworks.insert(new.layer);
        } else if new.kind.is_memory() && stack.caller.is_some() {
            self.failures.retried = None;
        }
        self.use_segments(key, new.size, 1);

        let class = self.class_of(new, stack);
        let (call, live_before) = self.call_of(new, stack);
        let life = Survivor { born: self.clock.now, size: new.size, call };
        let stats = self.stats_for(stack, class, memory);
        self.stats[stats].live_before_its_calls = self.stats[stats].live_before_its_calls.max(live_before);
        if let Some(all) = &mut self.sites[self.stats[stats].site].as_one {
            all.note_a_birth(new.size, &self.clock);
        }
        // JAX is only asked now and then, so a temporary can be seen first long after it was first made.
        if self.stats[stats].note_a_birth(new.size, &self.clock) && class.is_own_buffer() && class.layer != Layer::Jax {
            self.last_record = self.clock.now;
        }
        let Allocation { context, in_graph, from_before, .. } = *new;
        let buffer =
            LiveBuffer { stats, life, recorded_at: new.when.time, context, references: 1, in_graph, from_before };
        self.count(key, &buffer, 1);
        self.live.insert(key, buffer);
        if new.layer == Layer::Driver && matches!(new.kind, Resource::Device | Resource::Managed | Resource::Pooled) {
            self.add_span(new.address, new.size, key);
        }
    }

    /// A cache that has never told of a buffer may be switched off, so its first segment is known only by its use.
    /// JAX does not say where its arrays are, so its segments are always known by who asks for them.
    fn class_of(&mut self, new: &Allocation, stack: &KnownStack) -> AllocationClass {
        let can_be_a_segment = new.layer == Layer::Driver && new.kind.is_memory() && Memory::of(new).is_a_gpu();
        let segment_of = new.segment_of.or(match stack.caller {
            Some(Caller::Cache(layer)) if can_be_a_segment && !new.kind.is_imported() => {
                let is_known = self.frameworks.contains(&layer) && new.kind != Resource::Pooled;
                (layer == Layer::Jax || is_known).then_some(layer)
            }
            _ => None,
        });
        // A tensor has only Python's frames, so the call to the driver just before it has to say that it is a workspace.
        let is_a_tensor = new.layer == Layer::Torch;
        let is_workspace = is_a_tensor && self.awaits_a_workspace && WORKSPACE_SIZES.contains(&new.size);
        self.awaits_a_workspace = is_workspace || stack.sets_up_cublas || (self.awaits_a_workspace && !is_a_tensor);
        let (layer, is_segment) = (segment_of.unwrap_or(new.layer), segment_of.is_some());
        AllocationClass { layer, kind: new.kind, is_segment, is_workspace }
    }

    /// A call lasts until its thread allocates a tensor outside it. Returns its number, and what was live before it.
    fn call_of(&mut self, new: &Allocation, stack: &KnownStack) -> (u64, i64) {
        self.calls_begun += 1;
        let fresh = (stack.call, self.calls_begun, self.live.len() as i64);
        if new.layer != Layer::Torch {
            return (fresh.1, 0);
        }
        let running = self.calls.entry(stack.thread).or_insert(fresh);
        if stack.call.is_none() || running.0 != stack.call {
            *running = fresh;
        }
        (running.1, running.2)
    }

    pub(super) fn stats_for(&mut self, stack: &Arc<KnownStack>, class: AllocationClass, memory: Memory) -> usize {
        *self.stats_by_stack.entry((stack.number, class, memory)).or_insert_with(|| {
            let frame = blamed(&stack.frames).map(|position| Frame::clone(&stack.frames[position]));
            // One line can be in several functions: those of a template, or a comprehension's and its owner's.
            let place = frame.map(|frame| if frame.line.is_some() { Frame { function: None, ..frame } } else { frame });
            let site = *self.site_by_place.entry((place, class, memory)).or_insert_with(|| {
                self.sites.push(Site { class, memory, ..Site::default() });
                self.sites.len() - 1
            });
            if let ([only], false) = (&self.sites[site].stacks[..], class.is_segment) {
                self.sites[site].as_one = Some(self.stats[*only].clone().into());
            }
            self.sites[site].stacks.push(self.stats.len());
            self.stats.push(StackStats::new(stack.clone(), class, memory, site));
            self.stats.len() - 1
        })
    }

    /// Adds a buffer to all the figures that have it, or with a sign of -1 takes it away.
    pub(super) fn count(&mut self, key: HandleKey, buffer: &LiveBuffer, sign: i64) {
        let StackStats { class, memory, site, .. } = self.stats[buffer.stats];
        let (change, time) = (Level { count: sign, bytes: sign * buffer.life.size }, self.clock.now.time);
        self.turn_the_column(memory);
        let device = self.devices.entry(memory).or_default();
        self.stats[buffer.stats].level.change(device.mark_numbers(), change);
        let site = &mut self.sites[site];
        site.as_one.iter_mut().for_each(|all| all.level.change(device.mark_numbers(), change));
        site.level.change([device.column_peak.number], change);
        site.most = if site.level.now.bytes > site.most.bytes { site.level.now } else { site.most };

        let totals = &mut device.totals;
        totals.live += if class.is_own_buffer() { change.bytes } else { 0 };
        let cache = &mut totals.caches[class.layer as usize];
        if class.is_segment {
            (cache.reserved, cache.has_had_segments) = (cache.reserved + change.bytes, true);
        } else if key.layer != Layer::Driver {
            cache.buffers += change.bytes;
        }
        let nvml_counts_it = key.layer == Layer::Driver && class.kind != Resource::Managed && !class.kind.is_imported();
        if nvml_counts_it && change.bytes != 0 {
            totals.taken_from_the_driver += change.bytes;
            totals.pool_used += if class.kind == Resource::Pooled && !buffer.in_graph { change.bytes } else { 0 };
            device.note_a_change_of_the_drivers(time);
        }
    }

    /// Drops a reference to what had a key at the time `as_of`.
    pub(super) fn free(&mut self, key: HandleKey, as_of: u64) {
        if let Some((memory, size)) = self.deferred.remove(&key) {
            return self.count_deferred(memory, -size);
        }
        match self.live.get_mut(&key) {
            None if key.kind.is_memory() => self.note_a_replacement(),
            Some(buffer) if buffer.recorded_at <= as_of && buffer.references > 1 => buffer.references -= 1,
            Some(buffer) if buffer.recorded_at <= as_of => self.end(key),
            _ => {}
        }
    }

    fn note_a_replacement(&mut self) {
        let so_far = self.replaced.value_at(u64::MAX);
        self.replaced.push(self.clock.now.tick, so_far);
        self.replaced.push(self.clock.now.tick, so_far + 1);
    }

    pub(super) fn defer(&mut self, key: HandleKey) {
        let Some(buffer) = self.live.get(&key) else { return };
        let (memory, size) = (self.stats[buffer.stats].memory, buffer.life.size);
        let least_known = self.device(memory).least_known;
        self.end(key);
        self.device(memory).least_known = least_known;
        self.deferred.insert(key, (memory, size));
        self.count_deferred(memory, size);
    }

    fn count_deferred(&mut self, memory: Memory, bytes: i64) {
        self.turn_the_column(memory);
        let time = self.clock.now.time;
        let device = self.device(memory);
        device.totals.deferred += bytes;
        device.totals.taken_from_the_driver += bytes;
        device.note_a_change_of_the_drivers(time);
    }

    pub(super) fn end(&mut self, key: HandleKey) {
        let Some(buffer) = self.live.remove(&key) else { return };
        let StackStats { class, memory, site, .. } = self.stats[buffer.stats];
        let time = self.clock.now.time;
        self.turn_the_column(memory);
        self.device(memory).note_any_peak(time);
        self.recent_peak = self.recent_peak.max(self.live_on_gpus());
        self.note_any_end_of_the_work();
        self.clock.note_a_free();
        if buffer.from_before && class.is_own_buffer() {
            self.note_a_replacement();
        }
        for stats in [&mut self.stats[buffer.stats]].into_iter().chain(self.sites[site].as_one.as_deref_mut()) {
            stats.note_a_death((!buffer.from_before).then_some(buffer.life), &self.clock);
        }
        self.use_segments(key, buffer.life.size, -1);
        if key.layer == Layer::Driver && key.kind == Resource::Device {
            self.remove_span(key.address);
        }
        self.count(key, &buffer, -1);
        self.just_ended.push((class, memory, key.address));
    }

    /// Python says when its main module has finished. In any other program, each free that follows some work may
    /// be the first of the teardown.
    fn note_any_end_of_the_work(&mut self) {
        let (work, time) = (self.clock.work, self.clock.now.time);
        let follows_work = self.last_free.replace((work, time)).is_none_or(|(before, _)| work > before);
        if follows_work && !self.has_python && self.clock.exit.is_none() {
            self.devices.values_mut().for_each(|device| device.set_mark(Moment::End, time));
        }
    }

    pub(super) fn exit(&mut self) {
        if self.clock.exit.is_some() {
            return;
        }
        // Nothing has followed, so the cache gave up.
        if let Some(failure) = self.failures.retried.take() {
            self.fail_for_good(failure);
        }
        let Timestamp { time, .. } = *self.clock.exit.insert(self.clock.now);
        let is_a_teardown =
            |(work, freed_at): (u64, u64)| work == self.clock.work && time - freed_at < LONGEST_TEARDOWN;
        if self.has_python || !self.last_free.is_some_and(is_a_teardown) {
            self.devices.values_mut().for_each(|device| device.set_mark(Moment::End, time));
        }
    }

    pub(super) fn retain(&mut self, key: HandleKey) {
        self.live.entry(key).and_modify(|buffer| buffer.references = buffer.references.saturating_add(1));
    }

    /// Ends all that lived in a context. Pooled and VMM memory outlive it, and so do other contexts.
    pub(super) fn end_context(&mut self, context: u64) {
        let ends = |key: &HandleKey, buffer: &LiveBuffer| {
            let kind = self.stats[buffer.stats].class.kind;
            let outlives =
                key.kind == Resource::Vmm || matches!(kind, Resource::Pooled | Resource::Pool | Resource::Context);
            key.layer == Layer::Driver && buffer.context == context && context != 0 && !outlives
        };
        let mut ended: Vec<HandleKey> =
            self.live.iter().filter(|(key, buffer)| ends(key, buffer)).map(|(key, _)| *key).collect();
        ended.sort_by_key(|key| key.address);
        ended.into_iter().for_each(|key| self.end(key));
    }

    pub(super) fn resize_pool(&mut self, gpu: u32, pool: u64, reserved: i64) {
        let (change, time) = (reserved - self.pools.insert(pool, reserved).unwrap_or(0), self.clock.now.time);
        self.turn_the_column(Memory::Gpu(gpu));
        let device = self.device(Memory::Gpu(gpu));
        device.totals.pool_reserved += change;
        device.note_a_change_of_the_drivers(time);
    }

    /// The same process, as if the trace began now.
    pub(super) fn afresh(&self) -> Process {
        Process { pid: self.pid, frameworks: self.frameworks.clone(), ..Process::default() }
    }

    pub(super) fn begin_rounds(&mut self) {
        self.clock.begin_round(1);
        self.replaced = Floor::default();
        let of_sites = self.sites.iter_mut().filter_map(|site| site.as_one.as_deref_mut());
        self.stats.iter_mut().chain(of_sites).for_each(StackStats::begin_rounds);
        self.live.values_mut().for_each(|buffer| buffer.from_before = true);
    }

    /// Takes the driver's figure for a process that is still. It says nothing of one that uses several GPUs.
    pub fn note_the_usage(&mut self, usage: Option<i64>) {
        let rest = usage.map(|usage| usage - self.taken_from_the_driver()).filter(|rest| *rest > 0);
        let mut gpus = self.devices.iter_mut().filter(|(memory, device)| memory.is_a_gpu() && device.is_used());
        if let (Some(rest), Some((_, device)), None) = (rest, gpus.next(), gpus.next()) {
            device.set_context(rest);
        }
    }

    /// Returns the round's number.
    pub(super) fn end_a_round(&mut self, usage: Option<i64>) -> u64 {
        self.note_the_usage(usage);
        self.clock.begin_round(self.clock.work + 1);
        self.clock.work - 1
    }

    fn gpus(&self) -> impl Iterator<Item = &MemoryState> {
        self.devices.iter().filter(|(memory, _)| memory.is_a_gpu()).map(|(_, device)| device)
    }

    pub fn live_on_gpus(&self) -> i64 {
        self.gpus().map(|device| device.totals.live).sum()
    }

    pub fn taken_from_the_driver(&self) -> i64 {
        self.gpus().map(|device| device.totals.known()).sum()
    }

    /// The least that it has had from the driver since this was last asked.
    pub(super) fn least_from_the_driver(&mut self) -> i64 {
        let gpus = self.devices.iter_mut().filter(|(memory, _)| memory.is_a_gpu());
        gpus.map(|(_, device)| std::mem::replace(&mut device.least_known, device.totals.known())).sum()
    }

    /// By `StackStats`, the live buffers that were born in the run.
    pub fn survivors(&self) -> HashMap<usize, Vec<Survivor>> {
        let mut survivors = HashMap::<usize, Vec<Survivor>>::default();
        let born = self.live.values().filter(|buffer| !buffer.from_before);
        born.for_each(|buffer| survivors.entry(buffer.stats).or_default().push(buffer.life));
        survivors
    }

    /// What a stack held at a mark, or with none what it holds now.
    pub fn level_at(&self, stats: &StackStats, mark: Option<Moment>) -> Level {
        let at = |moment: Moment| stats.level.at(moment as usize, self.devices[&stats.memory].mark(moment).number);
        mark.map_or(stats.level(), at)
    }
}
