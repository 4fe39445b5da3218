//! What a program held as it ran, in bounded memory, made into series for the judge of growth.
//!
//! A program has no rounds, so two clocks stand in for them. Work counts its kernels, results and frees: by that
//! clock loading a model takes no time, and neither does waiting for a request. Time is for programs that do
//! nothing but allocate.

use super::doubts::{
    has_given_back_its_late_rises, has_left_some_in_few_waves, has_stopped_too_lately, is_too_slow_for_a_wave,
    late_rises, waves_may_hide_the_next_rise,
};
use super::{Growth, Series, Trend};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// With more stretches than this, neighbours are merged.
const MOST_STRETCHES: usize = 512;
/// Sizes that vary at random raise the floor a few times by chance, and almost never this often.
pub const MANY_RISES: usize = 8;
/// This much work with no rise shows that the program went on without one.
const SOME_WORK: u64 = 8;
/// A rise with no work in it may be a load, unless it lasts this long or has this many buffers.
const LONG_RISE: Duration = Duration::from_millis(50);
const MANY_BUFFERS: i64 = 200;
/// A brief rise may be a load too if it is followed by this long a wait, which may be for one long kernel.
const LONG_WAIT: Duration = Duration::from_millis(500);

/// A point in a program's run, by both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub work: u64,
    /// In nanoseconds.
    pub time: u64,
}

impl Moment {
    pub fn or_later(self, other: Moment) -> Moment {
        Moment { work: self.work.max(other.work), time: self.time.max(other.time) }
    }
}

/// How much is held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    pub count: i64,
    pub bytes: i64,
}

impl Level {
    pub fn plus(self, change: Level) -> Level {
        self.combine(change, i64::saturating_add)
    }

    pub fn minus(self, other: Level) -> Level {
        self.combine(other, i64::saturating_sub)
    }

    fn combine(self, other: Level, with: fn(i64, i64) -> i64) -> Level {
        Level { count: with(self.count, other.count), bytes: with(self.bytes, other.bytes) }
    }
}

/// What a timeline shows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Course {
    pub growth: Growth,
    /// How often the floor rose once the first quarter was over.
    pub late_rises: usize,
    /// Whether the floor of the count has risen, and not only that of the bytes.
    pub has_more_buffers: bool,
    /// What was held before any final cleaning up.
    pub held: Level,
    /// Whether many buffers piled up, and most of them came back, again and again.
    pub comes_in_waves: bool,
    /// Whether the count has gained no more than it has been seen to fall.
    pub is_within_its_swings: bool,
    /// Whether the late rises of the count came too slowly to be one more wave.
    pub is_too_slow_for_a_wave: bool,
    /// What the floor gains in a second, or in a round where there are rounds. One slow step changes these,
    /// so they are for reports, and no verdict rests on them.
    pub byte_rate: f64,
    pub count_rate: f64,
}

