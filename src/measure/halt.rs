//! Why a workload did not finish what it was asked to do.

use crate::judge::{Problem, Stop};
use crate::model::{OpError, Pos};

pub enum Halt {
    /// A call to the allocator failed, at a place that is not known yet.
    Op(OpError),
    /// A safety limit. This is the outcome, unless memory that did not come back turns out to be the reason.
    Refused(Stop),
    Stop(Stop),
}

pub type Flow<T = ()> = Result<T, Halt>;

impl From<OpError> for Halt {
    fn from(error: OpError) -> Halt {
        Halt::Op(error)
    }
}

impl Halt {
    /// Whether the allocator or the workload itself is broken, so that nothing more can be asked of it.
    pub fn is_broken(&self) -> bool {
        matches!(self, Halt::Stop(Stop::Broken(_)) | Halt::Op(OpError::Broken { .. }))
    }
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Stop {
        match halt {
            Halt::Stop(stop) | Halt::Refused(stop) => stop,
            // A call that fails outside the workload's own is not what a control is waiting for.
            Halt::Op(error) => match stop_for(Pos::default(), error) {
                Stop::Failed(problem) => Stop::Broken(Problem { help: None, ..problem }),
                stop => stop,
            },
        }
    }
}

/// What it comes to when a call fails at a place.
pub fn stop_for(at: Pos, error: OpError) -> Stop {
    match error {
        OpError::Call { code, message } => {
            let problem =
                Problem::new(at, "a call failed").detail(message).help("if it is meant to, put the step under `fails`");
            Stop::Failed(Problem { code: Some(code), ..problem })
        }
        OpError::Unsupported { message } => Stop::Skipped(message),
        OpError::Broken { message } => Stop::Broken(Problem::new(at, message)),
    }
}
