//! Allocating, freeing, writing and reading buffers on the real driver.

use super::Cuda;
use crate::model::{Advice, Attachment, Buffer, Flag, Kernel, Kind, Object, OpError, OpResult, Side};
use crate::platform::BLOCK;
use crate::units::{MIB, round_up};
use cudarc::driver::sys::{CUmem_advise, CUmemoryPool, CUstream};
use std::ffi::c_void;
use std::time::Duration;

/// Pageable memory is moved in pieces of this size, so that a large buffer needs no large twin.
const PIECE: i64 = 4 * MIB;
const CPU: i32 = -1;

fn pieces(size: i64) -> impl Iterator<Item = (u64, usize)> {
    (0..size).step_by(PIECE as usize).map(move |offset| (offset as u64, PIECE.min(size - offset) as usize))
}

impl Cuda {
    pub(super) fn alloc(
        &mut self,
        size: i64,
        kind: Kind,
        flags: &[Flag],
        stream: u64,
        pool: u64,
        of: u64,
    ) -> OpResult<u64> {
        self.permit(kind)?;
        let bits = Flag::bits(flags);
        let (mut address, length, stream) = (0_u64, size as usize, stream as CUstream);
        let out = &raw mut address;
        // SAFETY: `out` is writable and as wide as a pointer, the stream and the pool are live, and
        // registered pages stay mapped until they are unregistered.
        unsafe {
            match kind {
                Kind::Device => cu!(cuMemAlloc_v2(out, length))?,
                Kind::Managed => cu!(cuMemAllocManaged(out, length, bits.max(1)))?,
                Kind::Pinned => cu!(cuMemHostAlloc(out.cast::<*mut c_void>(), length, bits))?,
                Kind::Pooled if pool != 0 => cu!(cuMemAllocFromPoolAsync(out, length, pool as CUmemoryPool, stream))?,
                Kind::Pooled => self.pool(0).and_then(|_| cu!(cuMemAllocAsync(out, length, stream)))?,
                Kind::Registered if of != 0 => {
                    return cu!(cuMemHostRegister_v2(of as *mut c_void, length, bits)).map(|()| of);
                }
                Kind::Registered => {
                    let register = |pages| cu!(cuMemHostRegister_v2(pages as *mut c_void, length, bits));
                    return self.registered.add(self.context, length, register);
                }
                Kind::Vmm => return self.alloc_vmm(round_up(size, BLOCK)),
            }
        }
        Ok(address)
    }

    /// The handle is released at once, so that the memory goes with the mapping.
    fn alloc_vmm(&mut self, size: i64) -> OpResult<u64> {
        let handle = self.create(Object::Handle, size, 0, 0, false)?;
        let mapped = self
            .create(Object::Range, size, 0, 0, false)
            .and_then(|range| self.create(Object::Mapping, size, handle, range, false));
        self.destroy(Object::Handle, handle, size).and(mapped)
    }

    pub(super) fn free(&mut self, Buffer { address, size, kind, .. }: Buffer, stream: u64) -> OpResult<()> {
        // SAFETY: the driver checks the address of the plain calls itself. For pooled and VMM memory,
        // where a bad free is undefined, the checker has refused it.
        unsafe {
            match kind {
                Kind::Device | Kind::Managed => cu!(cuMemFree_v2(address)),
                Kind::Pinned => cu!(cuMemFreeHost(address as *mut c_void)),
                Kind::Pooled => cu!(cuMemFreeAsync(address, stream as CUstream)),
                Kind::Registered => {
                    cu!(cuMemHostUnregister(address as *mut c_void)).map(|()| self.registered.remove(address))
                }
                Kind::Vmm => {
                    self.destroy(Object::Mapping, address, round_up(size, BLOCK))?;
                    self.destroy(Object::Range, address, round_up(size, BLOCK))
                }
            }
        }
    }

    pub(super) fn unregister(&mut self, buffer: Buffer) -> OpResult<()> {
        self.sync(0)?;
        // SAFETY: the driver checks the address itself.
        unsafe { cu!(cuMemHostUnregister(buffer.address as *mut c_void)) }
    }

    pub(super) fn register_again(&mut self, buffer: Buffer) -> OpResult<()> {
        // SAFETY: the buffer's pages stay mapped until it is freed.
        unsafe { cu!(cuMemHostRegister_v2(buffer.address as *mut c_void, buffer.size as usize, 0_u32)) }
    }

    /// Waits for what came before, unless the default stream's own ordering is enough.
    fn settle(&self, buffer: Buffer) -> OpResult<()> {
        // An adapted allocator's streams may not block, and the host must not race the GPU.
        if self.pools.is_empty() && buffer.kind == Kind::Device { Ok(()) } else { self.sync(0) }
    }

