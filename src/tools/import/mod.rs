//! Turns allocation traces into cases.

mod fold;
mod moves;
mod pickle;
mod replay;
mod rmm;
mod rmm_row;
mod sniff;
mod torch;
mod trace;

pub use sniff::import;
