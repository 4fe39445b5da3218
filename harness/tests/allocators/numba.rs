//! The real Numba with numba-cuda, on the stand-in. `.ci/run` installs them, and runs these tests.

use super::gpus::{assert_both_gpus_come_back, assert_keeps_to_its_gpu};
use super::managed::assert_managed_memory_comes_back;
use crate::support::*;

fn with_numba() -> Folder {
    let python = repository("target/tools/numba/bin/python");
    assert!(std::path::Path::new(&python).exists(), "there is no {python}: .ci/run installs it");
    Folder::standin().with("MEMBACK_PYTHON", &python).with("STANDIN_CUDA", "13000").with("STANDIN_GPUS", "2")
}

#[test]
#[ignore = "needs the Numba that .ci/run installs"]
fn managed_memory_reaches_the_device_and_comes_back() {
    assert_managed_memory_comes_back(&with_numba(), "numba");
}

#[test]
#[ignore = "needs the Numba that .ci/run installs"]
fn with_no_ptx_compiler_a_touch_still_reaches_the_device() {
    assert_managed_memory_comes_back(&with_numba().with("STANDIN_LACKS", "ptx"), "numba");
}

#[test]
#[ignore = "needs the Numba that .ci/run installs"]
fn each_gpu_is_used_as_the_case_says() {
    let folder = with_numba();
    assert_both_gpus_come_back(&folder, "numba");
    assert_keeps_to_its_gpu(&folder, "numba");
    let report = repository("cases/reports/f3-two-gpus.yaml");
    assert_eq!(verdict(&folder.results(&format!("{report} --allocator numba"))[0]), "pass");
}

#[test]
#[ignore = "needs the Numba that .ci/run installs"]
fn a_reset_leaves_the_other_gpus_arrays_alone() {
    let case = "allocators: [numba]
steps:
  - alloc: {name: a, size: 64 MiB}
  - touch: a
  - using: {gpu: 1, steps: [alloc: {name: b, size: 128 MiB, kind: managed}, touch: b, reset]}
  - trim
  - expect: {device: 64 MiB}
  - verify: a
  - free: a
  - trim";
    let folder = with_numba();
    let result = folder.result(case, "");
    assert_eq!(verdict(&result), "pass", "{result}");
    folder.run("export case.yaml -o case.py").exits(0);
    Ran::of(folder.program(repository("target/tools/numba/bin/python")).arg("case.py")).exits(0);
}

#[test]
#[ignore = "needs the Numba that .ci/run installs"]
fn snapshots_go_by_numba_cuda_too_and_older_ones_still_count() {
    let folder = with_numba();
    folder.write("cases/a.yaml", "allocators: [numba]\nsteps: [alloc: {name: a, size: 4 MiB}, free: a, trim]");
    folder.run("run --accept").exits(0);
    let machine = "snapshots/stand-in-gpu/570.1.2";
    let stored = format!("{machine}/numba-0.68.0.30/a.snap");
    assert!(folder.read(&stored).contains("0.68.0 with numba-cuda 0.30.4"), "{:?}", folder.files("snapshots"));

    let older = folder.read(&stored).replace(" with numba-cuda 0.30.4", "");
    std::fs::remove_file(folder.path(&stored)).unwrap();
    folder.write(&format!("{machine}/numba-0.68/a.snap"), &older).run("run --strict").exits(0).says("1 compared");
    folder.write(&format!("{machine}/numba-0.68/a.snap"), older.replace("|  4 MiB", "|  6 MiB")).run("run").exits(1);
}
