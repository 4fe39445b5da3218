//! Further rounds, which tell a cost that is paid once from one that grows.
//!
//! The meters move in blocks and batches, so a small loss shows only after enough rounds to fill one.

use super::interpreter::{Flow, Halt, Interpreter};
use crate::judge::{Culprit, Limits, Stop};
use crate::model::{Kind, OpError, Reading};
use crate::platform::{BATCH, BLOCK};
use std::time::{Duration, Instant};

const FEWEST_ROUNDS: u64 = 3;
/// Losing one block a round, this many rounds cross from a batch below the baseline to one above it.
const MANAGED_ROUNDS: u64 = 2 * (BATCH / BLOCK) as u64;
/// A stream takes about a quarter of a block.
const OBJECT_ROUNDS: u64 = 16;

impl Interpreter<'_> {
    /// How many rounds it takes until a loss of the case's small buffers, or of managed memory, must show.
    /// `rounds` have run so far. A cache does not pass its small buffers on to the driver.
    fn rounds_to_show(&self, rounds: u64) -> u64 {
        let small = Some(self.small_bytes / rounds).filter(|bytes| *bytes > 0 && !self.session.description.caches);
        let managed = if self.case.needs.kinds.contains(&Kind::Managed) { MANAGED_ROUNDS } else { 0 };
        small.map_or(0, |bytes| BLOCK as u64 / bytes + 1).max(managed)
    }

    /// Runs up to `most` rounds off the record, until `enough` says so or half the timeout has gone.
    /// Returns how many ran, and whether that was all that were wanted.
    fn further_rounds(
        &mut self,
        most: u64,
        pace: Duration,
        mut enough: impl FnMut(&mut Self, u64) -> Flow<bool>,
    ) -> Flow<(u64, bool)> {
        let (start, timeout) = (Instant::now(), self.case.timeout());
        for done in 0..most {
            if start.elapsed() * 2 > timeout || start.elapsed() + pace.mul_f64(1.25) > timeout {
                return Ok((done, false));
            }
            match self.steps(&self.case.steps) {
                Err(halt @ (Halt::Stop(Stop::Broken(_)) | Halt::Op(OpError::Broken { .. }))) => return Err(halt),
                Err(_) => return Ok((done, false)),
                Ok(()) => self.names.end_round(),
            }
            if enough(self, done + 1)? {
                return Ok((done + 1, true));
            }
        }
        Ok((most, true))
    }

    /// What each further round adds to `first`, and how many ran. `lost` is what the first `rounds` lost by name.
    pub(super) fn growth(
        &mut self,
        first: Reading,
        rounds: u64,
        pace: Duration,
        lost: Option<&Culprit>,
    ) -> Flow<Option<(i64, u64)>> {
        // Within one batch, only the meters that omit managed memory say anything.
        let added = |now: Reading| match now.held() - first.held() {
            added if now.batches.is_none() || added >= BATCH => added,
            _ => [(now.own, first.own), (now.host, first.host)]
                .iter()
                .filter_map(|(now, then)| Some((*now)? - (*then)?))
                .sum(),
        };
        let strays = if self.names.left(|_| true).is_some() { OBJECT_ROUNDS } else { 0 };
        let most = if lost.is_some() { 0 } else { self.rounds_to_show(rounds).max(strays) };
        let mut last = first;
        let (done, _) = self.further_rounds(most.max(FEWEST_ROUNDS), pace, |this, done| {
            last = this.flush_and_read()?;
            Ok(done >= FEWEST_ROUNDS && added(last) > 0)
        })?;
        self.recorder.witness(&last);
        // A buffer that is lost in every round has a size, even where it has yet to move a meter.
        let by_name =
            lost.filter(|_| added(last) <= 0 || last.batches.is_some()).map(|lost| lost.bytes / rounds as i64);
        Ok((done > 0).then(|| (by_name.unwrap_or(added(last) / done as i64), done)))
    }

    /// After `rounds` that ended within `limits`, looks for a leak that hides in what the limits allow:
    /// in managed memory's batches, or in the block that `ends: steady` has taken for granted.
    pub(super) fn rule_out_a_small_leak(&mut self, limits: &Limits, rounds: u64, pace: Duration) -> Flow {
        let most = self.rounds_to_show(rounds);
        let steady = self.case.is_steady(&self.job.allocator);
        // With whole batches touched, the spares are as they were, and nothing can hide in them.
        let exact = |now: &Reading| {
            !steady && now.batches.is_none_or(|batches| batches.whole && now.device == now.own.or(Some(0)))
        };
        if most == 0 || exact(&self.last) || (self.last.batches.is_none() && self.last.held() == 0) {
            return Ok(());
        }
        self.recorder.stop_recording();
        self.release(true)?;
        let first = self.read(true, None)?;
        let (flat, mut broken) = (Limits::no_more_than(&first), None);
        let (done, all) = self.further_rounds(most, pace, |this, _| {
            this.release(true)?;
            let now = this.read(true, None)?;
            broken = if this.is_out(limits)? { Some(limits) } else { flat.exceeded(&now).then_some(&flat) };
            Ok(broken.is_some() || exact(&now))
        })?;
        let last = self.last;
        self.recorder.witness(&last);
        if let Some(limits) = broken {
            self.gather(limits, rounds + done, None)?;
            if let Some(evidence) = &mut self.recorder.trace.evidence {
                evidence.growth = Some((((last.held() - first.held()) / done as i64).max(1), done));
                evidence.held = Some(last.held());
            }
        } else if !all {
            let short = format!(
                "only {done} of {most} further rounds could run, so a small leak that no pointer shows could be missed"
            );
            if done == 0 {
                return Err(Halt::Stop(Stop::Inconclusive(short)));
            }
            self.recorder.trace.notes.insert(short);
        }
        Ok(())
    }
}
