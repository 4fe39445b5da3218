//! Case files as people save them, and as they get them wrong.

use crate::support::*;
use rstest::rstest;

fn digest(content: impl AsRef<[u8]>) -> String {
    Folder::new().write("a.yaml", content).run("list a.yaml --format json").exits(0).json()["cases"][0]["digest"]
        .to_string()
}

#[rstest]
#[case::bom(format!("\u{feff}{CLEAN}").into_bytes())]
#[case::crlf(CLEAN.replace('\n', "\r\n").into_bytes())]
#[case::utf16(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
#[case::markers(format!("# note\n---\nabout: it's [odd\n{CLEAN}...\n").into_bytes())]
#[case::upper_case(CLEAN.replace("alloc", "Alloc").replace("size", "SIZE").replace("MiB", "mib").into_bytes())]
#[case::other_units(CLEAN.replace("size: 64 MiB", "size: 67_108_864, kind: ' Device '").into_bytes())]
#[case::merge(b"steps: [alloc: {<<: &x {name: a, size: 1}, size: 64 MiB}, touch: &a a, expect: {device: 64MiB}, free: [*a]]".into())]
#[case::tab_in_prose(format!("about: |\n  It said:\n  \tout of memory\n{CLEAN}").into_bytes())]
#[case::brackets_in_prose(format!("about: |\n  {}\n{CLEAN}", "[".repeat(200)).into_bytes())]
#[case::prose_at_the_very_end(format!("{CLEAN}about: |\n  Done!, it said").into_bytes())]
#[case::tabs_within_brackets(CLEAN.replace(", size", ",\n\tsize").into_bytes())]
#[case::prose_like_a_tag(format!("about: Done!:, it said\n{CLEAN}").into_bytes())]
#[case::control_z(format!("{CLEAN}\x1a").into_bytes())]
#[case::hexadecimal(CLEAN.replace("size: 64 MiB", "size: 0x4000000").into_bytes())]
#[case::anchor_used_again(format!("tags: [&x b, &x a, &y c]\n{}", CLEAN.replace("touch: a", "touch: *x")).into_bytes())]
fn other_spellings_are_the_same_case(#[case] content: Vec<u8>) {
    assert_eq!(digest(content), digest(CLEAN));
    assert_ne!(digest(CLEAN), digest(CLEAN.replace("size: 64", "size: 65")));
}

#[rstest]
#[case::alias("about: &v 580.10\nsource: *v")]
#[case::merge("<<: {source: 580.10}")]
#[case::after_an_alias("about: &v a\ntags: [*v]\nsteps: [sync]\nknown: {reason: *v}\nsource: 580.10")]
fn a_number_keeps_its_spelling(#[case] text: &str) {
    let steps = if text.contains("steps") { "" } else { CLEAN };
    let list =
        Folder::new().write("a.yaml", format!("{text}\n{steps}")).run("list a.yaml --format json").exits(0).json();
    assert_eq!(list["cases"][0]["source"], "580.10");
}

const A: &str = "steps:\n  - alloc: {name: a, size: 4 MiB";

