//! The `runtime` allocator: libcudart 12 or 13, loaded when it is needed.

use super::{Allocator, Description, Request};
use crate::model::{Buffer, Kind, OpError, OpResult};
use crate::platform::RegisteredPages;
use libloading::Library;
use std::path::Path;

const INSUFFICIENT_DRIVER: u32 = 35;
const ATTACH_GLOBAL: u32 = 1;

/// Calls a runtime function whose arguments have the given types.
macro_rules! cudart {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        match $library.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name)).map(|call| call($($argument),*)) {
            Ok(0) => Ok(()),
            Ok(INSUFFICIENT_DRIVER) => Err(OpError::unsupported("this libcudart needs a newer driver")),
            Ok(code) => Err(OpError::call(stringify!($name), code)),
            Err(_) => Err(OpError::unsupported(concat!("this libcudart has no ", stringify!($name)))),
        }
    };
}

pub struct Runtime {
    library: Library,
    version: i32,
    /// The ordinal of the current GPU, which also stands for its one context.
    gpu: u64,
    registered: RegisteredPages,
}

impl Runtime {
    pub fn load(path: &Path) -> OpResult<Runtime> {
        let mut version = 0;
        // SAFETY: libcudart's initialisers make no context, and the call only writes to `version`.
        unsafe {
            let library =
                Library::new(path).map_err(|error| OpError::unsupported(format!("{}: {error}", path.display())))?;
            cudart!(library, cudaRuntimeGetVersion(&raw mut version => *mut i32))?;
            Ok(Runtime { library, version, gpu: 0, registered: RegisteredPages::default() })
        }
    }

    pub fn loads(path: &Path) -> bool {
        // SAFETY: libcudart's initialisers make no context. It stays loaded, so no finaliser runs.
        unsafe { Library::new(path) }.map(std::mem::forget).is_ok()
    }
}

impl Allocator for Runtime {
    fn describe(&self) -> Description {
        Description::new(&format!("{}.{}", self.version / 1000, self.version % 1000 / 10), &[])
    }

    fn alloc(&mut self, Request { size, kind, stream, .. }: Request) -> OpResult<u64> {
        let (mut address, size) = (0_u64, size as usize);
        let out = &raw mut address;
        // SAFETY: the types are those of cuda_runtime_api.h in 12 and 13, with pointers as u64. `out` is
        // writable, and registered pages stay mapped until they are unregistered.
        unsafe {
            match kind {
                Kind::Device => cudart!(self.library, cudaMalloc(out => *mut u64, size => usize))?,
                Kind::Managed => {
                    cudart!(self.library, cudaMallocManaged(out => *mut u64, size => usize, ATTACH_GLOBAL => u32))?
                }
                Kind::Pinned => cudart!(self.library, cudaMallocHost(out => *mut u64, size => usize))?,
                Kind::Pooled => cudart!(self.library, cudaMallocAsync(out => *mut u64, size => usize, stream => u64))?,
                Kind::Registered => {
                    let register =
                        |pages| cudart!(self.library, cudaHostRegister(pages => u64, size => usize, 0 => u32));
                    return self.registered.add(self.gpu, size, register);
                }
                Kind::Vmm => return Err(OpError::unsupported("the runtime has no VMM calls")),
            }
        }
        Ok(address)
    }

    fn free(&mut self, Buffer { address, kind, .. }: Buffer, stream: u64) -> OpResult<()> {
        // SAFETY: as in `alloc`. The runtime checks the address itself.
        unsafe {
            match kind {
                Kind::Pinned => cudart!(self.library, cudaFreeHost(address => u64)),
                Kind::Pooled => cudart!(self.library, cudaFreeAsync(address => u64, stream => u64)),
                Kind::Registered => {
                    cudart!(self.library, cudaHostUnregister(address => u64)).map(|()| self.registered.remove(address))
                }
                _ => cudart!(self.library, cudaFree(address => u64)),
            }
        }
    }

    fn select(&mut self, ordinal: usize) -> OpResult<()> {
        self.gpu = ordinal as u64;
        // SAFETY: takes an integer only.
        unsafe { cudart!(self.library, cudaSetDevice(ordinal as i32 => i32)) }
    }

    fn reset(&mut self) -> OpResult<()> {
        // SAFETY: the interpreter uses nothing of the old context afterwards.
        unsafe { cudart!(self.library, cudaDeviceReset()) }?;
        self.registered.end_context(self.gpu);
        Ok(())
    }

    fn create_stream(&mut self) -> OpResult<Option<u64>> {
        let mut stream = 0_u64;
        // SAFETY: the call only writes to `stream`.
        unsafe { cudart!(self.library, cudaStreamCreate(&raw mut stream => *mut u64)) }.map(|()| Some(stream))
    }

    fn destroy_stream(&mut self, stream: u64) -> OpResult<bool> {
        // SAFETY: the interpreter destroys a stream once, and only one that `create_stream` made.
        unsafe { cudart!(self.library, cudaStreamDestroy(stream => u64)) }.map(|()| true)
    }
}
