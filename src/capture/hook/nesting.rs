//! Whether a thread is inside a hooked call. What the driver then asks of itself is not the program's doing.

use core::ffi::{c_int, c_uint};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const NO_KEY: c_uint = c_uint::MAX;

unsafe extern "C" {
    safe fn pthread_key_create(key: &mut c_uint, destructor: Option<extern "C" fn(usize)>) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> usize;
    safe fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
}

/// `None` if the program has used up all keys.
fn key() -> Option<c_uint> {
    static KEY: AtomicU32 = AtomicU32::new(NO_KEY);
    let mut new = NO_KEY;
    if KEY.load(Relaxed) == NO_KEY && pthread_key_create(&mut new, None) == 0 {
        let _ = KEY.compare_exchange(NO_KEY, new, Relaxed, Relaxed);
    }
    Some(KEY.load(Relaxed)).filter(|key| *key != NO_KEY)
}

/// Runs `work` as a hooked call, and tells it whether that is inside another.
pub fn inside<T>(work: impl FnOnce(bool) -> T) -> T {
    let Some(key) = key() else { return work(false) };
    let before = pthread_getspecific(key);
    pthread_setspecific(key, 1);
    let result = work(before != 0);
    pthread_setspecific(key, before);
    result
}
