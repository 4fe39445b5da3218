//! What the meters say after a step, and the summary of all the times that one step ran.

use super::{ByMeter, Meter};
use crate::units::bytes;
use serde::{Deserialize, Serialize};
use std::ops::Index;

/// Managed memory has been on the device, so `device` moves in batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batches {
    /// The size of one batch.
    pub size: i64,
    /// Every byte that was put there since the baseline.
    pub touched: i64,
    /// Whether that is a whole number of batches, so that the figure is the same on every run.
    pub whole: bool,
    /// The least that other kinds hold, for when there is no per-process figure to say.
    pub other: i64,
}

/// Bytes held against the baseline, indexed by meter. `None` is unmeasured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub held: ByMeter<Option<i64>>,
    /// A second opinion on `device`, which omits managed memory and other processes.
    pub per_process: Option<i64>,
    pub batches: Option<Batches>,
}

impl Index<Meter> for Reading {
    type Output = Option<i64>;

    fn index(&self, meter: Meter) -> &Option<i64> {
        &self.held[meter]
    }
}

impl Reading {
    /// What the asserted meters hold together: device and host memory.
    pub fn total(&self) -> i64 {
        Meter::asserted().filter_map(|meter| self[meter]).sum()
    }

    pub fn moves_in_batches(&self, meter: Meter) -> bool {
        meter == Meter::Device && self.batches.is_some()
    }
}

/// One meter at one step, over all its passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[i64; 4]", into = "[i64; 4]")]
pub struct Span {
    pub first: i64,
    pub last: i64,
    pub min: i64,
    pub max: i64,
}

impl From<[i64; 4]> for Span {
    fn from([first, last, min, max]: [i64; 4]) -> Span {
        Span { first, last, min, max }
    }
}

impl From<Span> for [i64; 4] {
    fn from(span: Span) -> Self {
        [span.first, span.last, span.min, span.max]
    }
}

impl Span {
    fn then(self, later: Span) -> Span {
        Span { first: self.first, last: later.last, min: self.min.min(later.min), max: self.max.max(later.max) }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Span> {
        let size = |text: &str| text.parse().ok().map(crate::units::Size::nominal);
        let (ends, range) = text.split_once(" (").map_or((text, None), |(ends, range)| (ends, Some(range)));
        let (first, last) = ends.split_once(" .. ").unwrap_or((ends, ends));
        let (first, last) = (size(first)?, size(last)?);
        let Some(range) = range else { return Some([first, last, first.min(last), first.max(last)].into()) };
        let (min, max) = range.strip_suffix(')')?.split_once(" to ")?;
        Some([first, last, size(min)?, size(max)?].into())
    }

    /// With each figure as `show` gives it.
    pub fn text(&self, show: fn(i64) -> String) -> String {
        let mut text = show(self.first);
        if self.last != self.first {
            text += &format!(" .. {}", show(self.last));
        }
        if (self.min, self.max) != (self.first.min(self.last), self.first.max(self.last)) {
            text += &format!(" ({} to {})", show(self.min), show(self.max));
        }
        text
    }
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text(bytes))
    }
}

/// The label of the first row of a program's readings, which are its account.
pub const PEAK_OF_LIVE_BUFFERS: &str = "peak: live buffers";

/// One line of the table of readings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Row {
    /// Tells this row from every other of its case.
    pub key: u64,
    pub step: String,
    pub label: String,
    pub line: u32,
    pub depth: usize,
    /// 0 for the heading of a block.
    pub times: u64,
    pub spans: ByMeter<Option<Span>>,
    /// Whether `device` depended on what was left over from earlier batches of managed memory.
    pub batched: bool,
}

impl Row {
    pub fn add(&mut self, reading: &Reading) {
        let spans = ByMeter::from_fn(|meter| reading[meter].map(|value| [value; 4].into()));
        let batched = reading.batches.is_some_and(|batches| !batches.whole);
        self.extend(&Row { times: 1, spans, batched, ..Row::default() });
    }

    /// Adds the readings of later passes.
    pub fn extend(&mut self, later: &Row) {
        self.times += later.times;
        self.batched |= later.batched;
        for meter in Meter::all() {
            self.spans[meter] = match (self.spans[meter], later.spans[meter]) {
                (Some(span), Some(later)) => Some(span.then(later)),
                (span, later) => span.or(later),
            };
        }
    }

    pub fn without_readings(&self) -> Row {
        Row { times: 0, spans: ByMeter::default(), batched: false, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case([0, 0, 0, 0], "0")]
    #[case([1024, -3, -3, 1024], "1 KiB .. -3 B")]
    #[case([1, 1, 0, 2048], "1 B (0 to 2 KiB)")]
    fn spans_read_back(#[case] span: [i64; 4], #[case] text: &str) {
        assert_eq!(Span::from(span).to_string(), text);
        assert_eq!(Span::parse(text), Some(span.into()));
    }
}
