//! The stock kernels, embedded as PTX. Each takes an address, a size and a value.

use super::Cuda;
use crate::model::{Buffer, Kernel, OpError, OpResult};
use cudarc::driver::sys::{CUfunction, CUmodule, CUstream};
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::time::Duration;

pub const STOCK_PTX: &str = include_str!("stock.ptx");
pub const HEAP_PTX: &str = include_str!("heap.ptx");
const JIT_COMPILER_NOT_FOUND: u32 = 221;

fn c_string(text: &str) -> OpResult<CString> {
    CString::new(text).map_err(|error| OpError::broken(error.to_string()))
}

impl Cuda {
    pub(super) fn load_module(&mut self, ptx: &str) -> OpResult<u64> {
        let (mut module, ptx): (CUmodule, _) = (null_mut(), c_string(ptx)?);
        // SAFETY: the text ends in a zero byte, and the call only writes to `module`.
        match unsafe { cu!(cuModuleLoadData(&raw mut module, ptx.as_ptr().cast::<c_void>())) } {
            Err(OpError::Call { code: JIT_COMPILER_NOT_FOUND, .. }) => {
                Err(OpError::unsupported("this driver has no PTX compiler"))
            }
            loaded => loaded.map(|()| module as u64),
        }
    }

    /// The module that has a kernel in the current context. It is loaded on first use, and kept.
    pub(super) fn module_for(&mut self, kernel: Kernel) -> OpResult<u64> {
        let key = (self.context, kernel == Kernel::Heap);
        if let Some(module) = self.modules.get(&key) {
            return Ok(*module);
        }
        let module = self.load_module(if kernel == Kernel::Heap { HEAP_PTX } else { STOCK_PTX })?;
        Ok(*self.modules.entry(key).or_insert(module))
    }

    /// Launches a kernel, and waits for it unless it is `spin`.
    pub(super) fn launch(
        &mut self,
        kernel: Kernel,
        module: u64,
        stream: u64,
        target: Option<(Buffer, u8)>,
        time: Duration,
    ) -> OpResult<()> {
        if target.is_some() {
            // The buffer may have been allocated on another stream.
            self.sync(0)?;
        }
        self.enqueue(kernel, module, stream, target, time)?;
        if kernel == Kernel::Spin { Ok(()) } else { self.sync(stream) }
    }

    /// Launches a kernel, and waits for nothing.
    pub(super) fn enqueue(
        &mut self,
        kernel: Kernel,
        module: u64,
        stream: u64,
        target: Option<(Buffer, u8)>,
        time: Duration,
    ) -> OpResult<()> {
        let module = if module != 0 && kernel != Kernel::Heap { module } else { self.module_for(kernel)? };
        let (values, grid) = match target {
            Some((buffer, byte)) => ([buffer.address, buffer.size as u64, byte.into()], (1024, 256)),
            None => ([0, 0, time.as_nanos() as u64], (1, 1)),
        };
        start(module, &kernel.to_string(), stream, values, grid)
    }
}

/// Starts one of memback's own kernels, on so many blocks of so many threads.
pub(super) fn start(
    module: u64,
    name: &str,
    stream: u64,
    mut values: [u64; 3],
    (blocks, threads): (u32, u32),
) -> OpResult<()> {
    let mut arguments = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
    let (mut function, name): (CUfunction, _) = (null_mut(), c_string(name)?);
    let (arguments, extra) = (arguments.as_mut_ptr(), null_mut::<*mut c_void>());
    // SAFETY: the module and the stream are live, every kernel takes these three 64-bit arguments,
    // and one that is given a buffer stays within it.
    unsafe {
        cu!(cuModuleGetFunction(&raw mut function, module as CUmodule, name.as_ptr()))?;
        cu!(cuLaunchKernel(
            function,
            blocks,
            1_u32,
            1_u32,
            threads,
            1_u32,
            1_u32,
            0_u32,
            stream as CUstream,
            arguments,
            extra
        ))
    }
}
