//! The snapshots of one machine, as one side of a comparison.

use super::{Snapshot, Stage, files_under};
use crate::error::Error;
use crate::version::numbers;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub struct Side {
    /// By case and allocator. Of several versions of a library, the newest.
    pub snapshots: BTreeMap<(String, String), Snapshot>,
}

impl Side {
    /// Reads both sides. The new one takes pending results over accepted ones, and the old one the other
    /// way round, so a folder compared with itself shows what is pending.
    pub fn read_pair(old: &Path, new: &Path) -> Result<(Side, Side), Error> {
        let same = old.is_dir() && old.canonicalize().ok() == new.canonicalize().ok();
        let old = Side::read(old, |stage| (stage == Stage::Accepted || !same).then_some(-(stage as i8)))?;
        Ok((old, Side::read(new, |stage| Some(stage as i8))?))
    }

    /// Of the files for one test, the one that `rank` puts highest counts.
    fn read(path: &Path, rank: impl Fn(Stage) -> Option<i8>) -> Result<Side, Error> {
        let files = files_under(path)?;
        if files.is_empty() {
            return Err(Error::Input(format!("there is no snapshot in {}", path.display())));
        }
        let mut found = Vec::new();
        for (file, stage) in files {
            found.extend(rank(stage).map(|rank| Snapshot::read(&file).map(|snapshot| (rank, snapshot))).transpose()?);
        }
        let machines: BTreeSet<String> =
            found.iter().map(|(_, s)| format!("{}/{}", s.machine.gpu, s.machine.driver)).collect();
        if machines.len() > 1 {
            let machines = Vec::from_iter(machines).join(", ");
            return Err(Error::Input(format!("{} holds several machines: choose one of {machines}", path.display())));
        }
        // An old side that has pending results of a newer library still means its accepted ones.
        found.sort_by_cached_key(|(rank, snapshot)| (*rank, numbers(&snapshot.allocator_folder())));
        let keyed =
            found.into_iter().map(|(_, snapshot)| ((snapshot.case.clone(), snapshot.allocator.clone()), snapshot));
        Ok(Side { snapshots: keyed.collect() })
    }

    pub fn label(&self) -> String {
        let first = self.snapshots.values().next();
        first.map_or_else(|| "nothing".into(), |snapshot| snapshot.machine.to_string())
    }

    /// Every value that the headers give for each fact about the machine and its libraries.
    pub fn facts(&self) -> BTreeMap<String, BTreeSet<&str>> {
        let mut facts = BTreeMap::<String, BTreeSet<&str>>::new();
        for snapshot in self.snapshots.values() {
            let named = snapshot.machine_facts().into_iter().filter(|(name, _)| !matches!(*name, "gpu" | "driver"));
            for (name, value) in named.chain([(&*snapshot.allocator, snapshot.version.as_deref())]) {
                facts.entry(name.into()).or_default().extend(value);
            }
        }
        facts
    }
}
