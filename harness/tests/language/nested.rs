//! Captures, callbacks and threads at once, and the driver's other newer steps.

use super::*;
use rstest::rstest;

const STREAM: &str = "setup: [create: {name: s, kind: stream}]\n";

fn capture(steps: &str) -> String {
    format!("capture: {{name: g, stream: s, steps: [{steps}]}}")
}

const POOLED: &str = "alloc: {name: p, size: 8 MiB, kind: pooled}";
const DEVICE: &str = "alloc: {name: a, size: 4 MiB}";
const LAUNCH: &str = "launch: {graph: g, stream: s}";

#[rstest]
#[case::writes_at_the_launch(format!("{DEVICE}, {}, touch: a, verify: a, {LAUNCH}, verify: a, destroy: g, free: a", capture("touch: a")), "pass")]
#[case::frees_its_own(format!("{}, {LAUNCH}, {LAUNCH}, expect: {{device: at least 8 MiB}}, destroy: g, trim", capture(&format!("{POOLED}, touch: p, free: p"))), "pass")]
#[case::leaves_a_buffer(format!("{}, {LAUNCH}, verify: p, destroy: g, trim", capture(&format!("{POOLED}, touch: p"))), "leak, never-freed")]
#[case::fails(format!("fails: {{{}, with: capture_unsupported}}, {POOLED}, free: p, sync", capture(&format!("{POOLED}, sync"))), "pass")]
#[case::does_not_fail(format!("fails: {{{}}}", capture(&format!("{POOLED}, free: p"))), "fail")]
#[case::in_a_callback("alloc: {name: a, size: 1}, callback: {stream: s, steps: [fails: {free: a, with: not_permitted}]}, free: a".into(), "pass")]
#[case::null("free: null, free: {name: ~, as: pinned}".into(), "pass")]
#[case::repin("alloc: {name: r, size: 4096, kind: registered, count: 2}, touch: r, repin: r, verify: r, free: r".into(), "pass")]
#[case::at_once(format!("threads: {{count: 4, at_once: true, steps: [repeat: {{times: 9, steps: [{DEVICE}, {POOLED}, touch: [a, p], verify: [a, p], free: [a, p]]}}]}}"), "pass")]
#[case::handles("create: {name: b, kind: cublas}, create: {name: f, kind: cufft, size: 65536}, expect: {device: 68 MiB}, destroy: [b, f]".into(), "pass")]
#[case::a_handle_left("create: {name: b, kind: cublas}".into(), "leak, never-freed")]
fn the_driver_and_its_exported_program_agree(#[case] steps: String, #[case] expected: &str) {
    let folder = with_libraries();
    let result = folder.result(&format!("{STREAM}timeout: 10s\nsteps: [{steps}]"), "");
    assert_gets(&result, expected);
    assert_exports_alike(&folder, "case.yaml", &result);
}

#[rstest]
fn an_exported_child_reads_the_same_however_many_processes_the_machine_has(
    #[values("driver", "torch")] allocator: &str,
    #[values("0", "1", "2")] others: &str,
) {
    let case = format!("{{allocators: [{allocator}], steps: [process: {{end: exit, steps: [sync]}}]}}");
    let with_no_pages = with_libraries().result(&case, "");
    let folder = with_libraries().with("STANDIN_PAGES", others);
    assert_exports_alike(folder.write("case.yaml", case), "case.yaml", &with_no_pages);
}

#[test]
fn a_graph_that_did_not_run_is_found_out() {
    let case = format!(
        "{STREAM}steps: [{DEVICE}, {}, touch: a, {LAUNCH}, verify: a, destroy: g, free: a]",
        capture("touch: a")
    );
    assert_gets(&Folder::standin().with("STANDIN_LACKS", "launches").result(&case, ""), "fail");
}

#[rstest]
fn threads_at_once_are_all_in_the_allocator_together(#[values("driver", "torch", "cupy", "rmm")] allocator: &str) {
    let case = format!(
        "allocators: [{allocator}]\nsteps: [threads: {{count: 5, at_once: true, steps: [alloc: {{name: a, size: 13 MiB}}, free: a]}}]"
    );
    let folder = with_libraries().with("STANDIN_MEET", "5");
    let result = folder.result(&case, "");
    assert_gets(&result, "pass");
    assert_exports_alike(&folder, "case.yaml", &result);
}

