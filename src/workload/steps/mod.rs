//! A case's steps as a workload: the interpreter, what its names stand for, and the safety limits.

mod assertions;
mod at_once;
mod blocks;
mod buffers;
mod calls;
mod capture;
mod child;
mod interpreter;
mod names;
mod objects;
mod safety;
mod suspects;
mod workload;

pub use child::{Child, ChildTask, Spawner};
pub use safety::static_refusal;
pub use workload::Steps;
