//! Names the cause of a leak from the evidence, and says what to do about it.

use super::{Culprit, Leak, Problem, Trace};
use crate::model::{Cause, Class};
use crate::text::quoted;
use crate::units::bytes;

/// The leak that a trace shows, if it shows one, and the problem to report for it.
pub fn leak(trace: &Trace) -> Option<(Leak, Problem)> {
    let Some(evidence) = &trace.evidence else {
        let (at, kept) = trace.orphaned?;
        let problem = Problem::new(at, format!("{} of a child's pinned memory outlived it", bytes(kept)))
            .detail("the system's `Shmem` did not come back down");
        return Some((Leak { cause: Cause::NotReleased, bytes: kept, culprit: None, growth: None }, problem));
    };
    let growth = evidence.growth.map(|(growth, _)| growth);
    let (cause, culprit) = match evidence {
        _ if evidence.never_freed.is_some() => (Cause::NeverFreed, &evidence.never_freed),
        _ if evidence.back_after_trim => (Cause::Cached, &evidence.lingering),
        _ if evidence.pinning.is_some() => (Cause::Fragmented, &evidence.pinning),
        _ if evidence.not_released.is_some() => (Cause::NotReleased, &evidence.not_released),
        _ if growth.is_some_and(|growth| growth <= 0) => (Cause::OneTime, &None),
        _ if evidence.strays.is_some() => (Cause::NeverFreed, &evidence.strays),
        _ => (Cause::Growing, &None),
    };
    // A small buffer in a shared block, or a registered one, moves no meter.
    let metered =
        trace.end.map_or(0, |end| if end.held() > 0 { end.held() } else { end.reserved.max(end.used).unwrap_or(0) });
    let asked = culprit.as_ref().map_or(0, |culprit| culprit.bytes);
    let batched = trace.end.is_some_and(|end| end.batches.is_some()) && asked > 0;
    let held = evidence.held.unwrap_or(if metered > 0 && !batched { metered } else { asked });

    let mut message = format!("memory is not back ({cause}): {} held after round {}", bytes(held), evidence.round);
    match evidence.growth {
        Some((..=0, rounds)) => message += &format!("; {rounds} further rounds added nothing"),
        Some((growth, _)) => message += &format!("; each further round adds {}", bytes(growth)),
        None if cause == Cause::Growing => message += "; no further round could run, so it may be a one-time cost",
        None => {}
    }
    let details = culprit.iter().map(|culprit| blame(cause, culprit)).chain(evidence.excess.iter().cloned());
    let problem = Problem::new(culprit.as_ref().map(|culprit| culprit.at).unwrap_or_default(), message)
        .detail(details.collect::<Vec<_>>().join("; "))
        .help(next_step(cause, culprit.as_ref()));
    Some((Leak { cause, bytes: held, culprit: culprit.clone(), growth }, problem))
}

fn blame(cause: Cause, culprit: &Culprit) -> String {
    let others = if culprit.count > 1 { format!(", like {} more,", culprit.count - 1) } else { String::new() };
    let what = match cause {
        Cause::Cached => "was freed, and the driver knew it until a trim",
        Cause::Fragmented => "is live, and pins more than its own size",
        Cause::NotReleased => "was freed, and the driver still knows it after a trim",
        _ => "is still live at the end",
    };
    format!("the {} {}{others} {what}", culprit.class, quoted(&culprit.name))
}

fn next_step(cause: Cause, culprit: Option<&Culprit>) -> &'static str {
    match cause {
        Cause::NeverFreed if culprit.is_some_and(|culprit| matches!(culprit.class, Class::Object(_))) => {
            "`destroy` it, or write `should: never-freed` if the leak is the point"
        }
        Cause::NeverFreed => "`free` it, or write `should: never-freed` if the leak is the point",
        Cause::Cached => "a cache or a deferred free has it: end with `sync` and `trim`, or allow it with `ends`",
        Cause::Fragmented => "allocate long-lived buffers before the large ones, or free them before the trim",
        Cause::NotReleased => {
            "the allocator or the driver kept it: `memback shrink` and `memback export` make a report"
        }
        Cause::OneTime => "pay this cost in `setup`, or allow it with `ends: steady`",
        Cause::Growing => "no buffer of the case has it: `memback shrink` finds the step that loses it",
    }
}
