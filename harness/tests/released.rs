//! What has been released keeps working. `harness/released` has a sample of each thing as commit 589da33 had it or
//! wrote it, and is never edited. Its snapshots and its JSON are from the simulated GPU.

use crate::support::*;
use memback::{Allocator, Buffer, Cases, Description, Kind, OpError, Request, Usage};
use rstest::rstest;
use serde_json::Value;
use std::process::ExitCode;

fn with_the_samples(folder: Folder) -> Folder {
    Ran::of(folder.program("cp").args(["-r", &repository("harness/released/."), "."])).exits(0);
    folder
}

#[test]
fn its_cases_still_match_its_snapshots() {
    with_the_samples(Folder::new()).run("run --strict").exits(0).says("13 pass; snapshots: 13 compared, 0 new");
}

#[test]
fn each_command_still_has_its_flags_and_variables() {
    let folder = with_the_samples(Folder::new());
    let lines = folder.read("flags.txt");
    assert_eq!(lines.lines().count(), 15);
    for line in lines.lines() {
        let (command, words) = line.split_once(' ').unwrap();
        let help = folder.run(&format!("{command} --help")).exits(0).out;
        let known: Vec<&str> = help.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_').collect();
        for word in words.split(' ') {
            assert!(known.contains(&word), "`{command}` has lost {word}");
        }
    }
}

/// A later release may add fields, and reword what is for people.
fn assert_still_has(old: &Value, new: &Value, path: &str) {
    const MAY_DIFFER: [&str; 4] = ["seconds", "message", "help", "kernel"];
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, value) in old {
                let now = new.get(key).unwrap_or_else(|| panic!("{path} has lost `{key}`"));
                if !MAY_DIFFER.contains(&key.as_str()) {
                    assert_still_has(value, now, &format!("{path}.{key}"));
                }
            }
        }
        // `doctor` lists the allocators, of which there can be more, and says what this machine has of each.
        (Value::Array(old), Value::Array(new)) if path == "doctor.allocators" => {
            assert!(old.iter().all(|old| new.iter().any(|new| new["name"] == old["name"])), "{new:?}");
        }
        (Value::Array(old), Value::Array(new)) => {
            assert_eq!(old.len(), new.len(), "{path}");
            old.iter().zip(new).for_each(|(old, new)| assert_still_has(old, new, path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[rstest]
fn its_json_and_exit_codes_are_still_given(#[values("run", "check", "list", "diff", "doctor")] name: &str) {
    let folder = with_the_samples(Folder::new());
    let sample: Value = serde_json::from_str(&folder.read(&format!("json/{name}.json"))).unwrap();
    let ran = folder.run(&format!("{} --format json", sample["command"].as_str().unwrap()));
    assert_still_has(&sample["output"], &ran.exits(sample["exit"].as_i64().unwrap() as i32).json(), name);
}

#[test]
fn a_worker_of_protocol_1_still_runs_cases() {
    let folder = with_the_samples(Folder::standin());
    let freed = "allocators: [old]\nsteps: [alloc: {name: a, size: 2 MiB}, touch: a, free: a";
    let verdict_of = |end: &str| verdict(&folder.result(&format!("{freed}{end}]"), "--worker 'old=python3 worker.py'"));
    assert_eq!((verdict_of(", trim"), verdict_of("")), ("pass".into(), "leak, cached".into()));
}

/// Every method of the trait, and every public field, as they were.
struct Old;

impl Allocator for Old {
    fn describe(&self) -> Description {
        let mut description = Description::new("1.0", &[Kind::Device, Kind::Managed, Kind::Pinned]);
        description.kinds.extend([Kind::Registered, Kind::Pooled, Kind::Vmm]);
        description.caches = description.version.is_none();
        description
    }

    fn alloc(&mut self, Request { id, size, kind, stream, .. }: Request) -> Result<u64, OpError> {
        Err(OpError::unsupported(format!("{id} {size} {kind:?} {stream}")))
    }

    fn free(&mut self, Buffer { id, address, size, kind, .. }: Buffer, _stream: u64) -> Result<(), OpError> {
        Err(OpError::Broken { message: format!("{id} {address} {size} {kind:?}") })
    }

    fn trim(&mut self) -> Result<(), OpError> {
        Err(OpError::call("trim", 2))
    }

    fn usage(&mut self) -> Option<Usage> {
        Some(Usage { used: 1, reserved: 2 })
    }

    fn select(&mut self, _ordinal: usize) -> Result<(), OpError> {
        Ok(())
    }

    fn reset(&mut self) -> Result<(), OpError> {
        Err(OpError::Unsupported { message: String::new() })
    }

    fn create_stream(&mut self) -> Result<Option<u64>, OpError> {
        Ok(None)
    }

    fn destroy_stream(&mut self, _stream: u64) -> Result<bool, OpError> {
        Ok(false)
    }
}

#[test]
fn its_rust_api_still_compiles_and_means_the_same() {
    let _: fn(Cases) -> ExitCode = memback::harness;
    let _: fn(Old) -> ExitCode = memback::serve;
    assert_ne!(Cases::Own, Cases::OwnAndBuiltIn);
    assert!(matches!(Old.trim(), Err(OpError::Call { code: 2, .. })));
    assert!(!Old.describe().caches && Description::default().caches);
    // A `match` on a kind had no need of a `_` arm.
    let is_on_host = |kind: &&Kind| match kind {
        Kind::Pinned | Kind::Registered => true,
        Kind::Device | Kind::Managed | Kind::Pooled | Kind::Vmm => false,
    };
    assert_eq!(Old.describe().kinds.iter().filter(is_on_host).count(), 2);
}
