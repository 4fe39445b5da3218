//! What the buffers of one stack have done: how long they live, when the stack is busy, and the floor of their bytes.

use super::clock::Clock;
use super::gauge::Gauge;
use super::stacks::KnownStack;
use super::{AllocationClass, Level, Memory, Timestamp};
use crate::model::Floor;
use std::sync::Arc;

/// A wave is at least this many buffers that are freed together, and at least half of those that were live.
const SMALLEST_WAVE: i64 = 8;
/// A list has left its beginnings behind once it is this many times as long.
const FAR_LONGER: i64 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Survivor {
    pub born: Timestamp,
    pub size: i64,
    /// Buffers of one call of a module, of `backward`, of `step` or of a constructor have the same number.
    pub call: u64,
}

/// What is known from the buffers that have come back.
#[derive(Clone, Copy, Default)]
pub struct Lives {
    pub count: u64,
    pub longest: u64,
    /// The latest birth among them, and among those of the last wave.
    pub youngest: u64,
    pub youngest_in_a_wave: u64,
    pub waves: u64,
}

impl Lives {
    fn add(&mut self, born: u64, died: u64) {
        self.count += 1;
        self.longest = self.longest.max(died - born);
        self.youngest = self.youngest.max(born);
    }
}

/// A bit for each of up to 128 equal epochs, which says whether the stack allocated then.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    epochs: u128,
    /// An epoch is two to this power long.
    doublings: u32,
}

impl Activity {
    /// The same with epochs so long that they reach a tick.
    pub fn reaching(mut self, tick: u64) -> Activity {
        while tick >> self.doublings >= 128 {
            let merged = (0..64).map(|pair| u128::from(self.epochs >> (2 * pair) & 3 != 0) << pair);
            (self.epochs, self.doublings) = (merged.sum(), self.doublings + 1);
        }
        self
    }

    pub fn epoch_of(self, tick: u64) -> u32 {
        (tick >> self.doublings) as u32
    }

    pub fn is_busy_in(self, epoch: u32) -> bool {
        self.epochs >> epoch & 1 == 1
    }
}

#[derive(Clone, Default)]
pub struct StackStats {
    pub stack: Arc<KnownStack>,
    pub class: AllocationClass,
    pub memory: Memory,
    /// The index of its site.
    pub site: usize,
    /// It has a mark for each `Moment`.
    pub(super) level: Gauge<3>,
    /// The level before the first round.
    pub baseline: Level,
    pub most: Level,
    /// How many it has allocated after it had freed one.
    pub repeats: u64,
    pub activity: Activity,
    /// The most that it had had when it last had nothing for a moment, between a free and the next allocation.
    most_before_it_was_empty: i64,
    /// The most tensors that were live when one of its calls began. A model has more of those than layers.
    pub live_before_its_calls: i64,
    /// How many were live when the first came back. For a cache, that is its room.
    pub count_at_first_death: Option<i64>,
    lives: Lives,
    /// Those that have been freed at a record age since its last allocation, with their deaths. That may be the
    /// program's teardown, which shows nothing.
    lately_freed: Vec<(Survivor, u64)>,
    /// How many were live just after its last birth, and the tick of that.
    pub count_after_last_allocation: i64,
    pub last_birth: u64,
    /// What it held during the first work after its last birth, and the tick of that birth.
    pub at_work: (Level, u64),
    /// When more were last live than ever before.
    pub last_record: u64,
    floor: Floor,
    /// The ticks and the amounts that the floor is to take in since its last birth. Those may be of a teardown too.
    since_its_last_birth: Vec<(u64, i64)>,
    /// The tick and the work of its last change, and whether that was an allocation.
    last_change: (u64, u64, bool),
}

impl StackStats {
    pub(super) fn new(stack: Arc<KnownStack>, class: AllocationClass, memory: Memory, site: usize) -> StackStats {
        StackStats { stack, class, memory, site, ..StackStats::default() }
    }

    pub fn level(&self) -> Level {
        self.level.now
    }

    /// Whether it has had nothing for a moment, other than as the first entries of a list that is far longer now.
    pub fn has_been_empty(&self) -> bool {
        self.most_before_it_was_empty * FAR_LONGER > self.most.count
    }

    pub fn has_had_waves(&self) -> bool {
        self.lives.waves > 0
    }

