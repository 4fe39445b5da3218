//! The buffers that frameworks cut from their caches.
//!
//! PyTorch tells its profiler of each through a function of another library, so that call can be hooked.
//! CuPy and JAX are followed from Python, by the agent, which calls the functions at the end.

use super::lookup::Real;
use super::recorder::{self, Stack};
use super::system::now;
use super::wire::{Layer, Record, What};
use core::ffi::{CStr, c_char};

/// `c10::DeviceType::CUDA`.
const CUDA: u8 = 1;

pub static PROFILER: Real = Real::new(c"libc10.so", c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

/// `c10::reportMemoryUsageToProfiler`. The size of a free is negative, and a device's first byte is its type.
///
/// # Safety
/// As for PyTorch's function.
#[unsafe(export_name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")]
pub unsafe extern "C" fn report_to_profiler(address: u64, size: i64, used: u64, reserved: u64, device: u64) {
    // SAFETY: these are the caller's own arguments.
    unsafe { in_front_of_the_profiler(address, size, used, reserved, device) }
}

/// The same under a name that is not exported, and so never stands for PyTorch's own function.
///
/// # Safety
/// As for PyTorch's function.
pub unsafe extern "C" fn in_front_of_the_profiler(address: u64, size: i64, used: u64, reserved: u64, device: u64) {
    match size {
        _ if device as u8 != CUDA => {}
        1.. => allocated(Layer::Torch as u8, address, size as u64, now(), Stack::Python),
        _ => freed(Layer::Torch as u8, address, now()),
    }
    if let Some(real) = PROFILER.address() {
        // SAFETY: this is the function that was called, with its own arguments.
        unsafe {
            core::mem::transmute::<usize, extern "C" fn(u64, i64, u64, u64, u64)>(real)(
                address, size, used, reserved, device,
            )
        };
    }
}

fn allocated(layer: u8, address: u64, size: u64, at: u64, stack: Stack) {
    recorder::write(Record { what: What::Alloc as u8, layer, at, address, size, ..Record::default() }, stack);
}

fn freed(layer: u8, address: u64, at: u64) {
    recorder::write(Record { what: What::Free as u8, layer, address, other: at, ..Record::default() }, Stack::None);
}

/// Records a buffer, with the text of its stack or, if `length` is 0, the caller's. Returns its time.
///
/// # Safety
/// `stack` must have `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memback_allocated(layer: u8, address: u64, size: u64, stack: *const u8, length: usize) -> u64 {
    let stack = match length {
        0 => Stack::Python,
        // SAFETY: the caller vouches for the text.
        _ => Stack::Given(unsafe { core::slice::from_raw_parts(stack, length) }),
    };
    let at = now();
    allocated(layer, address, size, at, stack);
    at
}

/// Records the end of the buffer that was at an address at the time `at`.
#[unsafe(no_mangle)]
pub extern "C" fn memback_freed(layer: u8, address: u64, at: u64) {
    freed(layer, address, at);
}

/// Python's own work is over, and what follows is only cleaning up.
#[unsafe(no_mangle)]
pub extern "C" fn memback_exiting() {
    recorder::exiting();
}

/// Records a text for the user. A gap says that something cannot be seen, which rules out a pass.
///
/// # Safety
/// The text must end in a zero byte.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memback_note(text: *const c_char, is_gap: bool) {
    recorder::start();
    // SAFETY: the caller vouches for the text.
    recorder::tell(if is_gap { What::Gap } else { What::Note }, unsafe { CStr::from_ptr(text) }.to_bytes());
}
