//! Figures rounded for people to read. `units` has the exact forms, which can be read back.

use crate::units::{GIB, KIB, MIB, Size, TIB, bytes};

/// Bytes to three significant digits: `512 B`, `410 KiB`, `1.5 GiB`.
pub fn rounded_bytes(value: i64) -> String {
    let units = [(TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
    match units.into_iter().find(|(unit, _)| value.unsigned_abs() >= *unit as u64) {
        Some((unit, name)) => format!("{} {name}", three_digits(value as f64 / unit as f64)),
        None => format!("{value} B"),
    }
}

/// Bytes exactly where that is short, as in `4000 MiB`. Nobody thinks of a context as `536128 KiB`.
pub fn readable_bytes(value: i64) -> String {
    let exact = bytes(value);
    let digits = exact.trim_start_matches('-').bytes().take_while(u8::is_ascii_digit).count();
    let (unit, name) = if value.unsigned_abs() < MIB as u64 { (KIB, "KiB") } else { (MIB, "MiB") };
    if digits <= 4 || value % MIB == 0 { exact } else { format!("{:.2} {name}", value as f64 / unit as f64) }
}

/// The same for each size in a step's label, which a snapshot has exactly: `alloc a 2097153 B`.
pub fn readable_sizes(text: &str) -> String {
    let mut words: Vec<String> = text.split(' ').map(Into::into).collect();
    for unit in (1..words.len()).rev() {
        let is_long = words[unit - 1].trim_start_matches('-').split('.').next().is_some_and(|whole| whole.len() > 4);
        if let (true, "B" | "KiB") = (is_long, words[unit].as_str())
            && let Ok(Size::Bytes(value)) = words[unit - 1..=unit].join(" ").parse()
        {
            words.splice(unit - 1..=unit, [beside_a_boundary(value).unwrap_or_else(|| readable_bytes(value))]);
        }
    }
    words.join(" ")
}

/// A case that asks for one byte more than a block means that byte: `2 MiB + 1 B`.
fn beside_a_boundary(value: i64) -> Option<String> {
    let boundary = value.checked_add(MIB / 2)? / MIB * MIB;
    let sign = if value > boundary { '+' } else { '-' };
    let distance = (value - boundary).abs();
    (boundary > 0 && distance < KIB).then(|| format!("{} {sign} {distance} B", bytes(boundary)))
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
    #[case(0, "0")]
    #[case(1000, "1000 B")]
    #[case(4000 * MIB, "4000 MiB")]
    #[case(40_001 * MIB, "40001 MiB")]
    #[case(50_696, "49.51 KiB")]
    #[case(69_905_066, "66.67 MiB")]
    #[case(-536_128 * KIB, "-523.56 MiB")]
    fn only_long_figures_lose_digits(#[case] value: i64, #[case] shown: &str) {
        assert_eq!(readable_bytes(value), shown);
    }

    #[rstest]
    #[case("  alloc a 69905066 B pinned", "  alloc a 66.67 MiB pinned")]
    #[case("alloc a 2097153 B", "alloc a 2 MiB + 1 B")]
    #[case("expect device 1048575 B to 11988 KiB", "expect device 1 MiB - 1 B to 11.71 MiB")]
    #[case("expect used -3906250 KiB", "expect used -3814.70 MiB")]
    #[case("alloc a 1000 B x100000", "alloc a 1000 B x100000")]
    #[case("alloc a 1000.25 KiB", "alloc a 1000.25 KiB")]
    #[case("mark nightly B", "mark nightly B")]
    fn sizes_in_labels_are_for_people(#[case] label: &str, #[case] shown: &str) {
        assert_eq!(readable_sizes(label), shown);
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
