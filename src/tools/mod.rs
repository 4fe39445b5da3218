//! The tools that make cases from traces, programs from cases, and small cases from large ones.

pub mod export;
pub mod import;
pub mod search;
