//! Follows the device and pinned memory of any program from outside, until after it has ended.

use crate::model::Op;
use crate::platform::{Backend, Card, Cuda, Gpu, pinned_by, system_shmem};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

/// With more samples than this, neighbours are merged and keep their peak.
const MOST_SAMPLES: usize = 1000;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// Of the whole card, against its figure before the program started.
    pub device: Option<i64>,
    /// Of the program and its descendants.
    pub host: i64,
}

/// A process that has memory after the program has ended, and did not before it started.
#[derive(Debug, Serialize)]
pub struct Holder {
    pub pid: u32,
    pub command: Option<String>,
    /// Whether the program started it.
    pub descendant: bool,
    pub device: Option<i64>,
    pub host: i64,
}

pub struct Watched {
    pub status: ExitStatus,
    pub samples: Vec<Sample>,
    pub end: Sample,
    pub holders: Vec<Holder>,
    /// Whether other processes were on the card before, and so could hide or fake a change. Only NVML knows.
    pub company: Option<bool>,
    /// Whether NVML's ids are this namespace's, so that a process that it does not list holds nothing.
    pub ids_match: bool,
    /// What the system's `Shmem` has kept, beyond the tolerance.
    pub shmem: Option<i64>,
}

struct Meter<'a> {
    gpus: &'a [Gpu],
    cards: Vec<Card>,
    /// Without NVML, free memory can only be read through a context of this process's own.
    driver: Cuda,
}

impl Meter<'_> {
    fn free(&mut self) -> Option<i64> {
        let by_nvml =
            self.cards.iter().map(Card::free).sum::<Option<i64>>().filter(|_| self.cards.len() == self.gpus.len());
        let mut read = |gpu: &Gpu| {
            self.driver.apply(&Op::Select { gpu: gpu.ordinal, uuid: gpu.uuid.clone() }).ok()?;
            self.driver.apply(&Op::Read).ok()?.free
        };
        by_nvml.or_else(|| self.gpus.iter().map(&mut read).sum()).filter(|_| !self.gpus.is_empty())
    }

    fn processes(&self) -> BTreeMap<u32, i64> {
        let mut held = BTreeMap::new();
        for (pid, bytes) in self.cards.iter().filter_map(Card::processes).flatten() {
            *held.entry(pid).or_default() += bytes.unwrap_or(0);
        }
        held
    }
}

/// Every live descendant of this process. As a subreaper it keeps those whose parents have gone.
fn descendants() -> BTreeSet<u32> {
    let parent = |entry: std::fs::DirEntry| {
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let parent = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, parent))
    };
    let parents: BTreeMap<u32, u32> =
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(parent).collect();
    let ancestors = |pid: u32| std::iter::successors(parents.get(&pid), |pid| parents.get(pid)).take(parents.len());
    parents.keys().copied().filter(|pid| ancestors(*pid).any(|ancestor| *ancestor == std::process::id())).collect()
}

/// Reaps every child that has ended, and returns the status of `pid` if it is one of them.
fn reap(pid: u32) -> Option<ExitStatus> {
    let ended = std::iter::from_fn(|| {
        waitpid(None, Some(WaitPidFlag::WNOHANG)).ok().filter(|status| *status != WaitStatus::StillAlive)
    });
    let status = |status| match status {
        WaitStatus::Exited(child, code) if child.as_raw() as u32 == pid => Some(ExitStatus::from_raw(code << 8)),
        WaitStatus::Signaled(child, signal, _) if child.as_raw() as u32 == pid => {
            Some(ExitStatus::from_raw(signal as i32))
        }
        _ => None,
    };
    ended.filter_map(status).last()
}

/// Samples every `interval`. After the end it waits up to `within` for the memory to come back.
pub fn watch(mut command: Command, gpus: &[Gpu], interval: Duration, within: Duration) -> std::io::Result<Watched> {
    let cards = gpus.iter().filter_map(|gpu| Card::open(&gpu.uuid)).collect();
    let mut meter = Meter { gpus, cards, driver: Cuda::new(gpus.into(), false) };
    let (baseline, before, shmem) = (meter.free(), meter.processes(), system_shmem());
    nix::sys::prctl::set_child_subreaper(true)?;
    let (pid, start) = (command.spawn()?.id(), Instant::now());
    let (mut samples, mut stride, mut ended, mut ids_match) = (Vec::<Sample>::new(), 1, None, false);
    let peak =
        |a: Sample, b: Sample| Sample { seconds: a.seconds, device: a.device.max(b.device), host: a.host.max(b.host) };
    let mut tick = 0_u64;
    let (status, end, ours) = loop {
        ended = ended.or(reap(pid).map(|status| (status, Instant::now())));
        let ours = descendants();
        ids_match = ids_match || meter.processes().keys().any(|pid| ours.contains(pid));
        let (device, host) = (
            baseline.zip(meter.free()).map(|(then, now)| then - now),
            ours.iter().filter_map(|pid| pinned_by(*pid)).sum(),
        );
        let sample = Sample { seconds: start.elapsed().as_secs_f64(), device, host };
        if let Some((status, _)) = ended.filter(|(_, at)| (device <= Some(0) && host == 0) || at.elapsed() >= within) {
            break (status, sample, ours);
        }
        match samples.last_mut() {
            Some(last) if !tick.is_multiple_of(stride) => *last = peak(*last, sample),
            _ => samples.push(sample),
        }
        if samples.len() >= MOST_SAMPLES {
            (samples, stride) =
                (samples.chunks(2).filter_map(|pair| pair.iter().copied().reduce(peak)).collect(), stride * 2);
        }
        tick += 1;
        std::thread::sleep(interval);
    };
    samples.push(end);
    let after = meter.processes();
    let holder = |pid: u32| {
        let command = std::fs::read(format!("/proc/{pid}/cmdline"))
            .ok()
            .map(|line| String::from_utf8_lossy(&line).replace('\0', " ").trim().into());
        let descendant = ours.contains(&pid);
        Holder {
            pid,
            command,
            descendant,
            device: after.get(&pid).copied(),
            host: pinned_by(pid).filter(|_| descendant).unwrap_or(0),
        }
    };
    let grown = after.iter().filter(|(pid, held)| before.get(pid) < Some(held)).map(|(pid, _)| *pid);
    let holders = grown.chain(ours.iter().copied()).collect::<BTreeSet<_>>().into_iter().map(holder);
    let most_pinned = samples.iter().map(|sample| sample.host).max();
    Ok(Watched {
        holders: holders.filter(|holder| holder.device.is_some() || holder.host > 0).collect(),
        shmem: crate::platform::shared_memory_kept(shmem, system_shmem(), most_pinned),
        company: (!meter.cards.is_empty()).then_some(!before.is_empty()),
        status,
        samples,
        end,
        ids_match,
    })
}
