//! The worker process: the one interpreter of steps, and the handle by which its parent holds it.

mod blocks;
mod buffers;
mod child;
mod entry;
mod evidence;
mod growth;
mod handle;
mod interpreter;
mod messages;
mod meters;
mod names;
mod objects;
mod recorder;
mod rounds;
mod safety;
mod session;
mod suspects;

pub use child::shmem_kept;
pub use entry::run_if_asked;
pub use handle::{Failure, Worker};
pub use messages::{Go, Job, Message, Order, Policy};
pub use safety::static_refusal;
pub use session::Abilities;
