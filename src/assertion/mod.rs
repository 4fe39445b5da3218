//! Within the user's own process: `assert_no_leak`, in Rust or in Python, and Python's `account`.

mod examiner;
mod present;
mod python;
mod rust;

pub use python::judge_for_python;
pub use rust::assert_no_leak;
