//! `memback run --junit`: the file is green only if the exit code is 0.

use crate::support::*;
use rstest::rstest;

/// A line for each test in `junit.xml`, as a parser of XML reads it.
fn tests_in(folder: &Folder) -> String {
    let program = "
import xml.etree.ElementTree as tree
report = tree.parse('junit.xml').getroot()
for tag, count in [('testcase', 'tests'), ('failure', 'failures'), ('error', 'errors')]:
    assert len(list(report.iter(tag))) == int(report.get(count)), count
for test in report.iter('testcase'):
    marks = [mark for mark in test if mark.tag in ('failure', 'error', 'skipped')]
    print(test.get('name'), *[f\"{mark.tag} {mark.get('type', '-')}: {mark.get('message')}\" for mark in marks])";
    folder.python(program).out
}

#[test]
fn each_way_to_end_shows_as_what_it_is() {
    let folder = Folder::new();
    for name in ["changed", "damaged", "same"] {
        folder.write(&format!("cases/{name}.yaml"), CLEAN);
    }
    folder.run("run --accept --junit junit.xml").exits(0);
    assert_eq!(tests_in(&folder), "changed::driver\ndamaged::driver\nsame::driver\n");

    folder.write("cases/changed.yaml", CLEAN.replace("64", "32")).write("cases/leaky.yaml", LEAKY);
    folder.write("cases/broken.yaml", "steps: [fre: a]").write("snapshots/sim/580-sim/driver/damaged.snap", "");
    folder.write("cases/far.yaml", format!("requires: {{gpus: 9}}\n{CLEAN}"));
    folder.write("cases/wrong.yaml", "steps: [expect: {device: 2 MiB}]");
    folder.run("run --junit junit.xml").exits(2);
    insta::assert_snapshot!(tests_in(&folder));
    assert!(folder.read("junit.xml").contains("cases/leaky.yaml:3:5"));
    assert!(folder.read("junit.xml").contains("SIMULATED"));
}

#[rstest]
#[case::inconclusive("--fault neighbour --fault no-nvml", 3, "a::driver error inconclusive")]
#[case::new_snapshot("--strict", 3, "a::driver error strict: the snapshot is new")]
#[case::warning("--strict --accept --tag device,pinned", 3, "warnings error warnings: `--strict` does not allow 1")]
#[case::all_skipped("--skip device", 3, "run error no-result: nothing ran")]
#[case::no_gpu("--device cuda:99", 3, "run error no-result")]
#[case::bad_option("--allocator trch", 2, "run error no-result: unknown allocator")]
#[case::page_not_written("--html cases/a.yaml/page.html", 2, "run error no-result: cannot write")]
fn a_run_that_does_not_exit_0_is_not_green(#[case] options: &str, #[case] code: i32, #[case] words: &str) {
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN).run("run --junit junit.xml").exits(0);
    folder.run(&format!("run --junit junit.xml {options}")).exits(code);
    let tests = tests_in(&folder);
    assert!(tests.contains(words), "{tests}");
}

#[test]
fn a_run_that_is_killed_leaves_no_earlier_pass() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN).run("run --junit junit.xml").exits(0);
    folder.write("cases/a.yaml", "steps: [expect: {device: 2 MiB, within: 50s}]");
    let mut run = folder.spawn("run --junit junit.xml");
    eventually("the run has begun", || folder.read("junit.xml").contains("did not finish"));
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(tests_in(&folder), "run error no-result: the run did not finish\n");
}

#[test]
fn a_cases_text_stays_text_and_no_case_is_replaced() {
    let folder = Folder::new();
    folder.write("cases/<a>&\"]]>.yaml", "steps: [alloc: {name: '</failure>', size: 2 MiB}] # \u{1b}[2J");
    folder.write("cases/b\u{ffff}\u{1}.yaml", CLEAN).write("cases/c.yaml", "steps: [alloc: {name: '</a>', size: 1}]");
    folder.run("run --junit junit.xml").exits(2);
    let tests = tests_in(&folder);
    assert!(tests.contains("<a>&\"]]>::") && tests.contains("b\\u{ffff}\\u{1}::check"), "{tests}");
    folder.run("run --junit cases/c.yaml").exits(2).says("would replace");
    folder.run("run --junit out --html out").exits(2).says("both name out");
}