    /// Comes before the level changes. Says whether more will be live than ever before.
    pub(super) fn note_a_birth(&mut self, size: i64, clock: &Clock) -> bool {
        let level = self.level();
        if !self.follow_the_floor(clock, true) && level.count == 0 && self.most.count > 0 {
            self.most_before_it_was_empty = self.most.count;
        }
        std::mem::take(&mut self.lately_freed).into_iter().for_each(|(it, died)| self.lives.add(it.born.tick, died));
        if self.count_after_last_allocation - level.count >= SMALLEST_WAVE.max(level.count) {
            (self.lives.waves, self.lives.youngest_in_a_wave) = (self.lives.waves + 1, self.lives.youngest);
        }
        (self.count_after_last_allocation, self.last_birth) = (level.count + 1, clock.now.tick);
        self.repeats += u64::from(self.lives.count > 0);
        self.activity = self.activity.reaching(clock.now.tick);
        self.activity.epochs |= 1 << self.activity.epoch_of(clock.now.tick);
        let is_a_record = level.count >= self.most.count;
        self.last_record = if is_a_record { clock.now.tick } else { self.last_record };
        self.most =
            Level { count: self.most.count.max(level.count + 1), bytes: self.most.bytes.max(level.bytes + size) };
        is_a_record
    }

    /// Comes before the level changes. The life of a buffer from before the trace is not known.
    pub(super) fn note_a_death(&mut self, buffer: Option<Survivor>, clock: &Clock) {
        self.follow_the_floor(clock, false);
        let Some(buffer) = buffer else { return };
        self.count_at_first_death.get_or_insert(self.level.now.count);
        if self.lives.count > 0 && clock.now.tick - buffer.born.tick <= self.lives.longest {
            self.lives.add(buffer.born.tick, clock.now.tick);
        } else {
            self.lately_freed.push((buffer, clock.now.tick));
        }
    }

    /// The floor takes in a level that has lasted, or a peak. So it does not see a buffer being replaced.
    /// Says whether the level has lasted.
    fn follow_the_floor(&mut self, clock: &Clock, is_a_birth: bool) -> bool {
        let (tick, work, was_a_birth) = self.last_change;
        let has_lasted = clock.work > work || clock.now.tick > tick + 1;
        if self.most.count > 0 && (has_lasted || (was_a_birth && !is_a_birth)) {
            self.since_its_last_birth.push((tick, self.amount()));
        }
        if has_lasted && (self.at_work.1 != self.last_birth || self.at_work.0.count == 0) {
            self.at_work = (self.level(), self.last_birth);
        }
        if is_a_birth {
            self.since_its_last_birth.drain(..).for_each(|(tick, amount)| self.floor.push(tick, amount));
        }
        self.last_change = (clock.now.tick, clock.work, is_a_birth);
        has_lasted
    }

    fn amount(&self) -> i64 {
        if self.class.kind.is_memory() { self.level().bytes } else { self.level().count }
    }

    /// Its latest buffer has turned out to be a segment, and no longer counts here.
    pub(super) fn forget(&mut self) {
        (self.most, self.count_after_last_allocation) = (self.level(), self.level().count);
    }

    pub(super) fn begin_rounds(&mut self) {
        let fresh = StackStats::new(self.stack.clone(), self.class, self.memory, self.site);
        *self = StackStats { level: self.level, baseline: self.level(), most: self.level(), ..fresh };
    }

    /// The lives of those that came back before the teardown, and those that were only freed in it.
    pub fn lives(&self, teardown: u64) -> (Lives, Vec<Survivor>) {
        let (mut lives, mut survivors) = (self.lives, Vec::new());
        for (buffer, died) in &self.lately_freed {
            if *died < teardown { lives.add(buffer.born.tick, *died) } else { survivors.push(*buffer) }
        }
        (lives, survivors)
    }

    /// The floor of its bytes, or of its count if it has objects, up to `end`. Frees after `teardown` do not count.
    pub fn floor(&self, teardown: u64, end: u64) -> Floor {
        let (mut floor, (tick, ..)) = (self.floor.clone(), self.last_change);
        let latest = self.since_its_last_birth.iter().copied().chain([(tick, self.amount())]);
        latest.filter(|(tick, _)| *tick <= teardown).for_each(|(tick, amount)| floor.push(tick, amount));
        // What its last birth has added may have been about to come back.
        floor.until(teardown.max(self.last_birth.saturating_sub(1)).min(end))
    }
}
