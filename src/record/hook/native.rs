//! The calling thread's native frames, as addresses. memback turns them into lines.

use super::system::{LoadedObject, dl_iterate_phdr};
use std::ffi::{CStr, c_int, c_void};
use std::os::unix::ffi::OsStringExt;

const MOST_FRAMES: usize = 64;
const LOADED_SEGMENT: u32 = 1;
const GO_ON: c_int = 0;
const STOP: c_int = 5;

// The unwinder is linked in, so that a program never gets the system's libgcc_s in place of its own.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn _Unwind_Backtrace(each: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// Innermost first.
pub fn return_addresses() -> Vec<usize> {
    unsafe extern "C" fn each(frame: *mut c_void, addresses: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives the frame, and hands back the vector that it was given.
        let (address, addresses) = unsafe { (_Unwind_GetIP(frame), &mut *addresses.cast::<Vec<usize>>()) };
        addresses.push(address);
        if addresses.len() < MOST_FRAMES { GO_ON } else { STOP }
    }
    let mut addresses = Vec::with_capacity(MOST_FRAMES);
    // SAFETY: the vector outlives the call.
    unsafe { _Unwind_Backtrace(each, (&raw mut addresses).cast()) };
    addresses
}

/// The program or library that an address lies in.
#[derive(PartialEq)]
struct Object {
    base: usize,
    path: Vec<u8>,
}

/// `dladdr` would wait for the lock that a thread holds while it loads a library, and this does not.
fn object_at(address: usize) -> Option<Object> {
    unsafe extern "C" fn each(object: &LoadedObject, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that stays loaded during the call, and hands back the pair.
        let ((address, found), segments, name) = unsafe {
            let segments = std::slice::from_raw_parts(object.segments, object.segment_count.into());
            (&mut *search.cast::<(usize, Option<Object>)>(), segments, CStr::from_ptr(object.name))
        };
        let offset = address.wrapping_sub(object.base) as u64;
        if segments
            .iter()
            .any(|segment| segment.kind == LOADED_SEGMENT && offset.wrapping_sub(segment.address) < segment.size)
        {
            *found = Some(Object { base: object.base, path: name.to_bytes().into() });
        }
        found.is_some().into()
    }
    let mut search: (usize, Option<Object>) = (address, None);
    // SAFETY: the pair outlives the call.
    unsafe { dl_iterate_phdr(each, (&raw mut search).cast()) };
    search.1
}

/// The text of a stack, without this library's own frames. It ends where the object that holds the
/// address `interpreter` begins, because Python's own frames say more from there on.
pub fn text(addresses: &[usize], interpreter: Option<usize>) -> Vec<u8> {
    let this_library = object_at(text as *const () as usize);
    let interpreter = interpreter.and_then(object_at);
    let mut text = Vec::new();
    for address in addresses {
        let object = object_at(*address);
        if object.is_some() && object == interpreter {
            break;
        }
        if object != this_library
            && let Some(Object { base, path }) = object
        {
            // A return address is one past the call.
            text.extend(format!("n\t{}\t", address.wrapping_sub(base + 1)).bytes());
            text.extend(absolute(path));
            text.push(0);
        }
    }
    text
}

fn absolute(path: Vec<u8>) -> Vec<u8> {
    // The loader gives the program itself no name.
    let name = if path.is_empty() { "/proc/self/exe".into() } else { std::ffi::OsString::from_vec(path.clone()) };
    std::fs::canonicalize(name).map_or(path, |path| path.into_os_string().into_vec())
}