#[rstest]
#[case("", "pass")]
#[case("--fault no-free:every=7", "leak, growing")]
#[case("--fault beneath:size=512", "leak, growing")]
#[case("--fault overwrite:every=7", "fail")]
fn threads_at_once_are_judged_at_their_end(
    #[case] options: &str,
    #[case] expected: &str,
    #[values(false, true)] is_real: bool,
) {
    let steps = "repeat: {times: 5, steps: [alloc: {name: a, size: 1000}, touch: a, verify: a, free: a]}";
    let folder = if is_real { Folder::standin().with("STANDIN_LOG", "") } else { Folder::new() };
    let result = folder.result(&format!("steps: [threads: {{count: 4, at_once: true, steps: [{steps}]}}]"), options);
    assert_gets(&result, expected);
    assert_eq!(column(&result, "label"), ["after threads"]);
}

#[rstest]
#[case("callback: {steps: [fails: {alloc: {name: b, size: 1}, with: not_permitted}]}", "", "pass")]
#[case("free: null", "--fault no-free", "pass")]
#[case("alloc: {name: r, size: 1, kind: registered}, repin: r, free: r", "", "pass")]
#[case("alloc: {name: r, size: 1, kind: registered}, repin: r, free: r", "--fault late", "fail")]
#[case(
    "alloc: {name: r, size: 1, kind: registered}, repin: r, free: r",
    "--fault no-free:every=2",
    "leak, not-released"
)]
fn the_simulated_gpu_has_them_too(#[case] steps: &str, #[case] options: &str, #[case] expected: &str) {
    assert_gets(&Folder::new().result(&format!("steps: [{steps}]"), options), expected);
}

#[rstest]
#[case(capture("sync"), "put the `capture` under `fails`")]
#[case(capture("trim"), "this `trim` cannot be captured")]
#[case(capture("expect: {device: 0}"), "this `expect` cannot be captured")]
#[case(capture("alloc: {name: m, size: 1, kind: managed}"), "this `alloc` cannot be captured")]
#[case(capture(POOLED), "whose graph is never launched")]
#[case(format!("{}, touch: p", capture(POOLED)), "does not exist until its graph is launched")]
#[case(format!("{}, {LAUNCH}, {LAUNCH}", capture(POOLED)), "`auto_free: true`")]
#[case(format!("{}, {LAUNCH}, free: p, {LAUNCH}", capture(POOLED)), "a buffer that it uses has been freed")]
#[case(format!("{DEVICE}, {}, free: a, {DEVICE}, {LAUNCH}", capture("touch: a")), "a buffer that it uses has been freed")]
#[case(format!("{DEVICE}, {}, verify: a", capture("touch: a")), "has no pattern yet")]
#[case(format!("{DEVICE}, {}", capture("free: a")), "frees only what it allocates")]
#[case(format!("{POOLED}, {}", capture("touch: p")), "takes only device memory")]
#[case(format!("repeat: {{times: 2, steps: [{}]}}", capture(POOLED)), "still live from outside")]
#[case(format!("{DEVICE}, {}", capture("repeat: {times: 100001, steps: [touch: a]}")), "100,000 operations")]
#[case(format!("{DEVICE}, callback: {{steps: [free: a]}}"), "belongs under `fails`")]
#[case("callback: {steps: [fails: {sync: }]}".into(), "this `sync` cannot go in a callback")]
#[case(format!("threads: {{at_once: true, steps: [{DEVICE}]}}"), "free all that they allocate")]
#[case(format!("{DEVICE}, threads: {{at_once: true, steps: [touch: a]}}"), "only buffers of their own")]
#[case("threads: {at_once: true, steps: [alloc: {name: m, size: 1, kind: managed}, free: m]}".into(), "cannot run on threads at once")]
#[case("threads: {count: 65, at_once: true, steps: [sync]}".into(), "the limit is 64")]
#[case("free: ".into(), "`free` needs `name`")]
#[case("free: {name: null, as: vmm}".into(), "no other call is known")]
#[case(format!("{DEVICE}, repin: a"), "takes registered memory")]
#[case(format!("{POOLED}, download: p"), "takes device memory")]
#[case("launch: {kernel: local, size: 4}".into(), "only with `matmul` and `fft`")]
#[case("create: {name: f, kind: cufft, size: 4 GiB}".into(), "a number of points")]
fn what_would_mean_nothing_is_refused(#[case] steps: String, #[case] words: &str) {
    Folder::new().write("a.yaml", format!("{STREAM}steps: [{steps}]")).run("check a.yaml").exits(2).says(words);
}

