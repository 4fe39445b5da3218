//! Errors that stop a command, as opposed to a case's verdict.

use std::path::Path;

/// Why a command has no result.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Bad usage or input.
    #[error("{0}")]
    Input(String),
    /// Bad input, at a place in a file.
    #[error("{}:{}:{}: {}", .0.path.display(), .0.mistake.at.line, .0.mistake.at.column, .0.mistake.message)]
    Located(Box<super::Broken>),
    /// No usable GPU, or nothing to run.
    #[error("{0}")]
    NoAnswer(String),
}

impl Error {
    pub fn io(verb: &str, path: &Path, error: impl std::fmt::Display) -> Error {
        Error::Input(format!("cannot {verb} {}: {error}", path.display()))
    }

    pub fn exit(&self) -> Exit {
        match self {
            Error::Input(_) | Error::Located(_) => Exit::BadInput,
            Error::NoAnswer(_) => Exit::NoAnswer,
        }
    }
}

/// How a command ends. Of two, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    NoAnswer,
    Wrong,
    BadInput,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Fine => 0,
            Exit::Wrong => 1,
            Exit::BadInput => 2,
            Exit::NoAnswer => 3,
        })
    }
}
