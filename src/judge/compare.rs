//! Holds a reading against an `expect` or against `ends`. There is no tolerance but the one for
//! managed memory's batches.

use crate::figures::{how_many, readable_bytes};
use crate::model::{Meter, Reading};
use crate::units::{Amount, Size, bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Held,
    /// Off by less than a batch, in a way that managed memory can account for.
    Allowed,
    Above(i64),
    Below(i64),
    /// The meter has no figure.
    Unchecked,
}

impl Comparison {
    pub fn missed(self) -> Option<i64> {
        if let Comparison::Above(actual) | Comparison::Below(actual) = self { Some(actual) } else { None }
    }
}

/// Says what was expected of a meter, and what it read.
pub fn missed(meter: Meter, amount: Amount, actual: i64) -> String {
    format!("expected {meter} {}, actual {}", amount.text(shown), shown(Size::Bytes(actual)))
}

/// Two figures may differ by less than the rounding, so one that is rounded comes with its bytes.
fn shown(size: Size) -> String {
    match size {
        Size::Bytes(value) if readable_bytes(value) != bytes(value) => {
            format!("{} ({})", readable_bytes(value), how_many(value.unsigned_abs(), "byte"))
        }
        _ => size.to_string(),
    }
}

/// Compares `now`, or its change `since` a mark, with an amount. `total` is the size of the card.
pub fn compare(meter: Meter, amount: Amount, now: &Reading, since: Option<&Reading>, total: i64) -> Comparison {
    let Some(actual) = change(now, since, |reading| reading[meter]) else { return Comparison::Unchecked };
    let (low, high) = amount.on(total);
    if (low..=high).contains(&actual) {
        Comparison::Held
    } else if now.moves_in_batches(meter) && batches_explain(actual, low, high, now, since) {
        Comparison::Allowed
    } else if actual > high {
        Comparison::Above(actual)
    } else {
        Comparison::Below(actual)
    }
}

fn change(now: &Reading, since: Option<&Reading>, figure: impl Fn(&Reading) -> Option<i64>) -> Option<i64> {
    Some(figure(now)? - since.map_or(Some(0), &figure)?)
}

/// Whether managed memory's batches can account for a `device` figure outside its bounds.
fn batches_explain(actual: i64, low: i64, high: i64, now: &Reading, since: Option<&Reading>) -> bool {
    let Some(batches) = now.batches else { return false };
    let within_one_batch = low - batches.size < actual && actual < high + batches.size;
    let touched_earlier = since.and_then(|since| since.batches).map_or(0, |batches| batches.touched);
    // The per-process figure is everything but managed memory, so the rest is what batches can explain.
    let is_managed = match change(now, since, |reading| reading.per_process) {
        Some(plain) => plain - touched_earlier <= high && plain + batches.touched >= low,
        None => batches.touched > 0 && (since.is_some() || batches.other <= high),
    };
    within_one_batch && is_managed
}

/// What may stay held at the end of a round.
#[derive(Clone)]
pub struct Limits {
    amounts: Vec<(Meter, Amount)>,
    steady: bool,
    /// The meters whose limit the first round has yet to set.
    open: Vec<Meter>,
    total: i64,
}

impl Limits {
    /// An asserted meter that `stated` leaves out must be back at 0, or if `steady` at what the first round kept.
    pub fn new(stated: &[(Meter, Amount)], steady: bool, total: i64) -> Limits {
        let unstated: Vec<Meter> =
            Meter::asserted().filter(|meter| stated.iter().all(|(other, _)| other != meter)).collect();
        let amounts = stated.iter().copied().chain(unstated.iter().map(|meter| (*meter, Amount::ZERO))).collect();
        Limits { amounts, steady, open: if steady { unstated } else { Vec::new() }, total }
    }

    /// Limits that allow any amount, so that only growth is a leak.
    pub fn of_growth_alone(total: i64) -> Limits {
        let anything: Vec<_> = Meter::asserted().map(|meter| (meter, Amount { low: None, high: None })).collect();
        Limits::new(&anything, true, total)
    }

