//! Decides whether an attempt can be believed, given that `device` also counts other processes.

use super::{Judgement, Trace};
use crate::model::{Meter, Verdict};
use serde::{Deserialize, Serialize};

/// The figure that stands for the `device` meter in an attempt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum View {
    #[default]
    Device,
    /// The per-process figure.
    Own,
    /// None: only pointer queries and the host meter judge.
    Blind,
}

/// How much of the case's device memory the per-process figure sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sight {
    Full,
    /// It omits a few MiB for each context and for large host buffers.
    Partial,
    /// There is no such figure, or the case has managed memory or children.
    #[default]
    None,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Noise {
    pub sight: Sight,
    /// Whether the two figures ever differed, or one was missing.
    pub diverged: bool,
    /// Whether NVML lists another process on the card.
    pub others: bool,
    /// Of every reading.
    pub digest: u64,
    /// Likewise, but for `device` while managed memory's batches move it.
    pub digest_without_batches: u64,
}

/// What to do after an attempt by the device-wide figure.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    Believe,
    Attempt(View),
}

const MOST_ATTEMPTS: usize = 4;

/// `earlier` are the attempts before `trace`; `as_stored` is whether it gave the stored snapshot.
pub fn next_attempt(earlier: &[Noise], trace: &Trace, judgement: &Judgement, as_stored: impl FnOnce() -> bool) -> Next {
    let noise = trace.noise;
    let unanswered = judgement.broken || matches!(judgement.observed, Verdict::Skip | Verdict::Inconclusive);
    let passed = judgement.observed == Verdict::Pass;
    let ends_alike = trace.end.is_some_and(|end| end.own.is_none() || end.own == end.device);
    if unanswered
        || (!noise.diverged && trace.orphaned.is_none())
        || (passed && ends_alike && !noise.others && as_stored())
    {
        return Next::Believe;
    }
    // A difference that repeats exactly is the case's own. An alarm, or company, asks for one more.
    let digest = |noise: &Noise| if passed && !noise.others { noise.digest_without_batches } else { noise.digest };
    let repeats = earlier.iter().filter(|other| digest(other) == digest(&noise)).count();
    if repeats >= if passed && !noise.others { 1 } else { 2 } {
        return Next::Believe;
    }
    // A leak that the other meters see too has no need of the device-wide figure.
    let plainly_leaks = noise.others && judgement.leak.is_some() && !others_say_back(trace, judgement);
    let worth_repeating = noise.sight != Sight::Full || (!plainly_leaks && (earlier.is_empty() || repeats > 0));
    Next::Attempt(match noise.sight {
        _ if worth_repeating && earlier.len() + 1 < MOST_ATTEMPTS => View::Device,
        Sight::None => View::Blind,
        Sight::Full | Sight::Partial => View::Own,
    })
}

/// Whether the meters that no neighbour can move show nothing held.
fn others_say_back(trace: &Trace, judgement: &Judgement) -> bool {
    let named = judgement.leak.as_ref().is_some_and(|leak| leak.culprit.is_some());
    !named && trace.end.is_some_and(|end| end.own.unwrap_or(0) == 0 && end.host.unwrap_or(0) == 0)
}

/// Whether the worker holds nothing of the case, even if a neighbour made it look otherwise.
pub fn ended_clean(trace: &Trace, judgement: &Judgement) -> bool {
    let seen = judgement.observed == Verdict::Pass || (trace.noise.diverged && trace.noise.sight == Sight::Full);
    seen && trace.stop.is_none() && others_say_back(trace, judgement)
}

/// Whether the verdict of an attempt without the device-wide figure stands.
pub fn trusted(trace: &Trace, judgement: &Judgement) -> bool {
    const OUT_OF_MEMORY: u32 = 2;
    if judgement.broken || judgement.observed == Verdict::Skip {
        return true;
    }
    if trace.orphaned.is_some() || judgement.problems.iter().any(|problem| problem.code == Some(OUT_OF_MEMORY)) {
        return false;
    }
    let saw_device = trace.end.is_none_or(|end| end.device.is_some())
        && trace.unchecked.iter().all(|(_, meter)| *meter != Meter::Device);
    if trace.noise.sight == Sight::Full && saw_device {
        return true;
    }
    let missed_device = trace.misses.iter().any(|miss| miss.meter == Some(Meter::Device));
    let met_device = !missed_device && trace.unchecked.iter().all(|(_, meter)| *meter != Meter::Device);
    match (judgement.observed, &judgement.leak) {
        // A named buffer or the host meter proves a leak. A control must also meet its expectations.
        (_, Some(leak)) => {
            let proven = leak.culprit.is_some() || trace.end.is_some_and(|end| end.host > Some(0));
            proven && (judgement.verdict == Verdict::Leak || met_device)
        }
        (Verdict::Pass, _) => trace.noise.sight == Sight::Partial && saw_device,
        _ => !missed_device,
    }
}
