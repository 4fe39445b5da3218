//! Drivers and GPUs that lack something, or do it in another way.

use crate::support::*;
use rstest::rstest;

fn shipped(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("cases/{name}.yaml"))).unwrap()
}

fn managed(step: &str) -> String {
    format!("steps: [alloc: {{name: a, size: 2 MiB, kind: managed}}, {step}, free: a]")
}

fn on(allocator: &str) -> String {
    format!("allocators: [{allocator}]\nsteps: [alloc: {{name: a, size: 2 MiB}}, free: a, sync, trim]")
}

#[rstest]
#[case("concurrent-managed", shipped("managed/advice"), "no concurrent managed access")]
#[case("concurrent-managed", shipped("managed/prefetched-back"), "no concurrent managed access")]
#[case("concurrent-managed", managed("advise: {name: a, advice: prefer-device}"), "no concurrent managed access")]
#[case("concurrent-managed", managed("advise: {name: a, advice: accessed-by-device}"), "no concurrent managed access")]
#[case("register", shipped("registered/reset"), "no registered memory")]
#[case("ipc", shipped("process/ipc"), "cannot share a buffer")]
#[case("pools", "steps: [set: {threshold: 1 MiB}]".into(), "no pooled memory")]
#[case("pools", on("cupy-async"), "built on pooled memory")]
#[case("pools", on("torch-async"), "built on pooled memory")]
#[case("pools", shipped("reports/camelid-held-until-a-sync"), "the cache of `cudarc`")]
#[case("vmm", on("torch-expandable"), "built on vmm memory")]
fn what_a_gpu_lacks_is_known_when_listing(#[case] lacks: &str, #[case] case: String, #[case] reason: &str) {
    Folder::standin().with_doubles().with("STANDIN_LACKS", lacks).assert_listed_as_skipped(&case, reason);
}

#[rstest]
#[case("11020", "steps: [alloc: {name: a, size: 2 MiB, kind: pooled}, free: a, sync]", "CUDA 11.3")]
#[case("11030", "steps: [create: {name: g, kind: graph, size: 2 MiB}, destroy: g]", "CUDA 11.4")]
fn what_a_driver_lacks_is_known_when_listing(#[case] cuda: &str, #[case] case: &str, #[case] reason: &str) {
    Folder::standin().with("STANDIN_CUDA", cuda).assert_listed_as_skipped(case, reason);
}

#[rstest]
#[case("concurrent-managed", managed("advise: {name: a, advice: read-mostly}"))]
#[case("concurrent-managed", managed("advise: {name: a, advice: prefer-host}"))]
#[case("pools", on("cudarc"))]
fn what_works_without_a_feature_still_runs(#[case] lacks: &str, #[case] case: String) {
    assert_eq!(verdict(&Folder::standin().with("STANDIN_LACKS", lacks).result(&case, "")), "pass");
}

#[test]
fn processes_are_listed_rightly_by_a_driver_with_wider_entries() {
    let folder = Folder::standin().with("STANDIN_WIDE_V3", "1");
    // The child is forked before the driver is loaded, and each waits for the end of the input.
    let neighbours = "import ctypes, os, sys
os.fork()
ctypes.CDLL('libcuda.so.1').cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
open(f'ready/{os.getpid()}', 'w')
sys.stdin.read()";
    std::fs::create_dir(folder.path("ready")).unwrap();
    let mut command = folder.program("python3");
    let mut parent = command.args(["-c", neighbours]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    eventually("both neighbours have a context", || folder.files("ready").len() == 2);

    let mut report = folder.run("doctor").exits(0);
    for pid in folder.files("ready") {
        report = report.says(&format!("process {pid} holds 100 MiB"));
    }
    parent.wait().unwrap();
}
