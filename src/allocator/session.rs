//! A loaded allocator, with the GPUs that it may use and the place where its next call will run.

use super::Description;
use crate::model::{Buffer, Context, Kind, Op, OpError, OpResult, Raw};
use crate::platform::{Backend, Gpu};

/// One of the session's GPUs, and a context on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// An index into the session's GPUs.
    pub gpu: usize,
    pub context: Context,
}

impl Place {
    pub fn primary(gpu: usize) -> Place {
        Place { gpu, context: Context::Primary }
    }
}

pub struct Session {
    pub backend: Box<dyn Backend>,
    pub description: Description,
    /// Empty until the GPUs are locked.
    pub gpus: Vec<Gpu>,
    place: Place,
}

impl Session {
    pub fn new(backend: Box<dyn Backend>, description: Description) -> Session {
        Session { backend, description, gpus: Vec::new(), place: Place::default() }
    }

    pub fn place(&self) -> Place {
        self.place
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpus[self.place.gpu]
    }

    /// The process that holds the allocator's memory.
    pub fn pid(&self) -> u32 {
        self.description.pid.unwrap_or_else(std::process::id)
    }

    /// Makes a GPU's primary context current. The first call for a GPU makes that context.
    pub fn select(&mut self, index: usize) -> OpResult<()> {
        let gpu = self.gpus.get(index).ok_or_else(|| OpError::unsupported("the case needs more GPUs"))?;
        self.place = Place::primary(index);
        self.backend.apply(&Op::Select { gpu: gpu.ordinal, uuid: gpu.uuid.clone() }).map(drop)
    }

    /// Makes a place current, with no call if it is already.
    pub fn enter(&mut self, place: Place) -> OpResult<()> {
        if place.gpu != self.place.gpu {
            self.select(place.gpu)?;
        }
        if place.context != self.place.context {
            self.backend.raw(&Raw::Context(place.context))?;
        }
        self.place = place;
        Ok(())
    }

    /// The driver's id of the buffer at an address, if it knows one.
    pub fn query(&mut self, address: u64) -> OpResult<Option<u64>> {
        Ok(optional(self.backend.apply(&Op::Query { address }))?.and_then(|reply| reply.buffer_id))
    }

    /// Allocates beneath the allocator, if the allocator can do that.
    pub fn probe(&mut self, kind: Kind, size: i64) -> OpResult<Option<Buffer>> {
        let reply = optional(self.backend.apply(&Op::Probe { kind, size }))?;
        Ok(reply.and_then(|reply| reply.address).map(|address| Buffer { id: 0, address, size, kind }))
    }

    pub fn unprobe(&mut self, probe: Option<Buffer>) -> OpResult<()> {
        probe.into_iter().try_for_each(|buffer| self.backend.apply(&Op::Unprobe { buffer }).map(drop))
    }

    /// Waits for the current GPU.
    pub fn sync(&mut self) -> OpResult<()> {
        optional(self.backend.apply(&Op::Sync { stream: 0 })).map(drop)
    }

    /// Waits for the current GPU, and empties every cache on it.
    pub fn trim(&mut self) -> OpResult<()> {
        self.sync()?;
        optional(self.backend.apply(&Op::Trim { cache: None })).map(drop)
    }
}

/// Turns "unsupported" into nothing, for operations that a case can do without.
pub fn optional<T>(result: OpResult<T>) -> OpResult<Option<T>> {
    match result {
        Err(OpError::Unsupported { .. }) => Ok(None),
        result => result.map(Some),
    }
}
