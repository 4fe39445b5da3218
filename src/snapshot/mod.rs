//! Snapshots: their format, where they are kept, and how two sets of them differ.

mod diff;
mod file;
mod side;
mod store;
mod table;

pub use diff::{Diff, Sort};
pub use file::{Snapshot, Stage, files_under};
pub use side::Side;
pub use store::{Checked, Status, Store};
pub use table::{Cell, Table};
