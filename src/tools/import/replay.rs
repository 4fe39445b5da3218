//! From the events of a trace to the steps of a case.

use super::fold::fold;
use crate::allocator::{Profile, Returns};
use crate::case::*;
use crate::model::*;
use crate::text::counted;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

const MOST_STREAMS: usize = 64;

pub enum Event {
    Alloc { address: u64, size: i64, stream: u64 },
    Free { address: u64 },
    Trim,
}

#[derive(Default)]
pub struct Trace {
    pub origin: &'static str,
    pub allocator: &'static str,
    pub events: Vec<Event>,
    /// Whether the trace ends before its program did, so that what is live then is no leak.
    pub frees_the_rest: bool,
    pub notes: Vec<String>,
}

/// An event with numbers for names. A buffer takes the lowest free number, so that loops repeat exactly.
#[derive(PartialEq, Eq, Hash)]
enum Move {
    Alloc { name: u32, size: i64, stream: usize },
    Free { name: u32 },
    Trim,
}

impl Move {
    fn step(&self) -> Step {
        Step::from(match *self {
            Move::Alloc { name, size, stream } => {
                let stream = (stream > 0).then(|| format!("s{stream}").into());
                Action::Alloc(Alloc { stream, ..Alloc::new(format!("b{name}"), size, Kind::Device) }.into())
            }
            Move::Free { name } => Action::Free(Free::new(format!("b{name}")).into()),
            Move::Trim => Action::Trim(Some(Cache::Device)),
        })
    }
}

impl Trace {
    /// Also returns how many streams the moves use.
    fn moves(&mut self, with_streams: bool) -> (Vec<Move>, usize) {
        let (mut live, mut unused, mut streams) = (HashMap::new(), BTreeSet::new(), HashMap::from([(0, 0)]));
        let (mut moves, mut empty, mut unmatched, mut overlaid) = (Vec::new(), 0, 0, 0);
        for event in std::mem::take(&mut self.events) {
            match event {
                Event::Trim => moves.push(Move::Trim),
                Event::Alloc { size, address, .. } if !(1..1 << 62).contains(&size) || address == 0 => empty += 1,
                Event::Alloc { address, size, stream } => {
                    if let Some(name) = live.remove(&address) {
                        overlaid += 1;
                        unused.insert(name);
                        moves.push(Move::Free { name });
                    }
                    let name = unused.pop_first().unwrap_or(live.len() as u32 + 1);
                    let count = streams.len();
                    let stream =
                        if with_streams { *streams.entry(stream).or_insert((count - 1) % MOST_STREAMS + 1) } else { 0 };
                    live.insert(address, name);
                    moves.push(Move::Alloc { name, size, stream });
                }
                Event::Free { address: 0 } => {}
                Event::Free { address } => match live.remove(&address) {
                    Some(name) => {
                        unused.insert(name);
                        moves.push(Move::Free { name });
                    }
                    None => unmatched += 1,
                },
            }
        }
        let remarks = [
            (empty, format!("left out {} of no bytes", counted(empty, "allocation"))),
            (unmatched, format!("left out {} whose allocation is not in the trace", counted(unmatched, "free"))),
            (overlaid, format!("added {} for addresses that were allocated twice", counted(overlaid, "free"))),
            (
                streams.len().saturating_sub(MOST_STREAMS + 1),
                format!("{} streams share {MOST_STREAMS}", streams.len() - 1),
            ),
        ];
        self.notes.extend(remarks.into_iter().filter(|(count, _)| *count > 0).map(|(_, note)| note));
        (moves, (streams.len() - 1).min(MOST_STREAMS))
    }

    pub fn replay(mut self, file: &str, allocator: Option<&str>) -> Result<(Case, Vec<String>), String> {
        let allocator = allocator.unwrap_or(self.allocator);
        let (moves, streams) = self.moves(Profile::named(allocator).is_none_or(Profile::caches_by_stream));
        if !moves.iter().any(|step| matches!(step, Move::Alloc { .. })) {
            return Err(format!("it is {}, but has no allocation", self.origin));
        }
        let closing = match Returns::of(allocator) {
            Returns::AtFree => Vec::new(),
            Returns::AtTrim | Returns::Never => vec![Action::Sync(None), Action::Trim(None)],
        };
        let (mut steps, mut live, mut written) = (Vec::new(), BTreeSet::new(), streams + closing.len());
        let runs = fold(&moves).into_iter().flat_map(|(run, times)| {
            let piece = if times == 1 { 1 } else { run.len() };
            moves[run].chunks(piece).map(move |run| (run, times))
        });
        let mut replayed = 0;
        for (run, times) in runs {
            // What is live at the end may need a free each, and a case has a limit on its steps.
            let allocations = run.iter().filter(|step| matches!(step, Move::Alloc { .. })).count();
            let freed_here = usize::from(matches!(run, [Move::Free { .. }]));
            written += run.len() + usize::from(times > 1);
            if written + live.len() + allocations - freed_here > MAX_STEPS {
                self.notes.push(format!(
                    "a case has at most 1,000,000 steps, so this is the first {replayed} of {} events",
                    moves.len()
                ));
                self.frees_the_rest = true;
                break;
            }
            for step in run {
                match step {
                    Move::Alloc { name, .. } => live.insert(*name),
                    Move::Free { name } => live.remove(name),
                    Move::Trim => false,
                };
            }
            let run_steps = run.iter().map(Move::step);
            if times == 1 {
                steps.extend(run_steps)
            } else {
                steps.push(Action::Block(Block::Repeat(times as u64), run_steps.collect()).into())
            }
            replayed += run.len() * times;
        }
        if !live.is_empty() {
            let fate = if self.frees_the_rest {
                "the case frees them"
            } else {
                "they stay live, so the case leaks as the program did"
            };
            self.notes.push(format!("the trace ends with {} live: {fate}", counted(live.len(), "buffer")));
        }
        steps.extend(live.into_iter().filter(|_| self.frees_the_rest).map(|name| Move::Free { name }.step()));
        steps.extend(closing.into_iter().map(Step::from));
        let stream = |number| {
            let name = format!("s{number}").into();
            Action::Create(
                Create { name, kind: Object::Stream, count: 1, size: None, of: None, range: None, frees: false }.into(),
            )
            .into()
        };
        let case = Case {
            about: Some(format!("The memory of {}, replayed, comes back.", self.origin)),
            source: Some(file.into()),
            allocators: vec![allocator.into()],
            setup: (1..=streams).map(stream).collect(),
            steps,
            timeout: (replayed > 30_000).then(|| Duration::from_secs(replayed as u64 / 500)),
            ..Case::default()
        };
        Ok((case, self.notes))
    }
}
