//! What people share has no secret of theirs, and nothing of a stranger's.

use super::*;
use rstest::rstest;

const WITH_A_PASSWORD: &str =
    "password = 'hunter2'\nfor _ in range(40): cuda.cuMemAlloc_v2(byref(c_uint64()), c_size_t(1 << 20)); work()";

/// The report in each of its forms, and the recording.
fn all_that_is_written(folder: &Folder, command: &str) -> String {
    let watched = folder.run(&format!("watch --html page -o run {command}")).exits(1).out;
    let explained = folder.run("explain run --format json").exits(1).out;
    let imported = folder.run("import run").exits(0).out;
    [watched, explained, imported, folder.read("page"), folder.read("run")].concat()
}

#[test]
fn an_argument_or_a_line_that_looks_like_a_credential_is_hidden() {
    let folder = in_python(WITH_A_PASSWORD).with("DB_PASSWORD", "from-a-variable");
    let written = all_that_is_written(&folder, "-- python3 a.py --hf-token SECRET -p from-a-variable --epochs 3");
    assert!(!["SECRET", "hunter2", "from-a-variable"].iter().any(|secret| written.contains(secret)), "{written}");
    assert!(written.contains("a.py --hf-token *** -p *** --epochs 3") && written.contains("password = '***'"));
    assert!(!folder.run("watch -- ./missing --token SECRET").exits(2).err.contains("SECRET"));
}

#[test]
fn source_can_be_left_out() {
    let folder = in_python(WITH_A_PASSWORD);
    let written = all_that_is_written(&folder, "--no-source -- python3 a.py");
    assert!(written.contains("a.py:3") && !written.contains("range(40)"), "{written}");
    assert!(all_that_is_written(&folder, "-- python3 a.py").contains("range(40)"));
    let explained = folder.run("explain run --no-source --html page").exits(1).out;
    assert!(!(explained + &folder.read("page")).contains("range(40)"));
}

/// Watches `./a` with some options, while a stranger comes to the card with 2,500 MiB.
fn beside_a_stranger(pid_shift: &str, options: &str) -> (Folder, Value) {
    let wait = |file: &str| format!("while (access(\"{file}\", F_OK)) usleep(1000);");
    let folder = in_c(&format!(
        "static void program(void) {{ CUdeviceptr it; \
         if (fixed) {{ start(); cuMemAlloc(&it, 2500L * MIB); fclose(fopen(\"there\", \"w\")); pause(); }} \
         cuInit(0); fclose(fopen(\"ready\", \"w\")); {} usleep(100000); start(); {STEADY} }}",
        wait("there")
    ));
    let folder = folder.with("STANDIN_PID_SHIFT", pid_shift);
    let report = std::thread::scope(|scope| {
        let watch =
            scope.spawn(|| folder.run(&format!("watch --interval 5ms --within 50ms --format json {options} -- ./a")));
        eventually("the program starts", || folder.path("ready").exists());
        let mut stranger = folder.program("./a").args(["--customer", "acme"]).spawn().unwrap();
        let ran = watch.join();
        stranger.kill().and_then(|()| stranger.wait()).unwrap();
        ran.unwrap().json()
    });
    (folder, report)
}

#[test]
fn of_a_stranger_there_is_only_the_id_and_the_programs_name() {
    let (folder, report) = beside_a_stranger("0", "-o run --html page");
    assert_eq!(report["holders"][0]["command"], "a");
    assert!(!(folder.read("run") + &folder.read("page")).contains("acme"));
}

/// NVML's ids are those of another namespace, so only the time of its arrival tells the stranger from the program.
#[rstest]
fn a_stranger_is_not_taken_for_a_program_that_has_no_context_yet(#[values("", "--no-record")] options: &str) {
    let (_, report) = beside_a_stranger("70000", options);
    let own = report["samples"].as_array().unwrap().iter().filter_map(|sample| sample["own"].as_i64());
    assert!((100 * MIB..110 * MIB).contains(&own.max().unwrap()), "{}", report["samples"]);
}

#[test]
fn a_recording_of_the_first_release_is_shown_without_what_it_should_not_have() {
    let recording = r#"{"memback_recording":1,"subject":"a --token SECRET","hooked":true}
{"sample":{"seconds":0.1,"device":2621440000,"own":2621440000}}
{"process":{"number":1,"pid":1,"command":"a --token SECRET"}}
{"stack":{"number":1,"frames":[{"file":"/a.py","line":1,"source":[[1,"load(token='SECRET')"]]}]}}
{"alloc":{"when":[1,200000000,0],"layer":"driver","kind":"device","address":1,"size":512,"stack":1,"context":1,"stream":0}}
{"sample":{"seconds":0.3,"device":2726297600,"own":104857600}}
{"end":{"wait_status":0,"holders":[{"pid":2,"command":"/bin/b --customer SECRET","descendant":false,"host":0}]}}
"#;
    let folder = Folder::new();
    let ran =
        folder.write("run", recording).run("explain run --all --html page").says("process 2 (b)").says("peak 100 MiB");
    assert!(!(ran.out + &folder.read("page")).contains("SECRET"));
}

#[rstest]
fn the_hook_and_its_folder_are_private_whatever_the_umask(#[values("002", "000", "277")] umask: &str) {
    let folder = Folder::standin();
    folder.write("a.sh", "stat -c %a \"$(dirname \"$LD_PRELOAD\")\" \"$LD_PRELOAD\" \"$MEMBACK_RECORD_TO\"");
    let watch = format!("umask {umask}; exec \"$0\" watch -- sh a.sh");
    let ran = Ran::of(folder.program("sh").args(["-c", &watch, env!("CARGO_BIN_EXE_memback")]));
    assert!(ran.out.starts_with("700\n700\n700\n"), "{}", ran.out);
}
