//! From the series of some rounds to a verdict: does the code's memory grow, and where?

use super::Rounds;
use super::sites::{Judged, worst};
use crate::figures::{how_many, rounded_bytes};
use crate::judge::{Course, Further, Growth, Level, Rises, RuledOut, standing};
use crate::measure::Recorded;
use crate::model::{Cause, Verdict};
use crate::record::process::Process;
use crate::record::{Finding, Findings, Frame, Heading, Layer, Ledger, LiveBuffers, Repeated, Resource};
use std::cmp::Reverse;

/// However slow the rounds are, a pass takes this many after the last rise.
const FEWEST_QUIET_ROUNDS: u64 = 8;
const MOST_SEGMENT_SITES: usize = 5;

struct Conclusion {
    recorded: Recorded,
    reason: String,
    sites: Vec<Judged>,
}

impl Rounds {
    fn conclude(&self, ledger: &Ledger, process: &Process) -> Conclusion {
        let sites = self.judge_sites(process);
        let at_sites = worst(sites.iter().map(|site| (site.growth, site.is_clear)));
        let segments = standing(&self.segments, Rises::ByChance);
        let unexplained = self.unexplained.as_ref().map(|series| standing(series, Rises::ByChance));
        let totals = || std::iter::once(&segments).chain(&unexplained);
        // A total rises with any site that does, so it counts only once the sites have come to rest.
        let (growth, is_clear) = match at_sites {
            (Growth::Flat | Growth::Levelled, _) => {
                worst(totals().map(|it| (it.growth, it.is_clear)).chain([at_sites]))
            }
            rising => rising,
        };
        let rising = || sites.iter().filter(|site| site.growth == growth);
        let place = rising().max_by_key(|site| site.bytes.trend.gained).map(|site| process.sites.place_of(site.index));
        let rate = match place {
            Some(_) => rising().map(|site| site.bytes.trend.rate).sum(),
            None => totals().filter(|it| it.growth == growth).map(|it| it.trend.rate).fold(0.0, f64::max),
        };
        let per_round = if growth >= Growth::CannotTell { rate.round() as i64 } else { 0 };
        let quiet = self.count - sites.iter().map(|site| site.last_rise).max().unwrap_or(0);
        let ruled_out = RuledOut { rounds: quiet, under: 0 };

        let (rate, rounds) = (rounded_bytes(per_round), how_many(self.count, "round"));
        let leak = match &place {
            _ if growth != Growth::Grows => None,
            Some(place) => Some((Cause::Growing, format!("memory grows at {place}"))),
            None if segments.growth == Growth::Grows => {
                Some((Cause::Cached, format!("a cache grows by {rate} a round, though no site's buffers do")))
            }
            None => Some((Cause::Growing, format!("device memory grows by {rate} a round, with no known site"))),
        };
        let blindness = self.blindness(ledger, process);
        let cut_short = !is_clear && (leak.is_some() || blindness.is_none());
        let too_few = (growth == Growth::CannotTell || quiet < FEWEST_QUIET_ROUNDS).then(|| {
            let at = place.filter(|_| growth == Growth::CannotTell).map(|place| format!(" at {place}"));
            let at = at.unwrap_or_default();
            format!("{rounds} were too few to rule out growth{at}; a longer timeout allows more")
        });
        let doubt = blindness.or(too_few).filter(|_| leak.is_none());
        let cause = leak.as_ref().map(|(cause, _)| *cause);
        let reason = leak.map(|(_, reason)| reason).or(doubt.clone()).unwrap_or_else(|| ruled_out.to_string());
        let further = Further { growth, rounds: self.count, per_round, ruled_out, cut_short };
        Conclusion { recorded: Recorded { further, cause, doubt }, reason, sites }
    }

    /// Why seeing no growth shows nothing.
    fn blindness(&self, ledger: &Ledger, process: &Process) -> Option<String> {
        if let Some(gap) = ledger.gaps.first() {
            return Some(format!("no growth was seen, but {gap}"));
        }
        // JAX is asked after each round, so it is followed even if it has had no array to tell of.
        if let Some(layer) = ledger.unseen_caches(process).find(|layer| *layer != Layer::Jax) {
            return Some(layer.could_not_be_followed());
        }
        (!self.has_seen_use()).then(|| "the code was not seen to allocate GPU memory or to launch a kernel".into())
    }

    pub fn judge(&self, ledger: &Ledger) -> Recorded {
        self.conclude(ledger, ledger.processes.values().next().unwrap_or(&Process::default())).recorded
    }

