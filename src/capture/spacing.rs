//! How far apart the samples of a program are.

use std::time::Duration;

/// Samples take locks that the program needs too, so they come at least this many times their cost apart.
const TIMES_THE_COST: u32 = 20;
/// A sample can also wait for a lock, for as long as it takes to make a context. That costs the program nothing,
/// so the cost is that of the quickest of this many.
const REMEMBERED: usize = 8;

#[derive(Default)]
pub struct Spacing {
    times: [Duration; REMEMBERED],
}

impl Spacing {
    /// The least time from the start of a sample that `took` so long to the start of the next.
    pub fn after(&mut self, took: Duration) -> Duration {
        self.times.rotate_right(1);
        self.times[0] = took;
        self.times.iter().min().copied().unwrap_or_default() * TIMES_THE_COST
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(milliseconds: &[u64]) -> u128 {
        let mut spacing = Spacing::default();
        milliseconds.iter().map(|took| spacing.after(Duration::from_millis(*took))).last().unwrap().as_millis()
    }

    #[test]
    fn waiting_for_a_context_leaves_no_gap() {
        assert_eq!(after(&[2, 2, 2, 2, 2, 2, 2, 2, 250, 300]), 40);
    }

    #[test]
    fn samples_that_are_always_slow_are_spaced_out() {
        assert_eq!(after(&[30; 8]), 600);
    }
}