    /// Limits that allow what is held now, and no more.
    pub fn no_more_than(&self, now: &Reading) -> Limits {
        let mut limits = Limits::new(&[], true, self.total);
        limits.fix(now);
        limits
    }

    /// Under `ends: steady`, allows from now on what the first round kept.
    pub fn fix(&mut self, first: &Reading) {
        for (meter, amount) in self.amounts.iter_mut().filter(|(meter, _)| self.open.contains(meter)) {
            // Batches come and go by themselves, and the allowance covers them.
            let kept =
                if first.moves_in_batches(*meter) { first.per_process.max(first[*meter]) } else { first[*meter] };
            *amount = Amount::between(0, kept.unwrap_or(0).max(0));
        }
        self.open.clear();
    }

    pub fn is_steady(&self) -> bool {
        self.steady
    }

    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The most that a meter may end at.
    pub fn most(&self, meter: Meter) -> i64 {
        self.amounts.iter().find(|(named, _)| *named == meter).map_or(0, |(_, amount)| amount.on(self.total).1)
    }

    /// The most device and host memory that may stay held together.
    pub fn most_in_all(&self) -> i64 {
        Meter::asserted().map(|meter| self.most(meter).max(0)).fold(0, i64::saturating_add)
    }

    /// Whether any memory may stay held.
    pub fn allows_any(&self) -> bool {
        self.most_in_all() > 0
    }

    pub fn compare(&self, now: &Reading) -> impl Iterator<Item = (Meter, Amount, Comparison)> {
        self.amounts.iter().map(|(meter, amount)| (*meter, *amount, compare(*meter, *amount, now, None, self.total)))
    }

    pub fn exceeded(&self, now: &Reading) -> bool {
        self.compare(now).any(|(_, _, comparison)| matches!(comparison, Comparison::Above(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Batches;
    use crate::units::MIB;
    use rstest::rstest;

    fn holding(mib: i64) -> Reading {
        let mut reading = Reading::default();
        reading.held[Meter::Device] = Some(mib * MIB);
        reading
    }

    #[test]
    fn a_mark_is_taken_off() {
        let two = Amount::between(2 * MIB, 2 * MIB);
        assert_eq!(compare(Meter::Device, two, &holding(6), Some(&holding(4)), 0), Comparison::Held);
        assert_eq!(compare(Meter::Device, two, &holding(4), Some(&holding(6)), 0), Comparison::Below(-2 * MIB));
    }

    #[test]
    fn steady_allows_what_the_first_round_kept_and_no_more() {
        let mut limits = Limits::new(&[], true, 0);
        limits.fix(&holding(4));
        limits.fix(&holding(6));
        assert_eq!([0, 4, 6].map(|mib| limits.exceeded(&holding(mib))), [false, false, true]);
    }

    #[rstest]
    #[case::no_tolerance(2, 2, None, Comparison::Above(2 * MIB))]
    #[case::spares(126, 0, Some(2), Comparison::Allowed)]
    #[case::spares_used_up(-126, 0, Some(126), Comparison::Allowed)]
    #[case::a_whole_batch(128, 0, Some(128), Comparison::Above(128 * MIB))]
    #[case::device_memory_beside_managed(92, 64, Some(100), Comparison::Above(92 * MIB))]
    fn expecting_zero(
        #[case] device: i64,
        #[case] own: i64,
        #[case] touched: Option<i64>,
        #[case] expected: Comparison,
    ) {
        let batches =
            touched.map(|touched| Batches { size: 128 * MIB, touched: touched * MIB, whole: false, other: 0 });
        let now = Reading { per_process: Some(own * MIB), batches, ..holding(device) };
        assert_eq!(compare(Meter::Device, Amount::ZERO, &now, None, 0), expected);
        assert_eq!(compare(Meter::Host, Amount::ZERO, &now, None, 0), Comparison::Unchecked);
    }
}
