//! Each allocator on a machine with two GPUs.

use crate::support::*;
use rstest::rstest;

const ONE_BUFFER: &str = "allocators: all
steps: [alloc: {name: a, size: 64 MiB}, touch: a, expect: {device: 64 MiB}, free: a, sync, trim]";

/// The pinned buffer is freed from the GPU on which it was not made.
const ON_BOTH: &str = "allocators: all
steps:
  - alloc: {name: a, size: 64 MiB}
  - alloc: {name: staging, size: 4 MiB, kind: pinned}
  - touch: a
  - using:
      gpu: 1
      steps:
        - threads: {steps: [alloc: {name: b, size: 128 MiB}, touch: b]}
        - expect: {device: 192 MiB}
        - verify: b
        - free: [staging, b]
        - sync
        - trim
        - expect: {device: 64 MiB}
  - verify: a
  - free: a
  - sync
  - trim
";

pub fn assert_both_gpus_come_back(folder: &Folder, allocator: &str) {
    let options = format!("--allocator {allocator}");
    let result = folder.result(ON_BOTH, &options);
    assert_eq!(verdict(&result), "pass", "{result}");
    let on_the_second = "allocators: all\nsteps: [using: {gpu: 1, steps: [alloc: {name: b, size: 128 MiB}]}]";
    let leaked = folder.result(on_the_second, &options);
    assert_eq!((verdict(&leaked), &leaked["end"]["device"]), ("leak, never-freed".into(), &(128 * MIB).into()));
}

pub fn assert_keeps_to_its_gpu(folder: &Folder, allocator: &str) {
    for (locked, other) in [(0, 1), (1, 0)] {
        folder.write("calls", "");
        let result = folder.result(ONE_BUFFER, &format!("--allocator {allocator} --device cuda:{locked}"));
        assert_eq!(verdict(&result), "pass", "{result}");
        let has_a_context = |gpu| folder.read("calls").contains(&format!("Retain {gpu}"));
        assert!(has_a_context(locked) && !has_a_context(other), "on GPU {locked}");
    }
}

fn two_gpus() -> Folder {
    Folder::standin().with_doubles().with("STANDIN_GPUS", "2")
}

#[rstest]
fn memory_on_both_gpus_comes_back(#[values("runtime", "cudarc", "torch", "cupy", "cupy-async")] allocator: &str) {
    assert_both_gpus_come_back(&two_gpus(), allocator);
}

#[rstest]
fn no_context_is_made_on_a_gpu_that_is_not_locked(
    #[values("runtime", "cudarc", "torch", "cupy", "cupy-async", "jax-platform")] allocator: &str,
) {
    assert_keeps_to_its_gpu(&two_gpus(), allocator);
}

#[test]
fn cupys_async_pool_is_not_made_if_other_gpus_cannot_be_hidden() {
    let folder = two_gpus();
    folder.write("python/sitecustomize.py", "import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)\n");
    let result = folder.result(ONE_BUFFER, "--allocator cupy-async --device cuda:0");
    assert!(verdict(&result) == "skip" && result.to_string().contains("GPUs that are not locked"), "{result}");
    assert!(!folder.read("calls").contains("Retain 1"));
}
