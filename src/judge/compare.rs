//! Holds a reading against an `expect` or against `ends`. There is no tolerance but the one for
//! managed memory's batches.

use crate::case::Ends;
use crate::model::{Meter, Reading};
use crate::units::Amount;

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

pub fn compare(meter: Meter, amount: Amount, now: &Reading, since: Option<&Reading>, total: i64) -> Comparison {
    let change = |figure: &dyn Fn(&Reading) -> Option<i64>| Some(figure(now)? - since.map_or(Some(0), figure)?);
    let Some(actual) = change(&|reading| reading.get(meter)) else { return Comparison::Unchecked };
    let (low, high) = amount.on(total);
    if (low..=high).contains(&actual) {
        return Comparison::Held;
    }
    if let Some(batches) = now
        .batches
        .filter(|batches| meter == Meter::Device && (low - batches.size + 1..high + batches.size).contains(&actual))
    {
        // The per-process figure is everything but managed memory, so the rest is what batches can explain.
        let earlier = since.and_then(|since| since.batches).map_or(0, |batches| batches.touched);
        let explained = match change(&|reading| reading.own) {
            Some(own) => own - earlier <= high && own + batches.touched >= low,
            None => batches.touched > 0 && (since.is_some() || batches.other <= high),
        };
        if explained {
            return Comparison::Allowed;
        }
    }
    if actual > high { Comparison::Above(actual) } else { Comparison::Below(actual) }
}

/// What may stay held at the end of a round.
pub struct Limits {
    pub amounts: Vec<(Meter, Amount)>,
    /// The meters that `ends: steady` has yet to fix.
    open: Vec<Meter>,
    total: i64,
}

impl Limits {
    pub fn new(ends: Option<&Ends>, total: i64) -> Limits {
        let mut amounts = ends.map(|ends| ends.expect.amounts.clone()).unwrap_or_default();
        let mut unnamed = vec![Meter::Device, Meter::Host];
        unnamed.retain(|meter| amounts.iter().all(|(named, _)| named != meter));
        amounts.extend(unnamed.iter().map(|meter| (*meter, Amount::ZERO)));
        Limits { amounts, open: if ends.is_some_and(|ends| ends.steady) { unnamed } else { Vec::new() }, total }
    }

    /// Allows what is held now, and no more.
    pub fn no_more_than(now: &Reading) -> Limits {
        let mut limits = Limits::new(Some(&Ends { steady: true, expect: Default::default() }), 0);
        limits.fix(now);
        limits
    }

    /// Under `ends: steady`, allows from now on what the first round kept.
    pub fn fix(&mut self, first: &Reading) {
        for (meter, amount) in self.amounts.iter_mut().filter(|(meter, _)| self.open.contains(meter)) {
            // Batches come and go by themselves, and the allowance covers them.
            let kept = if *meter == Meter::Device && first.batches.is_some() {
                first.own.max(first.device)
            } else {
                first.get(*meter)
            };
            *amount = Amount::between(0, kept.unwrap_or(0).max(0));
        }
        self.open.clear();
    }

    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// The most that a meter may end at.
    pub fn most(&self, meter: Meter) -> i64 {
        self.amounts.iter().find(|(named, _)| *named == meter).map_or(0, |(_, amount)| amount.on(self.total).1)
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
        let now = Reading { device: Some(device * MIB), own: Some(own * MIB), batches, ..Reading::default() };
        assert_eq!(compare(Meter::Device, Amount::ZERO, &now, None, 0), expected);
        assert_eq!(compare(Meter::Host, Amount::ZERO, &now, None, 0), Comparison::Unchecked);
    }
}
