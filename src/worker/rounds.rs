//! The course of a case: warm-up, setup, baseline, rounds, and the check at the end of each.

use super::buffers::address;
use super::interpreter::{Flow, Halt, Interpreter, missed, stop_for};
use super::recorder::END;
use super::session::optional;
use crate::case::*;
use crate::judge::{Comparison, Limits, Problem, Sight, Stop, Trace};
use crate::model::*;
use crate::platform::{BATCH, BLOCK};
use crate::units::{GIB, bytes};
use std::time::Instant;

impl<'a> Interpreter<'a> {
    /// `gathering` is called when the steps are over and further rounds begin.
    pub fn run(mut self, gathering: &dyn Fn()) -> Trace {
        let mut limits = Limits::new(self.case.ends_for(&self.job.allocator), self.gpu().total);
        let mut ran = self.begin().and_then(|()| self.rounds(&mut limits, gathering));
        let unexplained = self.unexplained;
        if let Err(Halt::Refused(_)) = ran
            && let Err(halt @ (Halt::Stop(Stop::Broken(_)) | Halt::Op(_))) = self.after_refusal(&limits)
        {
            ran = Err(halt);
        }
        self.recorder.trace.stop = ran.err().map(|halt| match halt {
            Halt::Stop(stop) => stop,
            // Outside the steps, a call that fails is not what a control is waiting for.
            Halt::Op(error) => match stop_for(Pos::default(), error) {
                Stop::Failed(problem) => Stop::Broken(Problem { help: None, ..problem }),
                stop => stop,
            },
            Halt::Refused(reason) if self.crowded() => {
                Stop::Inconclusive(format!("others have taken the room: {reason}"))
            }
            Halt::Refused(reason) if unexplained => {
                Stop::Inconclusive(format!("memory that no live buffer explains has taken the room: {reason}"))
            }
            Halt::Refused(reason) => Stop::Skipped(reason),
        });
        self.recorder.finish()
    }

    fn begin(&mut self) -> Flow {
        let needs = &self.case.needs;
        needs.kinds.iter().try_for_each(|kind| self.permit(*kind))?;
        self.session.backend.arm(false);
        self.rebase()?;
        if let Some(free) =
            self.case.requires.free.map(|free| free.on(self.gpu().total)).filter(|free| *free > self.baseline.free_here)
        {
            return Err(Halt::Stop(Stop::Skipped(format!(
                "it requires {} free, and there is {}",
                bytes(free),
                bytes(self.baseline.free_here)
            ))));
        }
        let cold = &needs.kinds - &self.session.warm;
        self.on_every_gpu(|this| this.warm_up(|kind| cold.contains(&kind)))?;
        self.session.warm.extend(cold);
        if self.go.part.is_none() {
            if needs.has(Feature::Process) && !self.session.simulated {
                self.warm_up_a_child()?;
            }
            self.steps(&self.case.setup)?;
        }
        if self.session.description.caches {
            let probe = self.session.probe(Kind::Device, BLOCK)?;
            self.oldest_token =
                probe.map(|probe| self.session.query(probe.address)).transpose()?.flatten().unwrap_or(0);
            self.session.unprobe(probe)?;
        }
        self.setup_bytes = self.counted().minus(self.inherited.held);
        (self.suspects, self.managed_touched, self.small_bytes) = Default::default();
        self.rebase()?;

        let large_on_host = || footprint(self.case, self.gpu().total).host >= GIB / 2;
        let sight =
            match self.session.abilities.own && !needs.kinds.contains(&Kind::Managed) && !needs.has(Feature::Process) {
                false => Sight::None,
                true if needs.contexts || (needs.kinds.iter().any(|kind| kind.on_host()) && large_on_host()) => {
                    Sight::Partial
                }
                true => Sight::Full,
            };
        let others = self.session.has_company(self.inherited.processes + 1);
        self.recorder.trace.noise = crate::judge::Noise { sight, others, ..Default::default() };
        self.session.backend.arm(true);
        (self.in_setup, self.recorder.muted) = (false, false);
        Ok(())
    }

    /// Uses each wanted kind of the case once, so that a first kernel or a staging buffer is no leak.
    pub(super) fn warm_up(&mut self, wanted: impl Fn(Kind) -> bool) -> Flow {
        for kind in self.case.needs.kinds.iter().copied().filter(|kind| wanted(*kind)) {
            // A whole batch leaves the kernel driver's spares as they were.
            let (id, size) = (self.next_id(), if kind == Kind::Managed { BATCH } else { BLOCK });
            self.admit(Footprint::of(Class::Buffer(kind), size, 1))?;
            let buffer = Buffer { id, address: address(self.apply(&Op::alloc(id, size, kind))?)?, size, kind };
            let uses = [
                Op::Fill { buffer, byte: 1, from: Side::Host },
                Op::Fill { buffer, byte: 2, from: Side::Device },
                Op::Check { buffer, offset: 0, size: BLOCK, byte: 2 },
            ];
            uses.iter().try_for_each(|op| optional(self.apply(op)).map(drop))?;
            self.apply(&Op::Free { buffer, stream: 0 })?;
        }
        if self.in_setup || self.session.description.caches { self.flush() } else { Ok(()) }
    }

    /// Waits for the GPU, and empties every cache.
    pub(super) fn flush(&mut self) -> Flow {
        Ok([Op::Sync { stream: 0 }, Op::Trim { cache: None }]
            .iter()
            .try_for_each(|op| optional(self.apply(op)).map(drop))?)
    }

    fn rounds(&mut self, limits: &mut Limits, gathering: &dyn Fn()) -> Flow {
        if let Some(part) = &self.go.part {
            self.steps(self.case.walk().find(|step| step.id == part.step).map_or(&[], Step::children))?;
            return Ok(self.read(true, None).map(drop)?);
        }
        let ends = self.case.ends_for(&self.job.allocator);
        let rounds = self.case.rounds_for(self.case.is_steady(&self.job.allocator));
        let start = Instant::now();
        // Further rounds wait for no expectation.
        let pace = |this: &Self, rounds: u64| start.elapsed().saturating_sub(this.waited).div_f64(rounds as f64);
        for round in 1..=rounds {
            self.steps(&self.case.steps)?;
            self.names.end_round();
            self.recorder.progress.at(Pos::default());
            let within = ends.and_then(|ends| ends.expect.within).filter(|_| !limits.is_open());
            let end = self.settle(within, true, |this| Ok(!this.is_out(limits)?))?;
            limits.fix(&end);
            self.record_end(limits);
            if self.is_out(limits)? {
                gathering();
                return self.gather(limits, round, Some(pace(self, round)));
            }
        }
        gathering();
        self.rule_out_a_small_leak(limits, rounds, pace(self, rounds))
    }

    pub(super) fn record_end(&mut self, limits: &Limits) {
        let end = self.last;
        self.recorder.witness(&end);
        self.recorder.update(
            END,
            || Row { step: "end".into(), label: "end".into(), ..Row::default() },
            |row| row.add(&end),
        );
        self.recorder.trace.end = Some(end);
        for (meter, amount, comparison) in limits.compare(&end) {
            self.note(Pos::default(), meter, comparison);
            if let Comparison::Below(actual) = comparison {
                let problem = Problem::new(Pos::default(), format!("`{meter}` ends lower than it should"))
                    .detail(missed(meter, amount, actual))
                    .help("less is held than `ends` says; below 0, the steps gave back something from before the baseline");
                self.recorder.miss(Problem { meter: Some(meter), ..problem });
            }
        }
    }
}
