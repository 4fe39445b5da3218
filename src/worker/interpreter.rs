//! Runs steps one after another, with a reading after each.

use super::messages::{Go, Job};
use super::meters::Sample;
use super::names::{Names, Place};
use super::recorder::{Phase, Progress, Recorder, key};
use super::safety::Inherited;
use super::session::Session;
use super::suspects::Suspects;
use crate::case::*;
use crate::judge::{Comparison, Problem, Stop, View, compare};
use crate::model::*;
use crate::platform::{BATCH, Gpu};
use crate::units::{Amount, bytes};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Why a step did not finish.
pub enum Halt {
    Op(OpError),
    /// A safety limit.
    Refused(String),
    Stop(Stop),
}

impl From<OpError> for Halt {
    fn from(error: OpError) -> Halt {
        Halt::Op(error)
    }
}

pub type Flow<T = ()> = Result<T, Halt>;

pub fn stop_for(at: Pos, error: OpError) -> Stop {
    match error {
        OpError::Call { code, message } => {
            let problem =
                Problem::new(at, "a call failed").detail(message).help("if it is meant to, put the step under `fails`");
            Stop::Failed(Problem { code: Some(code), ..problem })
        }
        OpError::Unsupported { message } => Stop::Skipped(message),
        OpError::Broken { message } => Stop::Broken(Problem::new(at, message)),
    }
}

pub struct Interpreter<'a> {
    pub session: &'a mut Session,
    pub job: &'a Job,
    pub case: &'a Case,
    pub go: &'a Go,
    pub recorder: Recorder<'a>,
    pub names: Names<'a>,
    pub suspects: Suspects<'a>,
    pub marks: HashMap<&'a str, Reading>,
    /// The handles of live streams, by id.
    pub streams: HashMap<u64, u64>,
    pub place: Place,
    pub depth: usize,
    pub in_setup: bool,
    pub last_id: u64,
    pub baseline: Sample,
    pub last: Reading,
    /// The device-wide figure at the last reading, whatever the view.
    pub last_device: i64,
    /// Blocks with ids up to this one were in an allocator's cache before the baseline.
    pub oldest_token: u64,
    pub setup_bytes: Footprint,
    pub inherited: Inherited,
    /// The pinned memory of a child that is alive.
    pub child_host: Option<i64>,
    /// Managed bytes put on the device since the baseline, and whether that count is sure.
    pub managed_touched: Option<(i64, bool)>,
    pub managed_resident: i64,
    /// The stack and heap limits that are already counted.
    pub limits: [i64; 2],
    /// Whether the last refusal was down to memory that no live buffer explains.
    pub unexplained: bool,
    /// Every byte allocated since the baseline in buffers that share blocks.
    pub small_bytes: u64,
    /// The time spent in `within`.
    pub waited: Duration,
}

impl<'a> Interpreter<'a> {
    pub fn new(session: &'a mut Session, job: &'a Job, case: &'a Case, go: &'a Go, progress: &'a mut Progress) -> Self {
        Interpreter {
            baseline: session.meters.last,
            session,
            job,
            case,
            go,
            recorder: Recorder::new(progress),
            names: Names::default(),
            suspects: Suspects::default(),
            marks: HashMap::new(),
            streams: HashMap::new(),
            place: (0, Some(0)),
            depth: go.part.as_ref().map_or(0, |part| part.depth),
            in_setup: true,
            last_id: 0,
            last: Reading::default(),
            last_device: 0,
            oldest_token: 0,
            setup_bytes: Footprint::default(),
            inherited: go.part.as_ref().map(|part| part.allowance).unwrap_or_default(),
            child_host: Some(0),
            managed_touched: None,
            managed_resident: 0,
            limits: [0; 2],
            unexplained: false,
            small_bytes: 0,
            waited: Duration::ZERO,
        }
    }

    pub fn gpu(&self) -> &Gpu {
        &self.session.gpus[self.place.0]
    }

    pub fn apply(&mut self, op: &Op) -> OpResult<Reply> {
        self.session.backend.apply(op)
    }

