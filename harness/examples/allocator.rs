//! An allocator of one's own, in Rust: a cache of freed buffers over the driver's calls.
//!
//!     cargo build --example allocator
//!     memback run --builtin --worker cache=target/debug/examples/allocator --allocator cache

use cudarc::driver::result::{free_sync, malloc_sync};
use memback::{Allocator, Buffer, Description, Kind, OpError, Request, Usage};

#[derive(Default)]
struct Cache {
    used: i64,
    kept: Vec<Buffer>,
}

impl Allocator for Cache {
    fn describe(&self) -> Description {
        Description::new("1.0", &[Kind::Device])
    }

    fn alloc(&mut self, request: Request) -> Result<u64, OpError> {
        let address = match self.kept.iter().position(|buffer| buffer.size == request.size) {
            Some(index) => self.kept.swap_remove(index).address,
            // SAFETY: memback has made a context current, and nothing here reads the memory.
            None => unsafe { malloc_sync(request.size as usize) }?,
        };
        self.used += request.size;
        Ok(address)
    }

    fn free(&mut self, buffer: Buffer, _stream: u64) -> Result<(), OpError> {
        self.used -= buffer.size;
        self.kept.push(buffer);
        Ok(())
    }

    fn trim(&mut self) -> Result<(), OpError> {
        // SAFETY: each address came from `malloc_sync`, and is freed once.
        Ok(self.kept.drain(..).try_for_each(|buffer| unsafe { free_sync(buffer.address) })?)
    }

    fn usage(&mut self) -> Option<Usage> {
        Some(Usage { used: self.used, reserved: self.used + self.kept.iter().map(|buffer| buffer.size).sum::<i64>() })
    }
}

fn main() -> std::process::ExitCode {
    memback::serve(Cache::default())
}
