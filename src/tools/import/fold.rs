//! Finds the loops in a trace, so that a thousand training steps read as one.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

/// How many later copies of a step are tried as the start of the next pass.
const CANDIDATES: usize = 24;
/// A loop is worth its own three lines only if it saves more steps than this.
const LEAST_SAVING: usize = 4;

/// Splits `items` into runs, each with the number of times that it repeats.
pub fn fold<T: Eq + Hash>(items: &[T]) -> Vec<(Range<usize>, usize)> {
    let mut next = vec![usize::MAX; items.len()];
    let mut later = HashMap::new();
    for (index, item) in items.iter().enumerate().rev() {
        next[index] = later.insert(item, index).unwrap_or(usize::MAX);
    }
    // Near-repeats could make the comparisons quadratic, so they have a budget.
    let (mut budget, mut runs, mut start) = (200 * items.len(), Vec::<(Range<usize>, usize)>::new(), 0);
    while start < items.len() {
        let copies = std::iter::successors(Some(next[start]), |copy| next.get(*copy).copied())
            .take_while(|copy| *copy < items.len());
        let mut best = (1, 1);
        for period in copies.take(CANDIDATES).map(|copy| copy - start) {
            let matching =
                items[start..].iter().zip(&items[start + period..]).take(budget).take_while(|(a, b)| a == b).count();
            budget -= matching;
            if period * (matching / period) > (best.0 * (best.1 - 1)).max(LEAST_SAVING) {
                best = (period, matching / period + 1);
            }
        }
        match runs.last_mut() {
            Some((run, 1)) if best.1 == 1 => run.end += 1,
            _ => runs.push((start..start + best.0, best.1)),
        }
        start += best.0 * best.1;
    }
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn finds_the_loop() {
        assert_eq!(fold(b"xyabacabacabacz"), [(0..2, 1), (2..6, 3), (14..15, 1)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn unfolds_to_the_same_items(items in proptest::collection::vec(0..2_u8, 0..200)) {
            let unfolded: Vec<u8> = fold(&items).into_iter().flat_map(|(run, times)| items[run].repeat(times)).collect();
            prop_assert_eq!(unfolded, items);
        }
    }
}
