//! What differs between two sets of snapshots, worst first.

use super::difference::rise;
use super::{Cell, Change, Difference, Effect, Gap, Scope, Side, Snapshot, fixed_cost, gaps};
use crate::model::Meter;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// One test, on either side or on both.
#[derive(Serialize)]
pub struct Entry<'a> {
    pub case: &'a str,
    pub allocator: &'a str,
    #[serde(flatten)]
    pub difference: Difference,
    #[serde(skip)]
    pub old: Option<&'a Snapshot>,
    #[serde(skip)]
    pub new: Option<&'a Snapshot>,
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> String {
        format!("{}::{}", self.case, self.allocator)
    }

    /// Both sides, if there are two and they are of the same case.
    pub fn compared(&self) -> Option<(&'a Snapshot, &'a Snapshot)> {
        self.old.zip(self.new).filter(|(old, new)| old.digest == new.digest)
    }

    /// Whether it leaks or fails on both sides, and is no worse.
    pub fn still_fails(&self) -> bool {
        !self.difference.is_regression() && self.new.is_some_and(|new| !new.is_acceptable())
    }
}

#[derive(Serialize)]
pub struct Fact {
    pub name: String,
    pub old: String,
    pub new: String,
}

/// The tests of one allocator.
#[derive(Default, Serialize)]
pub struct Total {
    pub tests: BTreeMap<Effect, usize>,
    /// The most that any reading rose, and the most that any fell, which is negative.
    pub most_more: i64,
    pub most_less: i64,
}

/// What a process holds on one meter before it has a buffer.
pub struct FixedCost<'a> {
    pub entry: &'a Entry<'a>,
    pub meter: Meter,
    pub old: Cell,
    pub new: Cell,
}

impl FixedCost<'_> {
    pub fn rise(&self) -> Option<i64> {
        Some(rise(self.old.span()?, self.new.span()?))
    }
}

pub struct Diff<'a> {
    pub old: &'a Side,
    pub new: &'a Side,
    pub scope: &'a Scope,
    /// Worst first, and those with no change last.
    pub entries: Vec<Entry<'a>>,
    /// How many tests are outside the scope.
    pub filtered_out: usize,
}

impl<'a> Diff<'a> {
    pub fn between(old: &'a Side, new: &'a Side, scope: &'a Scope) -> Diff<'a> {
        let tests: BTreeMap<_, _> = old.snapshots.iter().chain(&new.snapshots).collect();
        let included = tests.iter().filter(|(_, snapshot)| scope.includes(&snapshot.case, &snapshot.allocator));
        let entry = |key: &'a (String, String)| {
            let (old, new) = (old.snapshots.get(key), new.snapshots.get(key));
            Entry { case: &key.0, allocator: &key.1, difference: Difference::between(old, new), old, new }
        };
        let mut entries: Vec<Entry> = included.map(|(key, _)| entry(key)).collect();
        entries.sort_by_key(|entry| (entry.difference.effect, entry.difference.changes.first().map(Change::rank)));
        Diff { old, new, scope, filtered_out: tests.len() - entries.len(), entries }
    }

    pub fn changed(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(|entry| entry.difference.effect != Effect::Same)
    }

    pub fn with(&self, effect: Effect) -> impl Iterator<Item = &Entry<'a>> {
        self.entries.iter().filter(move |entry| entry.difference.effect == effect)
    }

    /// How many tests got worse or went missing.
    pub fn regressions(&self) -> usize {
        self.entries.iter().filter(|entry| entry.difference.is_regression()).count()
    }

    /// What differs about the machines and their libraries.
    pub fn machine(&self) -> Vec<Fact> {
        let joined = |values: &BTreeSet<&str>| {
            if values.is_empty() { "unknown".into() } else { Vec::from_iter(values.iter().copied()).join(", ") }
        };
        let after = self.new.facts();
        let mut facts = Vec::new();
        for (name, old) in self.old.facts() {
            if let Some(new) = after.get(&name).filter(|new| **new != old) {
                facts.push(Fact { name, old: joined(&old), new: joined(new) });
            }
        }
        facts
    }

    pub fn totals(&self) -> BTreeMap<&'a str, Total> {
        let mut totals = BTreeMap::<&str, Total>::new();
        for entry in &self.entries {
            let total = totals.entry(entry.allocator).or_default();
            *total.tests.entry(entry.difference.effect).or_default() += 1;
            for change in &entry.difference.changes {
                total.most_more = total.most_more.max(change.bytes);
                total.most_less = total.most_less.min(change.bytes);
            }
        }
        totals
    }

    /// Those that both sides measured, whether they changed or not.
    pub fn fixed_costs(&self) -> Vec<FixedCost<'_>> {
        let mut costs = Vec::new();
        for entry in &self.entries {
            let Some((old, new)) = entry.compared() else { continue };
            let places = fixed_cost::places(old, self.scope).into_iter().zip(fixed_cost::places(new, self.scope));
            costs.extend(places.map(|((old_line, meter), (new_line, _))| FixedCost {
                entry,
                meter,
                old: old.table.cell(old_line, meter),
                new: new.table.cell(new_line, meter),
            }));
        }
        costs.sort_by_key(|cost| (cost.entry.case, cost.entry.allocator));
        costs
    }

    /// What the comparison does not cover.
    pub fn gaps(&self) -> Vec<Gap> {
        gaps::of(self)
    }
}
