//! A line of a program as a snapshot names it, so that it can be found again after an edit.

use std::fmt;

/// `train.py:23 in step #1a2b3c`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteLabel {
    /// Without its folder, which differs from machine to machine.
    pub file: String,
    pub line: u32,
    pub function: String,
    /// Of the line's text, where that is known.
    pub digest: Option<String>,
}

const DIGITS: usize = 6;

impl SiteLabel {
    pub fn digest_of(text: &str) -> String {
        format!("{:.DIGITS$x}", <sha2::Sha256 as sha2::Digest>::digest(text.trim()))
    }

    /// Reads what `Display` writes.
    pub fn parse(label: &str) -> Option<SiteLabel> {
        let shown = SiteLabel::shown(label);
        let (place, function) = shown.rsplit_once(" in ")?;
        let (file, line) = place.rsplit_once(':')?;
        let digest = label[shown.len()..].strip_prefix(" #").map(Into::into);
        Some(SiteLabel { file: file.into(), line: line.parse().ok()?, function: function.into(), digest })
    }

    /// Any label, without the digest that it may end in.
    pub fn shown(label: &str) -> &str {
        let is_a_digest = |digits: &str| digits.len() == DIGITS && digits.chars().all(|c| c.is_ascii_hexdigit());
        label.rsplit_once(" #").filter(|(_, digits)| is_a_digest(digits)).map_or(label, |(shown, _)| shown)
    }
}

impl fmt::Display for SiteLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{} in {}", self.file, self.line, self.function)?;
        self.digest.iter().try_for_each(|digest| write!(f, " #{digest}"))
    }
}
