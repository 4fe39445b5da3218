//! Passes a call on to the driver, and writes down what it did.

use super::lookup::{Real, swap};
use super::nesting::inside;
use super::recorder::{self, Stack};
use super::system::{keeping_errno, now};
use super::wire::{Record, Resource, What};
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const OUT_OF_MEMORY: u32 = 2;
const NOT_FOUND: u32 = 500;
/// Where `CUDA_MEM_ALLOC_NODE_PARAMS` has the size and the address.
const NODE_SIZE: u64 = 104;
const NODE_ADDRESS: u64 = 112;

type Arguments = [u64; 12];

#[derive(Clone, Copy)]
pub enum Effect {
    Start,
    LookUp,
    /// It writes a new address or handle through its first argument.
    Make(Resource, Size),
    /// Likewise for pooled memory. `stream` is the position of that argument.
    MakeOnStream {
        stream: usize,
    },
    /// A graph's buffer counts from the node that allocates it, captured or added, until a node or a call frees it.
    /// However often the graph is launched, it holds that buffer once.
    AddAllocNode,
    AddFreeNode,
    Register,
    /// It ends what its first argument names.
    End(Resource),
    Map,
    Unmap,
    Retain,
    EndCapture,
    RetainPrimary,
    ResetPrimary,
    ReleasePrimary,
    /// It launches a kernel, or copies a result back.
    Work,
}

/// Where a call has the size of what it makes.
#[derive(Clone, Copy)]
pub enum Size {
    None,
    Second,
    Pitched,
    Array { has_depth: bool },
}

static PRIMARY_CONTEXTS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// # Safety
/// The arguments must be valid for the function.
unsafe fn call(real: &Real, arguments: &Arguments) -> u32 {
    type Function = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
    let Some(address) = real.address() else { return NOT_FOUND };
    let [a, b, c, d, e, f, g, h, i, j, k, l] = *arguments;
    // SAFETY: the driver's functions take integers and pointers, and ignore arguments beyond their own.
    unsafe { core::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g, h, i, j, k, l) }
}

/// # Safety
/// As for [`call`].
pub unsafe fn ask<const N: usize>(real: &Real, arguments: [u64; N]) -> bool {
    // SAFETY: the caller vouches for the arguments.
    unsafe { call(real, &core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0))) == 0 }
}

/// # Safety
/// The arguments must be valid for the function, and `effect` must be what it does.
pub unsafe fn forward(real: &Real, effect: Effect, arguments: &Arguments) -> u32 {
    if let Effect::Work = effect {
        recorder::count_work();
    }
    inside(|is_nested| {
        let began = if matches!(effect, Effect::Work) { 0 } else { now() };
        // SAFETY: the caller vouches for the arguments.
        let code = unsafe { call(real, arguments) };
        match (effect, code) {
            (Effect::Work, _) => {}
            _ if is_nested => {}
            // SAFETY: the call succeeded, so it has written through its pointers.
            (_, 0) => keeping_errno(|| unsafe { succeeded(effect, arguments, began) }),
            (Effect::Make(_, Size::Second) | Effect::MakeOnStream { .. }, OUT_OF_MEMORY) => {
                let record = Record { what: What::OutOfMemory as u8, size: arguments[1], ..Record::default() };
                recorder::write(record, Stack::Whole);
            }
            _ => {}
        }
        code
    })
}

