//! The worker protocol, the two example workers, and a Python library that misbehaves.

mod addresses;
mod gpus;
mod managed;
mod numba;
mod releases;

use crate::support::*;
use rstest::rstest;

fn for_allocator(name: &str, size: &str, ending: &str) -> String {
    format!(
        "allocators: [{name}]\nsteps: [alloc: {{name: a, size: {size}}}, touch: a, expect: {{used: {size}}}, free: a{ending}]"
    )
}

fn with_library() -> Folder {
    Folder::standin().with("PYTHONPATH", &repository("harness/standin/python")).with("MEMBACK_PYTHON", "python3")
}

#[rstest]
#[case::python("mine", format!("--worker 'mine=python3 {}'", repository("harness/examples/worker.py")), 2)]
#[case::rust("mine", format!("--worker mine={}", built("examples", "allocator").display()), 2)]
#[case::embedded("torch", String::new(), 2)]
#[case::cudarc("cudarc", String::new(), 32)]
fn an_allocator_is_held_to_the_drivers_word(#[case] name: &str, #[case] options: String, #[case] reserved: i64) {
    let folder = with_library().with("PYTORCH_NO_CUDA_MEMORY_CACHING", "1");
    let (trimmed, untrimmed) = (for_allocator(name, "2 MiB", ", sync, trim"), for_allocator(name, "2 MiB", ""));
    assert_eq!(verdict(&folder.result(&trimmed, &options)), "pass");
    let cached = folder.result(&untrimmed, &options);
    assert_eq!(verdict(&cached), "leak, cached");
    assert_eq!([&cached["end"]["used"], &cached["end"]["reserved"]], [0, reserved * MIB]);
    assert_eq!(verdict(&folder.result(&trimmed, &format!("{options} --fault no-free"))), "leak, not-released");
}

#[rstest]
#[case(format!("python3 {}", repository("harness/examples/worker.py")), "3 pass")]
#[case(built("examples", "allocator").display().to_string(), "4 pass")]
fn the_example_workers_pass_the_portable_cases(#[case] command: String, #[case] passes: &str) {
    let run = format!("run {} --worker 'cache={command}' --allocator cache", repository("cases/portable"));
    Folder::standin().run(&run).exits(0).says("pass  portable/churn::cache").says(passes);
}

#[rstest]
#[case("raise", "ValueError: a bug in the library")]
#[case("segfault", "SIGSEGV")]
#[case("hang", "timed out after 8s")]
fn a_library_that_breaks_fails_one_case_with_its_traceback(#[case] mischief: &str, #[case] words: &str) {
    let folder = with_library().with("STANDIN_MISCHIEF", mischief);
    folder.write("cases/bad.yaml", for_allocator("torch", "13 MiB", ", trim") + "\nshould: fail\ntimeout: 8s");
    folder.write("cases/good.yaml", for_allocator("torch", "14 MiB", ", trim"));
    folder.run("run").exits(1).says(words).says("in misbehave").says("1 pass, 1 fail");
}

#[test]
fn a_missing_library_is_a_skip_unless_it_was_asked_for() {
    let folder = with_library().with("MEMBACK_PYTHON", "/no/python");
    folder.write("cases/a.yaml", CLEAN.to_owned() + "allocators: [driver, cupy]");
    folder.run("run").exits(0).says("1 pass, 1 skip").says("cannot run /no/python");
    folder.run("run --allocator cupy").exits(2).says("was asked for");
    folder
        .write("cases/a.yaml", "allocators: [torch]\nsteps: [reset]")
        .run("run --python python3 --allocator torch")
        .exits(2)
        .says("lacks `reset`");
}

#[test]
fn snapshots_are_kept_for_each_version_of_a_library() {
    let folder = with_library();
    folder.write("cases/a.yaml", for_allocator("torch", "4 MiB", ", trim")).run("run --accept").exits(0);
    let folder = folder.with("STANDIN_VERSION", "9.10.2");
    folder.run("run").exits(0).says("1 compared");
    let files = folder.files("snapshots");
    assert!(files[0].ends_with("/torch-9.1/a.snap") && files[1].ends_with("/torch-9.10/a.snap.new"), "{files:?}");
}

#[test]
fn an_exported_python_program_prints_the_same_readings() {
    let folder = with_library();
    for case in ["portable/churn", "portable/threads", "reports/pytorch-retry-after-out-of-memory"] {
        let result = &folder.results(&format!("{} --allocator torch", repository(&format!("cases/{case}.yaml"))))[0];
        folder.run(&format!("export {case} --allocator torch -o case.py")).exits(0);
        let ran = Ran::of(folder.program("python3").arg("case.py")).exits(0);
        let printed = ran.out.lines().filter(|line| line.starts_with(|c: char| matches!(c, '1'..='9')));
        let row = |it: &serde_json::Value| {
            ["line", "device", "host", "used", "reserved"].map(|key| it[key].to_string()).join("\t")
        };
        let read: Vec<String> = result["readings"].as_array().unwrap().iter().map(row).collect();
        assert_eq!(printed.map(|line| line.rsplit_once('\t').unwrap().0).collect::<Vec<_>>(), read, "{case}");
    }
}

#[rstest]
#[case(r#"{"protocol": 2}"#, "{}", "fail", "speaks protocol 2")]
#[case(r#"{"protocol": 1, "missing": "no licence"}"#, "{}", "skip", "no licence")]
#[case(r#"{"protocol": 1}"#, "{}", "skip", "needs a real GPU")]
#[case(r#"{"protocol": 1, "simulated": true}"#, "hello", "fail", "wrote `hello` on stdout")]
#[case(r#"{"protocol": 1, "simulated": true}"#, "{}", "fail", "has no `free`")]
#[case(
    r#"{"protocol": 1, "simulated": true}"#,
    r#"{"free": 8000000000, "address": 1}"#,
    "fail",
    "expected device 64 MiB, actual 0"
)]
fn a_worker_in_any_language_is_held_to_the_protocol(
    #[case] hello: &str,
    #[case] reply: &str,
    #[case] expected: &str,
    #[case] words: &str,
) {
    let folder = Folder::new();
    folder.write("worker.sh", format!("echo '{hello}'; while read -r _; do echo '{reply}'; done"));
    let result = folder.result(&format!("allocators: [mine]\n{CLEAN}"), "--worker 'mine=sh worker.sh'");
    assert_eq!(verdict(&result), expected);
    assert!(result.to_string().contains(words), "{result}");
}