    pub fn raw(&mut self, raw: &Raw) -> OpResult<Reply> {
        self.session.backend.raw(raw)
    }

    /// Takes the present as the baseline.
    pub fn rebase(&mut self) -> OpResult<()> {
        self.baseline = Sample { own: None, ..self.session.sample(true)? };
        self.baseline.own = self.session.own();
        (self.last, self.last_device) = (Reading { own: self.baseline.own.map(|_| 0), ..Reading::default() }, 0);
        Ok(())
    }

    /// Reads the meters. `familiar` is what `device` read at this step's last pass. While the two
    /// figures have agreed and `device` brings no news, the costly per-process one is taken to agree still.
    pub fn read(&mut self, exact: bool, familiar: Option<i64>) -> OpResult<Reading> {
        let sample = self.session.sample(exact)?;
        if self.session.gpus.len() > 1 && self.place.1 != Some(0) {
            self.raw(&Raw::Context(self.place.1))?;
        }
        let since = |now: Option<i64>, then: Option<i64>| Some(now? - then?);
        let device = self.baseline.free - sample.free;
        let agreed = self.go.view == View::Device && !self.recorder.trace.noise.diverged && self.last.own.is_some();
        let own = match agreed && !exact && (device == self.last_device || Some(device) == familiar) {
            true => Some(device),
            false => since(self.session.own(), self.baseline.own),
        };
        self.recorder.trace.noise.diverged |= own != Some(device);
        self.last_device = device;
        // A framework counts its managed memory as reserved too.
        let pooled = since(sample.reserved, self.baseline.reserved).filter(|_| !self.session.description.caches);
        self.last = Reading {
            device: match self.go.view {
                View::Device => Some(device),
                View::Own => own,
                View::Blind => None,
            },
            host: since(sample.host, self.baseline.host)
                .zip(self.child_host)
                .map(|(own, child)| own + child)
                .filter(|_| self.names.hidden == 0),
            used: since(sample.used, self.baseline.used),
            reserved: since(sample.reserved, self.baseline.reserved),
            own,
            batches: self.managed_touched.map(|(touched, sure)| Batches {
                size: BATCH,
                touched,
                whole: sure && touched % BATCH == 0,
                other: self.names.large + pooled.unwrap_or(0),
            }),
        };
        Ok(self.last)
    }

    /// Reads until `holds`, or until `within` has passed.
    pub fn settle(
        &mut self,
        within: Option<Duration>,
        exact: bool,
        mut holds: impl FnMut(&mut Self) -> OpResult<bool>,
    ) -> OpResult<Reading> {
        let (start, mut pause) = (Instant::now(), Duration::from_micros(200));
        loop {
            let reading = self.read(exact, None)?;
            let left = within.map_or(Duration::ZERO, |within| within.saturating_sub(start.elapsed()));
            if left.is_zero() || holds(self)? {
                return Ok(reading);
            }
            std::thread::sleep(pause.min(left));
            self.waited += pause.min(left);
            pause = (pause * 2).min(Duration::from_millis(20));
        }
    }

    pub fn record(&mut self, step: &Step, phase: Phase, reading: Option<Reading>, label: impl FnOnce() -> String) {
        let new = || Row {
            step: step.action.word().into(),
            label: label(),
            line: step.at.line,
            depth: self.depth,
            ..Row::default()
        };
        reading.iter().for_each(|reading| self.recorder.witness(reading));
        self.recorder.update(key(step.id, phase), new, |row| reading.iter().for_each(|reading| row.add(reading)));
    }

    pub fn steps(&mut self, steps: &'a [Step]) -> Flow {
        steps.iter().try_for_each(|step| {
            self.recorder.progress.at(step.at);
            self.step(step).map_err(|halt| match halt {
                Halt::Op(error) => Halt::Stop(stop_for(step.at, error)),
                halt => halt,
            })
        })
    }

