//! Versions of drivers and libraries, compared as numbers.

use crate::text::quoted;
use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// Every run of digits in a version, so that `595.45.04` sorts before `1000.1`.
pub fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|run| run.parse().ok()).collect()
}

/// A range such as `>=580, <590`. A bound compares only the parts that it has: `580` is every 580.x.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    text: String,
    bounds: Vec<(&'static [Ordering], Vec<u64>)>,
}

impl Range {
    /// Whether `version` is in the range. A version that does not start with a number is in none.
    pub fn contains(&self, version: &str) -> bool {
        let parts = numbers(version.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default());
        !parts.is_empty() && self.holds(&parts)
    }

    /// Whether no version at all is in the range, as with `>=590, <580`.
    pub fn is_empty(&self) -> bool {
        // The least version of a range is 0, or one of its bounds, or the next one after a bound.
        let mut candidates = vec![vec![0]];
        for (_, bound) in &self.bounds {
            let mut next = bound.clone();
            if let Some(last) = next.last_mut() {
                *last = last.saturating_add(1);
            }
            candidates.extend([bound.clone(), next]);
        }
        !candidates.iter().any(|version| self.holds(version))
    }

    fn holds(&self, parts: &[u64]) -> bool {
        let within = |(accepted, bound): &(&[Ordering], Vec<u64>)| {
            let padded = (0..bound.len()).map(|index| parts.get(index).copied().unwrap_or(0));
            accepted.contains(&padded.cmp(bound.iter().copied()))
        };
        self.bounds.iter().all(within)
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Range {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        let bound = |part: &str| {
            let (operator, version) = part.split_at(part.find(|c: char| c.is_ascii_digit())?);
            let accepted: &[Ordering] = match operator.trim() {
                "" | "=" | "==" => &[Equal],
                ">=" => &[Greater, Equal],
                "<=" => &[Less, Equal],
                ">" => &[Greater],
                "<" => &[Less],
                "!=" => &[Less, Greater],
                _ => return None,
            };
            Some((accepted, version.trim().split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?))
        };
        match text.split(',').map(bound).collect() {
            Some(bounds) => Ok(Range { text: text.trim().into(), bounds }),
            None => Err(format!("{} is not a version range: write \">=580, <590\" or \"580.178\"", quoted(text))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(">=580, <590", "580.178.04", true)]
    #[case(">=580, <590", "595.45.04-on-580.178.04", false)]
    #[case("58", "580.178.04", false)]
    #[case("<=2.11", "2.11.3+cu130", true)]
    #[case(">2.9", "2.11", true)]
    #[case("<590", "cuda-12.8", false)]
    fn ranges(#[case] range: &str, #[case] version: &str, #[case] contained: bool) {
        assert_eq!(range.parse::<Range>().unwrap().contains(version), contained);
    }

    #[rstest]
    #[case(">=590, <580", true)]
    #[case(">580, <581", true)]
    #[case("570, 580", true)]
    #[case("580.1, !=580", true)]
    #[case("<0", true)]
    #[case("<580", false)]
    #[case(">580.1, <581", false)]
    #[case(">=580, <=580", false)]
    #[case("580, !=580.0", false)]
    fn empty_ranges(#[case] range: &str, #[case] is_empty: bool) {
        assert_eq!(range.parse::<Range>().unwrap().is_empty(), is_empty);
    }
}
