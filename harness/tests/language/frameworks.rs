//! The frameworks' newer steps, RMM, and JAX's preallocation, on their doubles.

use super::*;
use rstest::rstest;

fn shipped(case: &str) -> String {
    repository(&format!("cases/{case}.yaml"))
}

#[rstest]
#[case("frameworks/upload-and-download", &["torch", "cupy", "jax-platform", "rmm"])]
#[case("frameworks/captured-writes", &["driver", "torch", "cupy"])]
#[case("frameworks/torch-private-pools", &["torch"])]
#[case("frameworks/rmm-pool-pinned-by-one-buffer", &["rmm-pool", "rmm-async"])]
#[case("threads/at-once", &["driver", "torch", "cupy", "rmm-pool"])]
#[case("device/free-of-null", &["driver"])]
fn a_shipped_case_passes_and_exports(#[case] case: &str, #[case] allocators: &[&str]) {
    let folder = with_libraries();
    let text = std::fs::read_to_string(shipped(case)).unwrap();
    let short: Vec<&str> = text.lines().filter(|line| !line.starts_with("timeout")).chain(["timeout: 8s"]).collect();
    folder.write("cases/a.yaml", short.join("\n"));
    let results = folder.results(&format!("--allocator {}", allocators.join(",")));
    assert!(results.len() >= allocators.len());
    for result in results {
        assert_gets(&result, "pass");
        assert_exports_alike(&folder, result["case"].as_str().unwrap(), &result);
    }
}

#[rstest]
#[case("rmm", "", "pass", Value::Null)]
#[case("rmm-pool", "", "leak, cached", (64 * MIB).into())]
#[case("rmm-pool", ", trim", "pass", 0.into())]
#[case("rmm-async", "", "leak, cached", Value::Null)]
#[case("rmm-async", ", trim", "pass", Value::Null)]
fn rmm_gives_memory_back_as_its_resource_does(
    #[case] allocator: &str,
    #[case] ending: &str,
    #[case] expected: &str,
    #[case] reserved: Value,
) {
    let steps = format!("alloc: {{name: a, size: 64 MiB}}, touch: a, expect: {{used: 64 MiB}}, free: a{ending}");
    let (folder, case) = (with_libraries(), format!("allocators: [{allocator}]\ntimeout: 10s\nsteps: [{steps}]"));
    let result = folder.result(&case, "");
    assert_gets(&result, expected);
    assert_eq!((&result["end"]["reserved"], &result["allocator_version"]), (&reserved, &"99.1.0".into()));
    assert_gets(&folder.result(&case, "--fault no-free"), "leak, not-released");
}

#[rstest]
#[case("rmm_cu12-25.10.0.dist-info", "needs rmm 25.12 or later, and this is 25.10")]
#[case("rmm_cu13-26.10.0.dist-info", "this rmm is for CUDA 13")]
fn an_rmm_that_cannot_run_is_a_skip(#[case] distribution: &str, #[case] reason: &str) {
    let folder = with_libraries();
    folder.write(&format!("python/{distribution}/METADATA"), "");
    folder.assert_listed_as_skipped("allocators: [rmm]\nsteps: [sync]", reason);
}

fn preallocating(settings: &str) -> String {
    format!("allocators: [jax]\nenv: {{XLA_PYTHON_CLIENT_PREALLOCATE: {settings}}}\nsteps: [sync]")
}

#[rstest]
#[case("true", "would preallocate 75%")]
#[case("'FALSE'", "would preallocate 75%")]
#[case("true, XLA_PYTHON_CLIENT_MEM_FRACTION: .6", "would preallocate 60%")]
fn jax_may_not_preallocate_more_than_half(#[case] settings: &str, #[case] reason: &str) {
    with_libraries().assert_listed_as_skipped(&preallocating(settings), reason);
}

#[test]
fn jax_looks_at_what_is_free_before_it_preallocates() {
    let folder = with_libraries();
    assert_gets(&folder.result(&preallocating("true, XLA_PYTHON_CLIENT_MEM_FRACTION: .4"), ""), "pass");
    // Its own context has taken some of the card.
    let refused = folder.result(&preallocating("true, XLA_PYTHON_CLIENT_MEM_FRACTION: .5"), "");
    assert_eq!(refused["reason"], "JAX would preallocate more than half of the card's free memory");
}

#[test]
fn a_worker_of_protocol_1_is_sent_none_of_the_newer_steps() {
    let folder = Folder::new();
    folder.write("worker.sh", r#"echo '{"protocol": 1, "simulated": true, "features": ["fft"]}'; cat >/dev/null"#);
    for step in ["launch: {kernel: fft, size: 8}", "upload: {name: a, size: 1}", "free: null"] {
        let result = folder.result(&format!("allocators: [mine]\nsteps: [{step}]"), "--worker 'mine=sh worker.sh'");
        assert!(result["reason"].as_str().unwrap().starts_with("mine lacks"), "{result}");
    }
}

#[test]
fn exported_threads_that_run_at_once_share_no_counter() {
    let program = Folder::new().run(&format!("export {} --allocator driver", shipped("threads/at-once"))).exits(0).out;
    let (_, rest) = program.split_once("static void thread_0").unwrap();
    let (thread, _) = rest.split_once("\n}\n").unwrap();
    assert!(thread.contains("cuMemAlloc") && !thread.contains("quiet"), "{thread}");
}
