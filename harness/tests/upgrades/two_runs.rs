//! `memback diff` of two recordings.

use crate::support::*;
use rstest::rstest;

/// A program with a peak of so many MiB, which may also lose a buffer in each step.
fn run(peak: i64, leaks: bool) -> String {
    let mut program = Program::with_steps_of(3000);
    program.get(100);
    for _ in 0..100 {
        let temporary = program.get(peak);
        program.steps(1);
        program.free([temporary]);
        if leaks {
            program.get(1);
        }
    }
    program.recording()
}

#[rstest]
#[case::within_the_tolerance((200, false), (204, false), "", 0, "no change in memory beyond the tolerance of 2%")]
#[case::a_stated_tolerance((200, false), (204, false), "--tolerance 0", 1, "it got worse; peak: live buffers +4 MiB")]
#[case::a_cost((200, false), (300, false), "--regressions-only", 1, "most of all a.c:2 in get (+100 MiB)")]
#[case::a_saving((300, false), (200, false), "", 1, "it got better; peak: live buffers -100 MiB")]
#[case::a_fix((200, true), (200, false), "--regressions-only", 0, "it got better; leak, growing → pass")]
#[case::no_fix((200, true), (200, true), "", 0, "both are `leak, growing`")]
#[case::a_leak_beneath_a_saving((900, false), (200, true), "--regressions-only", 1, "it got worse; pass → leak")]
fn the_decision_comes_first(
    #[case] old: (i64, bool),
    #[case] new: (i64, bool),
    #[case] options: &str,
    #[case] code: i32,
    #[case] decision: &str,
) {
    let folder = Folder::new();
    folder.write("old", run(old.0, old.1)).write("new", run(new.0, new.1));
    let ran = folder.run(&format!("diff old new {options}")).exits(code);
    assert!(ran.out.lines().next().unwrap().contains(decision), "{}", ran.out);
}

#[test]
fn every_format_has_the_rows_and_a_name_stays_text() {
    let folder = Folder::new();
    folder.write("old", run(200, false)).write("new", run(300, false).replace("\"get\"", "\"<b>get\""));
    let json = folder.run("diff old new --format json --html page.html").exits(1).json();
    assert_eq!((&json["effect"], &json["sums"][0]["new"]), (&"worse".into(), &(400 * MIB).into()));
    for text in [folder.read("page.html"), folder.run("diff old new --format markdown").out] {
        assert!(text.contains("&lt;b&gt;get") && !text.contains("<b>"), "{text}");
    }
}

#[test]
fn pytorch_snapshots_are_runs_too() {
    let recorded = repository("harness/recordings/released/torch_graph_per_length");
    let ran = Folder::new().run(&format!("diff {recorded}.leak.pickle {recorded}.fixed.pickle --regressions-only"));
    ran.exits(0).says("it got better").says("torch_graph_per_length.py:");
}

#[test]
fn a_run_that_was_cut_off_is_no_saving() {
    let (folder, whole) = (Folder::new(), run(200, false));
    folder.write("old", &whole).write("new", &whole[..whole.find("\"free\"").unwrap()]);
    folder.run("diff old new --regressions-only").exits(3).says("no answer, as the new run is not recorded whole");
    folder.run("diff new old").exits(3).says("no answer, as the old run");
    let leaking = run(200, true);
    folder.write("leak", &leaking).write("half", &leaking[..leaking.len() / 2]);
    assert!(folder.run("diff leak half --regressions-only --format json").exits(3).json()["effect"].is_null());
    folder.run("diff old half --regressions-only").exits(1).says("it got worse");
}

#[rstest]
#[case("run snapshots", "a run can be compared only with a run, and snapshots is none")]
#[case("run gone", "gone")]
#[case("run run --html run", "would overwrite run")]
#[case("run run --allocator torch", "two runs have no tests")]
#[case("snapshots snapshots --tolerance 5%", "a snapshot has that of its case")]
fn what_cannot_be_compared_is_refused(#[case] arguments: &str, #[case] words: &str) {
    let folder = Folder::new();
    super::stored("580/driver/a", 64).write(&folder);
    folder.write("run", run(2, false)).run(&format!("diff {arguments}")).exits(2).says(words);
}