    /// The findings, and the live buffers of each site that they blame.
    pub fn findings(&self, ledger: &Ledger, heading: Heading, keeps_too_much: bool) -> (Findings, LiveBuffers) {
        let nothing = Process::default();
        let process = ledger.processes.values().next().unwrap_or(&nothing);
        let Conclusion { recorded, mut reason, sites } = self.conclude(ledger, process);
        let mut cause = recorded.cause;
        if cause.is_none() && keeps_too_much {
            (cause, reason) = (Some(Cause::NeverFreed), "some memory was never freed".into());
        }
        let verdict = match (cause, &recorded.doubt) {
            (Some(_), _) => Verdict::Leak,
            (None, Some(_)) => Verdict::Inconclusive,
            (None, None) => Verdict::Pass,
        };
        let mut found = self.describe(process, &sites, cause);
        let is_at_fault = |site: &Finding| match cause {
            Some(Cause::NeverFreed) => site.course.held.bytes > 0,
            Some(Cause::Cached) => site.sort.is_segment,
            Some(_) => site.course.growth == Growth::Grows,
            None => site.course.growth == Growth::CannotTell,
        };
        // What a library keeps for each lost buffer only follows from it. That can be an event, which its pool then
        // makes anew at any line, or something from a thread of its own.
        let is_users_own = |site: &Finding| site.frame().is_some_and(Frame::is_users_own);
        let at_fault = || found.iter().map(|(_, site)| site).filter(|site| is_at_fault(site) && is_users_own(site));
        let (has_a_line, loses_buffers) = (at_fault().count() > 0, at_fault().any(|site| site.sort.kind.is_memory()));
        let follows = |site: &Finding| {
            (has_a_line && !is_users_own(site)) || (loses_buffers && site.sort.kind == Resource::Event)
        };
        let is_blamed = |site: &Finding| is_at_fault(site) && !follows(site);
        found.sort_by_key(|(_, site)| Reverse((is_blamed(site), site.course.held.bytes, site.course.held.count)));
        let blamed = found.iter().filter(|(_, site)| is_blamed(site)).count();
        if let Some((_, worst)) = found[..blamed].first().filter(|_| cause == Some(Cause::Growing)) {
            reason = format!("memory grows at {}", worst.place());
        }
        let live = found[..blamed].iter().map(|(index, _)| process.live_at(*index)).collect();

        let mut notes: Vec<String> = ledger.gaps.iter().filter(|gap| !reason.contains(*gap)).cloned().collect();
        for (_, site) in found[blamed..].iter().filter(|(_, site)| is_at_fault(site)) {
            notes.push(format!("with that come {}, at {}", site.amount(site.course.held), site.place()));
        }
        if self.unexplained.is_none() && self.has_seen_use() {
            notes.push(
                "the driver's own figure for the process could not be read, so only what the recorder sees is judged"
                    .into(),
            );
        }
        let repeated = Repeated { rounds: self.count, time: self.began.elapsed(), peak: self.peak(process) };
        let findings = Findings {
            cause,
            sites: found.into_iter().map(|(_, site)| site).collect(),
            blamed,
            notes,
            time: ledger.latest,
            repeated: Some(repeated),
            ..Findings::without_sites(verdict, &reason, heading)
        };
        (findings, live)
    }

    /// A finding for each site that has changed, with its index.
    fn describe(&self, process: &Process, sites: &[Judged], cause: Option<Cause>) -> Vec<(usize, Finding)> {
        let level = |index: usize| process.sites.all[index].timeline.level();
        let held = |index: usize| level(index).minus(self.baseline.levels.get(index).copied().unwrap_or_default());
        let mut courses: Vec<_> =
            sites.iter().map(|site| (site.index, site.path, site.course(held(site.index)))).collect();
        if cause == Some(Cause::Cached) {
            let is_wanted = |index: &usize| process.sites.all[*index].sort.is_segment && held(*index).bytes > 0;
            let mut segments: Vec<usize> = (0..process.sites.all.len()).filter(is_wanted).collect();
            segments.sort_by_key(|index| Reverse(held(*index).bytes));
            segments.truncate(MOST_SEGMENT_SITES);
            courses.extend(segments.into_iter().map(|index| (index, None, Course::of(Growth::Grows, held(index)))));
        }
        let finding = |(index, path, course): (usize, Option<usize>, Course)| {
            let left = if cause == Some(Cause::NeverFreed) { course.held } else { Level::default() };
            Some((index, Finding { left, ..process.sites.finding_with(index, path, process.pid, course)? }))
        };
        courses.into_iter().filter_map(finding).collect()
    }
}