#[rstest]
#[case("", "1:1", "empty")]
#[case("steps: []", "1:8", "`steps` is empty")]
#[case("step: [sync]", "1:1", "did you mean `steps`")]
#[case("```yaml\nsteps: [sync]\n```", "1:1", "Markdown fences")]
#[case("steps:\n  - sync\n  -\n  - sync", "3:3", "expected a step")]
#[case("tags: a,b\nsteps: [sync]", "1:7", "comma")]
#[case("steps:\n\t- sync", "2:1", "tab")]
#[case("steps: [sync]\nsteps: [trim]", "2:1", "duplicate key")]
#[case("steps:\n  - aloc: {}", "2:5", "did you mean `alloc`")]
#[case("steps:\n  - alloc: {name: é, size: 4G}", "2:28", "`4 GiB` or `4 GB`")]
#[case("steps:\n  - alloc: {name: a, size: 1,5 GiB}", "2:30", "`1.5 GiB` or `15 GiB`")]
#[case("steps:\n  - alloc: {name: a, size: 4,194,304,000}", "2:30", "commas: write `4194304000`")]
#[case("steps:\n  - alloc:\n      name: a\n      size: 4,194,304,000", "4:13", "commas: write `4194304000`")]
#[case("steps: [repeat: {times: 1,000,000, steps: [sync]}]", "1:27", "commas: write `1000000`")]
#[case("rounds: 1,000\nsteps: [sync]", "1:9", "commas: write `1000`")]
#[case("timeout: 1,5 min\nsteps: [sync]", "1:10", "`1.5 min` or `15 min`")]
#[case("steps:\n<<<<<<< HEAD\n  - sync\n=======\n  - trim\n>>>>>>> b", "2:1", "merge-conflict marker")]
#[case("steps: [sync]\ntags: [\n<<<<<<< HEAD\n a\n=======\n b\n>>>>>>> b\n]", "3:1", "merge-conflict marker")]
#[case("steps:\n  - sync\n=======\n  - trim", "3:1", "merge-conflict marker")]
#[case("tags: [!slow, gpu]\nsteps: [sync]", "1:8", "without a `!` tag")]
#[case("steps: [sync]\nabout: \"open\\", "2:8", "not valid YAML")]
#[case("steps: &all [*all]", "1:14", "unknown anchor `all`")]
#[case("about: \"a\u{2028}b\"\nsteps: [aloc]", "2:9", "did you mean `alloc`")]
#[case("steps:\n  - alloc: {name: a, size: -1}", "2:28", "negative")]
#[case("steps:\n  - expect:\n      device: >= 64 MiB", "3:16", "at least")]
#[case("steps:\n  - expect: {device: 0, since: m}", "2:32", "no earlier `mark`")]
#[case("steps:\n  - expect: {device: 0, only: [troch]}", "2:32", "did you mean `torch`")]
#[case("env: {LD_PRELOAD: x}\nsteps: [sync]", "1:7", "may not set")]
#[case("setup: [alloc: {name: a, size: 1}]\nsteps: [free: a]", "2:15", "comes from `setup`")]
#[case(&format!("{A}}}\n  - free: b"), "3:11", "unknown name")]
#[case(&format!("{A}}}\n  - free: [a, a]"), "3:15", "was freed on line 3")]
#[case(&format!("{A}}}\n  - alloc: {{name: a, size: 1}}"), "3:19", "still live")]
#[case(&format!("{A}}}\n  - repeat: {{times: 2, steps: [free: a]}}"), "3:38", "was freed")]
#[case(&format!("{A}}}\n  - reset\n  - touch: a"), "4:12", "ended with its context")]
#[case(&format!("{A}}}\n  - verify: a"), "3:13", "no pattern")]
#[case(&format!("{A}}}\n  - free: a\n  - alloc: {{name: b, size: 1}}\n  - fails: {{step: {{free: a}}}}"), "5:26", "lost its address")]
#[case(&format!("{A}, kind: vmm}}\n  - free: a\n  - fails: {{step: {{free: a}}}}"), "4:26", "undefined")]
#[case(&format!("{A}, kind: pooled}}\n  - free: {{name: a, as: device}}"), "3:18", "undefined")]
#[case(&format!("{A}, count: 1000001}}"), "2:5", "1,000,000")]
#[case("steps: [repeat: {times: 100000, steps: [repeat: {times: 100000, steps: [sync]}]}]", "1:9", "100,000,000")]
#[case("steps: [threads: {count: 65, steps: [sync]}]", "1:9", "64")]
#[case("steps: [repeat: {times: 65, steps: [process: {steps: [sync]}]}]", "1:9", "64")]
fn a_mistake_has_a_place_and_a_cause(#[case] text: &str, #[case] place: &str, #[case] words: &str) {
    // `cuda:99` cannot be had, so exit 2 shows that no GPU was looked for.
    Folder::new()
        .write("a.yaml", text)
        .run("run a.yaml --device cuda:99")
        .exits(2)
        .says(&format!("a.yaml:{place}"))
        .says(words);
}

