//! What one exact series shows when there is a figure for every round, and more rounds can be asked for.

use super::growth::{WAVES, longest_wait};
use super::{Growth, MANY_RISES, Series, Trend};

/// A cache that is filling looks like growth, so growth must last this long. Caches of up to 256 are common.
pub const ROUNDS_OF_GROWTH: u64 = 300;
/// The pace of the latest rises, as a share of that of those before them, which is steady or plainly slowing.
const STEADY_PACE: f64 = 0.9;
const SLOWING_PACE: f64 = 0.5;
/// A queue of random depth can raise its floor many times on its way up, but not more often than it has places.
const RISES_AMONG_FALLS: usize = 32;
/// By chance, the averages of four parts rise in 1 series of 24, and those of eight in 1 of 40,320.
const PARTS_OF_A_DRIFT: u64 = 4;
const PARTS_OF_A_SURE_DRIFT: u64 = 8;

/// How a series comes to rise when nothing leaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rises {
    /// In a warm-up, or until a cache is full.
    AtFirst,
    /// Also now and then, ever more rarely: a cache takes more whenever more is needed than ever before.
    ByChance,
}

#[derive(Clone, Debug)]
pub struct Standing {
    /// The answer if there is no time for more rounds.
    pub growth: Growth,
    /// Whether more rounds are unlikely to change it.
    pub is_clear: bool,
    /// Whether it rose more than twice as often in its first quarter as in its last.
    pub has_slowed: bool,
    pub trend: Trend,
}

pub fn standing(series: &Series, rises: Rises) -> Standing {
    let (trend, rounds) = (series.trend(), series.end());
    let has_settled = rounds >= trend.settled_at().max(WAVES * trend.wave);
    // Beneath large swings a slow rise takes long to lift the floor, and the averages show it sooner.
    let drifts = |parts: u64| series.has_fallen() && series.averages_rise(parts);
    let (growth, is_clear) = match (trend.growth, rises) {
        // What only ever falls after the first round has no waves to wait for.
        (growth, _) if series.last_increase() <= 1 && rounds > 2 => (growth.min(Growth::Levelled), true),
        (Growth::Grows, _) => of_a_rise(series, &trend, rises),
        _ if drifts(PARTS_OF_A_SURE_DRIFT) => (Growth::CannotTell, false),
        (_, Rises::AtFirst) if trend.is_overdue => (Growth::CannotTell, false),
        (growth @ (Growth::Flat | Growth::Levelled), _) if has_settled => {
            (growth, !trend.may_rise_beneath_waves(rounds) && !drifts(PARTS_OF_A_DRIFT))
        }
        (_, Rises::AtFirst) => (Growth::CannotTell, false),
        (_, Rises::ByChance) => (Growth::Levelled, rounds >= ROUNDS_OF_GROWTH && !drifts(PARTS_OF_A_DRIFT)),
    };
    let rises_up_to = |round: u64| trend.rises.partition_point(|rise| rise.at <= round);
    let has_slowed = rises_up_to(rounds / 4) > 2 * (trend.rises.len() - rises_up_to(rounds * 3 / 4));
    Standing { growth, is_clear, has_slowed, trend }
}

