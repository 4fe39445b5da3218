//! Judges the buffers of a stack: by their ages, and by the floor of their bytes.

use super::ages::{Births, HALF_OF_THE_LATE_OCCASIONS, MANY, horizon};
use super::assessment::BeyondChance;
use super::stack_floor::StackFloor;
use super::{Doubt, Growth, GrowthAssessment, Trend};
use crate::heap::{Level, Lives, Process, Site, StackStats, Survivor, Timestamp};
use crate::trace::{Resource, Role, is_in_a_matmul, is_in_a_pinned_cache, is_in_a_pool_of_events};
use foldhash::HashMap;

/// Frees in the last twentieth of a run are its teardown, and so are those that less work than this follows.
const SOME_WORK: u64 = 8;
/// A pile-up of fewer buffers and nanoseconds than these may be a load, if no work shows otherwise.
const MANY_BUFFERS: usize = 200;
const BRIEF: u64 = 50_000_000;
/// Batches of varying length make cuBLAS load hundreds of its kernels, at first at a steady pace.
const MOST_MATMUL_KERNELS: i64 = 2000;

pub struct ProcessRun<'a> {
    pub process: &'a Process,
    pub end: Timestamp,
    teardown: u64,
    /// By `StackStats`. The survivors are in the order of their births, and include those freed in the teardown.
    pub lives: Vec<Lives>,
    survivors: HashMap<usize, Vec<Survivor>>,
}

