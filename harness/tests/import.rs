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
        "alloc: {name: b1, size: 1000 B, stream: s1}",
        "alloc: {name: b3, size: 3 GiB}",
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

#[rstest]
#[case(b"cos\nmkdir\n(S'ran'\ntR.", "neither")]
#[case(b"\x80\x02cos\nmkdir\nX\x03\0\0\0ran\x85R.", "run code")]
#[case(b"\x80\x04K\x01.", "no PyTorch memory snapshot")]
#[case(b"\x80\x04h\x09.", "malformed")]
#[case(b"\x80\x04\x8d\xff\xff\xff\xff\xff\xff\xff\xff", "cut off")]
#[case(b"PK\x03\x04", "archive")]
#[case(b"", "empty")]
#[case(b"Action,Pointer,Size\nallocate,0x1,5\n\"allocate,0x2,5\nallocate,0x3,5\n", "line 3")]
#[case(b"Time,Action,Pointer,Size,Stream\n1,allocate,0x1,many,0\n1,free,0x1,5,0\n", "line 2: `many` is no Size")]
fn other_files_get_a_clear_error_and_run_nothing(#[case] content: &[u8], #[case] words: &str) {
    let folder = Folder::new();
    folder.write("file", content).run("import file -o a.yaml").exits(2).says(words);
    assert!(!folder.path("ran").exists() && !folder.path("a.yaml").exists());
}
