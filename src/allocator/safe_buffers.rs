//! The `cudarc` allocator: cudarc's safe buffers, which are freed by being dropped.

use super::{Allocator, Description, Request};
use crate::model::{Buffer, Kind, OpError, OpResult};
use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DriverError};
use std::collections::HashMap;
use std::sync::Arc;

/// The major and minor version that Cargo.toml asks for.
const VERSION: &str = "0.19";

#[derive(Default)]
pub struct SafeBuffers {
    contexts: HashMap<usize, Arc<CudaContext>>,
    current: usize,
    streams: HashMap<u64, Arc<CudaStream>>,
    buffers: HashMap<u64, Box<dyn Send>>,
}

impl From<DriverError> for OpError {
    fn from(error: DriverError) -> OpError {
        OpError::call("cudarc", error.0 as u32)
    }
}

impl SafeBuffers {
    fn context(&self) -> OpResult<&Arc<CudaContext>> {
        self.contexts.get(&self.current).ok_or_else(|| OpError::broken("no GPU is selected"))
    }
}

impl Allocator for SafeBuffers {
    fn describe(&self) -> Description {
        Description::new(VERSION, &[])
    }

    fn alloc(&mut self, Request { id, size, kind, stream }: Request) -> OpResult<u64> {
        let (context, size) = (self.context()?, size as usize);
        let stream = self.streams.get(&stream).cloned().unwrap_or_else(|| context.default_stream());
        // SAFETY: these calls are unsafe for leaving the memory unset, and nothing reads it through them.
        let (address, buffer): (u64, Box<dyn Send>) = unsafe {
            match kind {
                Kind::Pinned => {
                    let buffer = context.alloc_pinned_with_flags::<u8>(size, 0)?;
                    (buffer.as_ptr()? as u64, Box::new(buffer))
                }
                Kind::Managed => {
                    let buffer = context.alloc_unified::<u8>(size, true)?;
                    let address = buffer.device_ptr(&stream).0;
                    (address, Box::new(buffer))
                }
                _ => {
                    let buffer = stream.alloc::<u8>(size)?;
                    let address = buffer.device_ptr(&stream).0;
                    (address, Box::new(buffer))
                }
            }
        };
        self.buffers.insert(id, buffer);
        Ok(address)
    }

    fn free(&mut self, buffer: Buffer, _: u64) -> OpResult<()> {
        self.buffers.remove(&buffer.id);
        // A drop cannot fail, so cudarc keeps its error in the buffer's context.
        self.contexts.values().try_for_each(|context| context.check_err())?;
        // The drop has made that context current, and pinned memory may be from another GPU's.
        Ok(self.context()?.bind_to_thread()?)
    }

    fn select(&mut self, ordinal: usize) -> OpResult<()> {
        self.current = ordinal;
        if let std::collections::hash_map::Entry::Vacant(slot) = self.contexts.entry(ordinal) {
            slot.insert(CudaContext::new(ordinal)?);
        }
        Ok(())
    }

    fn create_stream(&mut self) -> OpResult<Option<u64>> {
        let stream = self.context()?.new_stream()?;
        let handle = stream.cu_stream() as u64;
        self.streams.insert(handle, stream);
        Ok(Some(handle))
    }

    fn destroy_stream(&mut self, stream: u64) -> OpResult<bool> {
        Ok(self.streams.remove(&stream).is_some())
    }
}