impl<'a> ProcessRun<'a> {
    pub fn of(process: &'a Process, latest: u64) -> ProcessRun<'a> {
        let end = process.clock.end(latest);
        let teardown =
            if process.clock.counts_rounds { u64::MAX } else { end.tick.saturating_sub(SOME_WORK.max(end.tick / 20)) };
        let (mut survivors, mut lives) = (process.survivors(), Vec::new());
        for (index, stats) in process.stats.iter().enumerate() {
            let (its_lives, torn_down) = stats.lives(teardown);
            lives.push(its_lives);
            if !torn_down.is_empty() {
                survivors.entry(index).or_default().extend(torn_down);
            }
        }
        for some in survivors.values_mut() {
            some.retain(|it| it.born.time <= end.time);
            some.sort_by_key(|it| (it.born.tick, it.born.time));
        }
        ProcessRun { process, end, teardown, lives, survivors }
    }

    pub fn survivors(&self, index: usize) -> &[Survivor] {
        self.survivors.get(&index).map_or(&[], Vec::as_slice)
    }

    pub fn stack(&self, index: usize) -> GrowthAssessment {
        let stats = &self.process.stats[index];
        if stats.class.is_segment {
            let growth = if self.survivors(index).is_empty() { Growth::Flat } else { Growth::Levelled };
            return GrowthAssessment { growth, ..GrowthAssessment::default() };
        }
        let (lives, survivors) = (self.lives[index], self.survivors(index));
        let mut found = self.by_ages(survivors, lives, Some(stats));
        if let Some(room) = stats.count_at_first_death.filter(|_| lives.count > 0) {
            // Buffers that are cleared at the end leave no survivors, unless they are older than usual.
            let beyond_its_room = (survivors.len() as i64).max(stats.count_after_last_allocation) - room;
            let stays_within = |slack: i64| stats.most.count <= room + slack && beyond_its_room.abs() <= slack;
            // A full cache keeps its favourites for ever.
            if stats.repeats >= MANY as u64 && lives.waves < 2 && stays_within(1) {
                found.growth = found.growth.min(Growth::Levelled);
            } else if lives.waves == 0 && stats.last_record <= self.end.tick / 2 && stays_within(room / 5) {
                // So does a pool whose size wanders. But there, losses can hide behind a load that falls.
                found.growth =
                    if found.growth == Growth::Grows { Growth::CannotTell } else { found.growth.min(Growth::Levelled) };
            }
            found = found.or_worse(self.by_the_floor(
                stats,
                lives.count as i64,
                beyond_its_room,
                stats.stack.call.is_some(),
            ));
        }
        match beyond_chance(stats) {
            Some(beyond) => found.allowing_for_chance(beyond, self.end.tick),
            None => self.unless_it_replaces(found),
        }
    }

    /// The buffers of several stacks, as if they were of one.
    pub fn together(&self, stacks: &[usize]) -> GrowthAssessment {
        let mut survivors: Vec<Survivor> = stacks.iter().flat_map(|index| self.survivors(*index)).copied().collect();
        survivors.sort_by_key(|it| (it.born.tick, it.born.time));
        let longest =
            stacks.iter().map(|index| self.lives[*index]).max_by_key(|lives| lives.longest).unwrap_or_default();
        let found = self.by_ages(&survivors, longest, None);
        let each: Option<Vec<BeyondChance>> = stacks.iter().map(|it| beyond_chance(&self.process.stats[*it])).collect();
        if let Some(beyond) = each.and_then(|each| each.into_iter().max()) {
            return found.allowing_for_chance(beyond, self.end.tick);
        }
        match found.late_occasions {
            ..5 if found.occasions < MANY => GrowthAssessment::default(),
            ..MANY => found.at_most(Growth::CannotTell, Doubt::TooShort),
            _ => self.unless_it_replaces(found),
        }
    }

    /// A buffer that is regrown, or a backlog, can pass from one of a site's callers to another.
    /// Only the floor of them all shows that. What is overdue is left to the judge by ages.
    pub fn by_the_floor_of(&self, site: &Site) -> Option<GrowthAssessment> {
        let repeating = site.stacks.iter().filter(|index| self.process.stats[**index].repeats > 0).count();
        let all = site.as_one.as_deref().filter(|all| repeating > 1 && beyond_chance(all).is_none())?;
        let beyond_its_room = all.count_after_last_allocation - all.count_at_first_death?;
        let is_in_a_call = site.stacks.iter().any(|index| self.process.stats[*index].stack.call.is_some());
        let found = self.by_the_floor(all, all.lives(self.teardown).0.count as i64, beyond_its_room, is_in_a_call);
        let late_and_overdue = |index: &usize| {
            let births = self.end.tick / 4..=horizon(self.lives[*index], self.end.tick);
            self.survivors(*index).iter().filter(|it| births.contains(&it.born.tick)).map(|it| it.size).sum::<i64>()
        };
        let overdue: i64 = site.stacks.iter().map(late_and_overdue).sum();
        // Callers can also have nothing to do with one another, which only rounds that are alike rule out.
        let most = if self.process.clock.counts_rounds { Growth::Grows } else { Growth::CannotTell };
        let is_news = found.growth == Growth::Flat || found.gained.bytes > 2 * overdue;
        is_news.then(|| self.unless_it_replaces(found).at_most(most, Doubt::TooShort))
    }

    /// `stats` is their stack, if they have one.
    fn by_ages(&self, survivors: &[Survivor], lives: Lives, stats: Option<&StackStats>) -> GrowthAssessment {
        let (end, horizon) = (self.end.tick, horizon(lives, self.end.tick));
        let overdue = &survivors[..survivors.partition_point(|it| it.born.tick <= horizon)];
        let is_open = horizon < end / 2;
        let ticks = |some: &[Survivor]| Births::new(some.iter().map(|it| it.born.tick).collect(), horizon, end);
        let steps = self.one_for_each_call(overdue, stats);
        let Some(births) = ticks(&steps) else { return GrowthAssessment { is_open, ..GrowthAssessment::default() } };
        let is_a_phase = stats.is_some() && births.last > births.first && self.is_a_phase(births.first, births.last);
        let failure = self.process.failures.ticks.iter().find(|tick| **tick >= births.last);
        // Where buffers come and go, two occasions are the first results and the last.
        let is_a_result = lives.count >= MANY as u64 && births.occasions() <= 2;
        let growth = if is_a_result { Growth::Levelled } else { births.growth(is_a_phase) };
        let (byte_rate, count_rate) = self.rates(overdue);
        let found = GrowthAssessment {
            growth,
            doubt: Doubt::TooShort,
            byte_rate,
            count_rate,
            gained: overdue.iter().map(|it| Level::one(it.size)).sum(),
            last_rise: births.last,
            is_open: growth != Growth::Grows && (is_open || !births.are_over()),
            if_large: match failure {
                _ if self.process.clock.counts_rounds => Growth::Flat,
                Some(tick) if births.lasted_until(*tick) => Growth::Grows,
                _ if births.is_a_pile_up(is_a_phase) => Growth::CannotTell,
                _ => Growth::Flat,
            },
            occasions: births.occasions(),
            late_occasions: births.late_occasions(),
        };
        if stats.is_some_and(|stats| matches!(stats.stack.role, Some(Role::Parameters | Role::OptimizerState))) {
            return found;
        }
        // With no tensor made between them, many calls look like one.
        let is_one_call =
            steps.len() < overdue.len() && ticks(overdue).is_some_and(|all| all.growth(false) == Growth::Grows);
        let in_one_call = GrowthAssessment { growth: Growth::CannotTell, doubt: Doubt::OneCall, ..found };
        let found = if is_one_call && stats.is_some() { found.or_worse(in_one_call) } else { found };
        if self.process.clock.counts_rounds { found } else { self.by_time(found, &steps) }
    }

    /// The layers of one call are no steps of the program.
    fn one_for_each_call(&self, overdue: &[Survivor], stats: Option<&StackStats>) -> Vec<Survivor> {
        let most_layers =
            stats.filter(|it| it.stack.role == Some(Role::Activations)).map(|it| 2 * it.live_before_its_calls);
        let is_a_loop = |call: &[Survivor]| {
            self.process.clock.counts_rounds || most_layers.is_some_and(|most| call.len() as i64 > most)
        };
        let calls = overdue.chunk_by(|one, other| one.call == other.call);
        calls.flat_map(|call| if is_a_loop(call) { call } else { &call[..1] }).copied().collect()
    }

    /// Seconds count where work says nothing: for buffers that no work has followed, and for a load before a long wait.
    fn by_time(&self, found: GrowthAssessment, overdue: &[Survivor]) -> GrowthAssessment {
        let start = self.process.clock.first_allocation.unwrap_or(0);
        let (end, times) = (self.end.time - start, overdue.iter().map(|it| it.born.time.saturating_sub(start)));
        let Some(births) = Births::new(times.collect(), end, end) else { return found };
        let is_brief = births.last - births.first < BRIEF && overdue.len() < MANY_BUFFERS;
        let with_no_work_since = overdue.iter().filter(|it| it.born.tick + SOME_WORK > self.end.tick).count();
        let by_time =
            GrowthAssessment { growth: births.growth(false), late_occasions: births.late_occasions(), ..found };
        match (with_no_work_since > MANY || self.end.tick < SOME_WORK, is_brief) {
            (_, true) if end - births.last > 10 * BRIEF && self.end.tick >= SOME_WORK => {
                found.at_most(Growth::CannotTell, Doubt::TooShort)
            }
            (true, _) if self.end.tick < SOME_WORK && overdue.len() < 5 => {
                found.at_most(Growth::Levelled, Doubt::TooShort)
            }
            (true, true) => found.or_worse(by_time.at_most(Growth::CannotTell, Doubt::TooShort)),
            (true, false) => found.or_worse(by_time),
            (false, _) => found,
        }
    }

    /// From one birth to another, once the first quarter of them is over.
    fn rates(&self, overdue: &[Survivor]) -> (f64, f64) {
        let position = |it: &Survivor| {
            if self.process.clock.counts_rounds { it.born.tick as f64 } else { it.born.time as f64 / 1e9 }
        };
        let (first, last) = (position(&overdue[overdue.len() / 4]), position(&overdue[overdue.len() - 1]));
        let since: Level = overdue.iter().filter(|it| position(it) > first).map(|it| Level::one(it.size)).sum();
        let rate = |gain: i64| if last > first { gain as f64 / (last - first) } else { 0.0 };
        (rate(since.bytes), rate(since.count))
    }

    /// Whether the stacks that were busy all through some ticks were busy at no other time.
    fn is_a_phase(&self, first: u64, last: u64) -> bool {
        let repeating = self.process.stats.iter().filter(|stats| stats.repeats > 0 && stats.class.is_own_buffer());
        let busy_elsewhere = repeating.filter_map(|stats| {
            let activity = stats.activity.reaching(self.process.clock.now.tick);
            let (from, to) = (activity.epoch_of(first), activity.epoch_of(last));
            let busy = |epochs: std::ops::Range<u32>| epochs.filter(|epoch| activity.is_busy_in(*epoch)).count() as u32;
            (2 * busy(from..to + 1) > to + 1 - from).then(|| busy(0..from) + busy(to + 1..128) > 2 + (to - from) / 4)
        });
        busy_elsewhere.reduce(|one, other| one || other) == Some(false)
    }

    fn by_the_floor(
        &self,
        stats: &StackStats,
        freed: i64,
        beyond_its_room: i64,
        is_in_a_call: bool,
    ) -> GrowthAssessment {
        let floor = stats.floor(self.teardown, self.end.tick);
        let trend = Trend::of(&floor);
        let (level, end) = (floor.value_at(self.end.tick), self.end.tick);
        let turnover = if self.process.clock.counts_rounds { 0 } else { 2 * stats.most.count as u64 };
        let growth = StackFloor { stats, trend: &trend, level, end, turnover, freed, beyond_its_room }.growth();
        if growth == Growth::Flat {
            return GrowthAssessment::default();
        }
        let seconds = (self.end.time - self.process.clock.first_allocation.unwrap_or(0)).max(1) as f64 / 1e9;
        let rate =
            if self.process.clock.counts_rounds { trend.rate } else { trend.rate * self.end.tick as f64 / seconds };
        let (byte_rate, count_rate) = if stats.class.kind.is_memory() { (rate, 0.0) } else { (0.0, rate) };
        let found = GrowthAssessment {
            growth,
            byte_rate,
            count_rate,
            gained: Level { count: 0, bytes: trend.late_gain },
            last_rise: trend.last_rise(),
            is_open: growth != Growth::Grows,
            late_occasions: trend.late_rises,
            ..Default::default()
        };
        if self.process.clock.counts_rounds {
            found
        } else if is_in_a_call && stats.most.count > 2 {
            found.at_most(Growth::CannotTell, Doubt::OneCall)
        } else if stats.has_been_empty() {
            // It may be a temporary, in a sweep over sizes.
            found.at_most(Growth::CannotTell, Doubt::TooShort)
        } else {
            found
        }
    }

    /// New buffers may only be taking the place of old ones. That shows once the old ones are all gone.
    fn unless_it_replaces(&self, found: GrowthAssessment) -> GrowthAssessment {
        let replaced = |tick: u64| self.process.replaced.value_at(tick);
        let lately = replaced(self.end.tick) - replaced(self.end.tick / 2);
        if lately > 0 && 4 * lately >= found.gained.count {
            found.at_most(Growth::CannotTell, Doubt::Replacing)
        } else {
            found
        }
    }
}

/// Libraries load modules and keep events as they need them, and caches take more whenever more is in flight.
fn beyond_chance(stats: &StackStats) -> Option<BeyondChance> {
    let (frames, usual) = (&stats.stack.frames, BeyondChance { late_occasions: MANY, count: 0 });
    match stats.class.kind {
        // A pool of events rises each time that the GPU falls further behind than ever, as it does beside a neighbour.
        Resource::Event if is_in_a_pool_of_events(frames) => {
            Some(BeyondChance { late_occasions: HALF_OF_THE_LATE_OCCASIONS, ..usual })
        }
        Resource::Module if is_in_a_matmul(frames) => Some(BeyondChance { count: MOST_MATMUL_KERNELS, ..usual }),
        Resource::Module | Resource::Event => Some(usual),
        _ => (stats.class.is_segment || is_in_a_pinned_cache(frames).is_some()).then_some(usual),
    }
}
