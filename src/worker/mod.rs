//! The worker process and its messages. A case runs in a worker, so that a crash or a hang ends only that case.

mod children;
mod code;
mod entry;
mod handle;
mod messages;
mod program;

pub use entry::run_if_asked;
pub use handle::{Failure, Worker};
pub use messages::{Command, Job, Message, Start};
