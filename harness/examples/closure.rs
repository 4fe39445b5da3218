//! `memback::assert_no_leak` on a closure that loses 512 B each time, unless the program is given `fixed`.
//! In a test of your own, the body of `main` goes into a `#[test]` function.

use cudarc::driver::CudaContext;

fn main() {
    let fixed = std::env::args().nth(1).is_some_and(|word| word == "fixed");
    let stream = CudaContext::new(0).unwrap().default_stream();
    // The driver's functions have been found and used before memback looks.
    // SAFETY: nothing reads the memory.
    drop(unsafe { stream.alloc::<f32>(128) }.unwrap());
    memback::assert_no_leak(|| {
        // SAFETY: as above.
        let scores = unsafe { stream.alloc::<f32>(128) }.unwrap(); // LEAK
        if !fixed {
            scores.leak();
        }
    });
}
