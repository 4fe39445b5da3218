//! Gathers the mistakes of a file, so that all are reported at once.

use crate::model::{Mistake, Parsed, Pos};
use std::cell::RefCell;

/// Reading stops after this many.
pub const MOST_MISTAKES: usize = 50;

#[derive(Default)]
pub struct Mistakes(RefCell<Vec<Mistake>>);

impl Mistakes {
    /// Aliases and loops bring one place up again and again, and it is reported once.
    pub fn add(&self, mistake: Mistake) {
        let is_known = self.0.borrow().iter().any(|known| known.at == mistake.at && is_alike(known, &mistake));
        if !is_known && !self.is_full() {
            self.0.borrow_mut().push(mistake);
        }
    }

    /// The value, or else nothing and one more mistake.
    pub fn keep<T>(&self, parsed: Parsed<T>) -> Option<T> {
        parsed.map_err(|mistake| self.add(mistake)).ok()
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    pub fn is_full(&self) -> bool {
        self.count() >= MOST_MISTAKES
    }

    /// Says of the mistakes after the first `count` which values they came with, if `depends` on them.
    pub fn came_with(&self, count: usize, values: &str, depends: impl Fn(Pos) -> bool) {
        for mistake in self.0.borrow_mut()[count..].iter_mut().filter(|mistake| depends(mistake.at)) {
            mistake.message += &with_values(values);
        }
    }

    /// In the order of the file.
    pub fn into_sorted(self) -> Vec<Mistake> {
        let mut mistakes = self.0.into_inner();
        mistakes.sort_by_key(|mistake| mistake.at);
        mistakes
    }
}

const WITH: &str = " (with ";

/// The end of a message that names a pass of a loop, or a combination of a matrix.
pub fn with_values(values: &str) -> String {
    format!("{WITH}{values})")
}

/// Once a place is wrong with one value, what other values make of it is no news.
fn is_alike(known: &Mistake, new: &Mistake) -> bool {
    known.message == new.message || known.message.contains(WITH)
}