    fn step(&mut self, step: &'a Step) -> Flow {
        let mut outcome = String::new();
        let reading = match &step.action {
            Action::Block(block, steps) => return self.block(step, block, steps),
            Action::Expect(expect) if self.recorder.muted || !expect.applies_to(&self.job.allocator) => return Ok(()),
            Action::Expect(expect) => self.expect(step.at, expect)?,
            Action::Mark(name) => {
                let reading = self.read(true, None)?;
                *self.marks.entry(&name.text).insert_entry(reading).get()
            }
            Action::Fails { step: inner, with } => {
                outcome = format!(": {}", OpError::describe(self.fails(step.at, inner, *with)?));
                self.read(true, None)?
            }
            _ => {
                let host_before = self.names.bytes.host;
                self.act(step, false)?;
                let familiar = self.recorder.row(key(step.id, Phase::After)).and_then(|row| row.span(Meter::Device));
                let may_move_host =
                    host_before != self.names.bytes.host || matches!(step.action, Action::Trim(_) | Action::Reset);
                self.read(may_move_host, familiar.map(|span| span.last))?
            }
        };
        self.record(step, Phase::After, Some(reading), || step.action.label() + &outcome);
        Ok(())
    }

    /// Returns the error code.
    fn fails(&mut self, at: Pos, step: &'a Step, with: Option<ErrorName>) -> Flow<u32> {
        let expected = with.map_or_else(|| "an error".into(), |name| OpError::describe(name.code()));
        match self.act(step, true) {
            Err(Halt::Op(OpError::Call { code, .. })) => {
                if with.is_some_and(|name| name.code() != code) {
                    let detail = format!("expected {expected}, got {}", OpError::describe(code));
                    let problem = Problem::new(at, "the step failed in another way").detail(detail);
                    self.recorder
                        .miss(problem.help("most codes are not promised: without `with`, the snapshot records it"));
                }
                Ok(code)
            }
            Err(halt) => Err(halt),
            // The names are no longer what the checker took them for, so the case cannot go on.
            Ok(()) => {
                let problem =
                    Problem::new(at, "the step did not fail").detail(format!("expected {expected}, got success"));
                Err(Halt::Stop(Stop::Failed(problem)))
            }
        }
    }

    fn expect(&mut self, at: Pos, expect: &'a Expect) -> Flow<Reading> {
        let since = expect.since.as_ref().and_then(|mark| self.marks.get(mark.text.as_str())).copied();
        let total = self.gpu().total;
        let comparisons = |now: Reading| {
            expect
                .amounts
                .iter()
                .map(move |(meter, amount)| (*meter, *amount, compare(*meter, *amount, &now, since.as_ref(), total)))
        };
        let holds =
            |this: &mut Self| Ok(comparisons(this.last).all(|(_, _, comparison)| comparison.missed().is_none()));
        let reading = self.settle(expect.within, true, holds)?;
        for (meter, amount, comparison) in comparisons(reading) {
            self.note(at, meter, comparison);
            if let Some(actual) = comparison.missed() {
                let problem =
                    Problem::new(at, format!("`{meter}` is not as expected")).detail(missed(meter, amount, actual));
                self.recorder.miss(Problem { meter: Some(meter), ..problem.help(advice(meter, comparison)) });
            }
        }
        Ok(reading)
    }

    /// Says so when a comparison was not an exact one.
    pub fn note(&mut self, at: Pos, meter: Meter, comparison: Comparison) {
        let trace = &mut self.recorder.trace;
        match comparison {
            Comparison::Unchecked => drop(trace.unchecked.insert((at.line, meter))),
            Comparison::Allowed => drop(trace.notes.insert(
                "`device` was off by less than one 128 MiB batch of managed memory, so pointer queries and further rounds decided".into(),
            )),
            _ => {}
        }
    }
}

pub fn missed(meter: Meter, amount: Amount, actual: i64) -> String {
    format!("expected {meter} {amount}, actual {}", bytes(actual))
}

fn advice(meter: Meter, comparison: Comparison) -> &'static str {
    match (meter, comparison) {
        (Meter::Used, _) => "allocators round sizes up: try `at least` or a range",
        (_, Comparison::Above(_)) => {
            "blocks are rounded up, and caches keep what is freed: try a range, `trim`, or `within`"
        }
        _ => {
            "a buffer can fit in a block or a cache that is already held, and managed memory takes nothing until it is touched"
        }
    }
}
