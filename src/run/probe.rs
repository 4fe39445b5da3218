//! A look at the machine that makes no context. A worker takes it, so that a broken driver cannot
//! crash or hang this process.

use super::Settings;
use crate::allocator::{Description, Profile};
use crate::case::DEFAULT_TIMEOUT;
use crate::judge::Stop;
use crate::model::{Error, Machine};
use crate::platform::{Device, Gpu, Host};
use crate::worker::{Command, Job, Message, Worker};
use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

pub struct Probe {
    pub host: Host,
    /// The GPUs that cases may use. They are alike, so that one set of snapshots serves all.
    pub gpus: Vec<Gpu>,
    pub machine: Machine,
    /// The worker that took the look, which can go on to run a case.
    spare: Mutex<Option<Worker>>,
    customs: Mutex<HashMap<String, Option<Result<Description, String>>>>,
}

impl Probe {
    pub fn take(settings: &Settings) -> Result<Probe, Error> {
        let spawned = Worker::spawn(settings.device, &BTreeMap::new(), true);
        let mut worker = spawned.map_err(|error| Error::NoAnswer(format!("cannot start a worker: {error}")))?;
        let host = worker.host(DEFAULT_TIMEOUT).map_err(Error::NoAnswer)?;
        let chosen = if let Device::Cuda(Some(ordinal)) = settings.device { Some(ordinal) } else { None };
        let first =
            host.gpus.get(chosen.unwrap_or(0)).ok_or_else(|| Error::NoAnswer("the driver sees no GPU".into()))?;
        let usable = |gpu: &&Gpu| chosen.map_or(gpu.name == first.name, |ordinal| gpu.ordinal == ordinal);
        let gpus = host.gpus.iter().filter(usable).cloned().collect();
        let machine = Machine { label: settings.label.clone(), ..host.machine(first) };
        Ok(Probe { host, gpus, machine, spare: Mutex::new(Some(worker)), customs: Mutex::default() })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpus[0]
    }

    /// Why a built-in allocator cannot run with the libraries, the driver and the GPU that are here.
    pub fn cannot_run(&self, profile: &Profile, settings: &Settings) -> Option<String> {
        settings.installed.missing(profile, &self.host).or_else(|| profile.unsuited_to(&self.host, self.gpu()))
    }

    pub fn take_spare(&self) -> Option<Worker> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Asks a user's own allocator, once, what it offers or why it cannot run. `None` if it is broken,
    /// which its tests will then show.
    pub fn describe_custom(&self, name: &str, settings: &Settings) -> Option<Result<Description, String>> {
        let ask = || {
            let custom = settings.workers.iter().find(|custom| custom.name == name).cloned();
            let job = Job::idle(name, custom, &settings.policy);
            let mut worker = Worker::spawn(settings.device, &BTreeMap::new(), true).ok()?;
            worker.send(&Command::Prepare(job.into()));
            worker.host(DEFAULT_TIMEOUT).ok()?;
            match worker.receive(Some(DEFAULT_TIMEOUT)) {
                Ok(Message::Prepared(Ok(description))) => Some(Ok(description)),
                Ok(Message::Prepared(Err(Stop::Skipped(reason)))) => Some(Err(reason)),
                _ => None,
            }
        };
        self.customs.lock().unwrap_or_else(PoisonError::into_inner).entry(name.into()).or_insert_with(ask).clone()
    }
}