#[rstest]
#[case("driver", "threads: {count: 6, at_once: true, steps: [alloc: {name: a, size: 10%}, free: a]}".into())]
#[case("driver", capture("repeat: {times: 6, steps: [alloc: {name: p, size: 10%, kind: pooled}, free: p]}"))]
#[case("driver", "threads: {at_once: true, steps: [repeat: {times: 6, steps: [alloc: {name: a, size: 10%}, free: a]}]}".into())]
#[case("driver", "create: {name: b, kind: cublas, count: 300}".into())]
#[case("driver", "create: {name: f, kind: cufft, size: 2_000_000_000}".into())]
#[case("torch", "launch: {kernel: matmul, size: 100_000}".into())]
#[case("torch", "launch: {kernel: fft, size: 99999999999999999999}".into())]
#[case("torch", "upload: {name: a, size: 1 TiB}".into())]
#[case("torch", "fails: {upload: {name: a, size: 1 TiB}}".into())]
fn the_safety_limits_cover_them(#[case] allocator: &str, #[case] steps: String) {
    let folder = with_libraries().with("STANDIN_LOG", "calls");
    let result = folder.result(&format!("allocators: [{allocator}]\n{STREAM}steps: [{steps}]"), "");
    assert_gets(&result, "skip");
    assert!(result["reason"].as_str().unwrap().contains("more than half"), "{result}");
    assert!(!folder.read("calls").contains("cuGraphLaunch"));
}

#[test]
fn a_refusal_before_the_launch_frees_nothing_that_does_not_exist() {
    // The stand-in's card is a little less free than it is large, so only the run finds the limit.
    let large = "alloc: {name: a, size: 16368 MiB}, free: a";
    let case = format!("{STREAM}steps: [{}, {large}, {LAUNCH}, free: p, destroy: g]", capture(POOLED));
    let result = Folder::standin().result(&case, "");
    assert_gets(&result, "skip");
    assert_eq!(result["attempts"], 1);
}

#[test]
fn a_missing_library_is_a_skip_that_is_known_beforehand() {
    let folder = Folder::standin().with("STANDIN_CUDA", "11080");
    folder.assert_listed_as_skipped("steps: [create: {name: b, kind: cublas}, destroy: b]", "no libcublas was found");
}

#[test]
fn shrink_takes_captures_apart() {
    let steps = format!(
        "sync, fails: {{{}}}, {}, {LAUNCH}, destroy: g",
        capture("sync"),
        capture(&format!("{POOLED}, touch: p"))
    );
    let folder = Folder::standin();
    folder
        .write("a.yaml", format!("{STREAM}steps: [{steps}]"))
        .run("shrink a.yaml -o b.yaml")
        .exits(0)
        .says("from 10 to 4 steps");
    assert_gets(&folder.results("b.yaml")[0], "leak, never-freed");
}

#[rstest]
#[case("driver", &["cuStreamBeginCapture", "cuLaunchHostFunc"])]
#[case("torch", &["cuStreamBeginCapture", "cuMemHostRegister"])]
#[case("rmm-pool", &["cuMemcpyHtoD"])]
fn the_fuzzer_has_them_and_raises_no_alarm(#[case] allocator: &str, #[case] calls: &[&str]) {
    let folder = with_libraries().with("STANDIN_LOG", "calls");
    folder.run(&format!("fuzz --allocator {allocator} --seed 2 --runs 120 --max-size 4MiB --skip managed")).exits(0);
    assert!(calls.iter().all(|call| folder.read("calls").contains(call)));
}
