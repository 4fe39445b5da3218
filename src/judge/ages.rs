//! The judge by ages: of the buffers that are older than their stack's usually get, when were they born?
//!
//! Positions are those of any one clock, and births are in order.

use super::Growth;
use crate::heap::Lives;

/// Births within a fiftieth of the run are one occasion, as those of a load are.
pub const OCCASIONS_IN_A_RUN: u64 = 50;
/// It takes this many occasions to show a leak.
pub const FEWEST_OCCASIONS: usize = 5;
/// Chance alone almost never makes this many.
pub const MANY: usize = 8;
/// Of all that the last three quarters of a run have room for.
pub const HALF_OF_THE_LATE_OCCASIONS: usize = OCCASIONS_IN_A_RUN as usize * 3 / 8;

/// A live buffer that was born by this position is overdue.
///
/// It is twice as old as any that came back. Or it is older than any, and a younger one has come back. Or a wave has
/// left it behind, and waves are too few for that to show by age.
pub fn horizon(lives: Lives, end: u64) -> u64 {
    let before = |lives_long: u64| end.saturating_sub(lives_long * lives.longest);
    let left_behind = if lives.longest > end / 4 { lives.youngest_in_a_wave } else { 0 };
    before(2).max(before(1).min(lives.youngest)).max(left_behind)
}

/// The births that are at least some distance from the last that was kept.
pub fn spaced(births: &[u64], apart: u64) -> Vec<u64> {
    let mut kept = births.to_vec();
    kept.dedup_by(|later, earlier| *later - *earlier < apart.max(1));
    kept
}

pub fn longest_wait(births: &[u64]) -> u64 {
    births.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
}

/// Where some births lie in a stretch of the run.
struct Spread {
    count: usize,
    /// On average, from 0 to 1. At a steady pace that is a half.
    middle: f64,
    /// By how many standard errors that is before the half.
    earliness: f64,
}

impl Spread {
    fn of(births: &[u64], from: u64, to: u64) -> Spread {
        let within = &births[births.partition_point(|birth| *birth < from)..];
        let places = within.iter().map(|birth| (birth - from) as f64 / (to - from).max(1) as f64);
        let middle = places.sum::<f64>() / within.len().max(1) as f64;
        let count = spaced(within, (to - from) / 400).len();
        Spread { count, middle, earliness: (0.5 - middle) * (12.0 * count as f64).sqrt() }
    }
}

/// When the overdue buffers of a stack were born.
pub struct Births {
    all: Vec<u64>,
    occasions: Vec<u64>,
    horizon: u64,
    end: u64,
    pub first: u64,
    pub last: u64,
}

impl Births {
    pub fn new(all: Vec<u64>, horizon: u64, end: u64) -> Option<Births> {
        let (first, last, occasions) = (*all.first()?, *all.last()?, spaced(&all, horizon / OCCASIONS_IN_A_RUN));
        Some(Births { all, occasions, horizon: horizon.max(last), end, first, last })
    }

    fn span(&self) -> u64 {
        self.last - self.first
    }

    fn quiet(&self) -> u64 {
        self.horizon - self.last
    }

    pub fn occasions(&self) -> usize {
        self.occasions.len()
    }

    /// The occasions once the first quarter of the run is over.
    pub fn late_occasions(&self) -> usize {
        self.occasions.iter().filter(|occasion| **occasion > self.horizon / 4).count()
    }

