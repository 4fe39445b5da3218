//! The snapshots of one machine, as one side of a comparison.

use super::{Snapshot, Stage, files_under};
use crate::model::{Error, Machine};
use crate::version::numbers;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub(super) fn machine_of(snapshot: &Snapshot) -> String {
    format!("{}/{}", snapshot.machine.gpu, snapshot.machine.driver)
}

#[derive(Default)]
pub struct Side {
    /// By case and allocator. Of several versions of a library, the newest.
    pub snapshots: BTreeMap<(String, String), Snapshot>,
    /// On a side of pending results, the cases and allocators that have only an accepted snapshot on this machine.
    pub not_pending: BTreeSet<(String, String)>,
}

impl Side {
    /// Reads both sides. The new one takes pending results over accepted ones, and the old one the other
    /// way round, so a folder compared with itself shows what is pending.
    pub fn read_pair(old: &Path, new: &Path) -> Result<(Side, Side), Error> {
        let same = old.is_dir() && old.canonicalize().ok() == new.canonicalize().ok();
        // Within one folder, each version of a library is compared with itself.
        let allocator =
            |snapshot: &Snapshot| if same { snapshot.allocator_folder() } else { snapshot.allocator.clone() };
        let old = Side::read(old, |stage| (stage == Stage::Accepted || !same).then_some(-(stage as i8)), allocator)?;
        Ok((old, Side::read(new, |stage| Some(stage as i8), allocator)?))
    }

    /// Of the files for one test, the one that `rank` puts highest counts.
    fn read(
        path: &Path,
        rank: impl Fn(Stage) -> Option<i8>,
        allocator: impl Fn(&Snapshot) -> String,
    ) -> Result<Side, Error> {
        let files = files_under(path)?;
        if files.is_empty() {
            return Err(Error::Input(format!("there is no snapshot in {}", path.display())));
        }
        let mut found = Vec::new();
        for (file, stage) in files {
            found.extend(
                rank(stage).map(|rank| Snapshot::read(&file).map(|snapshot| (rank, snapshot, file))).transpose()?,
            );
        }
        let machines: BTreeSet<String> = found.iter().map(|(_, snapshot, _)| machine_of(snapshot)).collect();
        if machines.len() > 1 {
            let machines = Vec::from_iter(machines).join(", ");
            return Err(Error::Input(format!("{} holds several machines: choose one of {machines}", path.display())));
        }
        // An old side that has pending results of a newer library still means its accepted ones.
        let order = |(rank, snapshot, _): &(i8, Snapshot, PathBuf)| {
            (*rank, numbers(&snapshot.allocator_folder()), snapshot.case.clone(), snapshot.allocator.clone())
        };
        found.sort_by_cached_key(order);
        if let Some([(_, snapshot, first), (_, _, second)]) =
            found.windows(2).find(|pair| order(&pair[0]) == order(&pair[1]))
        {
            return Err(snapshot.stored_twice(first, second));
        }
        let keyed = found.into_iter().map(|(_, snapshot, _)| ((snapshot.case.clone(), allocator(&snapshot)), snapshot));
        Ok(Side { snapshots: keyed.collect(), ..Side::default() })
    }

    pub fn machine(&self) -> Option<&Machine> {
        self.snapshots.values().next().map(|snapshot| &snapshot.machine)
    }

    pub fn label(&self) -> String {
        let machines: BTreeSet<String> = self.snapshots.values().map(|snapshot| snapshot.machine.to_string()).collect();
        if machines.is_empty() { "nothing".into() } else { Vec::from_iter(machines).join(" and ") }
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
