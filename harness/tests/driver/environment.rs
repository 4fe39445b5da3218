//! What a worker takes from the environment in which memback was started.

use crate::support::*;
use rstest::rstest;

#[rstest]
#[case("cudarc", String::new())]
#[case("mine", format!("--worker mine={}", built("examples", "allocator").display()))]
fn a_toolkits_stub_on_the_library_path_is_passed_over(#[case] allocator: &str, #[case] options: String) {
    let folder = Folder::standin();
    folder.write("stubs/stub.c", "int cuInit(unsigned flags) { return 34; }\nint cuMemAlloc_v2(void) { return 34; }");
    Ran::of(folder.program("cc").args(["-shared", "-fPIC", "-o", "stubs/libcuda.so", "stubs/stub.c"])).exits(0);
    let path = format!("{}:{}", folder.path("stubs").display(), folder.path("lib").display());
    let case = format!("allocators: [{allocator}]\nsteps: [alloc: {{name: a, size: 4 MiB}}, free: a, sync, trim]");
    let result = folder.with("LD_LIBRARY_PATH", &path).result(&case, &options);
    assert_eq!(verdict(&result), "pass", "{result}");
}

#[rstest]
#[case("CUDA_DEVICE_MAX_CONNECTIONS", "32", "4")]
#[case("CUDA_MODULE_LOADING", "EAGER", "LAZY")]
fn a_setting_comes_from_the_case_alone(#[case] name: &str, #[case] inherited: &str, #[case] own: &str) {
    let folder = Folder::new().with(name, inherited);
    let worker = repository("harness/standin/four_operations.py");
    folder.write("worker.sh", format!("echo \"${{{name}-unset}}\" > seen; exec python3 {worker}"));
    for (env, seen) in [(String::new(), "unset"), (format!("env: {{{name}: '{own}'}}"), own)] {
        let result =
            folder.result(&format!("allocators: [mine]\nsteps: [sync]\n{env}"), "--worker 'mine=sh worker.sh'");
        assert_eq!(folder.read("seen").trim(), seen, "{result}");
    }
}
