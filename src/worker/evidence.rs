//! Decides whether memory is back, and if it is not, runs the experiments that find the cause.

use super::interpreter::{Flow, Halt, Interpreter, missed};
use crate::allocator::{OpError, OpResult};
use crate::case::{Class, Feature, Kind, Meter};
use crate::judge::{Comparison, Culprit, Evidence, Limits, Reading, Stop};
use crate::units::{BATCH, BLOCK};
use std::time::{Duration, Instant};

const FURTHER_ROUNDS: u64 = 3;
/// Losing one block a round, this many rounds cross from a batch below the baseline to one above it.
const MANAGED_ROUNDS: u64 = 2 * (BATCH / BLOCK) as u64;

fn is_memory(class: Class) -> bool {
    !matches!(class, Class::Object(object) if !object.holds_memory())
}

impl<'a> Interpreter<'a> {
    /// What was left live and is more than `ends` allows.
    fn never_freed(&self, limits: &Limits) -> Option<Culprit> {
        let steady = self.case.ends_for(&self.job.allocator).is_some_and(|ends| ends.steady);
        [Meter::Device, Meter::Host].into_iter().find_map(|meter| {
            let on_meter =
                |class: Class| is_memory(class) && class.memory().is_some_and(Kind::on_host) == (meter == Meter::Host);
            self.names.left(on_meter).filter(|left| steady || left.bytes.max(1) > limits.most(meter))
        })
    }

    /// Freed buffers that the driver still knows. A cache that `ends` allows is expected to keep some.
    fn lingering(&mut self, limits: &Limits) -> OpResult<Option<Culprit>> {
        let may_keep = self.session.description.caches && limits.most(Meter::Device).max(limits.most(Meter::Host)) > 0;
        let excused = may_keep && (!limits.exceeded(&self.last) || self.names.left(is_memory).is_some());
        if excused { Ok(None) } else { self.suspects.recheck(self.session) }
    }

    /// Whether, by the latest reading and the driver's word, memory is not back.
    pub(super) fn is_out(&mut self, limits: &Limits) -> OpResult<bool> {
        Ok(limits.exceeded(&self.last) || self.never_freed(limits).is_some() || self.lingering(limits)?.is_some())
    }

    fn flush_and_read(&mut self) -> Flow<Reading> {
        self.on_every_gpu(Self::flush)?;
        let reading = self.read(true, None)?;
        self.recorder.witness(&reading);
        Ok(reading)
    }

    /// Frees what the steps still have by name, and if asked what they lost.
    fn release(&mut self, lost_too: bool) -> Flow {
        for group in self.names.take_all(lost_too, |origin| !origin.from_setup && is_memory(origin.class)) {
            let place =
                if group.origin.class.survives_reset() { (group.origin.place.0, Some(0)) } else { group.origin.place };
            self.within(place, |this| Ok(this.destroy(&group)?))?;
        }
        Ok(())
    }

    /// One more round, off the record. False if it could not finish.
    fn further_round(&mut self) -> Flow<bool> {
        match self.steps(&self.case.steps) {
            Err(halt @ (Halt::Stop(Stop::Broken(_)) | Halt::Op(OpError::Broken { .. }))) => Err(halt),
            ran => {
                self.names.end_round();
                Ok(ran.is_ok())
            }
        }
    }

    /// `pace` is how long a round takes, if further ones can run.
    pub(super) fn gather(&mut self, limits: &Limits, round: u64, pace: Option<Duration>) -> Flow {
        self.recorder.muted = true;
        let above = limits.compare(&self.last).filter_map(|(meter, amount, comparison)| match comparison {
            Comparison::Above(actual) => Some(missed(meter, amount, actual)),
            _ => None,
        });
        let mut evidence = Evidence { round, excess: above.collect(), ..Evidence::default() };
        evidence.never_freed = self.never_freed(limits);
        evidence.lingering = self.lingering(limits)?;
        evidence.strays = self.names.left(|class| !is_memory(class));

        let mut first = self.flush_and_read()?;
        evidence.back_after_trim = !self.is_out(limits)?;
        evidence.not_released = self.lingering(limits)?;
        if evidence.never_freed.is_none()
            && !evidence.back_after_trim
            && let Some(left) = self.names.left(is_memory)
        {
            self.release(true)?;
            first = self.flush_and_read()?;
            evidence.not_released = self.lingering(limits)?;
            evidence.pinning = Some(left).filter(|_| evidence.not_released.is_none() && !limits.exceeded(&first));
        }

        let (start, mut last, mut done) = (Instant::now(), first, 0);
        let fits = |pace: Duration| start.elapsed() + pace * 2 < self.case.timeout();
        let wanted = if evidence.back_after_trim || evidence.pinning.is_some() { 0 } else { FURTHER_ROUNDS };
        while done < wanted && pace.is_some_and(fits) && self.further_round()? {
            (last, done) = (self.flush_and_read()?, done + 1);
        }
        // Batches hide how managed memory grows, but a buffer that is lost each round has a size.
        let lost = evidence.never_freed.as_ref().or(evidence.not_released.as_ref()).filter(|_| last.batches.is_some());
        let growth =
            |done: u64| lost.map_or((last.held() - first.held()) / done as i64, |lost| lost.bytes / round as i64);
        evidence.growth = (done > 0).then(|| (growth(done), done));
        self.recorder.trace.evidence = Some(evidence);
        Ok(())
    }

    /// Spare batches keep a correct case within one batch of its baseline for ever, and a leak does not stay there.
    pub(super) fn rule_out_a_small_managed_leak(&mut self, limits: &Limits, rounds: u64) -> Flow {
        self.recorder.muted = true;
        let start = Instant::now();
        for done in 0..MANAGED_ROUNDS {
            let exact = limits.compare(&self.last).all(|(_, _, comparison)| comparison != Comparison::Allowed);
            if exact && self.last.batches.is_some_and(|batches| batches.whole) {
                break;
            }
            if start.elapsed() * 2 > self.case.timeout() || !self.further_round()? {
                let note = format!(
                    "only {done} of {MANAGED_ROUNDS} further rounds ran, so a managed leak that no pointer shows could be missed"
                );
                self.recorder.trace.notes.insert(note);
                break;
            }
            let reading = self.read(true, None)?;
            self.recorder.witness(&reading);
            if self.is_out(limits)? {
                self.gather(limits, rounds + done + 1, None)?;
                if let Some(evidence) = &mut self.recorder.trace.evidence {
                    evidence.growth = Some((reading.held() / evidence.round as i64, done + 1));
                    evidence.held = Some(reading.held());
                }
                break;
            }
        }
        Ok(())
    }

    /// A safety limit stopped the case. If that is because memory did not come back, this shows it.
    pub(super) fn after_refusal(&mut self, limits: &Limits) -> Flow {
        if self.in_setup || self.go.part.is_some() || limits.is_open() {
            return Ok(());
        }
        self.release(false)?;
        self.flush_and_read()?;
        // Streams, limits and graphs hold memory that the steps never got to give back.
        let needs = &self.case.needs;
        let plain = !needs.has(Feature::Streams) && !needs.has(Feature::Hardware);
        if self.never_freed(limits).is_some()
            || self.lingering(limits)?.is_some()
            || (plain && limits.exceeded(&self.last))
        {
            self.record_end(limits);
            self.gather(limits, 1, None)?;
        }
        Ok(())
    }
}
