//! A gate fails on anything that got worse or went missing.

use super::stored;
use crate::support::*;
use rstest::rstest;

const GATE: &str = "diff snapshots/test/580 snapshots/test/590 --regressions-only";

#[test]
fn one_runners_pass_does_not_hide_anothers_failure() {
    let folder = Folder::new();
    stored("580/driver/a", 64).write(&folder);
    stored("590/driver/a", 64).pending().write(&folder);
    stored("590/driver/a", 64).failed("leak, growing").write(&folder);
    folder.run("diff --pending --regressions-only").exits(1).says("pass → leak, growing");
    folder.run(GATE).exits(1);
    for path in ["", "snapshots/test/590/driver/a.snap.new"] {
        folder.run(&format!("accept {path}")).exits(2).says("the same test failed in another run");
    }
    assert_eq!(folder.files("snapshots/test/590/driver"), ["a.snap.failed", "a.snap.new"]);
}

#[rstest]
#[case("", "kept")]
#[case("", "kept/test")]
#[case("", "kept/test/590")]
#[case("", "kept/test/590/driver/deep/a.snap.new")]
#[case("kept/test/590/driver", "..")]
#[case::from_the_variable("", "")]
fn a_pending_regression_is_found_from_any_folder(#[case] within: &str, #[case] given: &str) {
    let folder = Folder::new().with("MEMBACK_SNAPSHOTS", "kept");
    stored("580/driver/deep/a", 64).write(&folder);
    stored("590/driver/deep/a", 66).pending().write(&folder);
    std::fs::rename(folder.path("snapshots"), folder.path("kept")).unwrap();
    let mut diff = folder.command(&format!("diff --regressions-only --pending {given}"));
    Ran::of(diff.current_dir(folder.path(within))).exits(1).says("1 test got worse").says("+2 MiB");
}

#[test]
fn a_pending_result_that_was_moved_is_not_called_new() {
    let folder = Folder::new();
    stored("580/driver/a", 64).write(&folder);
    stored("590/driver/a", 66).pending().write(&folder);
    folder.write("loose/a.snap.new", folder.read("snapshots/test/590/driver/a.snap.new"));
    folder.run("diff --pending loose").exits(2).says("move it to snapshots/test/590/driver/a.snap.new");
    folder.write("loose/a.snap", folder.read("snapshots/test/580/driver/a.snap"));
    folder.run("diff --pending loose --regressions-only").exits(1).says("+2 MiB");
}

#[test]
fn tests_that_went_missing_fail_the_gate_unless_they_are_left_out() {
    let folder = Folder::new();
    for place in ["580/driver/a", "580/torch-2.11/a", "580/torch-2.11/b"] {
        stored(place, 64).write(&folder);
    }
    stored("590/driver/a", 64).pending().write(&folder);
    for gate in [GATE, "diff --pending --regressions-only"] {
        folder.run(gate).exits(1).says("2 tests went missing");
        folder.run(&format!("{gate} --allocator driver")).exits(0).says("--allocator driver leaves out 2 tests");
    }
    folder.run("diff --pending snapshots/test/590/driver").exits(0);
    stored("580/driver/d", 64).write(&folder);
    folder.run("diff --pending snapshots/test/590/driver").exits(1).says("1 test went missing");

    // A driver that has been accepted leaves no result of a test that matches.
    folder.run("accept").exits(0).says("driver 590 has no result of 3 tests");
    stored("590/driver/c", 64).pending().write(&folder);
    folder.run("diff --pending --regressions-only").exits(0).says("1 test either matched a snapshot or did not run");
}

#[rstest]
#[case("leak, cached", "fail", 1)]
#[case("leak, cached", "leak, growing", 1)]
#[case("known (leak, cached)", "known (fail)", 1)]
#[case("pass", "known (leak, cached)", 1)]
#[case("leak, cached", "known (leak, cached)", 0)]
#[case("fail", "pass", 0)]
#[case("leak, cached", "leak, cached", 0)]
fn a_verdict_that_is_no_better_fails_the_gate(#[case] old: &str, #[case] new: &str, #[case] code: i32) {
    let folder = Folder::new();
    stored("580/driver/a", 64).failed(old).write(&folder);
    stored("590/driver/a", 64).failed(new).write(&folder);
    let ran = folder.run(GATE).exits(code);
    assert_eq!(ran.out.contains("1 test went wrong on both sides"), old == new);
}

