//! Says why a file is not YAML, in terms of what its writer did.

use crate::model::{Mistake, Parsed, Pos};
use crate::text::{CONFLICT_HELP, is_conflict_marker};

/// Refuses what the parser would give no place for, or could take for part of a value.
pub fn check_lines(text: &str) -> Parsed<()> {
    for (index, line) in text.lines().enumerate() {
        if let Some(column) = line.chars().position(is_forbidden) {
            return Err(place(index, column).mistake("a control character is not allowed in YAML"));
        }
        // A row of `=` can be an underline in quoted prose, so it counts only where it breaks the syntax.
        if is_conflict_marker(line) && !line.starts_with('=') {
            return Err(conflict(index));
        }
    }
    Ok(())
}

/// The mistake behind a `problem` that the parser met `at` one place, in something that `began` at another.
pub fn explain(text: &str, problem: &str, at: Pos, began: Option<Pos>) -> Mistake {
    if let Some(index) = text.lines().position(is_conflict_marker) {
        return conflict(index);
    }
    let line_at = |at: Pos| text.lines().nth(at.line as usize - 1);
    // An unclosed quote or bracket is noticed past the last line, where there is nothing to show.
    let at = if line_at(at).is_some() { at } else { began.unwrap_or(at) };
    let line = line_at(at).unwrap_or_default();

    let content = line.trim_start_matches([' ', '\t', '-']);
    let indent = &line[..line.len() - content.len()];
    if let Some(column) = indent.find('\t')
        && (problem.contains("tab") || at.column as usize <= indent.len())
    {
        let help = if problem.contains("indentation space") {
            "indent with spaces; if the text itself starts with a tab, say how deep it is indented, as in `|2`"
        } else {
            "indent with spaces"
        };
        return place(at.line as usize - 1, column).mistake("a tab cannot indent YAML").help(help);
    }

    let help = if line.split(':').skip(1).any(|value| value.trim_start().starts_with('>')) {
        "YAML gives `>` a meaning: put the value in quotes, or write `at least 64 MiB`"
    } else if text.contains('\u{a0}') {
        "the file has no-break spaces, as text copied from a web page can: use plain ones"
    } else if text.lines().any(|line| line.starts_with("```")) {
        "remove the Markdown fences around the case"
    } else if line.contains('\t') {
        "this line has a tab: use spaces"
    } else {
        "check the indentation, brackets and quotes here and on the line before"
    };
    at.mistake(format!("this is not valid YAML: {problem}")).help(help)
}

pub fn unwanted_tag(at: Pos) -> Mistake {
    at.mistake("expected a plain value, without a `!` tag").help("put text that starts with `!` in quotes")
}

fn conflict(line_index: usize) -> Mistake {
    place(line_index, 0).mistake("this is a merge-conflict marker").help(CONFLICT_HELP)
}

fn is_forbidden(c: char) -> bool {
    match c {
        '\t' | '\u{85}' => false,
        '\u{fffe}' | '\u{ffff}' => true,
        _ => c.is_control(),
    }
}

fn place(line_index: usize, column_index: usize) -> Pos {
    Pos { line: line_index as u32 + 1, column: column_index as u32 + 1 }
}