/// A leak keeps its pace. A cache with random keys fills ever more slowly, and a queue wanders up only so far.
fn of_a_rise(series: &Series, trend: &Trend, rises: Rises) -> (Growth, bool) {
    let end = series.end() - trend.wave;
    let late = &trend.rises[trend.rises.partition_point(|rise| rise.at <= end / 4)..];
    let is_still_rising = end - trend.last_rise() <= 2 * longest_wait(late);
    let earlier = late.partition_point(|rise| rise.at <= end * 5 / 8);
    let pace = (late.len() - earlier) as f64 / earlier.max(1) as f64;

    let has_many_rises = late.len() >= MANY_RISES;
    let may_be_chance = (rises == Rises::ByChance || series.has_fallen()) && !has_many_rises;
    if !is_still_rising || may_be_chance || pace < SLOWING_PACE {
        return (Growth::CannotTell, false);
    }
    let needed = if series.has_fallen() { RISES_AMONG_FALLS } else { MANY_RISES };
    (Growth::Grows, late.len() >= needed && pace >= STEADY_PACE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    /// The first clear answer, where growth must last and a pass takes 64 rounds.
    fn answer(rises: Rises, mut held: impl FnMut(i64) -> i64) -> Option<Growth> {
        let mut series = Series::starting_with(0);
        (1..20_000).find_map(|round| {
            series.push(round, held(round as i64));
            let Standing { growth, is_clear, .. } = (round % 8 == 0).then(|| standing(&series, rises))?;
            (is_clear && round >= if growth == Growth::Grows { ROUNDS_OF_GROWTH } else { 64 }).then_some(growth)
        })
    }

    #[rstest]
    #[case::a_first_round(|_| 5, Growth::Levelled)]
    #[case::draining(|round: i64| -round, Growth::Flat)]
    #[case::a_cache_of_256(|round: i64| round.min(256), Growth::Levelled)]
    #[case::one_round_in_fifty(|round: i64| round / 50, Growth::Grows)]
    #[case::after_a_fall(|round: i64| round - 1000, Growth::Grows)]
    #[case::beneath_long_waves(|round: i64| round % 64 + round / 64, Growth::Grows)]
    fn a_series_is_followed_until_it_is_clear(#[case] held: fn(i64) -> i64, #[case] expected: Growth) {
        assert_eq!(answer(Rises::AtFirst, held), Some(expected));
    }

    #[test]
    fn a_cache_that_takes_more_ever_more_rarely_is_no_leak() {
        assert_eq!(answer(Rises::ByChance, |round| i64::from(round.ilog(3))), Some(Growth::Levelled));
        assert_eq!(answer(Rises::ByChance, |round| round / 20), Some(Growth::Grows));
    }

    #[rstest]
    #[case::the_last_wave_came_back(0, Growth::Flat)]
    #[case::it_left_one_behind(1, Growth::CannotTell)]
    fn when_time_runs_out_after_a_wave(#[case] lost: i64, #[case] expected: Growth) {
        let mut series = Series::starting_with(0);
        (1..100).for_each(|round| series.push(round, round as i64 % 10));
        series.push(100, lost);
        assert_eq!(standing(&series, Rises::AtFirst).growth, expected);
    }

    /// Numbers below `limit` that look random, and are the same for a seed.
    fn dice(seed: u64) -> impl FnMut(u64) -> i64 {
        let mut state = seed;
        move |limit| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            ((state >> 33) % limit) as i64
        }
    }

    #[rstest]
    fn a_cache_with_random_keys_passes(#[values(20, 64, 100, 200)] keys: u64) {
        for seed in 0..50 {
            let (mut roll, mut cache) = (dice(seed), std::collections::HashSet::new());
            let found = answer(Rises::AtFirst, |_| {
                cache.insert(roll(keys));
                cache.len() as i64
            });
            assert_eq!(found, Some(Growth::Levelled), "seed {seed}");
        }
    }

    #[test]
    fn a_queue_of_random_depth_is_never_a_leak() {
        for seed in 0..50 {
            let (mut roll, mut depth) = (dice(seed), 0);
            let found = answer(Rises::AtFirst, |_| {
                depth = (depth + 2 * roll(2) - 1).clamp(0, 16);
                depth
            });
            assert!(found.is_some_and(|growth| growth <= Growth::Levelled), "seed {seed}: {found:?}");
        }
    }

    #[rstest]
    #[case::none(0, false)]
    #[case::a_fiftieth_of_the_swing(20, true)]
    #[case::a_two_hundredth(5, true)]
    fn a_rise_is_told_from_random_sizes(#[case] each_round: i64, #[case] grows: bool) {
        for seed in 0..50 {
            let mut roll = dice(seed);
            let found = answer(Rises::ByChance, |round| roll(1000) + round * each_round);
            assert_eq!(found.map(|growth| growth == Growth::Grows), Some(grows), "seed {seed}");
        }
    }

    /// Only a few of these pairs beat against each other in a way that hides a rise, so all are tried.
    #[rstest]
    fn any_periodic_leak_is_caught_beneath_any_waves(#[values((0, 0), (3, 0), (0, 4), (7, 2))] starts: (i64, i64)) {
        for (every, period) in (1..30).flat_map(|every| (1..60).map(move |period| (every, period))) {
            let found = answer(Rises::AtFirst, |round| (round + starts.0) / every + (round + starts.1) % period);
            assert_eq!(found, Some(Growth::Grows), "one round in {every}, beneath waves of {period}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn any_small_cache_passes_beneath_any_waves(size in 0..200_i64, period in 1..60_i64) {
            let found = answer(Rises::AtFirst, |round| round.min(size) + round % period);
            prop_assert!(found.is_some_and(|growth| growth <= Growth::Levelled), "{found:?}");
        }
    }
}
