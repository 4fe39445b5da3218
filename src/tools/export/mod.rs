//! Writes a case as a standalone program that prints the same readings.

mod c;
mod c_calls;
mod program;
mod python;

pub use program::export;
