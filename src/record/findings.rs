//! From a ledger to a verdict: does the program's memory grow, and where?

use super::frames::blamed;
use super::process::Process;
use super::sites::Finding;
use super::witness::Rising;
use super::{Ending, Heading, Layer, Ledger, Resource, Sample};
use crate::figures::{how_many, rounded_bytes, three_digits};
use crate::judge::{Growth, MANY_RISES};
use crate::model::{Cause, Verdict};
use crate::system::describe_exit;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::time::Duration;

/// A run shows something once a stack has allocated again this often, after freeing;
const REPEATS: u64 = 8;
/// or once it has gone on for this much work, or this many nanoseconds, since it last held more than ever.
const QUIET_WORK: u64 = 100;
const QUIET_TIME: u64 = 500_000_000;
/// From outside, it takes this many samples.
const FEWEST_SAMPLES: u64 = 4;

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Whether memory that was never freed is a leak, even if it did not grow.
    pub fail_on_never_freed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Findings {
    pub heading: Heading,
    pub verdict: Verdict,
    pub cause: Option<Cause>,
    pub reason: String,
    /// Worst first.
    pub sites: Vec<Finding>,
    /// How many of the first sites the verdict rests on.
    pub blamed: usize,
    pub notes: Vec<String>,
    /// The id and the command of each process that was recorded.
    pub processes: Vec<(u32, String)>,
    pub samples: Vec<Sample>,
    pub ending: Option<Ending>,
    /// The length of the run, in nanoseconds.
    pub time: u64,
    /// For code that was called round after round. Rates are then for a round, and not for a second.
    pub repeated: Option<Repeated>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeated {
    pub rounds: u64,
    pub time: Duration,
    /// The most bytes of device buffers that a round but the first has added at once, where that can be seen.
    pub peak: Option<i64>,
}

impl Findings {
    pub fn without_sites(verdict: Verdict, reason: &str, heading: Heading) -> Findings {
        let (sites, notes, processes, samples) = Default::default();
        let reason = reason.into();
        Findings {
            heading,
            verdict,
            cause: None,
            reason,
            sites,
            blamed: 0,
            notes,
            processes,
            samples,
            ending: None,
            time: 0,
            repeated: None,
        }
    }

    /// What to plot of a sample: the program's own device memory, or the card's if that was never known.
    pub fn device_figure(&self) -> fn(&Sample) -> Option<i64> {
        let own = || self.samples.iter().map(|sample| sample.own);
        let knows_its_own = own().any(|own| own > Some(0)) || own().all(|own| own.is_some());
        if knows_its_own { |sample| sample.own } else { |sample| sample.device }
    }
}

struct Conclusion {
    verdict: Verdict,
    cause: Option<Cause>,
    reason: String,
    /// The positions of the sites that it rests on.
    sites: Vec<usize>,
}

fn leak(cause: Cause, reason: impl Into<String>, sites: Vec<usize>) -> Conclusion {
    Conclusion { verdict: Verdict::Leak, cause: Some(cause), reason: reason.into(), sites }
}

fn plain(verdict: Verdict, reason: impl Into<String>) -> Conclusion {
    Conclusion { verdict, cause: None, reason: reason.into(), sites: Vec::new() }
}

fn positions(sites: &[Finding], wanted: impl Fn(&Finding) -> bool) -> Vec<usize> {
    (0..sites.len()).filter(|position| wanted(&sites[*position])).collect()
}

impl Ledger {
    pub fn findings(&self, heading: &Heading, options: Options) -> Findings {
        let of_process = |process: &Process| process.sites.findings(process.pid, process.run(self.latest));
        let mut sites: Vec<Finding> = self.processes.values().flat_map(of_process).collect();
        sites.sort_by_key(|site| {
            let is_rising = site.course.growth >= Growth::CannotTell;
            Reverse((
                !site.sort.is_segment,
                is_rising.then_some(site.course.growth),
                site.course.held.bytes,
                site.course.held.count,
            ))
        });
        let mut notes: Vec<String> = self.notes.iter().cloned().collect();
        let conclusion =
            if heading.hooked { self.of_a_recording(&sites, options, &mut notes) } else { self.of_the_outside_view() };
        notes.extend(self.gaps.iter().filter(|gap| !conclusion.reason.contains(*gap)).cloned());
        let conclusion = self.unless_it_failed(conclusion, &mut notes);
        notes.extend(self.out_of_memory_note());

        let mut numbered: Vec<(usize, Finding)> = sites.into_iter().enumerate().collect();
        numbered.sort_by_key(|(position, _)| conclusion.sites.binary_search(position).is_err());
        Findings {
            heading: heading.clone(),
            verdict: conclusion.verdict,
            cause: conclusion.cause,
            reason: conclusion.reason,
            sites: numbered.into_iter().map(|(_, site)| site).collect(),
            blamed: conclusion.sites.len(),
            notes,
            processes: self.processes.values().map(|process| (process.pid, process.command.clone())).collect(),
            samples: self.witness.samples.clone(),
            ending: self.ending.clone(),
            time: self.latest,
            repeated: None,
        }
    }

    /// A leak is a leak however the program ended. Nothing else may hide that it failed.
    fn unless_it_failed(&self, conclusion: Conclusion, notes: &mut Vec<String>) -> Conclusion {
        match self.ending.as_ref().and_then(Ending::failure) {
            Some(status) if conclusion.verdict != Verdict::Leak => {
                notes.push(format!("until it failed: {}", conclusion.reason));
                plain(Verdict::Fail, format!("the program {}", describe_exit(status)))
            }
            _ => conclusion,
        }
    }

    /// What was left once a program that memback started had ended.
    fn aftermath(&self) -> Option<Conclusion> {
        let (verdict, reason) = self.ending.as_ref().filter(|ending| ending.wait_status.is_some())?.aftermath();
        Some(if verdict == Verdict::Leak {
            leak(Cause::NotReleased, reason, Vec::new())
        } else {
            plain(verdict, reason)
        })
    }

    fn of_a_recording(&self, sites: &[Finding], options: Options, notes: &mut Vec<String>) -> Conclusion {
        let exits = self.processes.values().map(|process| process.run(self.latest).end.time);
        let unexplained = self.witness.unexplained(exits.max().unwrap_or(u64::MAX));
        let aftermath = self.aftermath();
        let came_back = match &aftermath {
            Some(Conclusion { verdict: Verdict::Pass, reason, .. }) => format!(", and {reason}"),
            Some(Conclusion { reason, .. }) => {
                notes.push(format!("after the program ended: {reason}"));
                String::new()
            }
            None => String::new(),
        };
        let never_freed = positions(sites, |site| site.is_never_freed() && options.fail_on_never_freed);
        let found = self
            .growing_sites(sites)
            .or_else(|| self.growing_totals(sites))
            .or_else(|| {
                unexplained.as_ref().and_then(|rising| growth_with_no_site(rising, "the recorder explains none of it"))
            })
            .or_else(|| aftermath.filter(|aftermath| aftermath.verdict == Verdict::Leak))
            .or_else(|| {
                (!never_freed.is_empty()).then(|| leak(Cause::NeverFreed, "some memory was never freed", never_freed))
            })
            .or_else(|| self.no_answer(sites));
        if let Some(conclusion) = found {
            notes.retain(|note| !note.ends_with(&conclusion.reason));
            return conclusion;
        }
        if unexplained.is_some() {
            notes.push(
                "the driver's own figure rose late, by more than the recorder explains, but too few times to be growth"
                    .into(),
            );
        }
        if self.witness.measured == 0 && !self.witness.samples.is_empty() {
            notes.push(
                "the driver's own figure for the program could not be read, so only what the recorder sees is judged"
                    .into(),
            );
        }
        let allocations = how_many(self.processes.values().map(|process| process.allocations).sum(), "allocation");
        plain(
            Verdict::Pass,
            format!("no growth in {allocations} over {} s{came_back}", three_digits(self.latest as f64 / 1e9)),
        )
    }

    fn growing_sites(&self, sites: &[Finding]) -> Option<Conclusion> {
        let growing = positions(sites, |site| !site.sort.is_segment && site.course.growth == Growth::Grows);
        let reason = format!("memory grows at {}", sites[*growing.first()?].place());
        Some(leak(Cause::Growing, reason, growing))
    }

    /// Growth that no one site shows: that of a cache, or of a log whose buffers all differ in size.
    fn growing_totals(&self, sites: &[Finding]) -> Option<Conclusion> {
        const MOST_NAMED: usize = 5;
        self.processes.values().find_map(|process| {
            let run = process.run(self.latest);
            let rate = |timeline: &crate::judge::Timeline| {
                let course = run.judge(timeline);
                let grows = course.growth == Growth::Grows && course.late_rises >= MANY_RISES;
                grows.then(|| rounded_bytes(course.byte_rate as i64))
            };
            let largest = |is_segment: bool| {
                let mut found = positions(sites, |site| site.pid == process.pid && site.sort.is_segment == is_segment);
                found.truncate(MOST_NAMED);
                found
            };
            if let Some(rate) = rate(&process.in_a_log) {
                return Some(leak(
                    Cause::Growing,
                    format!("memory grows by {rate} a second, in buffers of many sizes"),
                    largest(false),
                ));
            }
            let reason = format!("a cache grows by {} a second, though no site's buffers do", rate(&process.segments)?);
            Some(leak(Cause::Cached, reason, largest(true)))
        })
    }

    fn no_answer(&self, sites: &[Finding]) -> Option<Conclusion> {
        let inconclusive = |reason: String| Some(plain(Verdict::Inconclusive, reason));
        // Many short processes repeat their work as one long one does.
        let repeats = |process: &Process| process.sites.paths.iter().map(|path| path.repeats).max().unwrap_or(0);
        let shows_something = self.processes.values().map(repeats).sum::<u64>() >= REPEATS
            || self.processes.values().any(|process| self.has_been_quiet(process));
        if let Some(gap) = self.gaps.first() {
            return inconclusive(format!("no growth was seen, but {gap}"));
        }
        if self.processes.values().all(|process| process.allocations == 0) {
            return inconclusive("no GPU memory was seen to be allocated".into());
        }
        if let Some(layer) = self.processes.values().find_map(|process| self.unseen_caches(process).next()) {
            return inconclusive(layer.could_not_be_followed());
        }
        let unsure = positions(sites, |site| !site.sort.is_segment && site.course.growth == Growth::CannotTell);
        if let Some(first) = unsure.first() {
            let reason =
                format!("memory was still rising at {}, and the run is too short to tell", sites[*first].place());
            return Some(Conclusion { sites: unsure, ..plain(Verdict::Inconclusive, reason) });
        }
        if self.processes.values().any(|process| self.log_may_be_rising(process)) {
            return inconclusive("buffers of many sizes were still piling up, and the log is too short to tell".into());
        }
        if shows_something {
            None
        } else {
            inconclusive("the run is too short: nothing in it was repeated often enough to show growth".into())
        }
    }

    fn log_may_be_rising(&self, process: &Process) -> bool {
        let course = process.run(self.latest).judge(&process.in_a_log);
        course.growth >= Growth::CannotTell && course.late_rises > 2 && !course.is_within_its_swings
    }

    fn has_been_quiet(&self, process: &Process) -> bool {
        let (end, peak) = (process.run(self.latest).end, process.last_peak);
        let waited = end.time >= peak.time + QUIET_TIME;
        process.allocations > 0 && (end.work >= peak.work + QUIET_WORK || waited)
    }

    /// The frameworks that took memory from the driver and kept it, and told of no buffer in it.
    pub(super) fn unseen_caches<'a>(&'a self, process: &'a Process) -> impl Iterator<Item = Layer> + 'a {
        let on_device = |index: &usize| matches!(process.sites.sort_of(*index).kind, Resource::Device | Resource::Vmm);
        let paths = (0..process.sites.paths.len()).filter(on_device).map(|index| &process.sites.paths[index]);
        let caches = paths.filter(|path| !path.has_freed).filter_map(|path| self.stacks.get(&path.stack)?.cache);
        caches.filter(|layer| !process.frameworks.contains(layer))
    }

    fn out_of_memory_note(&self) -> Option<String> {
        let (size, stack) = self.out_of_memory?;
        let place = self.stacks.get(&stack).and_then(|stack| Some(stack.frames[blamed(&stack.frames)?].place()));
        let place = place.map(|place| format!(", at {place}")).unwrap_or_default();
        Some(format!("the driver had no room for {}{place}", rounded_bytes(size)))
    }

    fn of_the_outside_view(&self) -> Conclusion {
        let rising = self.witness.any_rising();
        if let Some(growth) =
            rising.as_ref().and_then(|rising| growth_with_no_site(rising, "a recording would name the line"))
        {
            return growth;
        }
        let came_back = match self.aftermath() {
            Some(Conclusion { verdict: Verdict::Pass, reason, .. }) => format!(", and {reason}"),
            Some(aftermath) => return aftermath,
            None => String::new(),
        };
        let reason = match (rising, self.gaps.first()) {
            (Some(Rising { meter, .. }), _) => {
                format!("{meter} memory was still rising, and the run is too short to tell")
            }
            (None, Some(gap)) => format!("no growth was seen, but {gap}"),
            _ if self.witness.measured == 0 => "no device memory was seen that is known to be the program's".into(),
            _ if self.witness.measured < FEWEST_SAMPLES => "the run is too short to be judged from outside".into(),
            _ => {
                let seconds = three_digits(self.latest as f64 / 1e9);
                return plain(
                    Verdict::Pass,
                    format!("no growth from outside over {seconds} s, which caches can hide{came_back}"),
                );
            }
        };
        plain(Verdict::Inconclusive, reason)
    }
}

fn growth_with_no_site(rising: &Rising, remark: &str) -> Option<Conclusion> {
    let rate = rounded_bytes(rising.course.byte_rate as i64);
    let reason = format!("{} memory grows by {rate} a second, with no known site; {remark}", rising.meter);
    (rising.course.growth == Growth::Grows).then(|| leak(Cause::Growing, reason, Vec::new()))
}

impl Finding {
    /// Whether it has memory that was live when its process ended. What a cache keeps does not count.
    pub fn is_never_freed(&self) -> bool {
        self.left.count > 0 && self.sort.kind.is_memory() && !self.sort.is_segment
    }
}