    /// `is_a_phase` says that they came with a loop of their own, which ran neither before nor after them.
    pub fn growth(&self, is_a_phase: bool) -> Growth {
        let is_long = self.span() >= self.end / 3;
        let is_telling = is_long || (self.span() >= self.end / 4 && self.all.len() >= 4 * MANY);
        let is_still_going = self.quiet() <= 2 * longest_wait(&self.occasions);
        let (is_slowing, keeps_its_pace) = self.pace();
        let may_be_a_pause = self.occasions.len() >= FEWEST_OCCASIONS
            && self.quiet() < 6 * longest_wait(&self.occasions).max(self.first.min(self.span()));
        let has_stopped = self.quiet() > self.span() && !may_be_a_pause;
        // They lasted as long as the program's main loop did.
        if is_a_phase && 3 * self.span() >= 2 * self.end && self.is_steady() {
            Growth::Grows
        } else if self.occasions.len() == 1 || self.last < self.horizon / 10 || is_slowing || has_stopped {
            Growth::Levelled
        } else if is_telling && is_still_going && keeps_its_pace && self.occasions.len() >= FEWEST_OCCASIONS {
            Growth::Grows
        } else if !is_long && (is_a_phase || (self.all.len() < MANY && !may_be_a_pause)) && self.horizon >= self.end / 2
        {
            Growth::Levelled
        } else {
            Growth::CannotTell
        }
    }

    /// Whether they plainly come ever more slowly, as a cache's do, and whether they plainly do not.
    ///
    /// A leak can follow a warm-up, so those of the last three quarters count by themselves too.
    fn pace(&self) -> (bool, bool) {
        let all = Spread::of(&self.all, self.first, self.horizon);
        let late = Spread::of(&self.all, self.first + (self.horizon - self.first) / 4, self.horizon);
        let late_ones_slow_down = late.count < 4 || (late.middle < 0.35 && (late.count < MANY || late.earliness > 3.0));
        let late_ones_go_on = late.count >= MANY && late.middle > 0.42 && late.earliness < 1.0;
        let is_slowing = all.middle < 0.33 && all.earliness > 4.0 && late_ones_slow_down;
        (is_slowing, all.middle > 0.38 || all.earliness < 2.0 || late_ones_go_on)
    }

    pub fn keep_their_pace(&self) -> bool {
        self.pace().1
    }

    fn is_steady(&self) -> bool {
        spaced(&self.all, self.span() / 16).len() >= MANY
            && (0.35..0.65).contains(&Spread::of(&self.all, self.first, self.last).middle)
    }

    /// Whether they piled up at a steady pace for a while, other than as a warm-up.
    pub fn is_a_pile_up(&self, is_a_phase: bool) -> bool {
        let is_early = self.first < self.horizon / 10 && !is_a_phase && self.quiet() > self.span();
        self.is_steady() && self.occasions.len() > 1 && self.last >= self.horizon / 10 && !is_early
    }

    /// Whether they came again and again until a position, such as that of a failed request.
    pub fn lasted_until(&self, position: u64) -> bool {
        let occasions = spaced(&self.all, self.span() / OCCASIONS_IN_A_RUN);
        occasions.len() >= FEWEST_OCCASIONS && position - self.last <= 2 * longest_wait(&occasions)
    }

    /// Whether another is long past due. After a birth that took N rounds to come, that is 2N rounds later.
    pub fn are_over(&self) -> bool {
        self.quiet() >= self.span().max(2 * longest_wait(&self.all)).max(2 * self.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::all_through((0..1000).step_by(7).collect(), Growth::Grows)]
    #[case::once_an_epoch((1..=5).flat_map(|epoch| [epoch * 200; 40]).collect(), Growth::Grows)]
    #[case::after_a_warm_up((0..100).chain((100..1000).step_by(30)).collect(), Growth::Grows)]
    #[case::in_the_second_half((500..1000).collect(), Growth::Grows)]
    #[case::at_the_start((0..400).collect(), Growth::Levelled)]
    #[case::in_one_burst((990..1000).collect(), Growth::Levelled)]
    #[case::ever_more_slowly((1..200).map(|n| (-200.0 * (n as f64 / 200.0).ln()) as u64).rev().filter(|at| *at < 1000).collect(), Growth::Levelled)]
    #[case::three_times(vec![300, 600, 900], Growth::CannotTell)]
    #[case::just_begun((850..1000).collect(), Growth::CannotTell)]
    #[case::stopped_lately((0..800).collect(), Growth::CannotTell)]
    fn births_in_a_run_of_1000(#[case] births: Vec<u64>, #[case] expected: Growth) {
        assert_eq!(Births::new(births, 1000, 1000).unwrap().growth(false), expected);
    }
}
