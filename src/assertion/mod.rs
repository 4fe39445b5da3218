//! `assert_no_leak`: judges a function within the user's own test, in Rust or in Python.

mod examiner;
mod python;
mod rust;

pub use python::judge_for_python;
pub use rust::assert_no_leak;
