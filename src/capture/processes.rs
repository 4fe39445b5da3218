//! What `/proc` says of the processes on this machine.

use crate::trace::{command_line, program_name};
use procfs::process::{MMapPath, Process, all_processes};
use std::collections::{BTreeMap, BTreeSet};

fn process(pid: u32) -> Option<Process> {
    Process::new(pid.try_into().ok()?).ok()
}

/// With its secrets hidden.
pub fn command_of(pid: u32) -> Option<String> {
    process(pid)?.cmdline().ok().map(|words| command_line(&words)).or_else(|| name_of(pid))
}

/// The name of its program.
pub fn name_of(pid: u32) -> Option<String> {
    Some(program_name(&process(pid)?.stat().ok()?.comm))
}

/// The driver maps its device for unified memory into a process as it makes the first context there.
pub fn has_a_context(pid: u32) -> bool {
    let is_the_device =
        |path: &MMapPath| matches!(path, MMapPath::Path(it) if it.to_string_lossy().contains("nvidia-uvm"));
    process(pid).and_then(|it| it.maps().ok()).is_some_and(|maps| maps.iter().any(|map| is_the_device(&map.pathname)))
}

/// A process that has ended exists until its parent has waited for it.
pub fn exists(pid: u32) -> bool {
    process(pid).is_some()
}

pub fn is_alive(pid: u32) -> bool {
    process(pid).is_some_and(|process| process.is_alive())
}

pub fn descendants(root: u32) -> BTreeSet<u32> {
    let all = all_processes().into_iter().flatten().flatten().filter_map(|process| process.stat().ok());
    let parents: BTreeMap<u32, u32> = all.map(|stat| (stat.pid as u32, stat.ppid as u32)).collect();
    let ancestors = |pid: u32| std::iter::successors(parents.get(&pid), |pid| parents.get(pid)).take(parents.len());
    parents.keys().copied().filter(|pid| ancestors(*pid).any(|ancestor| *ancestor == root)).collect()
}
