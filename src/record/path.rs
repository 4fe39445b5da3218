//! One way of reaching a site, which is a whole stack, and what its buffers have done.

use super::Frame;
use crate::judge::{Course, Level, MANY_RISES, Moment, Timeline};
use std::sync::Arc;

/// Buffers that come within this many nanoseconds, with no work between them, are the results of one call.
const ONE_CALL: u64 = 1_000_000;
/// Most paths only make a temporary or two, so a timeline is kept once one has held this many.
const WORTH_A_TIMELINE: i64 = 3;
const MOST_SIZES: usize = 64;

/// The span of a process's run.
#[derive(Clone, Copy)]
pub struct Run {
    pub first_allocation: u64,
    pub last_allocation: u64,
    pub end: Moment,
}

impl Run {
    pub fn judge(self, timeline: &Timeline) -> Course {
        timeline.judge(self.first_allocation, self.last_allocation, self.end)
    }

    /// Whether a moment comes after this many quarters of the run's work, or of its time if it has no work.
    fn is_after(self, quarters: u64, moment: Moment) -> bool {
        if self.end.work > 0 {
            moment.work > self.end.work / 4 * quarters
        } else {
            moment.time > self.first_allocation + self.end.time.saturating_sub(self.first_allocation) / 4 * quarters
        }
    }
}

#[derive(Default)]
pub struct Path {
    pub site: usize,
    pub stack: u32,
    pub frames: Arc<[Frame]>,
    pub level: Level,
    pub timeline: Option<Timeline>,
    /// The most that have been live at once, how many separate times that rose, and the last two of those.
    most: i64,
    pub rises: u64,
    pub peaks: [Moment; 2],
    /// Its latest buffers, as far back as each took the place of a smaller one.
    sizes: Vec<(Moment, i64)>,
    pub has_freed: bool,
    /// How many it has allocated after it had freed one.
    pub repeats: u64,
}

impl Path {
    pub fn new(site: usize, stack: u32, frames: Arc<[Frame]>) -> Path {
        Path { site, stack, frames, ..Path::default() }
    }

    /// Adds a buffer or takes one away, and says whether more are live than ever before.
    /// `was_last` says whether the process's change before this one was this path's too.
    pub fn change(&mut self, at: Moment, change: Level, was_last: bool) -> bool {
        if change.count > 0 {
            self.note_size(at, change.bytes, was_last || self.level.count > 0);
        }
        self.level = self.level.plus(change);
        if self.timeline.is_some() || self.level.count >= WORTH_A_TIMELINE {
            self.timeline.get_or_insert_default().set(at, self.level);
        }
        if self.level.count <= self.most {
            return false;
        }
        self.most = self.level.count;
        let last = self.peaks[1];
        if self.rises == 0 || at.work > last.work || at.time > last.time + ONE_CALL {
            self.rises += 1;
            self.peaks = [last, at];
        }
        true
    }

    fn note_size(&mut self, at: Moment, size: i64, takes_anothers_place: bool) {
        if !takes_anothers_place || self.sizes.last().is_some_and(|(_, last)| size <= *last) {
            self.sizes.clear();
        }
        if self.sizes.len() >= MOST_SIZES {
            self.sizes = self.sizes.iter().copied().step_by(2).collect();
        }
        self.sizes.push((at, size));
    }

    /// Whether it held more than ever in the second half of the run, and not for the first time.
    pub fn rose_again_lately(&self, run: Run) -> bool {
        run.is_after(2, self.peaks[1]) && (self.rises > 1 || self.most >= MANY_RISES as i64)
    }

    /// Whether its buffer has been replaced by a larger one all through the run, and has doubled since the first
    /// quarter. A scratch buffer that only follows the largest request so far does not keep that pace.
    pub fn keeps_getting_larger(&self, run: Run) -> bool {
        let late = self.sizes.partition_point(|(at, _)| !run.is_after(1, *at));
        let (Some((began, _)), Some((last_at, last))) = (self.sizes.first(), self.sizes.last()) else { return false };
        let (_, early) = self.sizes[late.saturating_sub(1)];
        self.sizes.len() > 3 && !run.is_after(2, *began) && run.is_after(2, *last_at) && *last >= 2 * early
    }
}
