//! Snapshots: their format, where they are kept, and how they differ from version to version.

pub mod accounts;
mod diff;
mod difference;
mod file;
mod fixed_cost;
mod fleet;
mod gaps;
mod grid;
mod history;
mod insta;
mod pending;
mod scope;
mod shares;
mod side;
mod store;
mod table;

pub use diff::{Diff, Entry};
pub use difference::{Change, Difference, Effect};
pub use file::{Snapshot, Stage, files_under};
pub use fleet::{FLEET_FILE, Fleet, Member};
pub use gaps::Gap;
pub use grid::Square;
pub use history::{History, Series, Track, Turn};
pub use pending::pending_under;
pub use scope::{CaseFacts, Scope};
pub use side::Side;
pub use store::{Checked, Status, Store};
pub use table::{Cell, Line, Table};
