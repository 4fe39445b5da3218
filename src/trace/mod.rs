//! What a program did, as a list of [`Entry`] values, and the readers that get those from a file.
//!
//! A recording, a PyTorch snapshot and an RMM log all become the same entries.

mod callers;
mod codes;
mod entry;
mod frames;
mod offline;
mod open;
mod pickle;
mod recording;
mod rmm;
mod rmm_row;
mod secrets;
mod sources;
mod torch_events;
mod torch_snapshot;

pub use callers::{
    Caller, Role, call_in, caller_of, is_in_a_matmul, is_in_a_pinned_cache, is_in_a_pool_of_events,
    is_in_an_optimizers_closure, sets_up_cublas,
};
pub use codes::{Layer, Resource};
pub use entry::{
    Allocation, Entry, FailedRequest, Heading, Holder, LingeringProcess, Moment, ProgramEnd, Sample, When,
};
pub use frames::{Frame, Stack, blamed, place_in};
pub use open::{Gpus, TraceFacts, read};
pub use recording::Recording;
pub use secrets::{command_line, hide_in_code, program_name};
pub use sources::Sources;
