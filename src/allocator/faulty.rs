//! Plants faults between the interpreter and any allocator, real or simulated.

use super::{Fault, FaultName};
use crate::model::{Buffer, Kind, Object, Op, OpResult, Raw, Reply, Side};
use crate::platform::{BLOCK, Backend};
use std::collections::{BTreeMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::Instant;

pub struct Faulty {
    inner: Box<dyn Backend>,
    /// Each fault, and how many buffers have matched it.
    faults: Vec<(Fault, u64)>,
    armed: bool,
    /// By id, with the byte last written to each.
    live: BTreeMap<u64, (Buffer, Option<u8>)>,
    postponed: VecDeque<(Instant, Op)>,
}

impl Faulty {
    pub fn over(inner: Box<dyn Backend>, faults: &[Fault]) -> Box<dyn Backend> {
        if faults.is_empty() {
            return inner;
        }
        let faults = faults.iter().map(|fault| (fault.clone(), 0)).collect();
        Box::new(Faulty { inner, faults, armed: false, live: BTreeMap::new(), postponed: VecDeque::new() })
    }

    fn has(&self, name: FaultName) -> bool {
        self.armed && self.faults.iter().any(|(fault, _)| fault.name == name)
    }

    /// The first fault of this name that strikes this buffer.
    fn strikes(&mut self, name: FaultName, buffer: Buffer) -> Option<Fault> {
        let touched = self.live.get(&buffer.id).is_some_and(|(_, byte)| byte.is_some());
        let newest = self.live.keys().next_back() == Some(&buffer.id);
        self.faults.iter_mut().filter(|(fault, _)| self.armed && fault.name == name).find_map(|(fault, count)| {
            let matches = fault.kind.is_none_or(|kind| kind == buffer.kind)
                && (fault.above + 1..fault.below).contains(&buffer.size)
                && (touched || !fault.touched)
                && !(newest && fault.unordered);
            *count += u64::from(matches);
            (matches && count.is_multiple_of(fault.every)).then(|| fault.clone())
        })
    }

    fn release(&mut self, all: bool) -> OpResult<()> {
        while let Some((due, _)) = self.postponed.front()
            && (all || *due <= Instant::now())
            && let Some((_, free)) = self.postponed.pop_front()
        {
            self.inner.apply(&free)?;
        }
        Ok(())
    }

    /// Damages the newest buffer that has been written to, other than `busy`.
    fn overwrite(&mut self, busy: Buffer) -> OpResult<()> {
        if self.strikes(FaultName::Overwrite, busy).is_some() {
            let written = self.live.values().rev().filter(|(buffer, _)| buffer.id != busy.id);
            if let Some((buffer, byte)) = written.filter_map(|(buffer, byte)| Some((*buffer, (*byte)?))).next() {
                self.inner.apply(&Op::Fill { buffer, byte: !byte, from: buffer.kind.home() })?;
            }
        }
        Ok(())
    }

    fn allocated(&mut self, buffer: Buffer) -> OpResult<()> {
        self.live.insert(buffer.id, (buffer, None));
        if let Some(fault) = self.strikes(FaultName::Beneath, buffer) {
            let size = fault.size.unwrap_or(buffer.size);
            let kind = if matches!(buffer.kind, Kind::Managed | Kind::Pinned) { buffer.kind } else { Kind::Device };
            let address = self.inner.apply(&Op::Probe { kind, size })?.address.unwrap_or(0);
            if kind == Kind::Managed {
                self.inner.apply(&Op::Fill {
                    buffer: Buffer { id: 0, address, size, kind },
                    byte: 1,
                    from: Side::Device,
                })?;
            }
        }
        self.overwrite(buffer)
    }

    fn free(&mut self, op: &Op, buffer: Buffer) -> OpResult {
        if self.strikes(FaultName::Crash, buffer).is_some() {
            let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
        }
        if self.strikes(FaultName::Hang, buffer).is_some() {
            loop {
                std::thread::park();
            }
        }
        self.overwrite(buffer)?;
        let reply = if self.strikes(FaultName::NoFree, buffer).is_some() {
            Reply::default()
        } else if let Some(late) = self.strikes(FaultName::Late, buffer) {
            // Its stream may be gone by then.
            self.postponed.push_back((Instant::now() + late.by, Op::Free { buffer, stream: 0 }));
            Reply::default()
        } else {
            self.inner.apply(op)?
        };
        self.live.remove(&buffer.id);
        Ok(reply)
    }
}

impl Backend for Faulty {
    fn apply(&mut self, op: &Op) -> OpResult {
        self.release(matches!(op, Op::Trim { .. } | Op::Reset))?;
        let mut reply = match *op {
            Op::Free { buffer, .. } => return self.free(op, buffer),
            Op::Trim { .. } if self.has(FaultName::NoTrim) => return Ok(Reply::default()),
            Op::Reset if self.has(FaultName::NoReset) => return Ok(Reply::default()),
            _ => self.inner.apply(op)?,
        };
        match *op {
            Op::Alloc { id, size, kind, .. } => {
                self.allocated(Buffer { id, address: reply.address.unwrap_or(0), size, kind })?
            }
            Op::Fill { buffer, byte, .. } => drop(self.live.entry(buffer.id).and_modify(|live| live.1 = Some(byte))),
            Op::Reset => self.live.retain(|_, (buffer, _)| buffer.kind.survives_reset()),
            Op::Read if self.faults.iter().any(|(fault, _)| fault.name == FaultName::Neighbour) => {
                let blocks = RandomState::new().hash_one(0) % 512;
                reply.free = reply.free.map(|free| free - blocks as i64 * BLOCK);
            }
            _ => {}
        }
        Ok(reply)
    }

    fn raw(&mut self, raw: &Raw) -> OpResult {
        match *raw {
            Raw::TrimPool { .. } if self.has(FaultName::NoTrim) => return Ok(Reply::default()),
            Raw::Destroy { kind: Object::Handle, handle, size } => {
                let handle = Buffer { id: 0, address: handle, size, kind: Kind::Vmm };
                if self.strikes(FaultName::NoFree, handle).is_some() {
                    return Ok(Reply::default());
                }
            }
            // Its buffers end with it.
            Raw::Destroy { kind: Object::Context, .. } => self.release(true).map(|()| self.live.clear())?,
            _ => {}
        }
        self.inner.raw(raw)
    }

    fn arm(&mut self, armed: bool) {
        self.armed = armed;
        self.faults.iter_mut().for_each(|(_, count)| *count = 0);
    }

    fn exit(&mut self) {
        self.inner.exit();
    }
}