#[rstest]
#[case::a_meter_went_blind(&["fails: 1 | 2 MiB | unmeasured", "end | 0 | 0"], 1)]
#[case::it_stops_sooner(&["fails: 1 | 2 MiB | 0"], 1)]
#[case::more_behind_another_error(&["fails: 2 | 4 MiB | 0", "end | 0 | 0"], 1)]
#[case::less_and_then_more(&["fails: 1 | 0 | 0", "end | 0 | 2 MiB"], 1)]
#[case::only_another_error(&["fails: 2 | 2 MiB | 0", "end | 0 | 0"], 0)]
fn the_same_verdict_hides_nothing(#[case] rows: &[&str], #[case] code: i32) {
    let folder = Folder::new();
    stored("580/driver/a", 0).rows(&["fails: 1 | 2 MiB | 0", "end | 0 | 0"]).write(&folder);
    stored("590/driver/a", 0).rows(rows).write(&folder);
    folder.run(GATE).exits(code).says("1 of 1 test changed");
}

#[test]
fn a_filter_cannot_pass_a_gate_by_mistake() {
    let folder = Folder::new().with("MEMBACK_ALLOCATORS", "torch");
    folder.write("cases/a.yaml", format!("tags: slow\n{CLEAN}")).write("cases/b.yaml", CLEAN);
    for (case, mib) in [("a", 64), ("b", 66)] {
        stored(&format!("580/driver/{case}"), 64).write(&folder);
        stored(&format!("590/driver/{case}"), mib).write(&folder);
    }
    let gate = |options: &str| folder.run(&format!("{GATE} {options}"));
    gate("").exits(1);
    gate("--tag device --allocator all").exits(1);
    gate("--tag slow").exits(0).says("no difference in 1 test");
    gate("--without-tag slow").exits(1).says("1 of 1 test changed");
    gate("--skip slow").exits(1).says("1 of 1 test changed");
    gate("--tag slwo").exits(2).says("did you mean `slow`?");
    gate("--allocator drvier").exits(2).says("did you mean `driver`?");
    gate("--allocator torch").exits(3).says("no snapshot here");
    folder.write("cases/b.yaml", "broken");
    gate("--tag slow").exits(1).says("no readable case for 1 test");
}

#[rstest]
fn each_version_of_a_library_is_held_to_itself(#[values(GATE, "diff --pending --regressions-only")] gate: &str) {
    let folder = Folder::new();
    for place in ["580/torch-2.11/a", "580/torch-2.11/b", "580/torch-2.12/a", "580/torch-2.12/b"] {
        stored(place, 64).write(&folder);
    }
    for place in ["590/torch-2.12/a", "590/torch-2.12/b"] {
        stored(place, 64).pending().write(&folder);
    }
    folder.run(gate).exits(0).says("library versions: ").says("(a::torch-2.11, b::torch-2.11)");
    stored("590/torch-2.11/a", 66).pending().write(&folder);
    folder.run(gate).exits(1).says("1 test got worse, and 1 test went missing").says("a::torch-2.11");
}

#[rstest]
#[case("call step | 512 MiB | 0", 1, "+448 MiB")]
#[case("call step | 2 MiB | 0", 0, "each test is new or edited")]
#[case("call another | 512 MiB | 0", 0, "each test is new or edited")]
fn edited_code_behind_the_same_calls_must_hold_no_more(#[case] row: &str, #[case] code: i32, #[case] text: &str) {
    let folder = Folder::new();
    stored("580/driver/a", 0).rows(&["call step | 64 MiB | 0", "end | 0 | 0"]).write(&folder);
    stored("590/driver/a", 0).rows(&[row, "end | 0 | 0"]).edited().write(&folder);
    folder.run(GATE).exits(code).says(text);
}

#[test]
fn a_leak_that_is_excused_passes_the_gate_and_is_shown() {
    let folder = Folder::new();
    stored("580/driver/a", 64).write(&folder);
    stored("590/driver/a", 64).edited().failed("known (leak, never-freed)").write(&folder);
    folder.run(GATE).exits(0).says("excused as known").says("pass → known (leak, never-freed)");
}

#[test]
fn with_nothing_pending_the_report_says_what_that_leaves_open() {
    let folder = Folder::new();
    stored("580/driver/a", 64).write(&folder);
    folder.run("diff --pending --regressions-only").exits(0).says("nothing was compared").says("run --strict");
}

#[test]
fn the_result_of_another_case_does_not_replace_a_snapshot() {
    let folder = Folder::new();
    stored("580/driver/a", 64).write(&folder);
    stored("580/driver/b", 66).write(&folder);
    folder.write("snapshots/test/580/driver/a.snap.new", folder.read("snapshots/test/580/driver/b.snap"));
    folder.run("accept").exits(2).says("it is a result of the case `b`");
    assert!(folder.read("snapshots/test/580/driver/a.snap").contains("64 MiB"));
}
