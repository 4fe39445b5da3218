//! The things that can be measured. Each is a [`Workload`](crate::measure::Workload).

pub mod steps;
