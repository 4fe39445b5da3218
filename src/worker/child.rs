//! The `process` step: a second worker runs the steps, and dies without cleaning up.

use super::handle::Worker;
use super::interpreter::{Flow, Halt, Interpreter};
use super::messages::{Go, Holdings, Job, Message, Order, Part, Shared};
use super::recorder::Phase;
use super::safety::Inherited;
use super::session::optional;
use crate::allocator::DRIVER;
use crate::case::{Action, Ending, Footprint, Step, walk};
use crate::judge::{Problem, Stop, Trace};
use crate::model::{Class, Object, OpError, Pos, Raw};
use crate::platform::system_shmem;
use crate::units::MIB;
use std::collections::BTreeMap;

/// `Shmem` is system-wide, so a dead child is blamed only for more than this, and more than half of what it held.
const SHMEM_TOLERANCE: i64 = 32 * MIB;

/// By how much `Shmem` is up on `before`, if that is enough to blame on a dead process that had `pinned` bytes.
pub fn shmem_kept(before: Option<i64>, pinned: Option<i64>) -> Option<i64> {
    let (kept, pinned) = (system_shmem()? - before?, pinned?);
    (pinned > SHMEM_TOLERANCE && kept > SHMEM_TOLERANCE.max(pinned / 2)).then_some(kept)
}

impl<'a> Interpreter<'a> {
    pub(super) fn process(&mut self, step: &'a Step, ending: Ending, steps: &'a [Step]) -> Flow {
        let context = Footprint::of(Class::Object(Object::Context), 0, 1);
        self.admit(context)?;
        let allowance = Inherited { held: self.counted().plus(context), processes: self.inherited.processes + 1 };
        let part = Part { step: step.id, depth: self.depth, shared: self.share(steps)?, allowance };
        let shmem = system_shmem().filter(|_| !self.session.simulated);
        let (mut child, mut trace, holdings) = self.run_child(self.job.clone(), step.at, Some(part))?;
        let stop = trace.stop.take();
        self.recorder.absorb(trace);
        stop.map_or(Ok(()), |stop| Err(Halt::Stop(stop)))?;

        optional(self.raw(&Raw::Child { bytes: holdings.device }))?;
        self.child_host = holdings.host;
        let alive = self.read(true, None)?;
        self.record(step, Phase::ChildAlive, Some(alive), || "seen from the parent".into());
        if ending == Ending::Exit {
            child.send(&Order::Exit);
            child.wait();
        }
        drop(child);
        // A framework's process outlives the child by a moment, and then is this process's to reap.
        let _ = nix::sys::wait::waitpid(nix::unistd::Pid::from_raw(holdings.pid as i32), None);
        optional(self.raw(&Raw::Child { bytes: 0 }))?;
        self.child_host = Some(0);
        if let Some(kept) = shmem_kept(shmem, holdings.host) {
            self.recorder.trace.orphaned = Some((step.at, kept));
        }
        Ok(())
    }

    /// The kernel driver keeps its records of clients in 64 KiB pages of the card. Depending on how many
    /// clients there are, one more takes a new page, which stays for the next. A first child pays for it.
    pub(super) fn warm_up_a_child(&mut self) -> Flow {
        self.admit(Footprint::of(Class::Object(Object::Context), 0, 1))?;
        self.run_child(Job::idle(DRIVER, None, &self.job.policy), Pos::default(), None).map(drop)
    }

    fn share(&mut self, steps: &[Step]) -> Flow<BTreeMap<String, Shared>> {
        let mut shared = BTreeMap::new();
        for step in walk(steps) {
            if let Action::Create(create) = &step.action
                && let Some(name) = create.of.as_ref().filter(|_| create.kind == Object::View)
                && let Some(member) = self.names.members(&name.text).first().cloned()
            {
                let handle = self.raw(&Raw::Export { buffer: member.buffer })?.shared;
                shared.insert(name.text.clone(), Shared { handle, size: member.buffer.size, pattern: member.pattern });
            }
        }
        Ok(shared)
    }

    /// The supervisor's timeout covers the child too, so nothing here has one of its own.
    fn run_child(&mut self, job: Job, at: Pos, part: Option<Part>) -> Flow<(Worker, Trace, Holdings)> {
        let spawned = Worker::spawn(self.session.device, &self.case.env, false);
        let mut child = spawned.map_err(|error| OpError::broken(format!("cannot start a child: {error}")))?;
        let broken =
            |at, what: String| Halt::Stop(Stop::Broken(Problem::new(at, format!("in the child process, {what}"))));
        let go = Go { gpus: self.session.gpus[..1].into(), view: self.go.view, locks: Vec::new(), part };
        child.send(&Order::Prepare(job.into()));
        child.send(&Order::Go(go.into()));
        loop {
            match child.receive(None) {
                Ok(Message::Done { trace, holdings, .. }) => return Ok((child, *trace, holdings)),
                Ok(Message::Ready(Err(reason))) => return Err(broken(at, reason)),
                Ok(Message::Prepared(Err(stop))) => return Err(Halt::Stop(stop)),
                Ok(_) => {}
                Err(failure) => {
                    return Err(broken(if failure.at.line > 0 { failure.at } else { at }, failure.what));
                }
            }
        }
    }
}
