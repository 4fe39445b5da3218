//! Keeps one row for each step, however often it runs, and leaves a trail in case the worker dies.

use super::messages::send;
use crate::judge::Trace;
use crate::model::{Pos, Reading, Row};
use crate::system::SharedWord;
use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Seek, SeekFrom};

/// How many rows go into the trail.
const TRAIL: usize = 200;

/// The file that the parent reads after a crash: the current step's place, then the first rows.
pub struct Progress {
    file: File,
    place: SharedWord,
}

impl Progress {
    pub fn new(file: File) -> io::Result<Progress> {
        Ok(Progress { place: SharedWord::new(&file)?, file })
    }

    pub fn restart(&mut self) -> io::Result<()> {
        self.at(Pos::default());
        self.file.set_len(8)?;
        self.file.seek(SeekFrom::End(0)).map(drop)
    }

    pub fn at(&self, at: Pos) {
        self.place.set(u64::from(at.line) << 32 | u64::from(at.column));
    }
}

/// The rows that one step can have.
#[derive(Clone, Copy)]
pub enum Phase {
    Heading,
    ChildAlive,
    After,
}

pub fn key(step: u32, phase: Phase) -> u64 {
    u64::from(step) * 3 + phase as u64
}

/// The key of the row for the end of a round.
pub const END: u64 = u64::MAX;

pub struct Recorder<'a> {
    pub trace: Trace,
    pub progress: &'a Progress,
    index: HashMap<u64, usize>,
    digests: [DefaultHasher; 2],
    /// `setup` and further rounds stay out of the rows.
    pub muted: bool,
    /// Further rounds are evidence only, so what they miss does not count.
    finished: bool,
}

impl<'a> Recorder<'a> {
    pub fn new(progress: &'a Progress) -> Self {
        Recorder {
            trace: Trace::default(),
            progress,
            index: HashMap::new(),
            digests: Default::default(),
            muted: true,
            finished: false,
        }
    }

    pub fn stop_recording(&mut self) {
        (self.muted, self.finished) = (true, true);
    }

    pub fn row(&self, key: u64) -> Option<&Row> {
        self.index.get(&key).map(|index| &self.trace.rows[*index])
    }

    /// Changes a row, which `new` makes the first time.
    pub fn update(&mut self, key: u64, new: impl FnOnce() -> Row, change: impl FnOnce(&mut Row)) {
        if self.muted {
            return;
        }
        let (rows, count) = (&mut self.trace.rows, self.index.len());
        let index = *self.index.entry(key).or_insert_with(|| {
            rows.push(Row { key, ..new() });
            count
        });
        change(&mut rows[index]);
        if index == count && index < TRAIL {
            let _ = send(&self.progress.file, &rows[index]);
        }
    }

    /// Makes a reading part of what a rerun has to repeat.
    pub fn witness(&mut self, reading: &Reading) {
        (reading.device, reading.host).hash(&mut self.digests[0]);
        if !self.muted {
            (reading.device.filter(|_| reading.batches.is_none()), reading.host).hash(&mut self.digests[1]);
        }
    }

    /// Takes in what a child process recorded.
    pub fn absorb(&mut self, child: Trace) {
        [child.noise.digest, child.noise.digest_without_batches]
            .iter()
            .zip(&mut self.digests)
            .for_each(|(digest, own)| digest.hash(own));
        self.trace.noise.diverged |= child.noise.diverged;
        child.misses.into_iter().for_each(|miss| self.miss(miss));
        if self.muted {
            return;
        }
        for row in child.rows {
            let (times, spans, batched) = (row.times, row.spans, row.batched);
            self.update(row.key, || Row { times: 0, spans: [None; 4], ..row }, |own| own.extend(times, spans, batched));
        }
        self.trace.notes.extend(child.notes);
        self.trace.unchecked.extend(child.unchecked);
        self.trace.orphaned = self.trace.orphaned.or(child.orphaned);
    }

    /// Records a problem once for each place, and at most 20 in all.
    pub fn miss(&mut self, problem: crate::judge::Problem) {
        let misses = &mut self.trace.misses;
        if !self.finished
            && misses.len() < 20
            && !misses.iter().any(|miss| (miss.at, miss.meter) == (problem.at, problem.meter))
        {
            misses.push(problem);
        }
    }

    pub fn finish(mut self) -> Trace {
        self.digests.iter_mut().for_each(|digest| self.trace.orphaned.is_some().hash(digest));
        [self.trace.noise.digest, self.trace.noise.digest_without_batches] = self.digests.map(|digest| digest.finish());
        self.trace
    }
}
