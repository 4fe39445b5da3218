//! Helpers for text that people wrote or will read.

use std::borrow::Cow;

/// Makes text inert on a terminal: control and direction-changing characters become escapes.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_active) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.into() }).collect())
}

/// Like [`inert`], but line breaks stay.
pub fn inert_lines(text: &str) -> String {
    text.lines().map(inert).collect::<Vec<_>>().join("\n")
}

/// Keeps whole lines of output from being commands to a CI runner. GitHub obeys a line that starts with `::`, even
/// after spaces, and `##[` anywhere in a line; Azure obeys `##vso[`.
///
/// The escapes are those of JSON and YAML, so a quoted string in either still has the same value.
pub fn without_commands(output: &str) -> String {
    let mut safe = String::with_capacity(output.len());
    for line in output.split_inclusive('\n') {
        if line.trim_start().starts_with("::") {
            safe += &line.replacen(':', "\\u003a", 1);
        } else {
            safe += line;
        }
    }
    safe.replace("##[", "#\\u0023[").replace("##vso[", "#\\u0023vso[")
}

/// What to do about a line for which [`is_conflict_marker`] holds.
pub const CONFLICT_HELP: &str = "finish the merge: keep one side, and remove the markers";

/// Whether git wrote this line to mark a merge conflict.
pub fn is_conflict_marker(line: &str) -> bool {
    let first_word = line.split(' ').next().unwrap_or_default();
    matches!(first_word, "<<<<<<<" | "|||||||" | "=======" | ">>>>>>>")
}

/// Whether a terminal or an editor would act on this character instead of showing it.
pub fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Puts a user's word into a message: in backticks, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    format!("`{}`", clipped(text, 60))
}

/// At most `most` characters of `text`, with an ellipsis if there were more.
pub fn clipped(text: &str, most: usize) -> Cow<'_, str> {
    text.char_indices().nth(most).map_or(Cow::Borrowed(text), |(end, _)| format!("{}…", &text[..end]).into())
}

/// The advice for a word that is none of `choices`: the nearest one, or else the list.
pub fn suggest<S: AsRef<str>>(word: &str, choices: impl IntoIterator<Item = S>) -> String {
    let word = clipped(word, 60).to_lowercase();
    let mut choices: Vec<S> = choices.into_iter().collect();
    choices.sort_by(|a, b| a.as_ref().cmp(b.as_ref()));
    let distance = |choice: &&S| strsim::damerau_levenshtein(&word, &clipped(choice.as_ref(), 60).to_lowercase());
    match choices.iter().take(1000).min_by_key(distance) {
        None => "there is nothing to choose from here".into(),
        Some(near) if distance(&near) <= (word.chars().count() / 3).max(1) => {
            format!("did you mean {}?", quoted(near.as_ref()))
        }
        Some(_) => {
            let listed: Vec<String> = choices.iter().take(30).map(|choice| quoted(choice.as_ref())).collect();
            format!("choose from {}", listed.join(", "))
        }
    }
}

/// `1 case`, `2 cases`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Lower-case words joined by dashes, safe as one component of a path.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// Decodes a file as editors save it: UTF-8, or what its byte order mark says, with any line ending.
/// The error is the text before the first bad byte.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(bytes);
    let mut text = text.into_owned();
    if has_bad_bytes {
        text.truncate(text.find(char::REPLACEMENT_CHARACTER).unwrap_or(text.len()));
        return Err(text);
    }
    // Some Windows tools, `copy` among them, end a file with Ctrl-Z.
    if let Some(content) = text.trim_end().strip_suffix('\u{1a}') {
        text.truncate(content.len());
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// Lays out rows as aligned columns. The first `left` columns are text, the rest figures.
pub fn columns(rows: &[Vec<String>], left: usize, gap: &str) -> String {
    use unicode_width::UnicodeWidthStr;
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
    let widths: Vec<usize> = (0..count).filter_map(width).collect();
    let mut out = String::new();
    for row in rows {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(widths[column] - cell.width());
            if column < left { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        out += cells.collect::<Vec<_>>().join(gap).trim_end();
        out.push('\n');
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_do_not_reach_the_terminal() {
        assert_eq!(inert("a\x1b[2Jb\u{202e}é"), "a\\u{1b}[2Jb\\u{202e}é");
    }

    #[test]
    fn no_line_is_a_command_to_a_runner() {
        let safe = without_commands("a::b\n  ::error::x\nsee ###[error]x ##vso[task]\n");
        assert_eq!(safe, "a::b\n  \\u003a:error::x\nsee ##\\u0023[error]x #\\u0023vso[task]\n");
        assert_eq!(without_commands(&safe), safe);
    }

    #[test]
    fn a_slug_cannot_leave_its_folder() {
        assert_eq!(slug("NVIDIA H100 80GB HBM3 MIG 1g.10gb"), "nvidia-h100-80gb-hbm3-mig-1g.10gb");
        assert_eq!(slug("../../etc"), "etc");
    }
}
