//! A size that is a share of the card differs between two GPUs by design.

use super::Snapshot;
use crate::model::Meter;
use crate::units::Size;
use std::collections::BTreeSet;

/// Each share doubles the sums that there can be.
const MOST_SHARES: usize = 10;

/// By how much a reading is higher on the new GPU, for each choice of such buffers that can be live.
pub fn rises_by_design(old: &Snapshot, new: &Snapshot) -> BTreeSet<(Meter, i64)> {
    let mut rises = BTreeSet::new();
    let lines = (0..new.table.lines.len()).filter(|_| old.machine.gpu != new.machine.gpu);
    for (meter, rise) in lines.filter_map(|line| rise_of_a_share(old, new, line)).take(MOST_SHARES) {
        let with_others =
            rises.iter().filter(|(of, _)| *of == meter).map(|(_, sum)| (meter, rise.saturating_add(*sum)));
        rises.extend(Vec::from_iter(with_others.chain([(meter, rise)])));
    }
    rises.retain(|(_, rise)| *rise != 0);
    rises
}

/// `None` unless the line is a step that allocates a share.
fn rise_of_a_share(old: &Snapshot, new: &Snapshot, line: usize) -> Option<(Meter, i64)> {
    let label = &new.table.lines[line].label;
    let words = Vec::from_iter(label.split_whitespace());
    let share = words.iter().filter(|word| word.ends_with('%')).find_map(|word| word.parse::<Size>().ok())?;
    if old.table.lines.get(line)?.label != *label || !["alloc", "upload", "create"].contains(&words[0]) {
        return None;
    }
    let meter = if words.contains(&"pinned") || words.contains(&"registered") { Meter::Host } else { Meter::Device };
    let count = words.iter().skip(2).find_map(|word| word.strip_prefix('x')?.parse().ok()).unwrap_or(1_i64);
    // Where a snapshot does not say how large its card is, what the step added has to stand for the share.
    let added = |table: &super::Table| {
        let held = |line: usize| table.cell(line, meter).span().map(|span| span.first);
        Some(held(line)?.saturating_sub((0..line).rev().find_map(held).unwrap_or(0)))
    };
    let [before, after] = match old.machine.memory.zip(new.machine.memory) {
        Some(totals) => <[i64; 2]>::from(totals).map(|total| share.on(total).saturating_mul(count)),
        None => [added(&old.table)?, added(&new.table)?],
    };
    Some((meter, after.saturating_sub(before)))
}
