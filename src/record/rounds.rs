//! What each site holds at the end of each round, as series for the judge.

mod conclusion;
mod sites;

use super::process::Process;
use super::{Layer, Ledger};
use crate::judge::{Level, Series};
use crate::measure::Held;
use std::collections::BTreeMap;
use std::time::Instant;

pub struct Rounds {
    count: u64,
    began: Instant,
    baseline: Baseline,
    /// By their index, the sites that have ever ended a round with more or less than at the baseline.
    sites: BTreeMap<usize, SiteSeries>,
    /// Likewise for each stack that leads to a site, since a helper's line serves many callers.
    paths: BTreeMap<usize, SiteSeries>,
    /// The bytes that the frameworks' caches have from the driver.
    segments: Series,
    /// How many buffers from before the baseline have been freed, and not replaced by their own stack.
    gone: Series,
    /// The driver's figure for the process, less all that the ledger knows of. It starts with the first reading.
    unexplained: Option<Series>,
    /// The bytes on the device and in pinned memory after the first round, and after the last.
    after_first: Taken,
    after_last: Taken,
    /// The bytes in device buffers when this round began, and the most that any round but the first has added.
    at_round_start: i64,
    peak: i64,
    allocations: u64,
    work: u64,
}

#[derive(Default)]
struct Baseline {
    /// By the site's index.
    levels: Vec<Level>,
    /// By the path's index.
    path_levels: Vec<Level>,
    segments: i64,
    unknown_frees: i64,
    allocations: u64,
    work: u64,
}

struct SiteSeries {
    count: Series,
    bytes: Series,
}

impl SiteSeries {
    /// Most sites only make temporaries, and so never get a series.
    fn follow(all: &mut BTreeMap<usize, SiteSeries>, index: usize, round: u64, change: Level) {
        if change != Level::default() || all.contains_key(&index) {
            let empty = || SiteSeries { count: Series::starting_with(0), bytes: Series::starting_with(0) };
            let series = all.entry(index).or_insert_with(empty);
            series.count.push(round, change.count);
            series.bytes.push(round, change.bytes);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Taken {
    device: i64,
    host: i64,
}

impl Default for Rounds {
    fn default() -> Rounds {
        Rounds {
            count: 0,
            began: Instant::now(),
            baseline: Baseline::default(),
            sites: BTreeMap::new(),
            paths: BTreeMap::new(),
            segments: Series::starting_with(0),
            gone: Series::starting_with(0),
            unexplained: None,
            after_first: Taken::default(),
            after_last: Taken::default(),
            at_round_start: 0,
            peak: 0,
            allocations: 0,
            work: 0,
        }
    }
}

impl Rounds {
    pub fn starting_at(ledger: &Ledger, work: u64) -> Rounds {
        let baseline = ledger.processes.values().next().map_or_else(Baseline::default, |process| Baseline {
            levels: process.sites.all.iter().map(|site| site.timeline.level()).collect(),
            path_levels: process.sites.paths.iter().map(|path| path.level).collect(),
            segments: process.segments.level().bytes,
            unknown_frees: process.unknown_frees,
            allocations: process.allocations,
            work,
        });
        Rounds { baseline, ..Rounds::default() }
    }

    /// By how much each site that is no cache is above the baseline.
    fn changes<'a>(&'a self, process: &'a Process) -> impl Iterator<Item = (usize, Level)> + 'a {
        let sites = process.sites.all.iter().enumerate().filter(|(_, site)| !site.sort.is_segment);
        sites.map(|(index, site)| {
            (index, site.timeline.level().minus(self.baseline.levels.get(index).copied().unwrap_or_default()))
        })
    }

    pub fn end_one(&mut self, ledger: &mut Ledger, work: u64, per_process: Option<i64>) {
        let Some(process) = ledger.processes.values_mut().next() else { return };
        self.count += 1;
        self.allocations = process.allocations - self.baseline.allocations;
        self.work = work.saturating_sub(self.baseline.work);
        self.follow_the_sites(process);
        self.segments.push(self.count, process.segments.level().bytes - self.baseline.segments);
        if let Some(unexplained) = per_process.map(|figure| figure - process.on_device) {
            self.unexplained.get_or_insert_with(|| Series::starting_with(unexplained)).push(self.count, unexplained);
        }

        let pinned = process.sites.all.iter().filter(|site| site.sort.kind.is_on_host());
        self.after_last = Taken {
            device: process.on_device.max(process.in_buffers) + self.unexplained.as_ref().map_or(0, Series::gain),
            host: pinned.map(|site| site.timeline.level().bytes).sum(),
        };
        let peak = process.take_peak();
        if self.count == 1 {
            self.after_first = self.after_last;
        } else {
            self.peak = self.peak.max(peak - self.at_round_start);
        }
        self.at_round_start = process.in_buffers;
    }

    fn follow_the_sites(&mut self, process: &Process) {
        for (index, change) in self.changes(process).collect::<Vec<_>>() {
            SiteSeries::follow(&mut self.sites, index, self.count, change);
        }
        let mut gone = process.unknown_frees - self.baseline.unknown_frees;
        for index in (0..process.sites.paths.len()).filter(|index| !process.sites.sort_of(*index).is_segment) {
            let before = self.baseline.path_levels.get(index).copied().unwrap_or_default();
            let change = process.sites.paths[index].level.minus(before);
            gone -= change.count.min(0);
            SiteSeries::follow(&mut self.paths, index, self.count, change);
        }
        self.gone.push(self.count, gone);
    }

    pub fn held(&self, ledger: &Ledger) -> Held {
        let changes = ledger.processes.values().flat_map(|process| self.changes(process));
        Held {
            rounds: self.count,
            excess: changes.map(|(_, change)| change.bytes).sum(),
            device_gain: self.after_last.device - self.after_first.device,
            host_gain: self.after_last.host - self.after_first.host,
        }
    }

    pub fn has_seen_use(&self) -> bool {
        self.allocations > 0 || self.work > 0
    }

    /// JAX tells nobody of the arrays that come and go within a round.
    fn peak(&self, process: &Process) -> Option<i64> {
        let uses_jax = process.sites.all.iter().any(|site| site.sort.layer == Layer::Jax);
        let may_be_jax = self.allocations == 0 && process.frameworks.contains(&Layer::Jax);
        (!uses_jax && !may_be_jax).then_some(self.peak)
    }
}
