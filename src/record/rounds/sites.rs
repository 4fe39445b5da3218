//! What the rounds show of each site.

use super::{Rounds, SiteSeries};
use crate::judge::{Course, Growth, Level, Rises, Standing, standing};
use crate::record::Resource;
use crate::record::frames::is_in_a_pinned_cache;
use crate::record::process::Process;
use std::collections::BTreeMap;

pub struct Judged {
    pub index: usize,
    /// The path to the site that this is about, where one shows more than the site as a whole.
    pub path: Option<usize>,
    pub growth: Growth,
    pub is_clear: bool,
    count: Standing,
    pub bytes: Standing,
    /// The last round in which it rose, unless it may do that by chance.
    pub last_rise: u64,
}

impl Rounds {
    pub(super) fn judge_sites(&self, process: &Process) -> Vec<Judged> {
        let gone = standing(&self.gone, Rises::AtFirst);
        let mut sites = BTreeMap::new();
        for (index, series) in &self.sites {
            // Libraries load kernels and keep events as they need them, and so do the caches of pinned memory.
            let kind = process.sites.all[*index].sort.kind;
            let is_on_demand = matches!(kind, Resource::Module | Resource::Event)
                || process.sites.fullest_path(*index).is_some_and(|path| is_in_a_pinned_cache(&path.frames));
            let rises = if is_on_demand { Rises::ByChance } else { Rises::AtFirst };
            sites.insert(*index, Judged::of(*index, kind, series, rises, &gone));
        }
        for (path, series) in &self.paths {
            let Some(site) = sites.get_mut(&process.sites.paths[*path].site) else { continue };
            // Callers can take each other's places in one cache.
            let own = Judged::of(site.index, process.sites.all[site.index].sort.kind, series, Rises::ByChance, &gone);
            if own.growth == Growth::Grows && (own.growth, own.is_clear) > (site.growth, site.is_clear) {
                *site = Judged { path: Some(*path), ..own };
            } else if site.growth <= Growth::Levelled {
                site.is_clear &= own.is_clear;
            }
        }
        sites.into_values().collect()
    }
}

impl Judged {
    /// `gone` is how many buffers from before the baseline have been freed.
    fn of(index: usize, kind: Resource, series: &SiteSeries, rises: Rises, gone: &Standing) -> Judged {
        let count = standing(&series.count, rises);
        // A buffer that is replaced by one of any size is now and then larger than it has been for a while.
        let bytes = standing(&series.bytes, if series.bytes.has_fallen() { Rises::ByChance } else { rises });
        let (mut growth, mut is_clear) = worst([&count, &bytes].map(|it| (it.growth, it.is_clear)));
        // New buffers may only be taking the place of old ones. That shows once the old ones are all gone.
        if count.growth == Growth::Grows && gone.growth == Growth::Grows && 2.0 * gone.trend.rate >= count.trend.rate {
            (growth, is_clear) = (Growth::CannotTell, false);
        }
        // A library has hundreds of kernels, and new shapes ask for those that it has yet to load ever more rarely.
        if kind == Resource::Module && growth == Growth::Grows && count.has_slowed {
            (growth, is_clear) = (Growth::CannotTell, false);
        }
        let last_rise = if rises == Rises::ByChance { 0 } else { count.trend.last_rise() };
        Judged { index, path: None, growth, is_clear, count, bytes, last_rise }
    }

    pub fn course(&self, held: Level) -> Course {
        Course {
            byte_rate: self.bytes.trend.rate,
            count_rate: self.count.trend.rate,
            comes_in_waves: self.count.trend.wave > 1,
            ..Course::of(self.growth, held)
        }
    }
}

/// The worst growth of several, and whether that is clear. One clear leak is enough, and a pass needs them all.
pub fn worst(standings: impl IntoIterator<Item = (Growth, bool)>) -> (Growth, bool) {
    let standings: Vec<(Growth, bool)> = standings.into_iter().collect();
    match standings.iter().map(|(growth, _)| *growth).max().unwrap_or(Growth::Flat) {
        Growth::Grows => (Growth::Grows, standings.contains(&(Growth::Grows, true))),
        growth => (growth, standings.iter().all(|(_, is_clear)| *is_clear)),
    }
}
