//! What a worker and its parent say to each other, one line of JSON at a time.

use super::Abilities;
use crate::allocator::{Custom, Description, Fault};
use crate::judge::{Stop, Trace, View};
use crate::model::Pattern;
use crate::platform::{Gpu, Host};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

/// What holds for every case of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Policy {
    pub skip: Vec<String>,
    pub exclusive: bool,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    /// The case's YAML. The worker parses and checks it again, so nothing unchecked ever runs.
    pub text: String,
    pub allocator: String,
    pub custom: Option<Custom>,
    /// The Python interpreter or the libcudart that the allocator needs.
    pub program: Option<PathBuf>,
    pub policy: Policy,
}

impl Job {
    /// A job that allocates nothing.
    pub fn idle(allocator: &str, custom: Option<Custom>, policy: &Policy) -> Job {
        Job { text: "steps: [sync]".into(), allocator: allocator.into(), custom, program: None, policy: policy.clone() }
    }
}

/// A buffer that a child may open.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shared {
    pub handle: Vec<u8>,
    pub size: i64,
    pub pattern: Pattern,
}

/// Sent once the lock is held. Only now may the worker make a context.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Go {
    pub gpus: Vec<Gpu>,
    pub view: View,
    /// Files to hold a shared lock on for as long as the worker or a child of it lives.
    pub locks: Vec<PathBuf>,
    pub part: Option<Part>,
}

/// The `process` step that a child runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub step: u32,
    pub depth: usize,
    pub shared: BTreeMap<String, Shared>,
    pub allowance: super::safety::Inherited,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Prepare(Box<Job>),
    Go(Box<Go>),
    Exit,
}

/// What a worker holds when it is done.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Holdings {
    pub pid: u32,
    /// Known only on the simulated GPU, where the parent cannot see it otherwise.
    pub device: i64,
    pub host: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Ready(Result<Host, String>),
    Prepared(Result<Description, Stop>),
    /// The steps are over, and further rounds begin.
    Gathering,
    Done {
        trace: Box<Trace>,
        abilities: Abilities,
        holdings: Holdings,
    },
}

pub fn send(mut channel: impl Write, message: &impl Serialize) -> std::io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    channel.write_all(&line)
}
