//! Judges a stack by the floor of its bytes.
//!
//! Nothing is ever overdue in buffers that are replaced by ever larger ones, or in a backlog that only lengthens.
//! But the floor of a queue or a cache also rises for a while by chance, and that is no growth.

use super::ages::{Births, FEWEST_OCCASIONS, MANY, OCCASIONS_IN_A_RUN, longest_wait, spaced};
use super::{Growth, Trend};
use crate::heap::StackStats;

pub struct StackFloor<'a> {
    pub stats: &'a StackStats,
    pub trend: &'a Trend,
    /// The floor at the end of the run, and the tick of that.
    pub level: i64,
    pub end: u64,
    /// The ticks that it takes to replace each of the stack's buffers, with no work between.
    pub turnover: u64,
    /// How many have come back.
    pub freed: i64,
    /// How many more are held at the end than when the first came back.
    pub beyond_its_room: i64,
}

impl StackFloor<'_> {
    pub fn growth(&self) -> Growth {
        let (trend, most) = (self.trend, self.stats.most);
        // One buffer has its old and its new self for a moment when it is regrown, which is no swing.
        let is_beyond_its_swings = 4 * trend.late_gain >= most.bytes - self.level || self.is_one_that_only_grows();
        let has_swollen = trend.rises.len() > 3 && 4 * trend.late_gain >= self.level;
        let has_swollen = has_swollen || (self.is_one_that_only_grows() && trend.late_rises >= FEWEST_OCCASIONS);
        let is_doubtful = most.count <= 2 || self.is_by_count() || !self.wanders();
        match trend.growth {
            _ if self.is_chance() => Growth::Flat,
            Growth::Grows if trend.late_rises >= MANY && is_beyond_its_swings => {
                // Buffers that are replaced all at once are one chance to wander.
                let chances = self.freed.min(self.end as i64);
                let may_be_chance = self.is_by_count() && trend.wave > 0 && most.count < 3 * chances.isqrt();
                let is_plain = !may_be_chance && self.has_risen_often() && !self.may_be_converging();
                if is_plain { Growth::Grows } else { Growth::CannotTell }
            }
            _ if self.is_still_doubling() && trend.last_rise() > self.end / 4 * 3 => Growth::Grows,
            _ if has_swollen && is_doubtful && trend.last_rise() > self.end / 2 => Growth::CannotTell,
            _ if self.is_still_doubling() || self.ends_longer_than_ever() => Growth::CannotTell,
            _ => Growth::Flat,
        }
    }

    fn is_one_that_only_grows(&self) -> bool {
        self.stats.most.count <= 2 && !self.wanders()
    }

    /// Whether it had more buffers than ever in the second half of the run.
    fn lengthens(&self) -> bool {
        self.stats.last_record > self.end / 2
    }

    /// Buffers that are regrown for the largest request so far get most of their size early, and then ever less.
    fn may_be_converging(&self) -> bool {
        let rises = self.rises(self.trend.rises.len());
        let at_quarter = |quarter: u64| {
            let so_far = rises.partition_point(|rise| *rise <= self.end / 4 * quarter);
            self.trend.rises[..so_far].last().map_or(0, |rise| rise.value)
        };
        let gains_less = 2 * (self.level - at_quarter(3)) < at_quarter(2) - at_quarter(1);
        let rises_less_often = Births::new(rises, self.end, self.end).is_some_and(|rises| !rises.keep_their_pace());
        !self.lengthens() && 2 * self.trend.late_gain < self.level && (gains_less || rises_less_often)
    }

    /// A wave that was long hides the end of the floor, but not that the stack has far more buffers than it had.
    fn ends_longer_than_ever(&self) -> bool {
        let has_multiplied = self.beyond_its_room >= (MANY as i64).max(self.stats.most.count / 4 * 3);
        let is_hidden = self.trend.wave > self.end / 8 && !self.stats.has_had_waves();
        has_multiplied && is_hidden && self.stats.last_record > self.end / 8 * 7
    }

    /// Whether each rise is larger than the last and took longer, as those of a vector do, and the next is not overdue.
    /// A sweep over sizes rises at even intervals.
    fn is_still_doubling(&self) -> bool {
        let Some(rises @ [.., before, last]) = self.trend.rises.last_chunk::<{ FEWEST_OCCASIONS + 1 }>() else {
            return false;
        };
        let gains = Vec::from_iter(rises.windows(2).map(|pair| pair[1].value - pair[0].value));
        let next = last.at.saturating_mul(last.at) / before.at.max(1);
        let waits = Vec::from_iter(rises.windows(2).map(|pair| pair[1].at - pair[0].at));
        let takes_longer = waits.windows(3).all(|three| 3 * three[2] > 4 * three[0]);
        !self.wanders()
            && takes_longer
            && gains.is_sorted_by(|earlier, later| earlier < later)
            && next > self.end / 8 * 7
    }

    /// The ticks within which changes are one occasion.
    fn occasion(&self) -> u64 {
        (self.end / OCCASIONS_IN_A_RUN).max(if self.lengthens() { 0 } else { self.turnover })
    }

    /// Whether it has stayed above its floor for a while, and come back.
    fn wanders(&self) -> bool {
        self.trend.wave > self.occasion()
    }

    /// Whether the rises can be those of buffers that come and go, and not of buffers that get larger.
    fn is_by_count(&self) -> bool {
        self.trend.late_rises as i64 <= self.stats.most.count && (self.wanders() || self.lengthens())
    }

    /// The length of a queue, or a line's share of a cache, wanders by the root of what it has had.
    fn is_chance(&self) -> bool {
        let most = self.stats.most.count;
        let by_chance = if self.wanders() { 3 * most.isqrt() } else { FEWEST_OCCASIONS as i64 };
        let has_kept_its_length = self.beyond_its_room < by_chance.min(self.stats.repeats as i64 / 2);
        self.is_by_count() && most > 2 && (has_kept_its_length || !self.lengthens() || self.has_filled())
    }

    /// Whether it went on allocating for long after its floor last rose, as a cache does once it is full.
    fn has_filled(&self) -> bool {
        let quiet = self.stats.last_birth.saturating_sub(self.trend.last_rise() + self.trend.wave);
        quiet > self.occasion().max(3 * longest_wait(&self.rises(self.trend.rises.len())))
            && !self.ends_longer_than_ever()
    }

    /// Where many buffers get larger together, as those of a model's layers do, that is one occasion.
    fn has_risen_often(&self) -> bool {
        let late = self.rises(self.trend.late_rises);
        let is_unbroken = longest_wait(&late) <= self.end / 10;
        self.lengthens() || self.stats.most.count <= 2 || is_unbroken || spaced(&late, self.occasion()).len() >= MANY
    }

    /// The ticks of so many of the latest rises.
    fn rises(&self, count: usize) -> Vec<u64> {
        self.trend.rises[self.trend.rises.len() - count..].iter().map(|rise| rise.at).collect()
    }
}
