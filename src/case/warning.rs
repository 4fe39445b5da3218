//! What is allowed, and yet means that less is tested than was probably meant.

use crate::model::{Mistake, Pos};
use std::path::{Path, PathBuf};

/// `--strict` makes any of these an error.
#[derive(Clone, Debug, Default)]
pub struct Warning {
    pub file: Option<PathBuf>,
    pub at: Pos,
    pub message: String,
    /// The tests or files that the message speaks of.
    pub names: Vec<String>,
    pub help: Option<String>,
}

impl Warning {
    pub fn new(message: impl Into<String>) -> Warning {
        Warning { message: message.into(), ..Warning::default() }
    }

    pub fn about(file: &Path, message: impl Into<String>) -> Warning {
        Warning { file: Some(file.into()), ..Warning::new(message) }
    }

    pub fn within(file: &Path, mistake: Mistake) -> Warning {
        Warning { at: mistake.at, help: mistake.help, ..Warning::about(file, mistake.message) }
    }

    pub fn naming(self, names: Vec<String>) -> Warning {
        Warning { names, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Warning {
        Warning { help: Some(help.into()), ..self }
    }
}
