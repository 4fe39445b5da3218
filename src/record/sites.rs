//! A site is a line of the user's code at which one process gets one kind of thing. Each is judged by itself.

use super::frames::{blamed, is_in_a_pinned_cache};
use super::{Frame, Layer, Resource};
use crate::judge::{Course, Growth, Level, MANY_RISES, Moment, Timeline};
use std::collections::HashMap;
use std::sync::Arc;

/// Buffers that come within this many nanoseconds, with no work between them, are the results of one call.
const ONE_CALL: u64 = 1_000_000;

/// What is got at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    pub layer: Layer,
    pub kind: Resource,
    /// Whether these are the segments that a framework's cache takes from the driver, and cuts its buffers from.
    pub is_segment: bool,
}

/// One way of reaching a site: a whole stack.
pub struct Path {
    site: usize,
    pub stack: u32,
    pub frames: Arc<[Frame]>,
    count: i64,
    /// The most that have been live at once, how many separate times that rose, and the last two of those.
    most: i64,
    rises: u64,
    peaks: [Moment; 2],
    pub has_freed: bool,
    /// How many it has allocated after it had freed one.
    pub repeats: u64,
}

pub struct Site {
    pub sort: Sort,
    pub timeline: Timeline,
    /// How many things it has got that are not known to be segments.
    got: u64,
    /// The path whose peak rose last, which is the one that grows if any does.
    lead: usize,
}

/// The sites of one process.
#[derive(Default)]
pub struct Sites {
    pub all: Vec<Site>,
    pub paths: Vec<Path>,
    site_by_place: HashMap<(Option<Frame>, Sort), usize>,
    path_by_stack: HashMap<(u32, Sort), usize>,
}

/// The span of a process's run.
#[derive(Clone, Copy)]
pub struct Run {
    pub first_allocation: u64,
    pub last_allocation: u64,
    pub end: Moment,
}

/// What was found at a site.
#[derive(Clone)]
pub struct Finding {
    pub pid: u32,
    pub sort: Sort,
    pub course: Course,
    /// What was still live at the very end.
    pub left: Level,
    pub frames: Arc<[Frame]>,
    /// The numbers of all the stacks that lead here.
    pub stacks: Vec<u32>,
    pub timeline: Timeline,
}

impl Sites {
    /// The index of the path for a stack, which is made if it is new.
    pub fn path(&mut self, stack: u32, sort: Sort, frames: impl FnOnce() -> Arc<[Frame]>) -> usize {
        *self.path_by_stack.entry((stack, sort)).or_insert_with(|| {
            let (frames, index) = (frames(), self.paths.len());
            let place = blamed(&frames).map(|position| frames[position].clone());
            // One line can be in several functions: those of a template, or a comprehension's and its owner's.
            let place = place.map(|frame| if frame.line.is_some() { Frame { function: None, ..frame } } else { frame });
            let site = *self.site_by_place.entry((place, sort)).or_insert_with(|| {
                self.all.push(Site { sort, timeline: Timeline::default(), got: 0, lead: index });
                self.all.len() - 1
            });
            self.paths.push(Path {
                site,
                stack,
                frames,
                count: 0,
                most: 0,
                rises: 0,
                peaks: Default::default(),
                has_freed: false,
                repeats: 0,
            });
            index
        })
    }

    pub fn sort_of(&self, path: usize) -> Sort {
        self.all[self.paths[path].site].sort
    }

    /// A buffer that a path got has turned out to be a segment.
    pub fn disown(&mut self, path: usize) {
        self.all[self.paths[path].site].got -= 1;
    }

    /// Adds a buffer to a path or takes one away, and says whether more are live there than ever before.
    pub fn change(&mut self, index: usize, at: Moment, change: Level) -> bool {
        let path = &mut self.paths[index];
        let site = &mut self.all[path.site];
        site.timeline.set(at, site.timeline.level().plus(change));
        path.count += change.count;
        site.got += u64::from(change.count > 0);
        let is_peak = path.count > path.most;
        if is_peak {
            let last = path.peaks[1];
            if path.rises == 0 || at.work > last.work || at.time > last.time + ONE_CALL {
                path.rises += 1;
                path.peaks = [last, at];
            }
            path.most = path.count;
            site.lead = index;
        }
        // JAX is only asked now and then, so a temporary can be seen first long after it was first made.
        is_peak && site.sort.layer != Layer::Jax
    }