    pub(super) fn fill(&mut self, buffer: Buffer, byte: u8, from: Side) -> OpResult<()> {
        if let Some(stream) = self.capturing {
            return self.enqueue(Kernel::Touch, 0, stream, Some((buffer, byte)), Duration::ZERO);
        }
        self.settle(buffer)?;
        let Buffer { address, size, kind, .. } = buffer;
        if from == Side::Host && (kind.on_host() || kind == Kind::Managed) {
            // SAFETY: the buffer is live, this long, and addressable from the host, and the GPU is idle.
            unsafe { std::ptr::write_bytes(address as *mut u8, byte, size as usize) };
            return Ok(());
        }
        if from == Side::Host {
            return self.copy(None, Some(buffer), size, byte);
        }
        if kind == Kind::Managed { self.touch_managed(buffer, byte) } else { self.memset(buffer, byte) }
    }

    /// A kernel's first touch puts managed memory on the device. Where a memset puts it is not documented.
    fn touch_managed(&mut self, buffer: Buffer, byte: u8) -> OpResult<()> {
        match self.launch(Kernel::Touch, 0, 0, Some((buffer, byte)), Duration::ZERO) {
            // A driver with no PTX compiler runs no kernel of ours.
            Err(OpError::Unsupported { .. }) => self.memset(buffer, byte)?,
            launched => return launched,
        }
        if self.can_prefetch() { self.prefetch(buffer, Side::Device) } else { Ok(()) }
    }

    fn memset(&mut self, buffer: Buffer, byte: u8) -> OpResult<()> {
        // SAFETY: the buffer is live and this long.
        unsafe { cu!(cuMemsetD8_v2(buffer.address, byte, buffer.size as usize)) }?;
        self.sync(0)
    }

    pub(super) fn copy(&mut self, from: Option<Buffer>, to: Option<Buffer>, size: i64, byte: u8) -> OpResult<()> {
        let Some(to) = to else { return from.map_or(Ok(()), |from| self.download(from, 0, size, byte).map(drop)) };
        self.settle(to)?;
        // SAFETY: both buffers are live and at least `size` long, and a piece fits `pageable`.
        unsafe {
            match from {
                Some(from) => cu!(cuMemcpy(to.address, from.address, size as usize))?,
                None if to.kind.on_host() => std::ptr::write_bytes(to.address as *mut u8, byte, size as usize),
                None => {
                    let pageable = vec![byte; size.min(PIECE) as usize];
                    for (offset, length) in pieces(size) {
                        cu!(cuMemcpyHtoD_v2(to.address + offset, pageable.as_ptr().cast::<c_void>(), length))?;
                    }
                }
            }
        }
        self.sync(0)
    }

    /// Copies part of a buffer to pageable memory, and says whether all of it is `byte`.
    pub(super) fn download(&mut self, buffer: Buffer, start: i64, size: i64, byte: u8) -> OpResult<bool> {
        self.settle(buffer)?;
        let expected = vec![byte; size.min(PIECE) as usize];
        let (mut pageable, mut intact) = (vec![!byte; expected.len()], true);
        for (offset, length) in pieces(size) {
            let source = buffer.address + start as u64 + offset;
            // SAFETY: the piece lies within the live buffer and fits `pageable`, and the GPU is idle.
            unsafe {
                if buffer.kind.on_host() {
                    std::ptr::copy_nonoverlapping(source as *const u8, pageable.as_mut_ptr(), length);
                } else {
                    cu!(cuMemcpyDtoH_v2(pageable.as_mut_ptr().cast::<c_void>(), source, length))?;
                }
            }
            intact &= pageable[..length] == expected[..length];
        }
        Ok(intact)
    }

    pub(super) fn prefetch(&mut self, buffer: Buffer, to: Side) -> OpResult<()> {
        let target = if to == Side::Device { self.device } else { CPU };
        // SAFETY: this is the signature from before CUDA 12.2, which every later driver still exports.
        unsafe { cu!(legacy cuMemPrefetchAsync(buffer.address, buffer.size as usize, target, 0 as CUstream)) }?;
        self.sync(0)
    }

    pub(super) fn advise(&mut self, buffer: Buffer, advice: Advice) -> OpResult<()> {
        let (advice, target) = match advice {
            Advice::ReadMostly => (CUmem_advise::CU_MEM_ADVISE_SET_READ_MOSTLY, self.device),
            Advice::PreferDevice => (CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, self.device),
            Advice::PreferHost => (CUmem_advise::CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CPU),
            Advice::AccessedByDevice => (CUmem_advise::CU_MEM_ADVISE_SET_ACCESSED_BY, self.device),
        };
        // SAFETY: as for `prefetch`.
        unsafe { cu!(legacy cuMemAdvise(buffer.address, buffer.size as usize, advice, target)) }
    }

    pub(super) fn attach(&mut self, buffer: Buffer, to: Attachment, stream: u64) -> OpResult<()> {
        let flags: u32 = match to {
            Attachment::Global => 1,
            Attachment::Host => 2,
            Attachment::Single => 4,
        };
        // SAFETY: the stream is live, and a length of 0 means the whole buffer.
        unsafe { cu!(cuStreamAttachMemAsync(stream as CUstream, buffer.address, 0_usize, flags)) }?;
        self.sync(stream)
    }
}
