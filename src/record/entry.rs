//! What a recording consists of. In JSON these are the stored format, so a field may be added and never changed.

use super::wire::{Layer, Resource};
use crate::model::Machine;
use serde::{Deserialize, Serialize};

/// The first line of a recording.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Heading {
    /// What was watched or read, as a sentence would name it.
    pub subject: String,
    /// Absent if there was no real GPU.
    pub machine: Option<Machine>,
    /// Whether the hook was loaded. Without it there are only samples.
    pub hooked: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// Later entries name the process by its `number`.
    Process {
        number: u32,
        pid: u32,
        command: String,
    },
    /// Innermost first.
    Stack {
        number: u32,
        frames: Vec<Frame>,
    },
    Alloc {
        when: When,
        layer: Layer,
        kind: Resource,
        address: u64,
        size: i64,
        stack: u32,
        context: u64,
        stream: u64,
    },
    /// It ends the buffer that had the address at the time `as_of`. The kind of any plain buffer is `device`.
    Free {
        when: When,
        layer: Layer,
        kind: Resource,
        address: u64,
        as_of: u64,
    },
    OutOfMemory {
        when: When,
        size: i64,
        stack: u32,
    },
    Map {
        when: When,
        address: u64,
        size: i64,
        handle: u64,
    },
    Unmap {
        when: When,
        address: u64,
        size: i64,
    },
    Retain {
        when: When,
        handle: u64,
    },
    ContextEnded {
        when: When,
        context: u64,
    },
    /// The process has begun to exit, or is gone.
    Exit {
        when: When,
    },
    Sample(Sample),
    Note(String),
    /// Why some of what the program did is missing.
    Gap(String),
    End(Ending),
}

/// When something happened, and in which process.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(u32, u64, u64)", into = "(u32, u64, u64)")]
pub struct When {
    pub process: u32,
    /// Nanoseconds since the watch began.
    pub time: u64,
    /// How many kernels the process had launched, and how many results it had copied back.
    pub work: u64,
}

/// Nothing real is larger, and sums of such numbers cannot overflow.
const LARGEST: u64 = 1 << 60;

impl From<(u32, u64, u64)> for When {
    fn from((process, time, work): (u32, u64, u64)) -> When {
        When { process, time: time.min(LARGEST), work: work.min(LARGEST) }
    }
}

impl From<When> for (u32, u64, u64) {
    fn from(when: When) -> Self {
        (when.process, when.time, when.work)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The program or library of a native frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    /// The lines around `line`, for a frame of the user's own code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source: Vec<(u32, String)>,
}

/// A look at the program from outside.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub seconds: f64,
    /// Of the whole card, against its figure before the program started.
    pub device: Option<i64>,
    /// The pinned memory of the program and its descendants.
    pub host: i64,
    /// Their device memory, where that can be told from other processes'.
    pub own: Option<i64>,
    /// Their work so far, as in [`When`].
    pub work: u64,
}

impl Sample {
    pub fn time(&self) -> u64 {
        ((self.seconds * 1e9) as u64).min(LARGEST)
    }
}

/// A process that has memory after the program has ended, and did not before it started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub pid: u32,
    /// Of a process that the program did not start, only the name of its program.
    pub command: Option<String>,
    /// Whether the program started it.
    pub descendant: bool,
    pub device: Option<i64>,
    pub host: i64,
}

/// How the program ended, and what it left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// As `waitpid` gives it. It is absent for a process that memback did not start.
    pub wait_status: Option<i32>,
    /// Whether memback got a signal to stop the program. A recording that does not say gets the benefit of the doubt.
    #[serde(default = "yes")]
    pub was_asked_to_stop: bool,
    pub last_sample: Sample,
    pub holders: Vec<Holder>,
    /// Whether other processes were on the card before, and so could hide or fake a change. Only NVML knows.
    pub had_neighbours: Option<bool>,
    /// Whether NVML's ids are this namespace's, so that a process that it does not list holds nothing.
    pub ids_match: bool,
    /// What the system's `Shmem` has kept, beyond the tolerance.
    pub shared_memory_kept: Option<i64>,
}

fn yes() -> bool {
    true
}

/// Gives an enum that the hook shares its words, since the hook has no serde.
macro_rules! spelt_in_lower_case {
    ($($name:ident)+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&format!("{self:?}").to_lowercase())
            }
        }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                static WORDS: std::sync::LazyLock<Vec<String>> =
                    std::sync::LazyLock::new(|| $name::ALL.iter().map(ToString::to_string).collect());
                let word = <&str>::deserialize(deserializer)?;
                let index = WORDS.iter().position(|known| known == word);
                index.map(|index| $name::ALL[index]).ok_or_else(|| serde::de::Error::custom("an unknown word"))
            }
        }
    )+};
}
spelt_in_lower_case!(Layer Resource);

impl Resource {
    /// Whether it has a size. The others are objects of the driver, which are counted.
    pub fn is_memory(self) -> bool {
        use Resource::*;
        match self {
            Device | Managed | Pinned | Registered | Pooled | Vmm | Array => true,
            Stream | Event | Graph | Module | Context | Pool => false,
        }
    }

    pub fn is_on_host(self) -> bool {
        matches!(self, Resource::Pinned | Resource::Registered)
    }
}

impl Layer {
    pub(super) fn could_not_be_followed(self) -> String {
        format!("the buffers of {} could not be followed, and a leak can hide in its cache", self.name())
    }

    pub fn name(self) -> &'static str {
        match self {
            Layer::Driver => "the driver",
            Layer::Torch => "PyTorch",
            Layer::Cupy => "CuPy",
            Layer::Jax => "JAX",
            Layer::Rmm => "RMM",
        }
    }
}
