//! What a worker keeps from one case to the next: its allocator, its contexts and its meters.

use super::entry::WORKER_VARIABLE;
use super::interpreter::stop_for;
use super::messages::{Go, Holdings, Job};
use super::meters::Meters;
use crate::allocator::*;
use crate::allocator::{FaultName, Faulty};
use crate::case::{Case, DEFAULT_TIMEOUT};
use crate::judge::Stop;
use crate::model::*;
use crate::model::{Kind, Pos};
use crate::platform::{Backend, Cuda, Device, Gpu, Host, Sim};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;

/// Which meters have followed a known allocation.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Abilities {
    pub own: bool,
    pub host: bool,
    pub pointers: bool,
}

pub struct Session {
    pub backend: Box<dyn Backend>,
    pub description: Description,
    pub device: Device,
    pub simulated: bool,
    pub gpus: Vec<Gpu>,
    /// The index in `gpus` of the one that is current.
    pub current: usize,
    pub meters: Meters,
    pub abilities: Abilities,
    /// The kinds that an earlier case has warmed up.
    pub warm: BTreeSet<Kind>,
}

impl Session {
    /// Loads the allocator's libraries, and makes no context.
    pub fn load(device: Device, host: &Host, job: &Job, case: &Case) -> Result<Session, Stop> {
        let (backend, description) = backend(host, job, case).map_err(|error| stop_for(Pos::default(), error))?;
        if description.simulated != host.simulated {
            let (allocator, run) =
                if host.simulated { ("needs a real GPU", "is simulated") } else { ("is simulated", "is on hardware") };
            return Err(Stop::Skipped(format!("{} {allocator}, and this run {run}", job.allocator)));
        }
        let (backend, simulated) = (Faulty::over(backend, &job.policy.faults), host.simulated);
        let (meters, abilities, warm) = Default::default();
        Ok(Session { backend, description, device, simulated, gpus: Vec::new(), current: 0, meters, abilities, warm })
    }

    /// Makes the contexts and calibrates the meters, unless an earlier case has.
    pub fn open(&mut self, go: &Go, job: &Job) -> Result<(), Stop> {
        if !self.gpus.is_empty() {
            return Ok(());
        }
        for path in &go.locks {
            // Children inherit the descriptor, so the lock lasts until the last of them is gone.
            let held = File::open(path).and_then(|file| {
                file.lock_shared()?;
                fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty()))?;
                std::mem::forget(file);
                Ok(())
            });
            held.map_err(|error| Stop::Inconclusive(format!("cannot lock {}: {error}", path.display())))?;
        }
        self.gpus = go.gpus.clone();
        let use_nvml = job.policy.faults.iter().all(|fault| fault.name != FaultName::NoNvml);
        self.calibrate(use_nvml).map_err(|error| match error {
            // 2 is out of memory, and 46 a card that another process has to itself.
            OpError::Call { code: 2 | 46, message } => {
                Stop::Inconclusive(format!("the GPU has no room for a context: {message}"))
            }
            OpError::Call { message, .. } => {
                stop_for(Pos::default(), OpError::broken(format!("cannot use the GPU: {message}")))
            }
            error => stop_for(Pos::default(), error),
        })
    }

    pub fn select(&mut self, index: usize) -> OpResult<()> {
        let gpu = self.gpus.get(index).ok_or_else(|| OpError::unsupported("the case needs more GPUs"))?;
        self.current = index;
        self.backend.apply(&Op::Select { gpu: gpu.ordinal, uuid: gpu.uuid.clone() }).map(drop)
    }

    /// The driver's id of the buffer at an address, if it knows one.
    pub fn query(&mut self, address: u64) -> OpResult<Option<u64>> {
        Ok(optional(self.backend.apply(&Op::Query { address }))?.and_then(|reply| reply.buffer_id))
    }

    /// Allocates beneath the allocator, if the worker can do that.
    pub fn probe(&mut self, kind: Kind, size: i64) -> OpResult<Option<Buffer>> {
        let reply = optional(self.backend.apply(&Op::Probe { kind, size }))?;
        Ok(reply.and_then(|reply| reply.address).map(|address| Buffer { id: 0, address, size, kind }))
    }

    pub fn unprobe(&mut self, probe: Option<Buffer>) -> OpResult<()> {
        probe.into_iter().try_for_each(|buffer| self.backend.apply(&Op::Unprobe { buffer }).map(drop))
    }

    pub fn holdings(&self) -> Holdings {
        let (pid, last) = (self.description.pid.unwrap_or_else(std::process::id), self.meters.last);
        let gpu = self.gpus.first().and_then(|gpu| gpu.free).unwrap_or(0);
        Holdings { pid, device: gpu - last.free, host: last.host }
    }
}

/// Turns "unsupported" into nothing, for operations that a case can do without.
pub fn optional<T>(result: OpResult<T>) -> OpResult<Option<T>> {
    match result {
        Err(OpError::Unsupported { .. }) => Ok(None),
        result => result.map(Some),
    }
}

fn backend(host: &Host, job: &Job, case: &Case) -> OpResult<(Box<dyn Backend>, Description)> {
    let remote = |mut command: Command| {
        command.env_remove(WORKER_VARIABLE);
        Remote::start(command)
    };
    if let Some([program, arguments @ ..]) = job.custom.as_ref().map(|custom| &custom.command[..]) {
        let mut command = Command::new(program);
        command.args(arguments).env("MEMBACK_SKIP", job.policy.skip.join(","));
        return remote(command).map(|(remote, description)| (Box::new(remote) as _, description));
    }
    let profile = Profile::named(&job.allocator).ok_or_else(|| OpError::broken("unknown allocator"))?;
    let mut description =
        Description { simulated: host.simulated && profile.engine == Engine::Driver, ..profile.describe() };
    let cuda = Cuda::new(host.gpus.clone(), !job.policy.skip.iter().any(|tag| tag == "managed"));
    let program = job.program.clone().unwrap_or_default();
    let allocator: Box<dyn Allocator> = match profile.engine {
        Engine::Driver if host.simulated => return Ok((Box::new(Sim::default()), description)),
        Engine::Driver => return Ok((Box::new(cuda), description)),
        Engine::Runtime => Box::new(Runtime::load(&program)?),
        Engine::Cudarc => Box::new(SafeBuffers::default()),
        Engine::Python(library) => {
            let settings = serde_json::json!({
                "allocator": profile.name,
                "forgets": job.policy.faults.iter().any(|fault| fault.name == FaultName::PoolForgets),
                "seconds": case.timeout().as_secs_f64(),
                "load_seconds": case.timeout().max(DEFAULT_TIMEOUT).as_secs_f64(),
            });
            let mut command = python_command(&program, library, settings);
            command.env_remove("PYTORCH_ALLOC_CONF").envs(profile.environment(&case.env));
            let (remote, Description { version, pid, .. }) = remote(command)?;
            return Ok((Box::new(remote), Description { version, pid, ..description }));
        }
    };
    description.version = allocator.describe().version;
    Ok((Box::new(Adapted { cuda, allocator }), description))
}
