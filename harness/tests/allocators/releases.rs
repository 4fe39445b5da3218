//! Libraries that are too old, too new for the driver, or built for another vendor.

use crate::support::*;
use rstest::rstest;

const TORCH: &str = "torch/version.py";

fn case(allocator: &str, kind: &str) -> String {
    format!("allocators: [{allocator}]\nsteps: [alloc: {{name: a, size: 4 MiB, kind: {kind}}}, free: a, sync, trim]")
}

#[rstest]
#[case("torch", "pinned", TORCH, "__version__ = '2.4.1+cu121'\ncuda = '12.1'", "cannot empty its cache of pinned")]
#[case("torch", "device", TORCH, "__version__ = '1.13.1'\ncuda = '11.7'", "needs torch 2.0")]
#[case("torch-expandable", "device", TORCH, "__version__ = '2.0.1'\ncuda = '11.8'", "needs torch 2.1")]
#[case("torch", "device", TORCH, "__version__ = '2.9.1+cpu'\ncuda: Optional[str] = None", "has no CUDA")]
#[case("torch", "device", TORCH, "__version__ = '2.11.0'\ncuda: Optional[str] = '13.0'", "torch is for CUDA 13")]
#[case("jax", "device", "jax/version.py", "_version = \"0.4.23\"", "needs jax 0.4.24")]
#[case("cupy", "device", "cupy_cuda13x-14.2.0.dist-info/METADATA", "", "cupy is for CUDA 13")]
#[case("cupy", "device", "cupy_rocm_7_0-14.2.0.dist-info/METADATA", "", "has no CUDA")]
fn what_a_release_lacks_is_known_when_listing(
    #[case] allocator: &str,
    #[case] kind: &str,
    #[case] file: &str,
    #[case] content: &str,
    #[case] reason: &str,
) {
    let folder = Folder::standin().with_doubles();
    folder.write(&format!("python/{file}"), content);
    folder.assert_listed_as_skipped(&case(allocator, kind), reason);
}

#[rstest]
#[case("xla_rocm7", "has no CUDA")]
#[case("xla_cuda13", "jax is for CUDA 13, and the driver is for CUDA 12.8")]
fn jax_needs_a_plugin_that_suits_the_driver(#[case] plugin: &str, #[case] reason: &str) {
    let folder = Folder::standin().with_doubles();
    let plugins = folder.path("python/jax_plugins");
    std::fs::rename(plugins.join("xla_cuda12"), plugins.join(plugin)).unwrap();
    folder.assert_listed_as_skipped(&case("jax", "device"), reason);
}

#[rstest]
#[case("2.4.1", "device")]
#[case("2.5.0a0+git1234", "pinned")]
#[case("2.11.0+cu128", "pinned")]
fn what_a_release_has_is_not_skipped(#[case] version: &str, #[case] kind: &str) {
    let folder = Folder::standin().with_doubles();
    folder.write(&format!("python/{TORCH}"), format!("__version__ = '{version}'\ncuda = '12.1'"));
    assert_eq!(verdict(&folder.result(&case("torch", kind), "")), "pass");
}

#[test]
fn a_pinned_cache_that_cannot_be_emptied_is_no_leak_whatever_the_files_say() {
    let folder = Folder::standin().with_doubles().with("STANDIN_VERSION", "2.4.1");
    assert_eq!(verdict(&folder.result(&case("torch", "pinned"), "")), "skip");
}

#[test]
fn listing_imports_no_framework() {
    let folder = Folder::standin().with_doubles();
    for package in ["torch", "cupy", "jax", "jax_plugins/xla_cuda12"] {
        folder.write(&format!("python/{package}/__init__.py"), "open('imported', 'w')");
    }
    folder.write("cases/a.yaml", case("torch, cupy, jax", "device"));
    assert_eq!(folder.listed(&[]), ["a::cupy", "a::jax", "a::torch"]);
    assert!(folder.listed(&["--ignored"]).is_empty() && !folder.path("imported").exists());
}

#[rstest]
#[case("12080", "12.8")]
#[case("13000", "13.0")]
fn the_runtime_is_the_newest_that_the_driver_can_run(#[case] driver: &str, #[case] chosen: &str) {
    let folder = Folder::standin().with_cudart(12080).with_cudart(13000).with("STANDIN_CUDA", driver);
    let result = folder.result(&case("runtime", "device"), "");
    assert_eq!((verdict(&result), &result["allocator_version"]), ("pass".into(), &chosen.into()));
}

#[test]
fn a_runtime_that_is_too_new_for_the_driver_is_known_when_listing() {
    let folder = Folder::standin().with_cudart(13000).with("STANDIN_CUDA", "11080");
    folder.assert_listed_as_skipped(&case("runtime", "device"), "libcudart is for CUDA 13");
    let named = folder.path("lib/libcudart.so.13").display().to_string();
    let folder = folder.with("STANDIN_CUDA", "12080").with("MEMBACK_CUDART", &named);
    folder.assert_listed_as_skipped(&case("runtime", "device"), "libcudart is for CUDA 13");
}
