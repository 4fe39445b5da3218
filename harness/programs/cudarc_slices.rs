//! Hands buffers to foreign code as raw pointers, and takes back only the input.
//! `CudaSlice::leak` is the subject of chelsea0x3b/cudarc#372.

use cudarc::driver::{CudaContext, CudaStream, DriverError};
use std::sync::Arc;
use std::time::Duration;

const LENGTH: usize = 1 << 18;

fn serve(stream: &Arc<CudaStream>, fixed: bool) -> Result<(), DriverError> {
    let input = stream.alloc_zeros::<f32>(LENGTH)?;
    let mut output = stream.alloc_zeros::<f32>(LENGTH)?; // LEAK
    stream.memcpy_dtod(&input, &mut output)?;
    stream.synchronize()?;
    if !fixed {
        output.leak();
    }
    Ok(())
}

fn main() -> Result<(), DriverError> {
    let fixed = std::env::args().nth(1).is_some_and(|word| word == "fixed");
    let stream = CudaContext::new(0)?.default_stream();
    for _ in 0..40 {
        serve(&stream, fixed)?;
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
