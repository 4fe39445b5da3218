//! System calls: processes that die with their parent, file descriptors and mapped memory.

use nix::sys::mman::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use nix::sys::prctl;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction, signal};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, UnixCredentials, recvmsg};
use nix::time::ClockId;
use nix::unistd::{Pid, dup2_stdout, getppid};
use std::ffi::c_void;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

/// Has the child killed when the thread that starts it ends, however that happens.
pub fn die_with_parent(command: &mut Command) {
    let parent = Pid::this();
    let arrange = move || {
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        // The parent may have died before the line above.
        if getppid() == parent { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls, and allocates nothing.
    unsafe { command.pre_exec(arrange) };
}

/// Takes standard output for the caller alone. What others print goes to standard error.
pub fn take_stdout() -> io::Result<File> {
    let taken = io::stdout().as_fd().try_clone_to_owned()?;
    dup2_stdout(io::stderr())?;
    Ok(taken.into())
}

/// Lets a signal pass this process by. Children start with the default again.
pub fn outlive(which: Signal) {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: the handler does nothing, which is safe in any context.
    let _ = unsafe { signal(which, SigHandler::Handler(nothing)) };
}

/// The signals by which a user stops a program.
pub const STOPPING: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// memback, or Rust's runtime, changes what these do.
const TAKEN_OVER: [Signal; 3] = [Signal::SIGPIPE, Signal::SIGCHLD, Signal::SIGXFSZ];
/// A bit for each of those that was being ignored when this process started.
static IGNORED_AT_START: AtomicU64 = AtomicU64::new(0);

#[used]
// SAFETY: the loader calls what is in this section before `main`, and the function needs no runtime.
#[unsafe(link_section = ".init_array")]
static BEFORE_THE_RUNTIME: extern "C" fn() = note_the_ignored_signals;

extern "C" fn note_the_ignored_signals() {
    for which in TAKEN_OVER {
        // SAFETY: zeros are a valid `sigaction`, and the call only writes to it.
        let is_ignored = unsafe {
            let mut action: nix::libc::sigaction = std::mem::zeroed();
            nix::libc::sigaction(which as i32, std::ptr::null(), &raw mut action);
            action.sa_sigaction == nix::libc::SIG_IGN
        };
        IGNORED_AT_START.fetch_or(u64::from(is_ignored) << which as i32, Ordering::Relaxed);
    }
}

/// Has a child ignore what it would if this process's parent had started it. systemd has services ignore SIGPIPE.
pub fn ignore_signals_as_at_start(command: &mut Command) {
    let ignored = IGNORED_AT_START.load(Ordering::Relaxed);
    let arrange = move || {
        for which in TAKEN_OVER.into_iter().filter(|which| ignored >> *which as i32 & 1 == 1) {
            // SAFETY: ignoring a signal installs no handler.
            unsafe { signal(which, SigHandler::SigIgn) }?;
        }
        Ok(())
    };
    // SAFETY: between fork and exec the closure only makes system calls.
    unsafe { command.pre_exec(arrange) };
}

/// Where SIGCHLD is ignored, the kernel keeps no child's status.
pub fn keep_the_status_of_children() {
    // SAFETY: the default installs no handler.
    let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
}

/// A signal that [`catch`] has caught.
pub struct Caught {
    pub signal: Signal,
    /// Whether the terminal sent it, as it does to every process in the foreground.
    pub from_terminal: bool,
}

/// A bit for each signal that has been caught: from other processes, and from the terminal.
static CAUGHT: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

/// Keeps a signal for [`caught`], unless it is being ignored. Children start as this process did.
pub fn catch(which: Signal) {
    extern "C" fn keep(number: i32, info: *mut nix::libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel passes a description of the signal.
        let from_terminal = unsafe { (*info).si_code } == nix::libc::SI_KERNEL;
        CAUGHT[usize::from(from_terminal)].fetch_or(1 << number, Ordering::Relaxed);
    }
    let action = SigAction::new(SigHandler::SigAction(keep), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler only sets an atomic, and what is put back is the disposition that was there.
    unsafe {
        if let Ok(before) = sigaction(which, &action)
            && matches!(before.handler(), SigHandler::SigIgn)
        {
            let _ = sigaction(which, &before);
        }
    }
}

/// One of the signals that have been caught and not yet asked for.
pub fn caught() -> Option<Caught> {
    [false, true].into_iter().find_map(|from_terminal| {
        let bits = &CAUGHT[usize::from(from_terminal)];
        let signal = Signal::try_from(bits.load(Ordering::Relaxed).checked_ilog2()? as i32).ok()?;
        bits.fetch_and(!(1 << signal as i32), Ordering::Relaxed);
        Some(Caught { signal, from_terminal })
    })
}

/// Reaps a child that has ended, and gives its id and raw status. nix's `waitpid` refuses a real-time signal.
pub fn reap_a_child() -> Option<(nix::unistd::Pid, i32)> {
    let mut status = 0;
    // SAFETY: the call only writes to `status`.
    let child = unsafe { nix::libc::waitpid(-1, &raw mut status, nix::libc::WNOHANG) };
    (child > 0).then(|| (nix::unistd::Pid::from_raw(child), status))
}

/// The next message that is waiting at a socket with `SO_PASSCRED`: who sent it, and the file that came with it.
pub fn receive_a_file(socket: &UnixDatagram) -> Option<(u32, io::Result<File>)> {
    let (mut byte, mut attached) = ([0], nix::cmsg_space!(UnixCredentials, RawFd));
    let mut data = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut data, Some(&mut attached), MsgFlags::MSG_CMSG_CLOEXEC).ok()?;
    let (mut sender, mut file) = (0, None);
    for part in message.cmsgs().into_iter().flatten() {
        match part {
            ControlMessageOwned::ScmCredentials(credentials) => sender = credentials.pid() as u32,
            // SAFETY: the kernel has just opened these for this process.
            ControlMessageOwned::ScmRights(files) => file = files.first().map(|it| unsafe { File::from_raw_fd(*it) }),
            _ => {}
        }
    }
    Some((sender, file.ok_or_else(|| io::Error::other("memback has too many files open"))))
}

/// Nanoseconds on the clock that all processes share.
pub fn monotonic_time() -> u64 {
    ClockId::CLOCK_MONOTONIC.now().map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

/// How a process ended, to follow its name in a sentence.
pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal().map(Signal::try_from) {
        Some(Ok(signal)) if STOPPING.contains(&signal) => format!("was stopped by {signal}"),
        Some(Ok(signal)) => format!("crashed with {signal}"),
        Some(Err(_)) => format!("was ended by signal {}", status.signal().unwrap_or_default()),
        None => format!("exited with status {}", status.code().unwrap_or(-1)),
    }
}

/// Memory mapped by this process, and unmapped when dropped.
pub struct Pages {
    start: NonNull<c_void>,
    size: usize,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Pages {}
// SAFETY: a shared reference gives the address alone, or through `SharedWord` atomic access.
unsafe impl Sync for Pages {}

const READ_WRITE: ProtFlags = ProtFlags::PROT_READ.union(ProtFlags::PROT_WRITE);

impl Pages {
    /// Ordinary pageable memory.
    pub fn new(size: usize) -> Option<Pages> {
        let length = NonZeroUsize::new(size).unwrap_or(NonZeroUsize::MIN);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mmap_anonymous(None, length, READ_WRITE, MapFlags::MAP_PRIVATE) }.ok()?;
        Some(Pages { start, size: length.get() })
    }

    /// The first `size` bytes of a file, shared with every process that maps them.
    pub fn of_file(file: &File, size: usize) -> io::Result<Pages> {
        if file.metadata()?.len() < size as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let length = NonZeroUsize::new(size).unwrap_or(NonZeroUsize::MIN);
        // SAFETY: a new mapping overlaps nothing, and the file is long enough for it.
        let start = unsafe { mmap(None, length, READ_WRITE, MapFlags::MAP_SHARED, file, 0) }?;
        Ok(Pages { start, size: length.get() })
    }

    pub fn address(&self) -> u64 {
        self.start.as_ptr() as u64
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that was made, and no reference into it outlives `self`.
        let _ = unsafe { munmap(self.start, self.size) };
    }
}

/// The first eight bytes of a file, as a number that can be set without a system call.
pub struct SharedWord(Pages);

impl SharedWord {
    pub fn new(file: &File) -> io::Result<SharedWord> {
        file.set_len(8)?;
        Pages::of_file(file, 8).map(SharedWord)
    }

    pub fn set(&self, value: u64) {
        // SAFETY: the mapping is page-aligned, eight bytes long, and only ever accessed atomically.
        unsafe { AtomicU64::from_ptr(self.0.start.as_ptr().cast()) }.store(value, Ordering::Relaxed);
    }
}
