//! A comparison of snapshots as text, Markdown or JSON.

use crate::snapshot::{Diff, Sort};
use crate::text::{clipped, columns, counted, inert};
use crate::units::bytes;
use serde_json::json;
use strum::VariantArray;

/// A pull request's comment has a limit on its length.
const MOST_MARKDOWN_ROWS: usize = 40;

/// A titled table whose first row is its heading, and whose first `left` columns are text.
pub struct Section {
    pub title: &'static str,
    pub rows: Vec<Vec<String>>,
    pub left: usize,
}

pub fn summary(diff: &Diff) -> String {
    let (changed, all) = (diff.changed().count(), counted(diff.entries.len(), "test"));
    if changed == 0 {
        format!("no difference in {all}")
    } else {
        format!("{changed} of {all} changed, {}", counted(diff.regressions(), "regression"))
    }
}

pub fn sections(diff: &Diff) -> Vec<Section> {
    let section = |title, heading: &[&str], left, rows: Vec<Vec<String>>| {
        let heading = heading.iter().map(ToString::to_string).collect();
        let rows: Vec<Vec<String>> =
            rows.into_iter().map(|row| row.iter().map(|cell| inert(&clipped(cell, 300)).into()).collect()).collect();
        (!rows.is_empty()).then(|| Section { title, rows: [vec![heading], rows].concat(), left })
    };
    let facts = diff.machine.iter().map(|fact| vec![fact.name.clone(), fact.old.clone(), fact.new.clone()]).collect();
    let changes = Sort::VARIANTS.iter().map(|sort| {
        let (title, heading, left): (_, &[&str], _) = match sort {
            Sort::Verdict => ("Verdicts", &["test", "old", "new"], 3),
            Sort::More => ("Holds more", &["test", "step", "meter", "old", "new", "change"], 3),
            Sort::Less => ("Holds less", &["test", "step", "meter", "old", "new", "change"], 3),
            Sort::Other => ("Other changes", &["test", "step", "meter", "old", "new"], 5),
            Sort::Edited => ("Edited cases, not compared", &["test", "old", "new"], 3),
            Sort::Added => ("Added", &["test", "new"], 2),
            Sort::Removed => ("Removed", &["test", "old"], 2),
        };
        let rows = diff.of_sort(*sort).into_iter().map(|(entry, change)| {
            let cell = |column: &&str| match *column {
                "test" => format!("{}::{}", entry.case, entry.allocator),
                "step" => change.step.clone().unwrap_or_default(),
                "meter" => change.meter.map(|meter| meter.to_string()).unwrap_or_default(),
                "old" => change.old.clone(),
                "new" => change.new.clone(),
                _ => format!("{}{}", if change.bytes > 0 { "+" } else { "" }, bytes(change.bytes)),
            };
            heading.iter().map(cell).collect()
        });
        section(title, heading, left, rows.collect())
    });
    std::iter::once(section("Machine", &["", "old", "new"], 3, facts)).chain(changes).flatten().collect()
}

pub fn text(diff: &Diff) -> String {
    let mut out = format!("old: {}\nnew: {}\n", inert(&diff.labels[0]), inert(&diff.labels[1]));
    for Section { title, rows, left } in sections(diff) {
        out += &format!("\n{title}\n");
        out.extend(columns(&rows, left, "  ").lines().map(|line| format!("  {line}\n")));
    }
    out + &format!("\n{}\n", summary(diff))
}

/// Text that stays text in Markdown: no markup, no links, no mentions.
fn literal(text: &str) -> String {
    let mut out = String::new();
    for (index, c) in text.char_indices() {
        match c {
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            '&' => out += "&amp;",
            // An empty comment keeps a forge from seeing a mention, a reference or an address.
            '@' | '#' => out += &format!("\\{c}<!---->"),
            '/' if text[..index].ends_with(":/") => out += "<!---->/",
            '.' if text[..index].to_lowercase().ends_with("www") => out += "<!---->.",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '!' => out.extend(['\\', c]),
            c => out.push(c),
        }
    }
    out
}

pub fn markdown(diff: &Diff) -> String {
    let [old, new] = diff.labels.each_ref().map(|label| literal(&inert(label)));
    let mut out = format!("### memback: {}\n\n- old: {old}\n- new: {new}\n", summary(diff));
    for Section { title, rows, left } in sections(diff) {
        out += &format!("\n#### {title}\n\n");
        for (index, row) in rows.iter().take(MOST_MARKDOWN_ROWS + 1).enumerate() {
            out += &format!("| {} |\n", row.iter().map(|cell| literal(cell)).collect::<Vec<_>>().join(" | "));
            if index == 0 {
                out += &format!("|{}{}\n", "---|".repeat(left), "--:|".repeat(row.len() - left));
            }
        }
        if rows.len() > MOST_MARKDOWN_ROWS + 1 {
            out += &format!("\nand {} more\n", rows.len() - MOST_MARKDOWN_ROWS - 1);
        }
    }
    out
}

pub fn json(diff: &Diff) -> String {
    super::json::printed(&json!({
        "format": super::json::FORMAT,
        "old": diff.labels[0],
        "new": diff.labels[1],
        "machine": diff.machine,
        "compared": diff.entries.len(),
        "regressions": diff.regressions(),
        "changed": diff.changed().collect::<Vec<_>>(),
    }))
}
