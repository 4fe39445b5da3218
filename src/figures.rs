//! Figures rounded for people to read. `units` has the exact forms, which can be read back.

use crate::units::{GIB, KIB, MIB, TIB};

/// Bytes to three significant digits: `512 B`, `410 KiB`, `1.5 GiB`.
pub fn rounded_bytes(value: i64) -> String {
    let units = [(TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
    match units.into_iter().find(|(unit, _)| value.unsigned_abs() >= *unit as u64) {
        Some((unit, name)) => format!("{} {name}", three_digits(value as f64 / unit as f64)),
        None => format!("{value} B"),
    }
}

/// A number to about three significant digits, with no zeros after the point.
pub fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => return format!("{value:.0}"),
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}

/// `1 round`, `4,096 rounds`.
pub fn how_many(count: u64, noun: &str) -> String {
    let mut digits = count.to_string();
    for comma in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(comma, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(0, "0 B")]
    #[case(512, "512 B")]
    #[case(419_430, "410 KiB")]
    #[case(10 * MIB, "10 MiB")]
    #[case(69_905_066, "66.7 MiB")]
    #[case(-1536 * MIB, "-1.5 GiB")]
    fn bytes_are_rounded(#[case] value: i64, #[case] shown: &str) {
        assert_eq!(rounded_bytes(value), shown);
    }

    #[rstest]
    #[case(1, "1 round")]
    #[case(999, "999 rounds")]
    #[case(4096, "4,096 rounds")]
    #[case(1_000_000, "1,000,000 rounds")]
    fn counts_are_grouped(#[case] count: u64, #[case] shown: &str) {
        assert_eq!(how_many(count, "round"), shown);
    }
}
