//! The host's memory, as `/proc` and the cgroup files show it.

use nix::unistd::{SysconfVar, sysconf};
use std::fs::{File, read, read_to_string};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The page-locked memory of a process. The driver maps it as shared pages of `/dev/zero`, and unlike
/// the counters in `status`, the list of mappings is exact on every kernel.
pub fn pinned_by(pid: u32) -> Option<i64> {
    let length = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let ((start, end), access, path) = (fields.next()?.split_once('-')?, fields.next()?, fields.nth(3)?);
        let length = u64::from_str_radix(end, 16).ok()? - u64::from_str_radix(start, 16).ok()?;
        (access == "rw-s" && path == "/dev/zero").then_some(length as i64)
    };
    Some(String::from_utf8_lossy(&read(format!("/proc/{pid}/maps")).ok()?).lines().filter_map(length).sum())
}

/// Columns of `/proc/PID/statm`.
const RESIDENT: usize = 1;
const SHARED: usize = 2;

fn page_size() -> Option<i64> {
    sysconf(SysconfVar::PAGE_SIZE).ok()?
}

/// [`pinned_by`], cheap enough to read after every step.
pub struct HostMeter {
    pid: u32,
    statm: File,
    /// The count of resident shared pages at the last full reading, and that reading.
    last: Option<(u64, i64)>,
}

impl HostMeter {
    pub fn new(pid: u32) -> Option<HostMeter> {
        Some(HostMeter { pid, statm: File::open(format!("/proc/{pid}/statm")).ok()?, last: None })
    }

    /// Reads the mappings if the count of shared pages has moved, or if the figure must be `exact`.
    pub fn read(&mut self, exact: bool) -> Option<i64> {
        let shared = self.pages(SHARED)?;
        if exact || self.last.is_none_or(|(last, _)| last != shared) {
            self.last = Some((shared, pinned_by(self.pid)?));
        }
        self.last.map(|(_, bytes)| bytes)
    }

    pub fn resident(&self) -> Option<i64> {
        Some(self.pages(RESIDENT)? as i64 * page_size()?)
    }

    fn pages(&self, column: usize) -> Option<u64> {
        let mut statm = [0; 128];
        let length = self.statm.read_at(&mut statm, 0).ok()?;
        str::from_utf8(&statm[..length]).ok()?.split(' ').nth(column)?.parse().ok()
    }
}

/// The number after `key` at the start of a line.
fn field(path: impl AsRef<Path>, key: &str) -> Option<i64> {
    read_to_string(path).ok()?.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
}

/// All shared memory of the system, which is where a dead process's pinned memory would stay.
pub fn system_shmem() -> Option<i64> {
    field("/proc/meminfo", "Shmem:").map(|kib| kib * 1024)
}

/// The machine's available memory. Freed pages wait on a list for each CPU, at times by the GiB, and
/// `MemAvailable` leaves those out.
pub fn system_available() -> Option<i64> {
    let zones = read_to_string("/proc/zoneinfo").unwrap_or_default();
    let waiting = |line: &str| line.trim_start().strip_prefix("count:")?.trim().parse::<i64>().ok();
    let waiting_pages: i64 = zones.lines().filter_map(waiting).sum();
    Some(field("/proc/meminfo", "MemAvailable:")? * 1024 + waiting_pages * page_size()?)
}

/// What the host can still give this process: the system's figure, or less if a cgroup says so.
pub fn available_host_memory() -> Option<i64> {
    let system = field("/proc/meminfo", "MemAvailable:")? * 1024;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(cgroup_room(Path::new("/sys/fs/cgroup"), &groups).map_or(system, |room| room.min(system)))
}

fn cgroup_room(root: &Path, groups: &str) -> Option<i64> {
    let room = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, [limit, usage, cache]) = match controllers {
            "" => (root.into(), ["memory.max", "memory.current", "inactive_file "]),
            "memory" => {
                (root.join("memory"), ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "])
            }
            _ => return None,
        };
        let room_in = |group: &Path| {
            let folder = root.join(group);
            let reclaimable = field(folder.join("memory.stat"), cache).unwrap_or(0);
            let used = field(folder.join(usage), "").unwrap_or(0) - reclaimable;
            Some(field(folder.join(limit), "")?.saturating_sub(used.max(0)).max(0))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(room_in).min()
    };
    groups.lines().filter_map(room).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_on_the_way_up_counts() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("a/memory.max", "1000"),
            ("a/memory.current", "700"),
            ("a/memory.stat", "inactive_file 100"),
            ("a/b/memory.max", "max"),
        ];
        for (file, text) in files {
            crate::files::replace(&root.path().join(file), text).unwrap();
        }
        assert_eq!(cgroup_room(root.path(), "0::/a/b\n"), Some(400));
        assert_eq!(cgroup_room(root.path(), "0::/elsewhere\n"), None);
    }
}
