//! Turns allocation traces into cases, and into the entries of a recording.

mod comments;
mod entries;
mod fold;
mod moves;
mod pickle;
mod recording;
mod replay;
mod rmm;
mod rmm_row;
mod sniff;
mod torch;
mod trace;

pub use sniff::{Wanted, entries, import};
