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
fn other_spellings_are_the_same_case(#[case] content: Vec<u8>) {
    assert_eq!(digest(content), digest(CLEAN));
    assert_ne!(digest(CLEAN), digest(CLEAN.replace("size: 64", "size: 65")));
}

const A: &str = "steps:\n  - alloc: {name: a, size: 4 MiB";

#[rstest]
#[case("", "1:1", "empty")]
#[case("steps: []", "1:6", "`steps` is empty")]
#[case("step: [sync]", "1:1", "did you mean `steps`")]
#[case("```yaml\nsteps: [sync]\n```", "1:1", "Markdown fences")]
#[case("steps:\n  - sync\n  -\n  - sync", "3:3", "expected a step")]
#[case("tags: a,b\nsteps: [sync]", "1:7", "comma")]
#[case("steps:\n\t- sync", "2:1", "tab")]
#[case("steps: [sync]\nsteps: [trim]", "2:1", "duplicate key")]
#[case("steps:\n  - aloc: {}", "2:5", "did you mean `alloc`")]
#[case("steps:\n  - alloc: {name: é, size: 4G}", "2:28", "`4 GiB` or `4 GB`")]
#[case("steps:\n  - alloc: {name: a, size: 1,5 GiB}", "2:30", "`1.5 GiB` or `15 GiB`")]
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
