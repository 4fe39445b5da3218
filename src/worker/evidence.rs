//! Decides whether memory is back, and if it is not, runs the experiments that find the cause.

use super::interpreter::{Flow, Interpreter, missed};
use crate::case::Feature;
use crate::judge::{Comparison, Culprit, Evidence, Limits};
use crate::model::Object::{Graph, Module, Pool, Stream};
use crate::model::{Class, Kind, Meter, OpResult, Reading};
use std::time::Duration;

fn is_memory(class: Class) -> bool {
    !matches!(class, Class::Object(object) if !object.holds_memory())
}

impl<'a> Interpreter<'a> {
    /// What was left live and is more than `ends` allows.
    fn never_freed(&self, limits: &Limits) -> Option<Culprit> {
        if self.case.is_steady(&self.job.allocator) {
            // Whatever one round leaves, the next leaves again.
            return self.names.left(|_| true);
        }
        [Meter::Device, Meter::Host].into_iter().find_map(|meter| {
            let on_meter =
                |class: Class| is_memory(class) && class.memory().is_some_and(Kind::on_host) == (meter == Meter::Host);
            self.names.left(on_meter).filter(|left| left.bytes.max(1) > limits.most(meter))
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

    pub(super) fn flush_and_read(&mut self) -> Flow<Reading> {
        self.on_every_gpu(Self::flush)?;
        Ok(self.read(true, None)?)
    }

    /// Frees what the steps still have by name, and if asked what they lost.
    pub(super) fn release(&mut self, lost_too: bool) -> Flow {
        for group in self.names.take_all(lost_too, |origin| !origin.from_setup && is_memory(origin.class)) {
            let place =
                if group.origin.class.survives_reset() { (group.origin.place.0, Some(0)) } else { group.origin.place };
            self.within(place, |this| Ok(this.destroy(&group)?))?;
        }
        Ok(())
    }

    /// Runs the experiments, and keeps what they show. `pace` is how long a round takes, if further ones can run.
    pub(super) fn gather(&mut self, limits: &Limits, round: u64, pace: Option<Duration>) -> Flow {
        self.recorder.stop_recording();
        let above = limits.compare(&self.last).filter_map(|(meter, amount, comparison)| match comparison {
            Comparison::Above(actual) => Some(missed(meter, amount, actual)),
            _ => None,
        });
        let mut evidence = Evidence { round, excess: above.collect(), ..Evidence::default() };
        evidence.never_freed = self.never_freed(limits);
        evidence.lingering = self.lingering(limits)?;
        evidence.strays = self.names.left(|class| matches!(class, Class::Object(Stream | Module | Pool | Graph)));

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
        self.recorder.witness(&first);
        if let Some(pace) = pace.filter(|_| !evidence.back_after_trim && evidence.pinning.is_none()) {
            evidence.growth =
                self.growth(first, round, pace, evidence.never_freed.as_ref().or(evidence.not_released.as_ref()))?;
        }
        self.recorder.trace.evidence = Some(evidence);
        Ok(())
    }

    /// A safety limit stopped the case. If that is because memory did not come back, this shows it.
    pub(super) fn after_refusal(&mut self, limits: &Limits) -> Flow {
        if self.in_setup || self.go.part.is_some() {
            return Ok(());
        }
        self.release(false)?;
        self.flush_and_read()?;
        // Streams, limits and graphs hold memory that the steps never got to give back.
        let needs = &self.case.needs;
        let plain = !limits.is_open() && !needs.has(Feature::Streams) && !needs.has(Feature::Hardware);
        let cache_may_stay = limits.is_open() && self.session.description.caches;
        let named = self.never_freed(limits).is_some() || (!cache_may_stay && self.lingering(limits)?.is_some());
        if named || (plain && limits.exceeded(&self.last)) {
            self.record_end(limits);
            self.gather(limits, 1, None)?;
        }
        Ok(())
    }
}
