//! NVML's lists of the processes on a card.
//!
//! nvml-wrapper calls the `_v3` functions. Drivers 535.43 to 535.86 fill their entries with 32 bytes each, where
//! all others write 24. The entries of `_v2` have never changed, so memback makes these calls itself.

use libloading::Library;
use nvml_wrapper::Device;
use std::ffi::c_void;
use std::sync::OnceLock;

const SUCCESS: u32 = 0;
const INSUFFICIENT_SIZE: u32 = 7;
const NOT_AVAILABLE: u64 = u64::MAX;
/// Room beyond the last count, for processes that start meanwhile. Most cards have fewer in all, so one call does.
const SPARE_ENTRIES: u32 = 32;

#[derive(Clone, Copy)]
pub enum List {
    Compute,
    Graphics,
    MpsClients,
}

/// `nvmlProcessInfo_v2_t`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct ProcessInfo {
    pid: u32,
    used: u64,
    gpu_instance: u32,
    compute_instance: u32,
}

type ListFunction = unsafe extern "C" fn(device: *mut c_void, count: *mut u32, entries: *mut ProcessInfo) -> u32;

impl List {
    fn function(self) -> Option<ListFunction> {
        static NVML: OnceLock<Option<Library>> = OnceLock::new();
        // SAFETY: whoever has a `Device` has loaded this library already, so no initialiser runs.
        let library = NVML.get_or_init(|| unsafe { Library::new("libnvidia-ml.so.1") }.ok()).as_ref()?;
        let stem = match self {
            List::Compute => "nvmlDeviceGetComputeRunningProcesses",
            List::Graphics => "nvmlDeviceGetGraphicsRunningProcesses",
            List::MpsClients => "nvmlDeviceGetMPSComputeRunningProcesses",
        };
        // SAFETY: this is the signature in nvml.h, and the library is never unloaded. Only a driver that has
        // dropped `_v2` gets `_v3`, and that is later than those with the wider entries.
        let find = |version| unsafe { library.get::<ListFunction>(format!("{stem}_{version}")) }.ok();
        find("v2").or_else(|| find("v3")).map(|symbol| *symbol)
    }

    /// Each process's id, and the bytes that it holds if NVML can tell.
    pub fn read(self, device: &Device) -> Option<Vec<(u32, Option<i64>)>> {
        let function = self.function()?;
        let (mut count, mut entries, mut status) = (0, Vec::new(), INSUFFICIENT_SIZE);
        while status == INSUFFICIENT_SIZE && (entries.is_empty() || count as usize > entries.len()) {
            count += SPARE_ENTRIES;
            entries = vec![ProcessInfo::default(); count as usize];
            // SAFETY: the handle is live, and there is room for `count` entries.
            status = unsafe { function(device.handle().cast(), &raw mut count, entries.as_mut_ptr()) };
        }
        if status != SUCCESS {
            return None;
        }
        entries.truncate(count as usize);
        let held = |entry: &ProcessInfo| (entry.used != NOT_AVAILABLE).then_some(entry.used as i64);
        Some(entries.iter().map(|entry| (entry.pid, held(entry))).collect())
    }
}