const STREAMS: &str = "create: {name: s, kind: stream, count: 32}";

#[rstest]
#[case("steps: [expect: {device: 1, only: [torch]}]", "1:36", "`only` names none")]
#[case("ends: [{only: [torch], steady: true}]\nsteps: [sync]", "1:16", "`only` names none")]
#[case("allocators: all\nsteps: [reset, expect: {device: 1, only: [torch]}]", "2:43", "`only` names none")]
#[case("ends: [{only: driver, host: 0}, {only: driver, device: 1}]\nsteps: [sync]", "1:40", "an earlier entry")]
#[case("known: {allocator: torch}\nsteps: [sync]", "1:20", "never applies")]
#[case("requires: {driver: '>=590, <580'}\nsteps: [sync]", "1:20", "no version is in the range")]
#[case("known: {version: '>2.9, <2.10'}\nsteps: [sync]", "1:18", "no version is in the range")]
#[case("allocators: [driver, torch]\nsteps: [reset]", "1:22", "always skipped")]
#[case(&format!("allocators: torch-async\nsteps:\n- {STREAMS}\n- create: {{name: t, kind: stream}}"), "4:3", "33 streams")]
fn what_can_have_no_effect_gets_a_warning(#[case] text: &str, #[case] place: &str, #[case] words: &str) {
    let folder = Folder::new();
    folder.write("a.yaml", text).run("check a.yaml").exits(0).says(&format!("warning: a.yaml:{place}")).says(words);
    let checked = folder.run("check a.yaml --strict --format json").exits(3).json();
    assert_eq!(checked["warnings"].as_array().unwrap().len(), 1, "{checked}");
}

#[rstest]
#[case("allocators: [torch]\nsteps: [expect: {device: 0, only: [cupy, torch]}]")]
#[case(&format!("allocators: torch\nsteps: [{STREAMS}, destroy: s, {STREAMS}, destroy: s]"))]
#[case(&format!("allocators: cupy\nsteps: [{STREAMS}, create: {{name: t, kind: stream}}]"))]
fn what_has_an_effect_gets_none(#[case] text: &str) {
    Folder::new().write("a.yaml", text).run("check a.yaml --strict").exits(0);
}

#[test]
fn a_run_gives_the_warnings_too() {
    let folder = Folder::new();
    folder
        .write("cases/a.yaml", "steps: [expect: {device: 1, only: [torch]}]")
        .write("known.yaml", "- {case: a, driver: '<0'}");
    folder.run("run --accept --known known.yaml").exits(0).says("cases/a.yaml:1:36").says("known.yaml:1:21");
    folder.run("run --strict --html run.html").exits(3).says("does not allow 1 warning");
    assert!(folder.read("run.html").contains("warning: cases/a.yaml:1:36"));
}

#[test]
fn bombs_are_refused() {
    let nested = |depth| format!("steps: {}[sync]{}", "[repeat: {times: 1, steps: ".repeat(depth), "}]".repeat(depth));
    let levels = (1..12).map(|level| {
        format!("  - &s{level} {{repeat: {{times: 1, steps: [{}]}}}}\n", format!("*s{},", level - 1).repeat(9))
    });
    let folder = Folder::new();
    folder.write("a.yaml", nested(32)).run("check a.yaml").exits(0);
    folder.write("a.yaml", nested(33)).run("check a.yaml").exits(2).says("32 levels");
    folder.write("a.yaml", "{a: ".repeat(100_000)).run("check a.yaml").exits(2).says("32 levels");
    folder
        .write("a.yaml", format!("steps:\n  - &s0 sync\n{}", levels.collect::<String>()))
        .run("check a.yaml")
        .exits(2)
        .says("1,000,000");
    folder
        .write("a.yaml", format!("steps: [{}]", "a,".repeat(3_000_000)))
        .run("check a.yaml")
        .exits(2)
        .says("1,000,000");
    std::fs::File::create(folder.path("a.yaml")).unwrap().set_len((64 << 20) + 1).unwrap();
    folder.run("check a.yaml").exits(2).says("64 MiB");
    folder.write("a.yaml", b"steps:\n  - \xff").run("check a.yaml").exits(2).says("a.yaml:2:5");
}

