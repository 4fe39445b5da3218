//! Records a program that nobody controls, or code that is called round after round, and finds the lines at which its memory grows.
//!
//! `hook/` and `agent/` run inside the program. Everything else here runs in memback: it turns what they write
//! into [`Entry`] values, stores those as a recording, and reads them into a [`Ledger`] that gives [`Findings`].

mod aftermath;
mod attached;
mod entry;
mod file;
mod findings;
mod frames;
mod install;
mod ledger;
mod loaded;
mod outside;
mod path;
mod process;
mod processes;
mod rings;
mod rounds;
mod secrets;
mod sites;
mod spacing;
mod symbols;
mod watch;
#[allow(dead_code, reason = "the hook uses the rest")]
#[path = "hook/wire.rs"]
mod wire;
mod witness;
// The hook has no tests of its own.
#[cfg(test)]
#[path = "hook/x86.rs"]
mod x86;

pub use attached::{Attached, LiveBuffers};
pub use entry::{Ending, Entry, Frame, Heading, Holder, Sample, When};
pub use file::{Recording, is_recording, read_recording};
pub use findings::{Findings, Options, Repeated};
pub use frames::blamed;
pub use ledger::Ledger;
pub use loaded::Loaded;
pub use secrets::command_line;
pub use sites::Finding;
pub use symbols::Sources;
pub use watch::{Target, Watch};
pub use wire::{Layer, Resource};
