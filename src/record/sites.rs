//! A site is a line of the user's code at which one process gets one kind of thing. Each is judged by itself.

use super::frames::{blamed, is_in_a_pinned_cache};
use super::path::{Path, Run};
use super::{Frame, Layer, Resource};
use crate::judge::{Course, Growth, Level, MANY_RISES, Moment, Timeline};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::sync::Arc;

/// This many late rises at one site may be a pattern, even if each has a stack of its own.
const SEVERAL_RISES: usize = 5;

/// What is got at a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sort {
    pub layer: Layer,
    pub kind: Resource,
    /// Whether these are the segments that a framework's cache takes from the driver, and cuts its buffers from.
    pub is_segment: bool,
}

pub struct Site {
    pub sort: Sort,
    pub timeline: Timeline,
    /// How many things it has got that are not known to be segments.
    got: u64,
}

/// The sites of one process.
#[derive(Default)]
pub struct Sites {
    pub all: Vec<Site>,
    pub paths: Vec<Path>,
    site_by_place: HashMap<(Option<Frame>, Sort), usize>,
    path_by_stack: HashMap<(u32, Sort), usize>,
    last_changed: usize,
}

/// What was found at a site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub pid: u32,
    pub sort: Sort,
    pub course: Course,
    /// What was still live at the very end.
    pub left: Level,
    pub frames: Arc<[Frame]>,
    /// The numbers of the stacks that the course is about.
    pub stacks: Vec<u32>,
    pub timeline: Timeline,
    /// What holds its buffers, where Python has been asked and knows.
    pub holder: Option<String>,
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
                self.all.push(Site { sort, timeline: Timeline::default(), got: 0 });
                self.all.len() - 1
            });
            self.paths.push(Path::new(site, stack, frames));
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
        site.got += u64::from(change.count > 0);
        let is_peak = path.change(at, change, std::mem::replace(&mut self.last_changed, index) == index);
        // JAX is only asked now and then, so a temporary can be seen first long after it was first made.
        is_peak && site.sort.layer != Layer::Jax
    }

    fn paths_to(&self, site: usize) -> impl Iterator<Item = &Path> {
        self.paths.iter().filter(move |path| path.site == site)
    }

    /// The way to a site by which most of what is live there came.
    pub fn fullest_path(&self, site: usize) -> Option<&Path> {
        self.paths_to(site).max_by_key(|path| path.level.count)
    }

    pub fn place_of(&self, site: usize) -> String {
        place_in(self.fullest_path(site).map_or(&[], |path| &path.frames))
    }

    /// The finding for a site whose course has been judged by rounds, as a whole or by one `path` to it.
    pub fn finding_with(&self, index: usize, path: Option<usize>, pid: u32, course: Course) -> Option<Finding> {
        let Site { sort, timeline, .. } = &self.all[index];
        let frames = path.map(|path| &self.paths[path]).or_else(|| self.fullest_path(index))?.frames.clone();
        let stacks = self.paths_to(index).map(|path| path.stack).collect();
        Some(Finding {
            pid,
            sort: *sort,
            course,
            left: timeline.level(),
            frames,
            stacks,
            timeline: timeline.clone(),
            holder: None,
        })
    }

    pub fn findings(&self, pid: u32, run: Run) -> Vec<Finding> {
        let mut paths = vec![Vec::new(); self.all.len()];
        self.paths.iter().for_each(|path| paths[path.site].push(path));
        let sites = self.all.iter().zip(paths).filter(|(site, _)| site.got > 0);
        sites.filter_map(|(site, paths)| site.finding(&paths, pid, run)).collect()
    }
}

impl Site {
    /// A line in a helper serves many callers, so each path is judged by itself too, and the worst result stands.
    fn finding(&self, paths: &[&Path], pid: u32, run: Run) -> Option<Finding> {
        let judge = |timeline: &Timeline, lead: &Path| {
            let course = run.judge(timeline);
            Course { growth: growth(course, self.sort, lead, run), ..course }
        };
        let suspicion =
            |path: &&&Path| (path.rose_again_lately(run), path.keeps_getting_larger(run), path.rises, path.level.bytes);
        let mut lead = *paths.iter().max_by_key(suspicion)?;
        let mut course = judge(&self.timeline, lead);
        let mut stacks: Vec<u32> = paths.iter().map(|path| path.stack).collect();
        for path in paths.iter().filter(|_| paths.len() > 1) {
            let Some(own) = path.timeline.as_ref().map(|timeline| judge(timeline, path)) else { continue };
            if own.growth > course.growth.max(Growth::Levelled) {
                (lead, course, stacks) = (path, own, vec![path.stack]);
            }
        }
        let (left, frames, timeline) = (self.timeline.level(), lead.frames.clone(), self.timeline.clone());
        Some(Finding { pid, sort: self.sort, course, left, frames, stacks, timeline, holder: None })
    }
}

/// A leak is the same stack again and again. A line that calls a whole library can rise several times
/// for a different reason each time, and those are separate costs.
fn growth(course: Course, sort: Sort, lead: &Path, run: Run) -> Growth {
    use Growth::{CannotTell, Flat, Grows, Levelled};
    let rose_again_lately = lead.rose_again_lately(run);
    let is_loaded_on_demand = matches!(sort.kind, Resource::Module | Resource::Event);
    let may_rise_by_chance = is_loaded_on_demand || is_in_a_pinned_cache(&lead.frames);
    let unsure_if = |doubt: bool| if doubt { CannotTell } else { Levelled };
    match course.growth {
        // A queue of random depth can end fuller than it has been for a while. So can a leak after one high wave.
        Grows | CannotTell if course.is_within_its_swings => {
            let often = if may_rise_by_chance { MANY_RISES } else { SEVERAL_RISES };
            unsure_if(rose_again_lately || (course.is_too_slow_for_a_wave && course.late_rises >= often))
        }
        Grows if course.late_rises >= MANY_RISES => Grows,
        // Libraries load their kernels when they first need them, and keep pools of events.
        Grows | CannotTell if is_loaded_on_demand => Levelled,
        // This cache takes more whenever more is in flight than ever before, which gets rarer and never stops.
        Grows | CannotTell if is_in_a_pinned_cache(&lead.frames) => {
            unsure_if(3 * course.late_rises as i64 > course.held.count)
        }
        Grows if rose_again_lately && lead.rises > 2 => Grows,
        _ if lead.keeps_getting_larger(run) => CannotTell,
        Grows | CannotTell => {
            unsure_if(rose_again_lately || (course.has_more_buffers && course.late_rises >= SEVERAL_RISES))
        }
        // Two rises are all that a leak shows in a run of two rounds.
        Levelled if rose_again_lately && sort.kind.is_memory() && !sort.kind.is_on_host() => {
            let [earlier, later] = lead.peaks;
            let between = later.work - earlier.work;
            let may_be_due_again = run.end.work.saturating_sub(later.work) <= between && course.held.count > 1;
            unsure_if(may_be_due_again && 4 * between > run.end.work)
        }
        Levelled => Levelled,
        Flat => Flat,
    }
}

fn place_in(frames: &[Frame]) -> String {
    blamed(frames).map_or_else(|| "an unknown place".into(), |position| frames[position].place())
}

impl Finding {
    /// The frame to blame.
    pub fn frame(&self) -> Option<&Frame> {
        blamed(&self.frames).map(|position| &self.frames[position])
    }

    pub fn place(&self) -> String {
        place_in(&self.frames)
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