/// # Safety
/// As for [`forward`], and the call must have succeeded.
unsafe fn succeeded(effect: Effect, arguments: &Arguments, began: u64) {
    let [first, second, _, fourth, fifth, ..] = *arguments;
    let plain = |what: What, address, size, other| {
        recorder::write(Record { what: what as u8, at: began, address, size, other, ..Record::default() }, Stack::None);
    };
    let primary = |device: u64| PRIMARY_CONTEXTS.get(device as u32 as usize);
    // SAFETY: each pointer is read as the type that the driver has just read or written through it.
    unsafe {
        match effect {
            Effect::Start => recorder::start(),
            Effect::LookUp => {
                let found = second as *mut usize;
                *found = swap(CStr::from_ptr(first as *const c_char), *found);
            }
            Effect::Make(resource, size) => made(resource, word(first), size.of(arguments), 0),
            Effect::MakeOnStream { stream } => made(Resource::Pooled, word(first), second, arguments[stream]),
            Effect::AddAllocNode => made(Resource::Pooled, word(fifth + NODE_ADDRESS), word(fifth + NODE_SIZE), 0),
            Effect::AddFreeNode => ended(Resource::Device, fifth, began),
            Effect::Register => made(Resource::Registered, first, second, 0),
            Effect::End(_) if first == 0 => {}
            Effect::End(resource) => {
                ended(resource, first, began);
                if resource == Resource::Context {
                    plain(What::ContextEnded, first, 0, 0);
                }
            }
            Effect::Map => plain(What::Map, first, second, fourth),
            Effect::Unmap => plain(What::Unmap, first, second, 0),
            Effect::Retain => plain(What::Retain, word(first), 0, 0),
            Effect::EndCapture if second != 0 && word(second) != 0 => made(Resource::Graph, word(second), 0, 0),
            Effect::RetainPrimary => {
                primary(second).into_iter().for_each(|context| context.store(word(first), Relaxed))
            }
            Effect::ReleasePrimary if is_primary_active(first) => {}
            Effect::ResetPrimary | Effect::ReleasePrimary => {
                primary(first).into_iter().for_each(|context| plain(What::ContextEnded, context.load(Relaxed), 0, 0));
            }
            Effect::EndCapture | Effect::Work => {}
        }
    }
}

/// # Safety
/// The address must be that of a pointer, a handle or a size.
unsafe fn word(address: u64) -> u64 {
    // SAFETY: the caller vouches for the address.
    unsafe { (address as *const u64).read_unaligned() }
}

fn made(resource: Resource, address: u64, size: u64, stream: u64) {
    static CURRENT: Real = Real::of_driver(c"cuCtxGetCurrent");
    let mut context = 0_u64;
    // SAFETY: the call only writes to `context`.
    unsafe { ask(&CURRENT, [&raw mut context as u64]) };
    let record = Record {
        what: What::Alloc as u8,
        resource: resource as u8,
        address,
        size,
        context,
        other: stream,
        ..Record::default()
    };
    if address != 0 {
        recorder::write(record, Stack::Whole);
    }
}

fn ended(resource: Resource, address: u64, began: u64) {
    let record =
        Record { what: What::Free as u8, resource: resource as u8, address, other: began, ..Record::default() };
    recorder::write(record, Stack::None);
}

fn is_primary_active(device: u64) -> bool {
    static STATE: Real = Real::of_driver(c"cuDevicePrimaryCtxGetState");
    let (mut flags, mut active) = (0_u32, 1_i32);
    // SAFETY: the call only writes to the two integers.
    unsafe { ask(&STATE, [device, &raw mut flags as u64, &raw mut active as u64]) };
    active != 0
}

impl Size {
    /// # Safety
    /// The arguments must be those of a call that has succeeded, and that has its size here.
    unsafe fn of(self, arguments: &Arguments) -> u64 {
        let second = arguments[1];
        // SAFETY: a pitch is a size. An array's description starts with its two or three extents, as sizes,
        // and goes on with its format and its channels, as two 32-bit numbers.
        unsafe {
            match self {
                Size::None => 0,
                Size::Second => second,
                Size::Pitched => word(second).saturating_mul(arguments[3]),
                Size::Array { has_depth } => {
                    let extents = if has_depth { 3 } else { 2 };
                    let elements =
                        (0..extents).map(|index| word(second + 8 * index).max(1)).fold(1, u64::saturating_mul);
                    let format_and_channels = word(second + 8 * extents);
                    elements.saturating_mul(channel_bytes(format_and_channels as u32) * (format_and_channels >> 32))
                }
            }
        }
    }
}

/// The size of one channel in a `CUarray_format`. The video and compressed formats count as one byte.
fn channel_bytes(format: u32) -> u64 {
    match format {
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0a | 0x20 => 4,
        _ => 1,
    }
}
