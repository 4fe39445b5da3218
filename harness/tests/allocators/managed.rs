//! Managed memory through each allocator that has it.

use crate::support::*;
use rstest::rstest;

const THERE_AND_BACK: &str = "allocators: all
steps:
  - alloc: {name: a, size: 128 MiB, kind: managed}
  - touch: {name: a, from: host}
  - expect: {device: 0}
  - prefetch: {name: a, to: device}
  - expect: {device: at least 128 MiB}
  - prefetch: {name: a, to: host}
  - verify: a
  - free: a
  - sync
  - trim
";

/// The stand-in really writes all that is touched, so its rounds are slow.
const FEW_FURTHER_ROUNDS: &str = "timeout: 8s\n";

const SMALL: &str = "allocators: all\nsteps: [alloc: {name: a, size: 2 MiB, kind: managed}, free: a, sync, trim]";

/// The stand-in puts managed memory on the device for a kernel or a prefetch, and not for a memset.
pub fn assert_managed_memory_comes_back(folder: &Folder, allocator: &str) {
    let options = format!("--allocator {allocator}");
    let portable = std::fs::read_to_string(repository("cases/portable/managed.yaml")).unwrap() + FEW_FURTHER_ROUNDS;
    let touched = folder.result(&portable, &options);
    assert_eq!(verdict(&touched), "pass", "{touched}");
    assert_eq!(touched["readings"][1]["device"], 256 * MIB);
    assert_eq!(verdict(&folder.result(&format!("{THERE_AND_BACK}{FEW_FURTHER_ROUNDS}"), &options)), "pass");
    let broken = folder.result(SMALL, &format!("{options} --fault no-free"));
    assert_eq!(verdict(&broken), "leak, not-released");
}

#[rstest]
fn managed_memory_reaches_the_device_and_comes_back(
    #[values("runtime", "cudarc", "cupy", "cupy-async")] allocator: &str,
) {
    assert_managed_memory_comes_back(&Folder::standin().with_doubles(), allocator);
}

#[test]
fn with_no_ptx_compiler_a_touch_still_reaches_the_device() {
    assert_managed_memory_comes_back(&Folder::standin().with("STANDIN_LACKS", "ptx"), "driver");
}

#[test]
fn the_portable_case_notices_memory_that_stays_on_the_host() {
    // With neither kernels nor prefetches, a touch is a memset.
    let folder = Folder::standin().with("STANDIN_LACKS", "ptx,concurrent-managed");
    let run = format!("run {} --allocator driver --no-snapshots", repository("cases/portable/managed.yaml"));
    folder.run(&run).exits(1).says("expected device at least 256 MiB");
}
