//! The limits that keep a case from filling a card or a host that others share.

use super::interpreter::{Halt, Interpreter};
use crate::case::{Feature, Footprint};
use crate::model::Kind;
use crate::platform::{BATCH, available_host_memory};
use crate::units::{GIB, MIB, TIB, bytes, round_up};
use serde::{Deserialize, Serialize};

/// A process on x86-64 or AArch64 cannot map this much, so such a request fails at once.
const ADDRESS_SPACE: i64 = 256 * TIB;
/// More than the contexts of one case take. If more than this is in use, somebody else is there.
const OWN_CONTEXTS: i64 = 2 * GIB;

/// What the parents of a child process hold.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Inherited {
    pub held: Footprint,
    pub processes: usize,
}

fn rounded(value: i64) -> String {
    bytes(round_up(value, MIB))
}

/// Why holding `wanted` is not allowed, where `card` and `host` are what there was room for.
fn refusal(wanted: Footprint, card: i64, host: Option<i64>, exclusive: impl FnOnce() -> bool) -> Option<String> {
    let managed = if wanted.managed > 0 { wanted.on_card().saturating_add(BATCH) } else { 0 };
    if managed > card / 2 {
        let (managed, half) = (rounded(managed), rounded(card / 2));
        return Some(format!(
            "{managed} with managed memory is more than half of the card's free memory ({half}); no switch lifts this"
        ));
    }
    if let Some(host) = host.filter(|host| wanted.host > host / 2) {
        let (wanted, half) = (rounded(wanted.host), rounded(host / 2));
        return Some(format!(
            "{wanted} of page-locked memory is more than half of what the host has ({half}); no switch lifts this"
        ));
    }
    (wanted.device > card / 2 && (wanted.device > card || !exclusive())).then(|| {
        let (wanted, half) = (rounded(wanted.device), rounded(card / 2));
        format!("{wanted} is more than half of the card's free memory ({half}); `--exclusive` allows up to all of it on a card that nobody else uses")
    })
}

/// Why a case with this peak could not run even on an empty card of `total` bytes.
pub fn static_refusal(peak: Footprint, total: i64, exclusive: bool) -> Option<String> {
    refusal(peak, total, (peak.host > 0).then(available_host_memory).flatten(), || exclusive)
}

impl Interpreter<'_> {
    /// Everything that counts against the limits: what is live, what was freed and has not been seen to
    /// come back, and whatever else the meters show.
    pub(super) fn counted(&self) -> Footprint {
        let ledger = self.names.bytes.plus(self.suspects.bytes);
        let device = self.plain_held();
        let unexplained =
            if self.last.batches.is_some() { self.last.device.unwrap_or(0) - device.max(ledger.device) } else { 0 };
        let metered = Footprint { device, managed: unexplained, host: self.last.host.unwrap_or(0) };
        ledger.max(metered.plus(self.setup_bytes)).plus(self.inherited.held)
    }

    /// Whether a request is so large that it must fail without taking anything.
    pub(super) fn must_fail(&self, kind: Kind, size: i64) -> bool {
        let plain = self.session.description.features.contains(&Feature::FailedAlloc);
        plain && ((kind == Kind::Device && size > self.gpu().total) || (kind == Kind::Pinned && size >= ADDRESS_SPACE))
    }

    /// Refuses to take `more` unless the limits allow it, by the latest reading.
    pub(super) fn admit(&mut self, more: Footprint) -> Result<(), Halt> {
        if self.why_not(self.counted(), more).is_none() {
            return Ok(());
        }
        self.suspects.recheck(self.session)?;
        self.read(true, None)?;
        self.unexplained = self.why_not(self.names.bytes.plus(self.inherited.held), more).is_none();
        self.why_not(self.counted(), more).map_or(Ok(()), |reason| Err(Halt::Refused(reason)))
    }

    /// What the meters show this process to hold on the card, managed memory aside.
    fn plain_held(&self) -> i64 {
        self.last.own.or(self.last.device.map(|device| device - self.managed_resident)).unwrap_or(0).max(0)
    }

    fn why_not(&self, held: Footprint, more: Footprint) -> Option<String> {
        // Only memory that is really taken was part of the room: managed memory may be on the host.
        let plain = self.plain_held();
        let taken = self.last_device.clamp(plain, plain + self.managed_resident.max(0))
            + self.setup_bytes.device
            + self.inherited.held.device;
        let card = (self.session.meters.last.free_here + taken).min(self.gpu().total);
        let host = (more.host > 0).then(|| available_host_memory().unwrap_or(0) + self.last.host.unwrap_or(0).max(0));
        let alone =
            || self.gpu().total - card < OWN_CONTEXTS && !self.session.has_company(self.inherited.processes + 1);
        refusal(held.plus(more), card, host, || self.job.policy.exclusive && alone())
    }

    /// Whether others hold so much of the card that the case might have fitted without them.
    pub(super) fn crowded(&self) -> bool {
        self.gpu().total - self.session.meters.last.free_here - self.counted().on_card() >= OWN_CONTEXTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(5, 0, 0, false, true)]
    #[case(6, 0, 0, false, false)]
    #[case(9, 0, 0, true, true)]
    #[case(11, 0, 0, true, false)]
    #[case(2, 2, 0, false, true)]
    #[case(4, 1, 0, true, false)]
    #[case(0, 0, 2, false, true)]
    #[case(0, 0, 3, true, false)]
    fn a_card_of_10_and_a_host_of_4(
        #[case] device: i64,
        #[case] managed: i64,
        #[case] host: i64,
        #[case] exclusive: bool,
        #[case] allowed: bool,
    ) {
        let wanted = Footprint { device: device * GIB, managed: managed * GIB, host: host * GIB };
        assert_eq!(refusal(wanted, 10 * GIB, Some(4 * GIB), || exclusive).is_none(), allowed);
    }
}
