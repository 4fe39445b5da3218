//! `memback import`.

use crate::support::*;
use rstest::rstest;

const LOG: &str = "Thread,Time,Action,Pointer,Size,Stream\n7,10:00:00.1,allocate,0x7f00,1048576,0\n7,10:00:00.2,allocate,0x8f00,300,0x55\n\
    7,10:00:00.3,free,0x7f00,1048576,0\n7,10:00:00.4,free,0x8f00,300,0x55\n";
const STEPS: &str =
    "steps:\n  - alloc: {name: b1, size: 1 MiB}\n  - alloc: {name: b2, size: 300 B}\n  - free: b1\n  - free: b2\n";

#[rstest]
#[case::plain(LOG.into(), "")]
#[case::older(LOG.replace("Thread,", "").replace("7,10", "10"), "")]
#[case::from_a_spreadsheet(format!("\u{feff}{}", LOG.replace(',', ";").replace('\n', "\r\n")), "")]
#[case::pasted(format!("My log:\n```\n{LOG}```\n"), "")]
#[case::cut_off(LOG[..LOG.len() - 14].into(), "cut off in line 5")]
#[case::cut_off_in_the_action(LOG[..LOG.len() - 18].into(), "cut off in line 5")]
#[case::cut_off_in_the_thread(LOG[..LOG.len() - 33].into(), "cut off in line 5")]
#[case::prose_above(format!("Which action, on which pointer, is wrong?\n{LOG}"), "")]
#[case::much_prose_above("and so on\n".repeat(200) + LOG, "")]
#[case::as_documented(LOG.replace("free", "deallocate"), "")]
#[case::from_pandas(LOG.replace("1048576", "1048576.0"), "")]
#[case::wrapped(format!("{LOG}7,10:00:01,free,0x1,5,0\n"), "1 free whose allocation is not in the trace")]
#[case::failed(format!("{LOG}7,10:00:01,allocate failure,(nil),5,0\n"), "1 failed allocation")]
fn an_rmm_log_becomes_a_case(#[case] log: String, #[case] note: &str) {
    let folder = Folder::new();
    folder.write("log", log).run("import log -o a.yaml").exits(0).says(note);
    assert!(folder.read("a.yaml").ends_with(STEPS), "{}", folder.read("a.yaml"));
    folder.run("run a.yaml").exits(0);
}

#[test]
fn what_a_log_never_frees_leaks_and_its_loops_fold() {
    let (folder, (heading, events)) = (Folder::new(), LOG.split_once('\n').unwrap());
    folder
        .write("log", format!("{heading}\n{}7,t,allocate,0x1,512,0\n", events.repeat(1000)))
        .run("import log -o a.yaml")
        .says("1 buffer live");
    assert!(folder.read("a.yaml").contains("times: 1000") && folder.read("a.yaml").lines().count() < 20);
    assert_eq!(verdict(&folder.results("a.yaml")[0]), "leak, never-freed");
}

#[rstest]
#[case("Thanks!")]
#[case("Thanks!\n")]
#[case("Thanks, Ada")]
#[case("\x1a")]
#[case("42")]
#[case("...")]
#[case("\nWhy is there no free for 0x1 in this log?\n\"Ada\n")]
fn text_below_a_log_does_not_hide_its_leak(#[case] text: &str) {
    let folder = Folder::new();
    folder.write("log", format!("{LOG}7,10:00:01,allocate,0x1,512,0\n{text}"));
    folder.run("import log -o a.yaml").exits(0).says("1 buffer live: they stay live");
    assert_eq!(verdict(&folder.results("a.yaml")[0]), "leak, never-freed");
}

#[rstest]
#[case::damaged_last_row("7,10:00:01,allocate,0x1,many,0", "line 6: `many` is no Size")]
#[case::misspelt_last_row("\n7,10:00:01,alocate,0x1,5,0", "line 7: `alocate` is no action")]
#[case::other_delimiter("7;10:00:01;allocate;0x1;5;0", "line 6: it has 1 of 6 fields")]
#[case::rows_below_prose("And then:\n7,10:00:01,allocate,0x1,5,0\n", "line 6")]
#[case::conflict("<<<<<<< HEAD\n7,10:00:01,allocate,0x1,5,0\n", "line 6 is a merge-conflict marker")]
fn no_row_is_passed_over_as_text(#[case] ending: &str, #[case] words: &str) {
    Folder::new().write("log", format!("{LOG}{ending}")).run("import log").exits(2).says(words);
}

const DUMP: &str = "
import pickle
frames = [{'filename': 'train.py', 'line': 1}]
event = lambda action, addr, size, stream=0: dict(action=action, addr=addr << 40, size=size, stream=stream, frames=frames)
trace = [event('free_completed', 9, 64), event('segment_alloc', 1, 2 << 20), event('alloc', 1, 1000, 77), event('free_requested', 1, 1000),
         event('alloc', 2, 3 << 30), event('free_completed', 1, 1000), event('segment_free', 1, 2 << 20), {'action': 'oom', 'size': 1}]
segments = [dict(device=1, address=5 << 40, stream=0, blocks=[dict(size=512, requested_size=7, state='active_allocated')])]
dump = {'segments': segments, 'device_traces': [[], trace]}
";

