//! A recorder for one process that loads the hook itself, and whose code is called round after round.

use super::install::Installed;
use super::rings::Rings;
use super::rounds::Rounds;
use super::secrets::hide_in_code;
use super::{Entry, Findings, Heading, Ledger};
use crate::measure::{Held, Recorded, Recorder};
use crate::system::monotonic_time;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long the reader sleeps between its turns. A ring that fills sooner makes the code wait.
const PAUSE: Duration = Duration::from_millis(4);

/// For each of some sites, the address and the size of each buffer that is live.
pub type LiveBuffers = Vec<Vec<(u64, i64)>>;

pub struct Attached(Arc<Mutex<State>>);

struct State {
    rings: Rings,
    ledger: Ledger,
    rounds: Rounds,
}

impl State {
    fn read(&mut self) {
        self.rings.read(&mut |entry| self.ledger.take(entry));
    }
}

impl Attached {
    /// Unpacks the hook, and has `attach` make the process load it from that folder. The folder is gone afterwards.
    pub fn start(attach: impl FnOnce(&Path) -> Result<(), String>) -> Result<Attached, String> {
        let (installed, socket) = Installed::new()?;
        let rings = Rings::new(socket, monotonic_time());
        attach(installed.folder())?;
        let mut state = State { rings, ledger: Ledger::default(), rounds: Rounds::default() };
        state.read();
        if state.rings.pids().is_empty() {
            return Err("the recorder had no room for its ring of 4 MiB".into());
        }
        let state = Arc::new(Mutex::new(state));
        let shared = Arc::downgrade(&state);
        let reader = move || {
            while let Some(state) = shared.upgrade() {
                Attached(state).state().read();
                std::thread::sleep(PAUSE);
            }
        };
        std::thread::Builder::new().spawn(reader).map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(Attached(state))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops recording, so that the process runs at its own pace.
    pub fn pause(&self) {
        self.state().rings.set_paused(true);
    }

    /// Records again, and forgets all that was live.
    pub fn restart(&self) {
        let mut state = self.state();
        state.read();
        state.ledger.forget_what_is_live();
        state.rings.set_paused(false);
    }

    /// Whether the rounds have allocated anything, or given the GPU any work.
    pub fn has_seen_use(&self) -> bool {
        self.state().rounds.has_seen_use()
    }

    /// `keeps_too_much` says that whatever is above the baseline is a leak, even if it does not grow.
    /// `holders` is asked what holds the buffers of the sites that are to blame.
    pub fn findings<E>(
        &self,
        heading: Heading,
        keeps_too_much: bool,
        holders: impl FnOnce(LiveBuffers) -> Result<Vec<Option<String>>, E>,
    ) -> Result<Findings, E> {
        let (mut findings, live) = {
            let state = self.state();
            state.rounds.findings(&state.ledger, heading, keeps_too_much)
        };
        // The process may allocate or free as it looks, so the reader must be free to run.
        let holders = if live.is_empty() { Vec::new() } else { holders(live)? };
        for (site, holder) in findings.sites.iter_mut().zip(holders) {
            site.holder = holder.as_deref().map(hide_in_code);
        }
        let mut state = self.state();
        state.read();
        findings.notes.extend(state.ledger.notes.iter().cloned());
        Ok(findings)
    }
}

impl Recorder for Attached {
    fn begin(&self) {
        let state = &mut *self.state();
        state.read();
        state.rounds = Rounds::starting_at(&state.ledger, state.rings.work());
    }

    fn end_round(&self, per_process: Option<i64>) {
        let state = &mut *self.state();
        state.read();
        if state.rings.has_given_up() {
            state.ledger.take(Entry::Gap("the process stopped recording, because memback did not keep up".into()));
        }
        state.rounds.end_one(&mut state.ledger, state.rings.work(), per_process);
    }

    fn held(&self) -> Held {
        let state = &mut *self.state();
        state.read();
        state.rounds.held(&state.ledger)
    }

    fn judge(&self) -> Recorded {
        let state = self.state();
        state.rounds.judge(&state.ledger)
    }
}
