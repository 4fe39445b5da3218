//! Who does the allocating: the flat operations that the interpreter sends, and everything that
//! answers them apart from the driver itself.

mod adapter;
mod catalog;
mod installed;
mod op;
mod pattern;
mod python;
mod remote;
mod runtime;
mod safe_buffers;
mod serve;

pub use adapter::{Adapted, Allocator, Request, Usage};
pub use catalog::{BUILT_IN, Custom, Description, Engine, Profile};
pub use installed::Installed;
pub use op::{Backend, Buffer, Op, OpError, OpResult, Raw, Reply};
pub use pattern::Pattern;
pub use python::{SCRUBBED, modules, python_command};
pub use remote::Remote;
pub use runtime::Runtime;
pub use safe_buffers::SafeBuffers;
pub use serve::serve;