#[test]
fn aliases_count_towards_the_depth() {
    let levels: String = (1..200).map(|level| format!("  - &s{level} [*s{}]\n", level - 1)).collect();
    Folder::new()
        .write("a.yaml", format!("steps:\n  - &s0 sync\n{levels}"))
        .run("check a.yaml")
        .exits(2)
        .says("32 levels");
}

#[test]
fn a_broken_file_stops_no_other() {
    let run = Folder::new()
        .write("cases/bad.yaml", "steps: 1")
        .write("cases/good.yaml", CLEAN)
        .run("run --format json")
        .exits(2)
        .json();
    assert_eq!((&run["errors"][0]["case"], verdict(&run["results"][0])), (&"bad".into(), "pass".into()));
}

#[test]
fn a_name_is_the_path_under_cases_however_it_is_selected() {
    let folder = Folder::new();
    folder.write("cases/deep/v1.2.yml", CLEAN);
    for selection in ["", "cases/deep", "./cases/../cases/deep/v1.2.yml cases"] {
        assert_eq!(folder.results(selection).iter().map(|result| &result["case"]).collect::<Vec<_>>(), ["deep/v1.2"]);
    }
    folder.write("cases/deep/v1.2.yaml", CLEAN).run("check").exits(2).says("is also the name of");
}

#[test]
fn a_case_cannot_write_to_the_terminal() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", format!("about: \"\\e[2J\\a\"\n{CLEAN}")).write("cases/b.yaml", "\"\\e[2J\": 1");
    let listed = Ran::of(folder.command("list").env("CLICOLOR_FORCE", "1")).says("\\u{1b}[2J");
    assert!(!(listed.out + &listed.err).contains("\x1b[2J"));
}

#[rstest]
fn a_name_is_no_command_to_a_ci_runner(#[values("::error::x", " ::error::x", "a##[error]x")] name: &str) {
    let folder = Folder::new();
    folder.write("cases/plain.yaml", CLEAN).run("run --accept --snapshots old").exits(0);
    folder.write(&format!("cases/{name}.yaml"), CLEAN).run("run --accept --snapshots new").exits(0);
    folder.write(&format!("cases/{name}-broken.yaml"), "steps: ['##[error]x']");
    let lists = ["list", "list --format json", "diff old new", "diff old new --format json"];
    for command in lists.into_iter().chain(["run", "run --format json", "accept", "check --format json"]) {
        let Ran { out, err, .. } = folder.run(command);
        assert!(out.contains("error"), "{command} does not name the case:\n{out}");
        for line in out.lines().chain(err.lines()) {
            assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{command} prints {line}");
        }
    }
    let list = folder.run("list --format json").json();
    assert!(list["cases"].as_array().unwrap().iter().any(|entry| entry["case"] == name), "{list}");
}

#[test]
fn an_exported_program_is_printed_as_it_is_written() {
    let folder = Folder::new();
    folder
        .write("a.yaml", "steps: [alloc: {name: 'a##[b', size: 1}, free: 'a##[b']")
        .run("export a.yaml -o a.c")
        .exits(0);
    assert!(folder.read("a.c").contains("a##[b"));
    assert_eq!(folder.run("export a.yaml").exits(0).out, folder.read("a.c"));
}
