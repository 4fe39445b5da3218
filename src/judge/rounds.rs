//! What one exact series shows when there is a figure for every round, and more rounds can be asked for.

use super::{Growth, MANY_RISES, Series, Trend};

/// A cache that is filling looks like growth, so growth must last this long. Caches of up to 256 are common.
pub const ROUNDS_OF_GROWTH: u64 = 300;
/// A rise beneath waves shows once this many of them have passed.
const WAVES: u64 = 4;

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
    pub trend: Trend,
}

pub fn standing(series: &Series, rises: Rises) -> Standing {
    let (trend, rounds) = (series.trend(), series.end());
    let late: Vec<u64> = trend.rises.iter().map(|rise| rise.at).filter(|at| *at > rounds / 4).collect();
    let longest_wait = late.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
    let is_still_rising = rounds - trend.last_rise() <= 2 * longest_wait + trend.wave;
    let has_settled = rounds >= trend.settled_at().max(WAVES * trend.wave);
    let (growth, is_clear) = match (trend.growth, rises) {
        // What only ever falls after the first round has no waves to wait for.
        (growth, _) if series.last_increase() <= 1 && rounds > 2 => (growth.min(Growth::Levelled), true),
        (Growth::Grows, _) if is_still_rising && late.len() >= MANY_RISES => (Growth::Grows, true),
        (Growth::Grows, Rises::AtFirst) if is_still_rising => (Growth::Grows, false),
        (Growth::Grows, _) => (Growth::CannotTell, false),
        (growth @ (Growth::Flat | Growth::Levelled), _) if has_settled => (growth, true),
        (_, Rises::AtFirst) => (Growth::CannotTell, false),
        (_, Rises::ByChance) => (Growth::Levelled, rounds >= ROUNDS_OF_GROWTH),
    };
    Standing { growth, is_clear, trend }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use rstest::rstest;

    /// The first clear answer, where growth must last and a pass takes 64 rounds.
    fn answer(rises: Rises, held: impl Fn(i64) -> i64) -> Option<Growth> {
        let mut series = Series::starting_with(0);
        (1..5000).find_map(|round| {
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

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, cases: 100, ..ProptestConfig::default() })]

        #[test]
        fn any_small_cache_passes_beneath_any_waves(size in 0..200_i64, period in 1..60_i64) {
            let found = answer(Rises::AtFirst, |round| round.min(size) + round % period);
            prop_assert!(found.is_some_and(|growth| growth <= Growth::Levelled), "{found:?}");
        }

        #[test]
        fn any_periodic_leak_is_caught_beneath_any_waves(every in 1..20_i64, period in 1..60_i64) {
            prop_assert_eq!(answer(Rises::AtFirst, |round| round / every + round % period), Some(Growth::Grows));
        }
    }
}
