//! Places in a file, and what can be wrong there.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A place in a file, counted from 1. Line 0 is no place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pos {
    pub line: u32,
    pub column: u32,
}

impl Pos {
    pub const START: Pos = Pos { line: 1, column: 1 };

    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake { at: self, message: message.into(), help: None }
    }
}

/// Something wrong with a file.
#[derive(Clone, Debug, Serialize)]
pub struct Mistake {
    #[serde(flatten)]
    pub at: Pos,
    pub message: String,
    pub help: Option<String>,
}

impl Mistake {
    pub fn help(self, help: impl Into<String>) -> Mistake {
        Mistake { help: Some(help.into()), ..self }
    }
}

pub type Parsed<T> = Result<T, Mistake>;

/// A file with mistakes in it, and the text that they point into.
#[derive(Clone, Debug)]
pub struct Broken {
    pub name: String,
    pub path: PathBuf,
    pub text: String,
    /// The first in the file.
    pub mistake: Mistake,
    pub more: Vec<Mistake>,
}

impl Broken {
    pub fn new(name: &str, path: PathBuf, text: String, mistake: Mistake) -> Broken {
        Broken { name: name.into(), path, text, mistake, more: Vec::new() }
    }

    pub fn mistakes(&self) -> impl Iterator<Item = &Mistake> {
        std::iter::once(&self.mistake).chain(&self.more)
    }
}
