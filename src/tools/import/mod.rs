//! Turns allocation traces into cases.

mod fold;
mod pickle;
mod replay;
mod rmm;
mod sniff;
mod torch;

pub use sniff::import;
