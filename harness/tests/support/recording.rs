//! Writes the recording of an imagined program, so that a shape of growth is tested with no compiler and no clock.

use super::{Folder, MIB, Ran};
use serde_json::{Value, json};
use std::panic::Location;

const MICROSECOND: u64 = 1000;

/// All its buffers come from line 2 of `a.c`, a helper. Each place that calls [`Program::get`] is a caller of that.
pub struct Program {
    entries: Vec<Value>,
    callers: Vec<&'static Location<'static>>,
    time: u64,
    work: u64,
    /// How long a step takes, in nanoseconds.
    step_time: u64,
}

impl Program {
    pub fn with_steps_of(microseconds: u64) -> Program {
        let heading = json!({"memback_recording": 1, "subject": "./a", "hooked": true});
        let entries = vec![heading, json!({"process": {"number": 1, "pid": 1, "command": "./a"}})];
        Program { entries, callers: Vec::new(), time: 0, work: 0, step_time: microseconds * MICROSECOND }
    }

    fn when(&mut self) -> Value {
        self.time += 20 * MICROSECOND;
        json!([1, self.time, self.work])
    }

    /// Allocates, and gives the address.
    #[track_caller]
    pub fn get(&mut self, mib: i64) -> usize {
        let caller = Location::caller();
        if !self.callers.contains(&caller) {
            self.callers.push(caller);
            let frames =
                [("get", 2), ("main", 3)].map(|(name, line)| json!({"function": name, "file": "/a.c", "line": line}));
            self.entries.push(json!({"stack": {"number": self.callers.len(), "frames": frames}}));
        }
        let stack = 1 + self.callers.iter().position(|known| *known == caller).unwrap();
        let (when, address) = (self.when(), self.entries.len() << 40);
        self.entries.push(json!({"alloc": {
            "when": when, "layer": "driver", "kind": "device", "address": address, "size": mib * MIB, "stack": stack,
            "context": 1, "stream": 0,
        }}));
        address
    }

    pub fn free(&mut self, addresses: impl IntoIterator<Item = usize>) {
        for address in addresses {
            let (when, as_of) = (self.when(), self.time);
            let free = json!({"when": when, "layer": "driver", "kind": "device", "address": address, "as_of": as_of});
            self.entries.push(json!({"free": free}));
        }
    }

    #[track_caller]
    pub fn use_a_temporary(&mut self) {
        let address = self.get(1);
        self.free([address]);
    }

    /// Allocates or frees until a stack of buffers has a depth.
    #[track_caller]
    pub fn fill(&mut self, buffers: &mut Vec<usize>, depth: usize) {
        while buffers.len() < depth {
            buffers.push(self.get(1));
        }
        self.free(buffers.drain(depth..).rev());
    }

    /// Each is one unit of work.
    pub fn steps(&mut self, count: u64) {
        self.work += count;
        self.time += count * self.step_time;
    }

    pub fn pause(&mut self, milliseconds: u64) {
        self.time += milliseconds * 1000 * MICROSECOND;
    }

    /// Ends the program.
    pub fn recording(mut self) -> String {
        let when = self.when();
        self.entries.extend([json!({"exit": {"when": when}}), json!({"end": {"wait_status": 0}})]);
        self.entries.iter().map(|entry| format!("{entry}\n")).collect()
    }

    pub fn explained(self, options: &str) -> Ran {
        Folder::new().write("run", self.recording()).run(&format!("explain run {options}"))
    }
}
