//! Adds cuBLAS handles and cuFFT plans to the driver's objects. Each library is loaded only for a case that needs it.

use crate::model::{ErrorName, Object, Op, OpError, OpResult, Raw, Reply};
use crate::platform::Backend;
use libloading::Library;
use std::collections::BTreeMap;
use std::path::Path;

const CUBLAS_ALLOC_FAILED: u32 = 3;
const CUFFT_ALLOC_FAILED: u32 = 2;
const COMPLEX_TO_COMPLEX: i32 = 0x29;

pub struct WithHandles {
    driver: Box<dyn Backend>,
    libraries: BTreeMap<Object, &'static Library>,
}

/// Calls a function of the library for `$kind`, whose arguments have the given types.
macro_rules! call {
    ($this:expr, $kind:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let library = $this.libraries.get(&$kind).ok_or_else(|| OpError::broken("the library is not loaded"))?;
        let function = library.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($name));
        let function = function.map_err(|_| OpError::unsupported(concat!("the library has no ", stringify!($name))))?;
        outcome($kind, stringify!($name), function($($argument),*))
    }};
}

/// The libraries have codes of their own. Running out of memory gets the driver's, so that `fails` can name it.
fn outcome(kind: Object, call: &str, status: u32) -> OpResult<()> {
    const UNKNOWN: u32 = 999;
    let out_of_memory = if kind == Object::Cublas { CUBLAS_ALLOC_FAILED } else { CUFFT_ALLOC_FAILED };
    let code = if status == out_of_memory { ErrorName::OutOfMemory.code() } else { UNKNOWN };
    if status == 0 { Ok(()) } else { Err(OpError::Call { code, message: format!("{call} returned status {status}") }) }
}

impl WithHandles {
    pub fn beside(driver: Box<dyn Backend>) -> WithHandles {
        WithHandles { driver, libraries: BTreeMap::new() }
    }

    pub fn load(&mut self, kind: Object, path: &Path) -> OpResult<()> {
        // SAFETY: NVIDIA's libraries make no context when they load, and this one is never unloaded.
        let library = unsafe { Library::new(path) };
        let library = library.map_err(|error| OpError::unsupported(format!("{}: {error}", path.display())))?;
        self.libraries.insert(kind, Box::leak(Box::new(library)));
        Ok(())
    }
}

impl Backend for WithHandles {
    fn apply(&mut self, op: &Op) -> OpResult {
        self.driver.apply(op)
    }

    fn raw(&mut self, raw: &Raw) -> OpResult {
        let (mut handle, mut plan) = (0_u64, 0_i32);
        // SAFETY: the types are those of cublas_api.h and cufft.h, with pointers as u64. A handle is written to a
        // local, and the interpreter destroys each once.
        unsafe {
            match *raw {
                Raw::Create { kind: kind @ Object::Cublas, .. } => {
                    call!(self, kind, cublasCreate_v2(&raw mut handle => *mut u64)).map(|()| Reply::at(handle))
                }
                Raw::Create { kind: kind @ Object::Cufft, size, .. } => {
                    let points = size as i32;
                    call!(self, kind, cufftPlan1d(&raw mut plan => *mut i32, points => i32, COMPLEX_TO_COMPLEX => i32, 1 => i32))?;
                    Ok(Reply::at(plan as u64))
                }
                Raw::Destroy { kind: kind @ Object::Cublas, handle, .. } => {
                    call!(self, kind, cublasDestroy_v2(handle => u64)).map(|()| Reply::default())
                }
                Raw::Destroy { kind: kind @ Object::Cufft, handle, .. } => {
                    call!(self, kind, cufftDestroy(handle as i32 => i32)).map(|()| Reply::default())
                }
                _ => self.driver.raw(raw),
            }
        }
    }
}
