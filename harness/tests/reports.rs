//! The reports that need graphs, kernels, libraries or a framework: each on the stand-in, and with its bug put back.

use crate::language::{assert_exports_alike, assert_gets, with_libraries};
use crate::support::*;
use rstest::rstest;

/// Only the further rounds are the shorter for this timeout.
fn with_report(name: &str) -> Folder {
    let (folder, text) = (with_libraries(), std::fs::read_to_string(repository(&format!("cases/reports/{name}.yaml"))));
    folder.write("cases/a.yaml", text.unwrap() + "timeout: 10s\n");
    folder
}

#[rstest]
#[case("pytorch-fft-plans", "torch", "no-trim", "leak")]
#[case("cupy-uploads-fill-the-pinned-pool", "cupy", "no-trim", "leak")]
#[case("torchtitan-record-stream", "torch", "no-free", "leak")]
#[case("warp-auto-free-on-launch", "driver", "no-free", "leak")]
#[case("vllm-graphs-of-many-kernels", "driver", "no-free", "leak")]
#[case("numba-malloc-in-kernels", "driver", "no-free", "leak")]
#[case("cublas-handle-for-each-request", "driver", "no-free", "leak")]
#[case("cufft-plan-for-each-length", "driver", "no-free", "leak")]
#[case("numba-pinned-again", "driver", "late", "fail")]
#[case("numba-pinned-again", "torch", "late", "fail")]
#[case("numba-pinned-again", "cupy", "late", "fail")]
fn a_report_passes_until_its_fault_is_planted(
    #[case] name: &str,
    #[case] allocator: &str,
    #[case] fault: &str,
    #[case] expected: &str,
) {
    let folder = with_report(name);
    for result in folder.results(&format!("--allocator {allocator}")) {
        assert_gets(&result, "pass");
        assert_exports_alike(&folder, result["case"].as_str().unwrap(), &result);
    }
    for result in folder.results(&format!("--allocator {allocator} --fault {fault}")) {
        assert_eq!(result["verdict"], expected, "{}", result["problems"]);
    }
}

#[rstest]
fn a_control_is_caught(#[values("llama-graph-for-each-token", "cumo-free-in-a-callback")] name: &str) {
    let folder = with_report(name);
    let result = &folder.results("")[0];
    assert_gets(result, "pass, never-freed");
    assert_exports_alike(&folder, "a", result);
}

#[rstest]
#[case("2.11.0", "known, growing")]
#[case("2.14.0", "leak, growing")]
fn a_failed_capture_that_keeps_its_pool_is_excused_only_where_it_is_known(
    #[case] version: &str,
    #[case] expected: &str,
) {
    let folder = with_report("pytorch-failed-capture").with("STANDIN_VERSION", version);
    let result = &folder.results("")[0];
    assert_gets(result, expected);
    assert_eq!(result["bytes"], 256 * MIB);
    assert_exports_alike(&folder, "a", result);
}

#[test]
fn a_jax_that_ignores_its_setting_fails_one_combination() {
    // The double never preallocates.
    let results = with_report("jax-preallocation").results("");
    assert_eq!(results.iter().map(verdict).collect::<Vec<_>>(), ["pass", "fail"]);
}

#[test]
fn ram_that_is_not_back_misses_its_expectation() {
    let case = repository("cases/reports/pytorch-ram-after-a-large-pinned-request.yaml");
    let text = std::fs::read_to_string(case).unwrap().replace("5s", "1ms");
    let result = Folder::new().result(&text, "--allocator driver --fault no-free");
    assert!(result["problems"].to_string().contains("expected system at most 512 MiB, actual 2 GiB"), "{result}");
}

#[test]
fn each_report_is_short() {
    for entry in std::fs::read_dir(repository("cases/reports")).unwrap().map(Result::unwrap) {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let is_a_case = entry.path().extension().is_some_and(|extension| extension == "yaml");
        assert!(!is_a_case || (text.lines().count() <= 25 && text.contains("\nsource: ")), "{entry:?}");
    }
}