#[rstest]
fn a_pytorch_snapshot_becomes_a_case(#[values(0, 2, 4, 5)] protocol: u8) {
    let folder = Folder::new();
    folder.python(&format!("{DUMP}pickle.dump(dump, open('dump', 'wb'), {protocol})"));
    let case = folder.run("import dump").exits(0).says("wrapped or began late").out;
    let steps = [
        "alloc: {name: b1, size: 64 B}",
        "alloc: {name: b2, size: 7 B}",
        "free: b1",
        "alloc: {name: b1, size: 1000 B, stream: s1}  # train.py:1",
        "alloc: {name: b3, size: 3 GiB}  # train.py:1",
        "free: b1",
        "trim: device",
        "free: b2",
        "free: b3",
        "sync",
        "trim",
    ];
    assert!(
        case.ends_with(&format!("steps:\n  - {}\n", steps.join("\n  - "))) && case.contains("allocators: [torch]"),
        "{case}"
    );
    folder.write("a.yaml", case).run("check a.yaml").exits(0);
    let bytes = std::fs::read(folder.path("dump")).unwrap();
    folder.write("dump", &bytes[..bytes.len() - 12]).run("import dump").exits(0).says("cut off").says("size: 3 GiB");
}

/// A folder with `DUMP` as the file `dump`, after a line of Python has changed it.
fn dumped(change: &str) -> Folder {
    let folder = Folder::new();
    folder.python(&format!("{DUMP}{change}\npickle.dump(dump, open('dump', 'wb'))"));
    folder
}

#[rstest]
#[case("dump['device_traces'] = [[], []]")]
#[case("dump['device_traces'] = []")]
#[case("del dump['device_traces']")]
fn with_no_history_the_gpu_that_holds_memory_is_taken(#[case] change: &str) {
    let folder = dumped(change);
    folder.run("import dump").exits(0).says("no history").says("alloc: {name: b1, size: 7 B}");
    folder.run("import dump --gpu 0").exits(2).says("nothing on GPU 0: `--gpu` takes 1");
}

#[rstest]
#[case("segments[0]['is_expandable'] = True", "torch-expandable")]
#[case("segments[0]['is_expandable'] = False", "torch")]
#[case("dump['allocator_settings'] = {'expandable_segments': True}", "torch-expandable")]
#[case("trace.append(event('segment_unmap', 1, 2 << 20))", "torch-expandable")]
fn expandable_segments_pick_the_allocator(#[case] change: &str, #[case] allocator: &str) {
    dumped(change).run("import dump").exits(0).says(&format!("allocators: [{allocator}]"));
}

#[rstest]
fn the_programs_settings_go_into_the_case(#[values("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")] key: &str) {
    let written = "max_split_size_mb:128, expandable_segments:False,roundup_power2_divisions:[256:1,>:4]";
    let folder = dumped(&format!("dump['allocator_settings'] = {{'{key}': '{written}'}}"));
    let case = folder.run("import dump").exits(0).out;
    let env = r#"env: {PYTORCH_CUDA_ALLOC_CONF: "max_split_size_mb:128,roundup_power2_divisions:[256:1,>:4]"}"#;
    assert!(case.contains(env), "{case}");
    folder.write("a.yaml", case).run("check a.yaml").exits(0);
    let other = folder.run("import dump --allocator cupy").exits(0).says("left out PyTorch's settings");
    assert!(!other.out.contains("env:"), "{}", other.out);
}

#[rstest]
#[case("torch", 32)]
#[case("cupy", 40)]
fn a_case_has_no_more_streams_than_its_allocator(#[case] allocator: &str, #[case] streams: usize) {
    let folder = dumped("trace[:] = [event('alloc', 10 + stream, 512, stream) for stream in range(1, 41)]");
    let case = folder.run(&format!("import dump --allocator {allocator}")).exits(0).out;
    assert_eq!(case.matches("kind: stream").count(), streams, "{case}");
    assert_eq!(case.contains("40 streams share 32"), streams == 32, "{case}");
}

#[rstest]
#[case(b"[  4711][10:00:00:000123][info  ] ----- RMM LOG BEGIN [PTDS DISABLED] -----\n", "rmm.enable_logging")]
#[case(b"[error][4711][10:00:00:000123] [A][Stream 0x1][Upstream 512B][FAILURE]\n", "RMM's debug log")]
#[case(b"cos\nmkdir\n(S'ran'\ntR.", "neither")]
#[case(b"\x80\x02cos\nmkdir\nX\x03\0\0\0ran\x85R.", "run code")]
#[case(b"\x80\x04K\x01.", "no PyTorch memory snapshot")]
#[case(b"\x80\x04h\x09.", "malformed")]
#[case(b"\x80\x04\x8d\xff\xff\xff\xff\xff\xff\xff\xff", "cut off")]
#[case(b"PK\x03\x04", "archive")]
#[case(b"", "empty")]
#[case(b"Time,Action,Pointer,Stream\n", "no column `Size`")]
#[case(b"Action,Pointer,Size\nallocate,0x1,5\n\"allocate,0x2,5\nallocate,0x3,5\n", "line 3")]
#[case(b"Time,Action,Pointer,Size,Stream\n1,allocate,0x1,many,0\n1,free,0x1,5,0\n", "line 2: `many` is no Size")]
fn other_files_get_a_clear_error_and_run_nothing(#[case] content: &[u8], #[case] words: &str) {
    let folder = Folder::new();
    folder.write("file", content).run("import file -o a.yaml").exits(2).says(words);
    assert!(!folder.path("ran").exists() && !folder.path("a.yaml").exists());
}
