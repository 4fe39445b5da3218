//! What can be measured: anything that can prepare, do a round and trim.

use super::{BlindSpots, Flow, Journal, Meters, Recorder};
use crate::allocator::Session;
use crate::judge::{Coverage, Culprit};
use crate::model::{Class, OpResult};
use std::sync::Arc;

/// What a workload is given to work with. It may take readings of its own during a round.
pub struct Instruments {
    pub meters: Meters,
    pub journal: Journal,
    /// For a workload that runs a user's code.
    pub recorder: Option<Arc<dyn Recorder>>,
}

pub trait Workload: Ledger {
    /// Pays the costs that are no leak. The baseline is read afterwards.
    fn prepare(&mut self, instruments: &mut Instruments) -> Flow;

    fn round(&mut self, instruments: &mut Instruments) -> Flow;

    /// Waits for the GPU, and empties every cache.
    fn trim(&mut self, instruments: &mut Instruments) -> Flow;

    /// Frees what the rounds have left live, if the workload has a way to.
    fn release(&mut self, _instruments: &mut Instruments, _which: Leftovers) -> Flow {
        Ok(())
    }
}

/// What a workload knows of its own buffers. One that keeps no ledger is judged by the meters alone.
pub trait Ledger {
    /// What the rounds have left live, of the classes wanted.
    fn left(&self, _wanted: &dyn Fn(Class) -> bool) -> Option<Culprit> {
        None
    }

    /// Objects that the rounds have lost for good, without destroying them.
    fn forgotten_objects(&self) -> Option<Culprit> {
        None
    }

    /// Buffers that were freed, and that the driver still knows.
    fn still_known(&mut self, _session: &mut Session) -> OpResult<Option<Culprit>> {
        Ok(None)
    }

    /// The bytes that are free in the blocks which live small buffers hold.
    fn room_in_blocks(&self) -> i64 {
        0
    }

    /// Whether all that a round holds midway is in the ledger. What streams and graphs hold is not.
    fn is_complete(&self) -> bool {
        false
    }

    fn blind_spots(&self) -> BlindSpots {
        BlindSpots::default()
    }

    /// How much of the workload's device memory a per-process figure would see.
    fn coverage(&self) -> Coverage {
        Coverage::Partial
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leftovers {
    /// The memory that an interrupted round would still have freed.
    InUse,
    /// That, and the memory which earlier rounds left.
    Memory,
    /// That, and streams and other objects.
    All,
}
