//! What differs between two sets of snapshots, worst first.

use super::{Cell, Side, Snapshot};
use crate::model::{Meter, words};
use serde::Serialize;
use similar::{Algorithm, DiffOp, capture_diff_slices};
use std::cmp::Reverse;
use std::collections::BTreeSet;
use strum::VariantArray;

words! {
    /// From worst to least.
    Sort "kebab-case" { Verdict, More, Less, Other, Edited, Added, Removed }
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub sort: Sort,
    pub step: Option<String>,
    pub meter: Option<Meter>,
    pub old: String,
    pub new: String,
    /// By how much it holds more, or if negative less.
    pub bytes: i64,
    pub regression: bool,
}

impl Change {
    fn new(sort: Sort, old: impl ToString, new: impl ToString) -> Change {
        Change {
            sort,
            step: None,
            meter: None,
            old: old.to_string(),
            new: new.to_string(),
            bytes: 0,
            regression: false,
        }
    }
}

/// One test, on either side or on both.
#[derive(Serialize)]
pub struct Entry<'a> {
    pub case: &'a str,
    pub allocator: &'a str,
    /// Worst first.
    pub changes: Vec<Change>,
    #[serde(skip)]
    pub sides: [Option<&'a Snapshot>; 2],
}

#[derive(Serialize)]
pub struct Fact {
    pub name: String,
    pub old: String,
    pub new: String,
}

pub struct Diff<'a> {
    pub labels: [String; 2],
    pub machine: Vec<Fact>,
    /// Worst first, and those with no change last.
    pub entries: Vec<Entry<'a>>,
}

impl<'a> Diff<'a> {
    pub fn between(old: &'a Side, new: &'a Side) -> Diff<'a> {
        let keys: BTreeSet<_> = old.snapshots.keys().chain(new.snapshots.keys()).collect();
        let entry = |key: &'a (String, String)| {
            let sides = [old.snapshots.get(key), new.snapshots.get(key)];
            let mut changes = changes(sides);
            changes.sort_by_key(Change::rank);
            Entry { case: &key.0, allocator: &key.1, changes, sides }
        };
        let mut entries: Vec<Entry> = keys.into_iter().map(entry).collect();
        entries.sort_by_key(|entry| (entry.changes.is_empty(), entry.changes.first().map(Change::rank)));

        let (before, after) = (old.facts(), new.facts());
        let joined = |values: &BTreeSet<&str>| {
            if values.is_empty() { "unknown".into() } else { Vec::from_iter(values.iter().copied()).join(", ") }
        };
        let changed =
            before.iter().filter_map(|(name, old)| Some((name, old, after.get(name).filter(|new| *new != old)?)));
        let machine =
            changed.map(|(name, old, new)| Fact { name: name.clone(), old: joined(old), new: joined(new) }).collect();
        Diff { labels: [old.label(), new.label()], machine, entries }
    }

    pub fn changed(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| !entry.changes.is_empty())
    }

    pub fn regressions(&self) -> usize {
        self.changed().filter(|entry| entry.changes.iter().any(|change| change.regression)).count()
    }

    /// The changes of one sort, each with its test, worst first.
    pub fn of_sort(&self, sort: Sort) -> Vec<(&Entry<'a>, &Change)> {
        let all = self.entries.iter().flat_map(|entry| entry.changes.iter().map(move |change| (entry, change)));
        let mut changes: Vec<_> = all.filter(|(_, change)| change.sort == sort).collect();
        changes.sort_by_key(|(_, change)| change.rank());
        changes
    }
}

impl Change {
    fn rank(&self) -> (Sort, bool, Reverse<u64>) {
        (self.sort, !self.regression, Reverse(self.bytes.unsigned_abs()))
    }
}

fn changes(sides: [Option<&Snapshot>; 2]) -> Vec<Change> {
    let verdict = |side: Option<&Snapshot>| side.map(|snapshot| snapshot.verdict.clone()).unwrap_or_default();
    let newly_fails = sides[1].is_some_and(|new| !new.is_acceptable()) && sides[0].is_none_or(Snapshot::is_acceptable);
    let whole = |sort| Change { regression: newly_fails, ..Change::new(sort, verdict(sides[0]), verdict(sides[1])) };
    let (old, new) = match sides {
        // Whatever differs may come from the edit, so none of it is put down to the machine.
        [Some(old), Some(new)] if old.digest != new.digest => return vec![whole(Sort::Edited)],
        [Some(old), Some(new)] => (old, new),
        [Some(_), None] => return vec![whole(Sort::Removed)],
        [None, _] => return vec![whole(Sort::Added)],
    };
    let mut changes = Vec::new();
    if old.verdict != new.verdict {
        let badness = |snapshot: &Snapshot| (!snapshot.is_acceptable(), !snapshot.verdict.starts_with("pass"));
        changes.push(Change { regression: badness(new) > badness(old), ..whole(Sort::Verdict) });
    }
    let labels = [old, new].map(|side| side.table.lines.iter().map(|line| line.label.trim()).collect::<Vec<_>>());
    for op in capture_diff_slices(Algorithm::Myers, &labels[0], &labels[1]) {
        if !matches!(op, DiffOp::Equal { .. }) {
            // A case that failed stops early, which its verdict has said already.
            let (before, after) = (labels[0][op.old_range()].join("; "), labels[1][op.new_range()].join("; "));
            // The steps behind a long table's digest may hold more, for all that can be told.
            let regression = labels[1][op.new_range()].iter().any(|label| label.starts_with('('));
            changes.extend(
                (old.verdict == new.verdict).then(|| Change { regression, ..Change::new(Sort::Other, before, after) }),
            );
            continue;
        }
        for (before, after) in op.old_range().zip(op.new_range()) {
            let cell = |meter: &Meter| {
                let change = between_cells(old.table.cell(before, *meter), new.table.cell(after, *meter))?;
                Some(Change { step: Some(labels[1][after].into()), meter: Some(*meter), ..change })
            };
            changes.extend(Meter::VARIANTS.iter().filter_map(cell));
        }
    }
    changes
}

fn between_cells(old: Cell, new: Cell) -> Option<Change> {
    let (Some(before), Some(after)) = (old.span(), new.span()) else {
        return (old != new && old != Cell::Empty && new != Cell::Empty).then(|| Change::new(Sort::Other, old, new));
    };
    let differences =
        <[i64; 4]>::from(after).into_iter().zip(<[i64; 4]>::from(before)).map(|(new, old)| new.saturating_sub(old));
    // Holding more at any pass of a loop is holding more.
    let bytes = differences
        .filter(|difference| *difference != 0)
        .max_by_key(|difference| (*difference > 0, difference.unsigned_abs()))?;
    Some(Change {
        bytes,
        regression: bytes > 0,
        ..Change::new(if bytes > 0 { Sort::More } else { Sort::Less }, old, new)
    })
}
