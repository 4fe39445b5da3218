//! A process's own clock, by which the ages of its buffers are measured.
//!
//! It counts work: kernels, copies back to the host, and allocations that follow a free. So loading a model and
//! waiting for a request take no time. For a function that is called again and again, it counts rounds.

use crate::trace::When;

/// The nanoseconds that the agent waits at least between two looks at JAX.
const BETWEEN_LOOKS: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timestamp {
    pub tick: u64,
    /// In nanoseconds.
    pub time: u64,
}

#[derive(Default)]
pub struct Clock {
    pub now: Timestamp,
    /// The kernels and the copies so far, or the number of the round that is running.
    pub work: u64,
    pub work_of_frees: u64,
    pub counts_rounds: bool,
    pub first_allocation: Option<u64>,
    pub exit: Option<Timestamp>,
    has_just_freed: bool,
    next_look: u64,
}

impl Clock {
    pub fn advance(&mut self, when: When) {
        self.work = if self.counts_rounds { self.work } else { self.work.max(when.work) };
        self.now = Timestamp { tick: self.work + self.work_of_frees, time: self.now.time.max(when.time) };
    }

    pub fn note_a_free(&mut self) {
        self.has_just_freed = true;
    }

    /// A look at JAX finds whole trees of arrays replaced. That says nothing of how much it did, so a look counts once.
    pub fn note_a_replaced_array(&mut self) {
        self.has_just_freed = self.now.time >= self.next_look;
        if self.has_just_freed {
            self.next_look = self.now.time.saturating_add(BETWEEN_LOOKS);
        }
    }

    /// Frees count once an allocation has followed them. So cleaning up is next to no work.
    pub fn note_an_allocation(&mut self) {
        self.first_allocation.get_or_insert(self.now.time);
        if std::mem::take(&mut self.has_just_freed) && !self.counts_rounds {
            self.work_of_frees += 1;
            self.now.tick += 1;
        }
    }

    pub fn begin_round(&mut self, number: u64) {
        (self.counts_rounds, self.work, self.work_of_frees, self.now.tick) = (true, number, 0, number);
    }

    /// Where the run ends. `latest` is the time of the last look at a process that has yet to exit.
    pub fn end(&self, latest: u64) -> Timestamp {
        // The round that is running has not ended.
        let tick = self.now.tick - u64::from(self.counts_rounds);
        self.exit.unwrap_or(Timestamp { tick, time: latest.max(self.now.time) })
    }
}
