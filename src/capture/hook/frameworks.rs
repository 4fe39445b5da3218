//! The buffers that frameworks cut from their caches.
//!
//! PyTorch tells its profiler of each through a function of another library, so that call can be hooked.
//! CuPy and JAX are followed from Python, by the agent, which calls the functions at the end.

use super::c_library::{c_string, now};
use super::codes::{Layer, Resource};
use super::lookup::Real;
use super::recorder::{self, WhichStack};
use super::wire::{Record, What};
use super::{gpus, python_frames};
use core::ffi::{CStr, c_char};

/// `c10::DeviceType::CUDA`.
const CUDA: u8 = 1;
/// What the agent gives as the GPU of a buffer in pinned memory.
const PINNED: u8 = u8::MAX;

pub static PROFILER: Real = Real::new(c"libc10.so", c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");

/// `c10::reportMemoryUsageToProfiler`. The size of a free is negative, and a device is its type and its number, in a byte each.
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
        1.. => _ = allocated(Layer::Torch as u8, (device >> 8) as u8, address, size as u64, WhichStack::Python),
        _ => freed(Layer::Torch as u8, address, now()),
    }
    if let Some(real) = PROFILER.address() {
        // SAFETY: this is the function that was called.
        let real = unsafe { core::mem::transmute::<usize, extern "C" fn(u64, i64, u64, u64, u64)>(real) };
        real(address, size, used, reserved, device);
    }
}

/// Exports `c10::reportOutOfMemoryToProfiler`. PyTorch calls it once for a request that has failed for good, also
/// under a cap of which the driver never hears.
macro_rules! out_of_memory_hook {
    ($function:ident, $symbol:literal) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn $function(size: u64, used: u64, reserved: u64, device: u64) {
            static REAL: Real = Real::new(c"libc10.so", c_string(concat!($symbol, "\0")));
            if device as u8 == CUDA {
                memback_out_of_memory(Layer::Torch as u8, (device >> 8) as u8, size, 0);
            }
            if let Some(real) = REAL.address() {
                // SAFETY: this is the function that was called.
                let real = unsafe { core::mem::transmute::<usize, extern "C" fn(u64, u64, u64, u64)>(real) };
                real(size, used, reserved, device);
            }
        }
    };
}

out_of_memory_hook!(report_no_room, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
out_of_memory_hook!(report_no_room_in_older_versions, "_ZN3c1027reportOutOfMemoryToProfilerEmmmNS_6DeviceE");

/// Returns the time of the record.
fn allocated(layer: u8, gpu: u8, address: u64, size: u64, stack: WhichStack) -> u64 {
    let at = now();
    let (resource, gpu) = if gpu == PINNED { (Resource::Pinned as u8, 0) } else { (Resource::Device as u8, gpu) };
    recorder::write(Record { layer, resource, gpu, at, address, size, ..Record::of(What::Alloc) }, stack);
    at
}

fn freed(layer: u8, address: u64, at: u64) {
    recorder::write(Record { layer, address, other: at, ..Record::of(What::Free) }, WhichStack::None);
}

/// Records a buffer, with the text of its stack or, if `length` is 0, the caller's. Returns its time.
///
/// # Safety
/// `stack` must have `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memback_allocated(
    layer: u8,
    gpu: u8,
    address: u64,
    size: u64,
    stack: *const u8,
    length: usize,
) -> u64 {
    let stack = match length {
        0 => WhichStack::Python,
        // SAFETY: the caller vouches for the text.
        _ => WhichStack::Given(unsafe { core::slice::from_raw_parts(stack, length) }),
    };
    allocated(layer, gpu, address, size, stack)
}

/// Records the end of the buffer that was at an address at the time `at`.
#[unsafe(no_mangle)]
pub extern "C" fn memback_freed(layer: u8, address: u64, at: u64) {
    freed(layer, address, at);
}

/// The program has dropped one of the driver's buffers, and its library has put the free off.
#[unsafe(no_mangle)]
pub extern "C" fn memback_deferred(address: u64) {
    recorder::write(Record { address, ..Record::of(What::Deferred) }, WhichStack::None);
}

/// Records a framework's request that has failed. `cap` is 0 if there is none, or none is known.
#[unsafe(no_mangle)]
pub extern "C" fn memback_out_of_memory(layer: u8, gpu: u8, size: u64, cap: u64) {
    gpus::out_of_memory(Record { layer, gpu, size, other: cap, ..Record::default() }, WhichStack::Python);
}

/// Records what holds some buffers.
///
/// # Safety
/// The text must end in a zero byte.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn memback_holder(json: *const c_char) {
    // SAFETY: the caller vouches for the text.
    recorder::tell(What::Holder, unsafe { CStr::from_ptr(json) }.to_bytes());
}

/// Names the function that Python is to call whenever memback asks for holders.
#[unsafe(no_mangle)]
pub extern "C" fn memback_find_holders_with(function: usize) {
    python_frames::FIND_HOLDERS.store(function, core::sync::atomic::Ordering::Release);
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
