//! Does GPU memory come back? memback runs YAML cases of alloc, free and reuse steps, asserts that the
//! driver's free memory returns to its baseline, and says why when it does not.
//!
//! Most people use the `memback` program. This library is for two things:
//!
//! - [`harness`] runs a crate's cases under `cargo nextest run` or `cargo test`;
//! - [`serve`] makes a worker of an [`Allocator`] of your own.

#[cfg(not(target_os = "linux"))]
compile_error!("memback reads its meters from /proc, so it builds for Linux only");

mod allocator;
mod case;
mod cli;
mod driver;
mod error;
mod export;
mod files;
mod harness;
mod import;
mod judge;
mod report;
mod run;
mod search;
mod snapshot;
mod system;
mod text;
mod units;
mod version;
mod watch;
mod worker;

pub use allocator::{Allocator, Buffer, Description, OpError, Request, Usage, serve};
pub use case::Kind;
pub use cli::cli;
pub use harness::{Cases, harness};
