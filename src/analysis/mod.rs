//! From a heap to a [`Report`]: the judge's verdict, the accounts, and what to do.
//!
//! `watch`, `explain`, `call`, cases with code and the assertions all come through here.

mod notes;
mod readings;
mod recorder;
mod report;
mod searches;
mod watched;

pub use recorder::Attached;
pub use report::{History, Repeated, Report};
pub use watched::Watched;
