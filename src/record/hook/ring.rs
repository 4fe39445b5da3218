//! The writing end of a ring in shared memory. What is in it stays there if the process is killed.

use super::system::{
    MADV_DONTFORK, MAP_SHARED, READ_WRITE, RLIMIT_FSIZE, getrlimit, madvise, mmap, now, posix_fallocate,
};
use super::wire::{FOLDER_VARIABLE, HEADER_BYTES, Header, RING_BYTES, Record, SLOT_BYTES, SLOTS};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// A full ring waits this long for memback, which may have been killed, and then stops recording.
const PATIENCE: Duration = Duration::from_secs(5);

/// The folder for the ring, where the process has named one. Otherwise a variable does.
pub static FOLDER: OnceLock<PathBuf> = OnceLock::new();

pub struct Ring {
    start: *mut u8,
    written: u64,
    /// Slots up to this one are known to be free.
    room_until: u64,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Ring {}

impl Ring {
    /// Makes this process's ring, unless there is no room or no folder for it.
    pub fn create() -> Option<Ring> {
        let folder = FOLDER.get().cloned().or_else(|| std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from))?;
        // Going over a limit on the size of files would kill the program.
        let mut limits = [0; 2];
        if getrlimit(RLIMIT_FSIZE, &mut limits) != 0 || limits[0] < RING_BYTES as u64 {
            return None;
        }
        let path = folder.join(format!("{}-{}.new", std::process::id(), now()));
        let file = File::options().read(true).write(true).create_new(true).open(&path).ok()?;
        // So would a page of the mapping for which the disk has no room.
        if posix_fallocate(file.as_raw_fd(), 0, RING_BYTES as i64) != 0 {
            return None;
        }
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing, and the file is this long.
        let start = unsafe { mmap(std::ptr::null_mut(), RING_BYTES, READ_WRITE, MAP_SHARED, file.as_raw_fd(), 0) };
        if start as isize == -1 {
            return None;
        }
        // SAFETY: this is the new mapping. A forked child makes a ring of its own.
        unsafe { madvise(start, RING_BYTES, MADV_DONTFORK) };
        std::fs::rename(&path, path.with_extension("ring")).ok()?;
        Some(Ring { start: start.cast(), written: 0, room_until: SLOTS })
    }

    pub fn header(&self) -> &'static Header {
        // SAFETY: the mapping starts with a header, which has only atomics, and it is never unmapped.
        unsafe { &*self.start.cast() }
    }

    /// Writes a record and its text, and says whether there was room.
    pub fn write(&mut self, record: Record, text: &[u8]) -> bool {
        if !self.wait_for(1 + text.len().div_ceil(SLOT_BYTES) as u64) {
            self.header().gave_up.store(1, Relaxed);
            return false;
        }
        // SAFETY: each slot lies in the mapping, is aligned, and has been read already. A piece fits a slot.
        unsafe {
            self.next_slot().cast::<Record>().write(record);
            for piece in text.chunks(SLOT_BYTES) {
                self.next_slot().copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            }
        }
        self.header().written.store(self.written, Release);
        true
    }

    fn next_slot(&mut self) -> *mut u8 {
        let offset = HEADER_BYTES + (self.written % SLOTS) as usize * SLOT_BYTES;
        self.written += 1;
        self.start.wrapping_add(offset)
    }

    fn wait_for(&mut self, slots: u64) -> bool {
        let mut since = None;
        while self.written + slots > self.room_until {
            match since {
                None => since = Some(Instant::now()),
                Some(since) if since.elapsed() > PATIENCE => return false,
                Some(_) => std::thread::sleep(Duration::from_micros(200)),
            }
            self.room_until = self.header().read.load(Acquire) + SLOTS;
        }
        true
    }
}
