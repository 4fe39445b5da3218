//! The one judge of growth: does a series of held bytes, or of live handles, go on rising?
//!
//! It judges the floor, which at each point is the least that is ever held from then on. Peaks say nothing:
//! a step has temporaries, and garbage is collected in waves. Only what never comes back raises the floor.

use serde::{Deserialize, Serialize};
use std::cmp::max_by_key;
use std::ops::Range;

/// Growth must show in every part of one of these stretches. Each is given by the quarter of the series at
/// which it starts, and by its number of parts. A shorter stretch says less, so it has more parts.
const STRETCHES: [(u64, u64); 3] = [(1, 3), (2, 4), (3, 6)];
/// A rise that has slowed to less than this share of its pace may be a cache that is nearly full.
const SLOWED_TO_ONE_IN: i64 = 4;
/// A warm-up and one later load are costs. A third rise may be a pattern.
const MOST_SEPARATE_RISES: usize = 2;
/// A rise beneath waves shows once this many of them have passed.
pub(super) const WAVES: u64 = 4;
const PARTS_OF_A_WAVE: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Growth {
    Flat,
    /// It rose, and levelled off.
    Levelled,
    /// It rose lately, and the series is too short to say whether that goes on.
    CannotTell,
    Grows,
}

/// A value that holds from a position on. Positions count rounds, events or time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub at: u64,
    pub value: i64,
}

/// What was held at each position from its first on. Only the changes are kept.
#[derive(Clone, Debug)]
pub struct Series {
    points: Vec<Point>,
    end: u64,
}

/// What a series shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Trend {
    pub growth: Growth,
    /// Each rise of the floor, with the floor's new value.
    pub rises: Vec<Point>,
    /// By how much the floor rose in all.
    pub gained: i64,
    /// By how much it rose for each position, once the first quarter was over.
    pub rate: f64,
    /// The longest that the series was above its floor before it came back.
    pub wave: u64,
    /// How far above the floor that wave stayed for an eighth of its length. Temporaries do not add to this.
    pub wave_height: i64,
    /// Whether it has now been above its floor for longer than that. The floor may then have risen once more.
    pub is_overdue: bool,
}

impl Series {
    pub fn starting_with(value: i64) -> Series {
        Series::starting_at(0, value)
    }

    pub fn starting_at(at: u64, value: i64) -> Series {
        Series { points: vec![Point { at, value }], end: at }
    }

