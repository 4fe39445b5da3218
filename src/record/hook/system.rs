//! The C library's functions that the hook uses.

use std::ffi::{c_char, c_int, c_long, c_void};

pub const RTLD_DEFAULT: *mut c_void = std::ptr::null_mut();
pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub const RTLD_LAZY: c_int = 1;
pub const RTLD_LAZY_NOLOAD: c_int = RTLD_LAZY | 4;
pub const READ_WRITE: c_int = 3;
pub const READ_EXECUTE: c_int = 5;
pub const READ_WRITE_EXECUTE: c_int = 7;
pub const MAP_SHARED: c_int = 1;
/// `MAP_PRIVATE`, `MAP_ANONYMOUS` and `MAP_FIXED_NOREPLACE`.
pub const MAP_NEW_HERE: c_int = 0x2 | 0x20 | 0x10_0000;
pub const MADV_DONTFORK: c_int = 10;
pub const RLIMIT_FSIZE: c_int = 1;
const CLOCK_MONOTONIC: c_int = 1;

/// The start of `struct dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub base: usize,
    pub name: *const c_char,
    pub segments: *const Segment,
    pub segment_count: u16,
}

/// `Elf64_Phdr`.
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    _flags: u32,
    _offset: u64,
    pub address: u64,
    _physical_address_and_file_size: [u64; 2],
    pub size: u64,
    _alignment: u64,
}

unsafe extern "C" {
    pub fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
    pub fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    pub safe fn dlerror() -> *const c_char;
    pub fn dl_iterate_phdr(
        each: unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub fn mmap(at: *mut c_void, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void;
    pub fn mprotect(at: *mut c_void, size: usize, access: c_int) -> c_int;
    pub fn madvise(at: *mut c_void, size: usize, advice: c_int) -> c_int;
    pub safe fn posix_fallocate(file: c_int, offset: i64, size: i64) -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: Option<extern "C" fn()>,
    ) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

/// Nanoseconds on the clock that all processes share.
pub fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

/// Runs `work`, and leaves `errno` as the program had it.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let place = __errno_location();
    // SAFETY: the C library gives each thread a place for `errno` that lasts as long as the thread.
    let before = unsafe { *place };
    let result = work();
    // SAFETY: as above.
    unsafe { *place = before };
    result
}
