//! The state of one process's recording: its ring, and the stacks that it has written.

use super::ring::Ring;
use super::system::{atexit, now, pthread_atfork};
use super::wire::{Header, Record, What};
use super::{native, python};
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// A text must leave room in the ring for others.
const LONGEST_TEXT: usize = 1 << 18;

/// Which stack goes with a record.
#[derive(Clone, Copy)]
pub enum Stack<'a> {
    None,
    /// The native frames, and Python's beneath them.
    Whole,
    /// Python's alone if there are any, which costs far less. A framework's buffers come too often for more.
    Python,
    /// One that is already in the form of a stack's text.
    Given(&'a [u8]),
}

#[derive(Default)]
struct State {
    has_tried: bool,
    ring: Option<Ring>,
    /// The hashes of the stacks whose text is written. A stack's hash is its id.
    stacks: HashSet<u64>,
    /// The last stack of Python frames that any thread had.
    last_python_stack: Option<u64>,
}

/// Behind a pointer, so that a forked child can start afresh even if another thread held the lock.
static STATE: AtomicPtr<Mutex<State>> = AtomicPtr::new(null_mut());
static HEADER: AtomicPtr<Header> = AtomicPtr::new(null_mut());

pub static FREES: AtomicU64 = AtomicU64::new(0);

fn state() -> MutexGuard<'static, State> {
    if STATE.load(Ordering::Acquire).is_null() {
        let new = Box::into_raw(Box::default());
        let _ = STATE.compare_exchange(null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
    }
    // SAFETY: the pointer is that of a box which is never freed.
    unsafe { &*STATE.load(Ordering::Acquire) }.lock().unwrap_or_else(PoisonError::into_inner)
}

fn header() -> Option<&'static Header> {
    // SAFETY: the pointer is null or that of a mapping which is never unmapped.
    unsafe { HEADER.load(Ordering::Acquire).as_ref() }
}

extern "C" fn after_fork() {
    STATE.store(null_mut(), Ordering::Release);
    HEADER.store(null_mut(), Ordering::Release);
}

pub extern "C" fn exiting() {
    write(Record { what: What::Exiting as u8, ..Record::default() }, Stack::None);
}

/// Makes the ring, unless that has been tried.
pub fn start() {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        pthread_atfork(None, None, Some(after_fork));
        atexit(exiting);
    });
    // This takes the loader's lock, so it comes before the recorder's own.
    let python_problem = python::find_interpreter();
    let mut state = state();
    if !std::mem::replace(&mut state.has_tried, true) {
        state.ring = Ring::create();
        if let Some(ring) = &state.ring {
            HEADER.store(std::ptr::from_ref(ring.header()).cast_mut(), Ordering::Release);
        }
        if let Some(problem) = python_problem {
            state.write_text(What::Note, 0, problem.as_bytes());
        }
    }
}

pub fn pause() {
    if let Some(header) = header() {
        header.paused.store(1, Ordering::Relaxed);
    }
}

pub fn count_work() {
    if let Some(header) = header() {
        header.work.fetch_add(1, Ordering::Relaxed);
    }
}

/// Writes a note or a gap.
pub fn tell(what: What, text: &[u8]) {
    state().write_text(what, 0, text);
}

/// Writes a record, at the present time unless it has one.
pub fn write(mut record: Record, stack: Stack) {
    if header().is_none() && record.what == What::Alloc as u8 {
        start();
    }
    let Some(header) = header().filter(|header| header.paused.load(Ordering::Relaxed) == 0) else { return };
    if record.what == What::Free as u8 {
        FREES.fetch_add(1, Ordering::Relaxed);
    }
    record.work = header.work.load(Ordering::Relaxed);
    if record.at == 0 {
        record.at = now();
    }
    match stack {
        Stack::None => state().write(record, &[]),
        Stack::Given(text) => write_with_stack(record, hash(text), false, || text.into()),
        Stack::Whole => write_with_native_stack(record, python::frames()),
        Stack::Python => write_with_python_stack(record),
    }
}

fn write_with_python_stack(record: Record) {
    let frames = python::frames();
    if !frames.is_empty() {
        return write_with_stack(record, hash(&frames), true, || python::text(&frames));
    }
    // PyTorch's backward pass has a thread of its own. The line that started it is the last that allocated.
    let last = state().last_python_stack;
    match last {
        Some(stack) => state().write(Record { stack, ..record }, &[]),
        None => write_with_native_stack(record, frames),
    }
}

fn write_with_native_stack(record: Record, python_frames: Vec<python::Frame>) {
    let addresses = native::return_addresses();
    write_with_stack(record, hash((&addresses, &python_frames)), false, || {
        let interpreter = if python_frames.is_empty() { None } else { python::address_in_interpreter() };
        [native::text(&addresses, interpreter), python::text(&python_frames)].concat()
    });
}

/// `text` is made only for a new stack, and with no lock held.
fn write_with_stack(record: Record, stack: u64, is_python: bool, text: impl FnOnce() -> Vec<u8>) {
    let mut held = state();
    if !held.stacks.contains(&stack) {
        drop(held);
        let text = text();
        held = state();
        held.stacks.insert(stack);
        held.write_text(What::Stack, stack, &text);
    }
    if is_python {
        held.last_python_stack = Some(stack);
    }
    held.write(Record { stack, ..record }, &[]);
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl State {
    fn write_text(&mut self, what: What, stack: u64, text: &[u8]) {
        let text = &text[..text.len().min(LONGEST_TEXT)];
        self.write(Record { what: what as u8, stack, size: text.len() as u64, ..Record::default() }, text);
    }

    fn write(&mut self, record: Record, text: &[u8]) {
        if self.ring.as_mut().is_some_and(|ring| !ring.write(record, text)) {
            self.ring = None;
            HEADER.store(null_mut(), Ordering::Release);
        }
    }
}