    /// Adds what is held at a position that is no earlier than the last.
    pub fn push(&mut self, at: u64, value: i64) {
        self.end = self.end.max(at);
        if self.points.last().is_none_or(|last| last.value != value) {
            self.points.push(Point { at: self.end, value });
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// By how much its last value is above its first.
    pub fn gain(&self) -> i64 {
        self.points.last().zip(self.points.first()).map_or(0, |(last, first)| last.value - first.value)
    }

    /// Whether, in each of some equal parts, more is held on average than in the part before.
    pub fn averages_rise(&self, parts: u64) -> bool {
        let length = self.end / parts;
        let ends = self.points.iter().skip(1).map(|point| point.at).chain([self.end + 1]);
        let sum = |part: u64| -> i128 {
            let (first, after) = (self.end + 1 - (parts - part) * length, self.end + 1 - (parts - part - 1) * length);
            let overlap = |point: &Point, end: u64| end.min(after).saturating_sub(point.at.max(first));
            self.points
                .iter()
                .zip(ends.clone())
                .map(|(point, end)| i128::from(point.value) * i128::from(overlap(point, end)))
                .sum()
        };
        (0..parts).map(sum).is_sorted_by(|earlier, later| earlier < later)
    }

    pub fn has_fallen(&self) -> bool {
        self.points.windows(2).any(|pair| pair[1].value < pair[0].value)
    }

    /// The last position at which more was held than just before.
    pub fn last_increase(&self) -> u64 {
        self.points.windows(2).rfind(|pair| pair[1].value > pair[0].value).map_or(0, |pair| pair[1].at)
    }

    pub fn trend(&self) -> Trend {
        let (mut floor, longest_wave) = self.floor();
        let wave = longest_wave.end - longest_wave.start;
        // What has risen within the last wave's length may be one more wave.
        let end = self.end - wave;
        floor.rises.retain(|rise| rise.at <= end);
        let growth = if floor.rises.is_empty() {
            Growth::Flat
        } else if floor.keeps_rising(end) {
            Growth::Grows
        } else if floor.has_levelled_off(end) {
            Growth::Levelled
        } else {
            Growth::CannotTell
        };
        let gained = floor.value_at(end) - floor.start;
        let is_overdue = self.least_in(end, self.end) > floor.value_at(end);
        let wave_height = self.height_of(longest_wave);
        Trend { growth, gained, rate: floor.rate(end), wave, wave_height, is_overdue, rises: floor.rises }
    }

    /// The least that is held from one position to another.
    fn least_in(&self, from: u64, to: u64) -> i64 {
        let first = self.points.partition_point(|point| point.at <= from).saturating_sub(1);
        self.points[first..].iter().take_while(|point| point.at <= to).map(|point| point.value).min().unwrap_or(0)
    }

    fn height_of(&self, wave: Range<u64>) -> i64 {
        let edge = |part: u64| wave.start + (wave.end - wave.start) / PARTS_OF_A_WAVE * part;
        let highest = (0..PARTS_OF_A_WAVE).map(|part| self.least_in(edge(part), edge(part + 1))).max().unwrap_or(0);
        highest.saturating_sub(self.least_in(wave.end, wave.end))
    }

    /// The floor, and the longest stretch for which the series was above it.
    fn floor(&self) -> (Floor, Range<u64>) {
        // A point is on the floor if nothing after it is lower, so these are found from the end.
        let mut on_floor: Vec<Point> = Vec::new();
        let mut wave = 0..0;
        for point in self.points.iter().rev() {
            match on_floor.last() {
                Some(later) if point.value > later.value => {
                    wave = max_by_key(wave, point.at..later.at, |wave| wave.end - wave.start);
                }
                _ => on_floor.push(*point),
            }
        }
        on_floor.reverse();
        on_floor.dedup_by_key(|point| point.value);
        let start = on_floor.remove(0).value;
        (Floor { start, rises: on_floor }, wave)
    }
}

impl Trend {
    pub fn last_rise(&self) -> u64 {
        self.rises.last().map_or(0, |rise| rise.at)
    }

    /// The position that a series must reach before a rise that has not come again counts as over.
    /// After a rise that took N rounds to appear, that is 2N rounds later.
    pub fn settled_at(&self) -> u64 {
        let longest_wait = longest_wait(&self.rises).max(self.rises.first().map_or(0, |first| first.at));
        self.last_rise() + (2 * longest_wait).max(self.last_rise().div_ceil(2)) + self.wave
    }

    /// Whether a series that ends at `end` needs more rounds before its waves can hide no rise.
    ///
    /// The floor shows only between waves, so the wait for its next rise can be a wave longer than any so far.
    /// Twice the longest wait has to pass, which makes that two waves.
    pub fn may_rise_beneath_waves(&self, end: u64) -> bool {
        self.is_overdue || end < (self.settled_at() + 2 * self.wave).max(WAVES * self.wave)
    }
}

/// The longest gap between one rise and the next.
pub(super) fn longest_wait(rises: &[Point]) -> u64 {
    rises.windows(2).map(|pair| pair[1].at - pair[0].at).max().unwrap_or(0)
}

struct Floor {
    start: i64,
    rises: Vec<Point>,
}

impl Floor {
    fn value_at(&self, at: u64) -> i64 {
        let count = self.rises.partition_point(|rise| rise.at <= at);
        count.checked_sub(1).map_or(self.start, |index| self.rises[index].value)
    }

    /// What the floor gains in each of some equal parts, from a quarter of the series to its end.
    fn gains(&self, first_quarter: u64, parts: u64, end: u64) -> Vec<i64> {
        let boundary = |part: u64| {
            let share = first_quarter * parts + (4 - first_quarter) * part;
            (u128::from(end) * u128::from(share) / u128::from(4 * parts)) as u64
        };
        (0..parts).map(|part| self.value_at(boundary(part + 1)) - self.value_at(boundary(part))).collect()
    }

    fn keeps_rising(&self, end: u64) -> bool {
        let rises_throughout =
            |(quarter, parts): (u64, u64)| self.gains(quarter, parts, end).iter().all(|gain| *gain > 0);
        let quarters = self.gains(1, 3, end);
        let has_slowed = quarters[2] < quarters[0].min(quarters[1]) / SLOWED_TO_ONE_IN;
        STRETCHES.into_iter().any(rises_throughout) && !has_slowed
    }

    fn has_levelled_off(&self, end: u64) -> bool {
        let Some(last) = self.rises.last() else { return true };
        let quiet = end - last.at;
        // Rises with less between them than the quiet at the end belong together.
        let separate: Vec<&[Point]> = self.rises.chunk_by(|earlier, later| later.at - earlier.at <= quiet).collect();
        let rising_for = separate.last().map_or(0, |rises| last.at - rises[0].at);
        separate.len() <= MOST_SEPARATE_RISES && 2 * quiet >= rising_for
    }

    /// Measured from one rise to another, so that a meter's blocks do not blur it.
    fn rate(&self, end: u64) -> f64 {
        let later = &self.rises[self.rises.partition_point(|rise| rise.at <= end / 4)..];
        match if later.len() > 1 { later } else { &self.rises } {
            [first, .., last] if last.at > first.at => (last.value - first.value) as f64 / (last.at - first.at) as f64,
            [.., last] => (last.value - self.start) as f64 / last.at.max(1) as f64,
            [] => 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    fn trend(rounds: u64, held: impl Fn(i64) -> i64) -> Trend {
        let mut series = Series::starting_with(held(0));
        (1..=rounds).for_each(|round| series.push(round, held(round as i64)));
        series.trend()
    }

    #[rstest]
    #[case::flat(|_| 7, Growth::Flat)]
    #[case::falling(|round: i64| -round, Growth::Flat)]
    #[case::waves(|round: i64| round % 8, Growth::Flat)]
    #[case::a_cache_of_ten(|round: i64| round.min(10), Growth::Levelled)]
    #[case::a_late_load(|round: i64| i64::from(round > 0) + 100 * i64::from(round > 90), Growth::Levelled)]
    #[case::steady(|round: i64| round, Growth::Grows)]
    #[case::one_round_in_seven(|round: i64| round / 7, Growth::Grows)]
    #[case::beneath_waves(|round: i64| round + 1000 * (round % 8), Growth::Grows)]
    #[case::after_a_large_warm_up(|round: i64| round + 1_000_000 * round.min(30), Growth::Grows)]
    #[case::from_late_on(|round: i64| (round - 70).max(0), Growth::Grows)]
    #[case::until_a_last_phase(|round: i64| round.min(90), Growth::Grows)]
    #[case::stopped_too_lately(|round: i64| round.min(72), Growth::CannotTell)]
    #[case::just_begun(|round: i64| (round - 90).max(0), Growth::CannotTell)]
    #[case::three_times(|round: i64| (round + 34) / 35, Growth::CannotTell)]
    #[case::slowing_down(|round: i64| (1e9 * (1.0 - (-round as f64 / 12.0).exp())) as i64, Growth::CannotTell)]
    fn a_hundred_rounds(#[case] held: fn(i64) -> i64, #[case] expected: Growth) {
        assert_eq!(trend(100, held).growth, expected);
    }

    #[test]
    fn a_leak_of_512_bytes_shows_through_blocks_of_2_mib() {
        let held = |round: i64| (round * 512 + (2 << 20) - 1) / (2 << 20) * (2 << 20);
        assert_eq!(trend(4097, held).settled_at(), 4097 + 2 * 4096);
        let clear = trend(4097 + 2 * 4096, held);
        assert_eq!((clear.growth, clear.rate), (Growth::Grows, 512.0));
    }

    #[test]
    fn three_rounds_can_show_growth_and_two_cannot() {
        assert_eq!(trend(3, |round| round).growth, Growth::Grows);
        assert!(trend(2, |round| round).settled_at() > 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn any_flat_series_passes(rounds in 0..500_u64, level in -1000..1_i64 << 40) {
            prop_assert_eq!(trend(rounds, |_| level).growth, Growth::Flat);
        }

        #[test]
        fn any_levelling_series_passes(gains in prop::collection::vec(0..1000_i64, 1..100), quiet in 0..300_u64) {
            let rounds = 2 * gains.len() as u64 + quiet;
            let found = trend(rounds, |round| gains.iter().take(round as usize).sum());
            prop_assert!(found.growth <= Growth::Levelled, "{found:?}");
        }

        #[test]
        fn any_sawtooth_passes(period in 2..50_i64, phase in 0..50_i64, height in 1..1_i64 << 30, more in 0..300_u64) {
            let found = trend(2 * period as u64 + more, |round| (round + phase) % period * height);
            prop_assert_eq!(found.growth, Growth::Flat);
        }

        #[test]
        fn any_steady_or_periodic_rise_is_caught(
            period in 1..50_i64, phase in 0..50_i64, loss in 1..1_i64 << 30, more in 0..300_u64, warm_up in 0..1_i64 << 40,
        ) {
            let held = |round: i64| (round + phase) / period * loss + warm_up * round.min(1);
            prop_assert_eq!(trend(4 * period as u64 + more, held).growth, Growth::Grows);
        }

        #[test]
        fn waves_do_not_hide_a_rise(period in 2..30_i64, height in 0..1_i64 << 30, loss in 1..1000_i64, more in 0..300_u64) {
            let found = trend(6 * period as u64 + more, |round| round % period * height + round * loss);
            prop_assert_eq!(found.growth, Growth::Grows);
        }

        /// Whoever waits until a series has settled is never told that a periodic rise is over.
        #[test]
        fn a_rise_that_has_shown_never_looks_settled(period in 1..50_i64, more in 0..300_u64) {
            let rounds = period as u64 + more;
            prop_assert!(trend(rounds, |round| round / period).settled_at() > rounds);
        }
    }
}