impl Course {
    /// A course of which no more is known than this.
    pub fn of(growth: Growth, held: Level) -> Course {
        Course {
            growth,
            late_rises: 0,
            has_more_buffers: false,
            held,
            comes_in_waves: false,
            is_within_its_swings: false,
            is_too_slow_for_a_wave: false,
            byte_rate: 0.0,
            count_rate: 0.0,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    by_work: Stretches,
    by_time: Stretches,
    level: Level,
    most: Level,
    /// The furthest that the count has risen again from below its highest.
    deepest_fall: i64,
    last_rise: Rise,
    last_change: Moment,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Rise {
    at: Moment,
    from: Level,
    to: Level,
}

impl Timeline {
    pub fn set(&mut self, at: Moment, level: Level) {
        if level == self.level {
            return;
        }
        let at = at.or_later(self.last_change);
        self.by_work.change(at.work, self.level, level);
        self.by_time.change(at.time, self.level, level);
        if level.count > self.level.count || level.bytes > self.level.bytes {
            self.deepest_fall = self.deepest_fall.max(self.most.count - self.level.count);
            self.last_rise = Rise { at, from: self.level, to: level };
        }
        self.most = self.most.combine(level, i64::max);
        (self.level, self.last_change) = (level, at);
    }

    pub fn level(&self) -> Level {
        self.level
    }

    /// The highest count and the most bytes that there have ever been.
    pub fn most(&self) -> Level {
        self.most
    }

    /// The bytes that were held at a time, as nearly as is still known.
    pub fn bytes_at(&self, time: u64) -> i64 {
        let Stretches { all, doublings } = &self.by_time;
        let begun = all.partition_point(|stretch| stretch.index <= time >> doublings);
        begun.checked_sub(1).map_or(0, |last| all[last].last.bytes)
    }

    /// Judges a run that began at the time `start`, made its last allocation at `busy_until`, and ended at `end`.
    ///
    /// Frees after the last rise are left out, so that memory which is freed at exit cannot hide.
    pub fn judge(&self, start: u64, busy_until: u64, mut end: Moment) -> Course {
        let Rise { at, from, to } = self.last_rise;
        if self.level != to {
            end.time = end.time.min(self.last_change.time.max(busy_until));
        }
        let end = end.or_later(at);
        // The last rise may have been a temporary.
        let kept = self.level.combine(from, i64::max);
        let by_work = Trends::of(|measure| self.by_work.series(0, at.work, kept, end.work, measure));
        let by_time = Trends::of(|measure| self.by_time.series(start, at.time, kept, end.time, measure));

        let rises = &by_time.deciding().rises;
        let rising_for =
            Duration::from_nanos(rises.last().zip(rises.first()).map_or(0, |(last, first)| last.at - first.at));
        let waited = Duration::from_nanos(end.time.saturating_sub(start + by_time.deciding().last_rise()));
        let is_brief = rising_for < LONG_RISE && by_time.count.gained < MANY_BUFFERS;
        let worked_on = end.work >= by_work.deciding().last_rise() + SOME_WORK;
        // The judge leaves out what came within the last wave's length, and this is too much for one more wave.
        let is_no_wave = kept.count - by_work.count.gained > 2 * self.deepest_fall + MANY_RISES as i64;
        let may_rise_again = by_work.growth() == Growth::Levelled
            && (has_stopped_too_lately(by_work.deciding(), end.work)
                || waves_may_hide_the_next_rise(by_work.deciding(), end.work));
        let growth = match (by_work.growth(), by_time.growth()) {
            (Growth::Grows, _) if is_brief && waited > LONG_WAIT => Growth::CannotTell,
            (Growth::Grows, _) => Growth::Grows,
            (Growth::Flat | Growth::Levelled, _) if is_no_wave && worked_on => Growth::CannotTell,
            _ if may_rise_again => Growth::CannotTell,
            (Growth::Levelled, _) if has_left_some_in_few_waves(&by_work.count, end.work) => Growth::CannotTell,
            (growth @ (Growth::Flat | Growth::Levelled), _) if worked_on => growth,
            (_, Growth::Grows) if !is_brief => Growth::Grows,
            (by_work, by_time) => by_work.max(by_time).min(Growth::CannotTell),
        };
        let in_time = if worked_on { 0 } else { late_rises(by_time.deciding(), end.time.saturating_sub(start)) };
        let count_is_in_doubt =
            by_work.count.growth == by_work.growth() && (by_work.growth() == Growth::CannotTell || may_rise_again);
        // A last wave has raised the floor only because its frees are left out. Its length in time says nothing.
        let ends_with_a_wave = count_is_in_doubt && self.fell_back_and_worked_on(&by_work.count, end.work);
        Course {
            growth,
            late_rises: late_rises(by_work.deciding(), end.work).max(in_time),
            has_more_buffers: by_work.count.gained > 0 || (!worked_on && by_time.count.gained > 0),
            held: if growth >= Growth::CannotTell { to } else { kept },
            comes_in_waves: self.most.count >= MANY_RISES as i64 && 2 * by_work.count.gained < self.most.count,
            is_within_its_swings: (by_work.count.growth >= growth || ends_with_a_wave)
                && by_work.count.gained <= self.deepest_fall
                && !is_no_wave,
            is_too_slow_for_a_wave: is_too_slow_for_a_wave(&by_work.count, end.work),
            byte_rate: by_time.bytes.rate * 1e9,
            count_rate: by_time.count.rate * 1e9,
        }
    }

    /// Whether the late rises of the count were freed, and work followed. Frees at exit show nothing.
    fn fell_back_and_worked_on(&self, count: &Trend, end: u64) -> bool {
        has_given_back_its_late_rises(count, self.level.count, end) && end >= self.last_change.work + SOME_WORK
    }
}

/// By one clock, the trend of the count and that of the bytes.
struct Trends {
    count: Trend,
    bytes: Trend,
}

impl Trends {
    fn of(series: impl Fn(fn(Level) -> i64) -> Series) -> Trends {
        Trends { count: series(|level| level.count).trend(), bytes: series(|level| level.bytes).trend() }
    }

    /// The count decides, unless one buffer keeps getting larger, or there is no count.
    fn deciding(&self) -> &Trend {
        let bytes = &self.bytes;
        let is_no_chance = bytes.wave == 0 || late_rises(bytes, bytes.last_rise()) >= MANY_RISES;
        let says_more = bytes.growth == Growth::Grows || self.count.rises.is_empty();
        if is_no_chance && says_more && bytes.growth > self.count.growth { bytes } else { &self.count }
    }

    fn growth(&self) -> Growth {
        self.deciding().growth
    }
}

/// Equal stretches of one clock. Those in which nothing changed are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Stretches {
    all: Vec<Stretch>,
    /// A stretch is two to this power long.
    doublings: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Stretch {
    index: u64,
    least: Level,
    last: Level,
}

impl Stretch {
    fn absorb(&mut self, later: Stretch) {
        self.least = self.least.combine(later.least, i64::min);
        self.last = later.last;
    }
}

impl Stretches {
    fn change(&mut self, at: u64, from: Level, to: Level) {
        let least = from.combine(to, i64::min);
        let new = Stretch { index: at >> self.doublings, least, last: to };
        match self.all.last_mut() {
            Some(last) if last.index == new.index => last.absorb(new),
            _ => self.all.push(new),
        }
        while self.all.len() >= MOST_STRETCHES {
            self.doublings += 1;
            self.all.iter_mut().for_each(|stretch| stretch.index /= 2);
            self.all.dedup_by(|later, earlier| {
                let is_same = later.index == earlier.index;
                if is_same {
                    earlier.absorb(*later);
                }
                is_same
            });
        }
    }

    /// The series from `start` to `end`. It follows the stretches until `last_rise`, and is `kept` from there on.
    fn series(&self, start: u64, last_rise: u64, kept: Level, end: u64, measure: fn(Level) -> i64) -> Series {
        let position = |index: u64| (index << self.doublings).saturating_sub(start);
        let mut series = Series::starting_with(0);
        for stretch in self.all.iter().take_while(|stretch| stretch.index < last_rise >> self.doublings) {
            series.push(position(stretch.index), measure(stretch.least));
            series.push(position(stretch.index + 1), measure(stretch.last));
        }
        series.push(last_rise.saturating_sub(start) + 1, measure(kept));
        series.push(end.saturating_sub(start) + 1, measure(kept));
        series
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    const MILLISECOND: u64 = 1_000_000;

    /// A program that is written down as it goes.
    #[derive(Default)]
    struct Run {
        timeline: Timeline,
        now: Moment,
    }

    impl Run {
        fn change(&mut self, count: i64, bytes: i64) -> &mut Run {
            self.now.time += 1000;
            self.timeline.set(self.now, self.timeline.level().plus(Level { count, bytes }));
            self
        }

        fn pass(&mut self, work: u64, milliseconds: u64) -> &mut Run {
            self.now = Moment { work: self.now.work + work, time: self.now.time + milliseconds * MILLISECOND };
            self
        }

        fn rounds(&mut self, count: u64, round: impl Fn(&mut Run) -> &mut Run) -> &mut Run {
            (0..count).fold(self, |run, _| round(run))
        }

        fn judge(&self) -> Course {
            self.timeline.judge(0, 0, self.now)
        }
    }

    #[test]
    fn a_leak_is_seen_whatever_follows_it() {
        let mut run = Run::default();
        let found = run.rounds(40, |run| run.change(1, 1000).pass(3, 20)).judge();
        assert_eq!((found.growth, found.held.count, found.byte_rate.round()), (Growth::Grows, 40, 49998.0));
        assert_eq!(run.pass(0, 60_000).judge().growth, Growth::Grows, "an idle minute");
        assert_eq!(run.change(-40, -40_000).judge().growth, Growth::Grows, "freeing it all");
    }

    #[test]
    fn a_slow_load_is_no_leak_once_work_follows() {
        let mut run = Run::default();
        assert_eq!(run.rounds(300, |run| run.change(1, 1000).pass(0, 30)).judge().growth, Growth::Grows);
        assert_eq!(run.pass(500, 100).judge().growth, Growth::Levelled);
    }

    #[test]
    fn a_brief_rise_and_a_long_wait_may_be_either() {
        let growth = Run::default().rounds(20, |run| run.change(1, 1000).pass(1, 0)).pass(1, 5000).judge().growth;
        assert_eq!(growth, Growth::CannotTell);
    }

    #[test]
    fn a_long_wave_does_not_excuse_a_large_late_rise() {
        let mut run = Run::default();
        run.change(5, 5).pass(1000, 100).change(-5, -5).pass(500, 50).change(900, 900).pass(500, 50).change(900, 900);
        assert_eq!(run.pass(1, 1).judge().growth, Growth::CannotTell);
    }

    /// A buffer piles up in each round until a wave is freed. Another is lost in one round of `every`, if that is given.
    fn beneath_waves(rounds: i64, period: i64, every: Option<i64>) -> Growth {
        let mut run = Run::default();
        run.change(10, 10);
        for round in 1..=rounds {
            let piled = if round % period == 0 { 1 - period } else { 1 };
            let lost = i64::from(every.is_some_and(|every| round % every == 0));
            run.pass(10, 5).change(piled, piled).change(lost, lost);
        }
        run.pass(5, 1).judge().growth
    }

    #[rstest]
    fn four_waves_pass_unless_they_lie_on_four_losses(#[values(64, 78, 100, 114, 200)] rounds: i64) {
        for period in 1..=rounds / 4 {
            assert!(beneath_waves(rounds, period, None) <= Growth::Levelled, "waves of {period}");
            for every in 1..=rounds / 4 {
                let found = beneath_waves(rounds, period, Some(every));
                assert!(found >= Growth::CannotTell, "one round in {every}, beneath waves of {period}");
            }
        }
    }

    #[rstest]
    #[case::before_a_last_phase(0, 16, 20, true)]
    #[case::at_exit(20, 16, 0, false)]
    #[case::with_half_of_it_kept(0, 8, 20, false)]
    fn a_last_rise_is_a_wave_only_if_work_follows_its_frees(
        #[case] work_before: u64,
        #[case] freed: i64,
        #[case] work_after: u64,
        #[case] is_a_wave: bool,
    ) {
        let mut run = Run::default();
        let pile_up: fn(&mut Run) -> &mut Run = |run| run.pass(50, 5).rounds(16, |run| run.change(1, 1).pass(2, 1));
        run.rounds(7, |run| pile_up(run).change(-16, -16));
        let found = pile_up(&mut run).pass(24 + work_before, 5).change(-freed, -freed).pass(work_after, 5).judge();
        assert_eq!((found.growth, found.is_within_its_swings), (Growth::CannotTell, is_a_wave));
    }

    #[test]
    fn one_buffer_that_keeps_getting_larger_grows() {
        let mut run = Run::default();
        run.change(1, 0);
        (1..100).for_each(|size| _ = run.change(1, size).pass(1, 1).change(-1, 1 - size).pass(5, 1));
        assert_eq!(run.judge().growth, Growth::Grows);
    }

    #[test]
    fn a_million_changes_take_bounded_room_and_keep_one_small_leak() {
        let mut run = Run::default();
        run.rounds(1000, |run| {
            run.rounds(500, |run| run.change(1, 1 << 30).pass(1, 0).change(-1, -1 << 30)).change(1, 512)
        });
        assert!(run.timeline.by_work.all.len() < MOST_STRETCHES && run.timeline.by_time.all.len() < MOST_STRETCHES);
        assert_eq!(run.judge().growth, Growth::Grows);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            failure_persistence: None, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn a_buffer_that_is_replaced_by_one_of_any_size_passes(sizes in prop::collection::vec(1..1_000_000_i64, 40..400)) {
            let mut run = Run::default();
            run.change(1, sizes[0]);
            sizes.windows(2).for_each(|pair| _ = run.change(1, pair[1]).change(-1, -pair[0]).pass(10, 5));
            prop_assert!(run.judge().growth <= Growth::Levelled);
        }
    }
}