    pub fn findings(&self, pid: u32, run: Run) -> Vec<Finding> {
        let mut stacks = vec![Vec::new(); self.all.len()];
        self.paths.iter().for_each(|path| stacks[path.site].push(path.stack));
        let finding = |(site, stacks): (&Site, Vec<u32>)| {
            let lead = &self.paths[site.lead];
            let course = site.timeline.judge(run.first_allocation, run.last_allocation, run.end);
            let course = Course { growth: growth(course, site.sort, lead, run), ..course };
            let (left, frames, timeline) = (site.timeline.level(), lead.frames.clone(), site.timeline.clone());
            Finding { pid, sort: site.sort, course, left, frames, stacks, timeline }
        };
        self.all.iter().zip(stacks).filter(|(site, _)| site.got > 0).map(finding).collect()
    }
}

/// A leak is the same stack again and again. A line that calls a whole library can rise several times
/// for a different reason each time, and those are separate costs.
fn growth(course: Course, sort: Sort, lead: &Path, run: Run) -> Growth {
    let [earlier, later] = lead.peaks;
    let is_late = if run.end.work > 0 {
        2 * later.work > run.end.work
    } else {
        2 * later.time > run.first_allocation + run.end.time
    };
    let rose_again_lately = is_late && (lead.rises > 1 || lead.most >= MANY_RISES as i64);
    // Libraries load their kernels when they first need them, and keep pools of events.
    let comes_in_pools = matches!(sort.kind, Resource::Module | Resource::Event);
    match course.growth {
        Growth::Grows if course.late_rises >= MANY_RISES => Growth::Grows,
        // This cache takes more whenever more is in flight than ever before, which gets rarer and never stops.
        Growth::Grows | Growth::CannotTell if is_in_a_pinned_cache(&lead.frames) => {
            let has_slowed = 3 * course.late_rises as i64 <= course.held.count;
            if has_slowed { Growth::Levelled } else { Growth::CannotTell }
        }
        Growth::Grows if rose_again_lately && lead.rises > 2 && !comes_in_pools => Growth::Grows,
        Growth::Grows | Growth::CannotTell if rose_again_lately && !comes_in_pools => Growth::CannotTell,
        Growth::Grows | Growth::CannotTell => Growth::Levelled,
        // Two rises are all that a leak shows in a run of two rounds.
        Growth::Levelled if rose_again_lately && sort.kind.is_memory() && !sort.kind.is_on_host() => {
            let between = later.work - earlier.work;
            let may_be_due_again = run.end.work - later.work.min(run.end.work) <= between && course.held.count > 1;
            if may_be_due_again && 4 * between > run.end.work { Growth::CannotTell } else { Growth::Levelled }
        }
        growth => growth,
    }
}

impl Finding {
    /// The frame to blame.
    pub fn frame(&self) -> Option<&Frame> {
        blamed(&self.frames).map(|position| &self.frames[position])
    }

    pub fn place(&self) -> String {
        self.frame().map_or_else(|| "an unknown place".into(), Frame::place)
    }

    /// The user's own frames that led to the one to blame, innermost first.
    pub fn callers(&self) -> impl Iterator<Item = &Frame> {
        let after = blamed(&self.frames).map_or(0, |position| position + 1);
        self.frames[after..].iter().filter(|frame| frame.is_users_own())
    }

    /// What one of its things is called.
    pub fn noun(&self) -> String {
        match self.sort {
            Sort { is_segment: true, .. } => "segment".into(),
            Sort { layer: Layer::Torch, .. } => "tensor".into(),
            Sort { layer: Layer::Cupy | Layer::Jax, .. } => "array".into(),
            Sort { kind: Resource::Vmm, .. } => "VMM handle".into(),
            Sort { kind: Resource::Array, .. } => "CUDA array".into(),
            Sort { kind, .. } if kind.is_memory() => format!("{kind} buffer"),
            Sort { kind, .. } => kind.to_string(),
        }
    }

    /// `320 MiB in 80 tensors`, or `3 streams`.
    pub fn amount(&self, level: Level) -> String {
        let count = crate::figures::how_many(level.count.max(0) as u64, &self.noun());
        if self.sort.kind.is_memory() {
            format!("{} in {count}", crate::figures::rounded_bytes(level.bytes))
        } else {
            count
        }
    }
}
