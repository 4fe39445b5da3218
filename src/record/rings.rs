//! The reading end of the rings that a program's processes write, which turns their records into entries.

use super::outside::command_of;
use super::symbols::Symbols;
use super::wire::{HEADER_BYTES, Header, Layer, RING_BYTES, Record, Resource, SLOT_BYTES, SLOTS, What};
use super::{Entry, When};
use crate::system::{Pages, monotonic_time};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Rings {
    folder: PathBuf,
    /// The time at which the watch began.
    start: u64,
    open: Vec<Ring>,
    /// Every process that has had a ring.
    pids: HashSet<u32>,
    processes: u32,
    stacks: u32,
    /// The work of the processes that are gone.
    finished_work: u64,
    symbols: Symbols,
}

struct Ring {
    pages: Pages,
    number: u32,
    pid: u32,
    read: u64,
    /// The number that each of the hook's stacks has in the recording.
    stacks: HashMap<u64, u32>,
}

impl Ring {
    fn header(&self) -> &Header {
        // SAFETY: the mapping starts with a header, which has only atomics, and lives as long as `self`.
        unsafe { &*(self.pages.address() as *const Header) }
    }

    fn next_slot<T: Copy>(&mut self) -> T {
        let offset = HEADER_BYTES as u64 + self.read % SLOTS * SLOT_BYTES as u64;
        self.read += 1;
        // SAFETY: the slot lies in the mapping and is aligned. It is read as a record or as bytes, either of which
        // fills it and is valid whatever it holds.
        unsafe { ((self.pages.address() + offset) as *const T).read_volatile() }
    }

    fn text(&mut self, length: u64, written: u64) -> String {
        let slots = length.div_ceil(SLOT_BYTES as u64).min(written - self.read);
        let mut text: Vec<u8> = (0..slots).flat_map(|_| self.next_slot::<[u8; SLOT_BYTES]>()).collect();
        text.truncate(length as usize);
        String::from_utf8_lossy(&text).into()
    }
}

impl Rings {
    pub fn new(folder: PathBuf, start: u64) -> Rings {
        let symbols = Symbols::default();
        Rings {
            folder,
            start,
            open: Vec::new(),
            pids: HashSet::new(),
            processes: 0,
            stacks: 0,
            finished_work: 0,
            symbols,
        }
    }

    pub fn pids(&self) -> &HashSet<u32> {
        &self.pids
    }

    /// The work of all processes so far.
    pub fn work(&self) -> u64 {
        self.open.iter().map(|ring| ring.header().work.load(Relaxed)).fold(self.finished_work, u64::saturating_add)
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.open.iter().for_each(|ring| ring.header().paused.store(is_paused.into(), Relaxed));
    }

    pub fn has_given_up(&self) -> bool {
        self.open.iter().any(|ring| ring.header().gave_up.load(Relaxed) != 0)
    }

    /// Reads all that has been written, and says how many slots that was.
    pub fn read(&mut self, take: &mut dyn FnMut(Entry)) -> u64 {
        self.open_new_rings(take);
        let mut rings = std::mem::take(&mut self.open);
        let slots = rings.iter_mut().map(|ring| self.drain(ring, take)).sum();
        self.open = rings;
        slots
    }

    /// Lets go of the rings of processes that are gone, or of `all`.
    pub fn close(&mut self, all: bool, take: &mut dyn FnMut(Entry)) {
        let is_done = |ring: &mut Ring| all || !Path::new(&format!("/proc/{}", ring.pid)).exists();
        for mut ring in self.open.extract_if(.., is_done).collect::<Vec<_>>() {
            self.drain(&mut ring, take);
            let work = ring.header().work.load(Relaxed);
            self.finished_work = self.finished_work.saturating_add(work);
            take(Entry::Exit { when: When::from((ring.number, monotonic_time() - self.start, work)) });
            if ring.header().gave_up.load(Relaxed) != 0 {
                take(Entry::Gap(format!("process {} stopped recording, because memback did not keep up", ring.pid)));
            }
        }
    }

    fn open_new_rings(&mut self, take: &mut dyn FnMut(Entry)) {
        for path in std::fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|file| file.path()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let Some(pid) = name.strip_suffix(".ring").and_then(|name| name.split('-').next()?.parse().ok()) else {
                continue;
            };
            let pages =
                File::options().read(true).write(true).open(&path).and_then(|file| Pages::of_file(&file, RING_BYTES));
            let _ = std::fs::remove_file(&path);
            match pages {
                Ok(pages) => {
                    self.processes += 1;
                    self.pids.insert(pid);
                    take(Entry::Process { number: self.processes, pid, command: command_of(pid).unwrap_or_default() });
                    self.open.push(Ring { pages, number: self.processes, pid, read: 0, stacks: HashMap::new() });
                }
                Err(error) => take(Entry::Gap(format!("the recording of process {pid} cannot be read: {error}"))),
            }
        }
    }

    fn drain(&mut self, ring: &mut Ring, take: &mut dyn FnMut(Entry)) -> u64 {
        // The program can damage its own ring, so no number in it is trusted.
        let (first, written) = (ring.read, ring.header().written.load(Acquire).min(ring.read + SLOTS));
        while ring.read < written {
            let record = ring.next_slot();
            if let Some(entry) = self.entry(ring, record, written) {
                take(entry);
            }
            ring.header().read.store(ring.read, Release);
        }
        ring.read - first
    }

    fn entry(&mut self, ring: &mut Ring, record: Record, written: u64) -> Option<Entry> {
        let Record { address, context, other, .. } = record;
        let when = When::from((ring.number, record.at.saturating_sub(self.start), record.work));
        let (layer, kind) =
            (*Layer::ALL.get(usize::from(record.layer))?, *Resource::ALL.get(usize::from(record.resource))?);
        let size = i64::try_from(record.size).unwrap_or(i64::MAX);
        let stack = ring.stacks.get(&record.stack).copied().unwrap_or(0);
        Some(match What::ALL.get(usize::from(record.what))? {
            What::Alloc => Entry::Alloc { when, layer, kind, address, size, stack, context, stream: other },
            What::Free => Entry::Free { when, layer, kind, address, as_of: other.saturating_sub(self.start) },
            What::OutOfMemory => Entry::OutOfMemory { when, size, stack },
            What::Map => Entry::Map { when, address, size, handle: other },
            What::Unmap => Entry::Unmap { when, address, size },
            What::Retain => Entry::Retain { when, handle: address },
            What::ContextEnded => Entry::ContextEnded { when, context: address },
            What::Exiting => Entry::Exit { when },
            What::Note => Entry::Note(ring.text(record.size, written)),
            What::Gap => Entry::Gap(ring.text(record.size, written)),
            What::Stack => {
                let frames = self.symbols.frames(&ring.text(record.size, written));
                self.stacks += 1;
                ring.stacks.insert(record.stack, self.stacks);
                Entry::Stack { number: self.stacks, frames }
            }
        })
    }
}
