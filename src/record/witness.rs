//! The driver's own figures, sampled from outside. They show growth that no hook sees.

use super::Sample;
use crate::judge::{Course, Growth, Level, MANY_RISES, Moment, Timeline};
use crate::platform::BLOCK;

/// With more samples than this, neighbours are merged and keep their peak.
const MOST_SAMPLES: usize = 1000;

#[derive(Default)]
pub struct Witness {
    /// For plots.
    pub samples: Vec<Sample>,
    /// How often the samples have been merged.
    halvings: u32,
    taken: u64,
    device: Timeline,
    host: Timeline,
    /// The first and the last moment at which the program held device memory.
    span: Option<(Moment, Moment)>,
    /// At each rise of `device`, a bounded number of times: that figure, and what the ledger knew of.
    explained: Vec<(i64, i64)>,
    /// How many samples had a figure for the program's device memory, of which it held some.
    pub measured: u64,
    has_a_context: bool,
}

/// A figure that keeps rising.
pub struct Rising {
    pub meter: &'static str,
    pub course: Course,
}

impl Witness {
    /// `more_work` is what the ledger counts as work beyond the sample's own, and `known` the device memory in it.
    pub fn take(&mut self, sample: Sample, more_work: u64, known: i64) {
        self.keep(sample);
        let at = Moment { work: sample.work.saturating_add(more_work).min(1 << 61), time: sample.time() };
        self.host.set(at, Level { count: 0, bytes: sample.host.clamp(0, 1 << 60) });
        let Some(own) = sample.own.map(|own| own.clamp(0, 1 << 60)) else { return };
        if own > 0 {
            self.measured += 1;
            self.span = Some((self.span.map_or(at, |(first, _)| first), at));
        }
        if own > self.device.level().bytes {
            self.explained.push((own, known));
        }
        if self.explained.len() >= MOST_SAMPLES {
            self.explained = self.explained.iter().copied().skip(1).step_by(2).collect();
        }
        self.device.set(at, Level { count: 0, bytes: own });
    }

    /// The program has allocated in a context. What was taken for its device memory until then may be a stranger's.
    pub fn note_a_context(&mut self) {
        if !std::mem::replace(&mut self.has_a_context, true) {
            self.samples.iter_mut().for_each(|sample| sample.own = sample.own.and(Some(0)));
            (self.device, self.span, self.explained, self.measured) = Default::default();
        }
    }

    fn keep(&mut self, sample: Sample) {
        let peak = |a: Sample, b: Sample| Sample {
            device: a.device.max(b.device),
            host: a.host.max(b.host),
            own: a.own.max(b.own),
            ..a
        };
        match self.samples.last_mut() {
            Some(last) if !self.taken.is_multiple_of(1 << self.halvings) => *last = peak(*last, sample),
            _ => self.samples.push(sample),
        }
        self.taken += 1;
        if self.samples.len() >= MOST_SAMPLES {
            self.samples = self.samples.chunks(2).filter_map(|pair| pair.iter().copied().reduce(peak)).collect();
            self.halvings += 1;
        }
    }

    /// The figure that rises most surely, if one is still rising. `end` is when the program began to exit.
    fn rising(&self, figures: &[(&'static str, &Timeline)], end: u64) -> Option<Rising> {
        let (first, last) = self.span?;
        let judged = figures.iter().map(|(meter, timeline)| {
            let mut course = timeline.judge(first.time, last.time, Moment { time: last.time.min(end), ..last });
            // A cache takes more now and then, so a few rises show nothing yet.
            if course.growth == Growth::Grows && course.late_rises < MANY_RISES {
                course.growth = Growth::CannotTell;
            }
            Rising { meter, course }
        });
        judged.filter(|rising| rising.course.growth >= Growth::CannotTell).max_by_key(|rising| rising.course.growth)
    }

    /// For a program that is seen from outside alone.
    pub fn any_rising(&self) -> Option<Rising> {
        self.rising(&[("pinned", &self.host), ("device", &self.device)], u64::MAX)
    }

    /// For a recorded program: device memory that rises by more than the ledger explains.
    pub fn unexplained(&self, end: u64) -> Option<Rising> {
        let (first, last) = (self.explained.get(self.explained.len() / 2)?, self.explained.last()?);
        let (gained, known) = (last.0 - first.0, last.1.saturating_sub(first.1).max(0));
        // The driver rounds a buffer up to whole blocks, which can nearly double it.
        let is_explained = gained <= known.saturating_mul(2).saturating_add(2 * BLOCK);
        if is_explained { None } else { self.rising(&[("device", &self.device)], end) }
    }
}
