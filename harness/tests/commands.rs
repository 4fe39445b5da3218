//! The smaller commands.

use crate::support::*;
use rstest::rstest;

#[test]
fn with_no_cases_folder_the_built_in_suite_runs_and_says_that_it_is_simulated() {
    let folder = Folder::new();
    let ran = folder.run("run --tag control --no-snapshots").exits(0).says("controls/cached");
    assert!(
        ran.out.lines().next().unwrap().contains("SIMULATED") && ran.out.lines().last().unwrap().contains("SIMULATED")
    );
    assert!(!ran.out.contains('\x1b'), "colour is for terminals");
    folder.write("cases/mine.yaml", CLEAN);
    assert_eq!(folder.run("list").out.lines().count(), 1);
    assert!(folder.run("list --builtin").out.lines().count() > 150);
}

#[test]
fn every_shipped_case_is_distinct_and_says_what_it_shows() {
    let listed = Folder::new().run("list --format json").json();
    let cases = listed["cases"].as_array().unwrap();
    let distinct: std::collections::HashSet<_> =
        cases.iter().map(|case| (case["digest"].to_string(), case["allocators"].to_string())).collect();
    assert_eq!(distinct.len(), cases.len());
    for case in cases {
        assert!(
            case["about"].is_string()
                && (case["source"].is_string() || !case["case"].as_str().unwrap().starts_with("reports/")),
            "{case}"
        );
    }
}

#[rstest]
fn a_new_case_runs_and_is_never_overwritten(
    #[values("device", "managed", "pinned", "registered", "pooled", "vmm")] kind: &str,
) {
    let folder = Folder::new();
    folder.run(&format!("new bugs/one --kind {kind} --source 'https://example.org/a#b: \"c\"'")).exits(0);
    assert_eq!(folder.run("list --format json").json()["cases"][0]["source"], "https://example.org/a#b: \"c\"");
    folder.run("run").exits(0).says("1 pass");
    folder.write("cases/bugs/one.yaml", "mine").run("new bugs/one").exits(2).says("exists already");
    assert_eq!(folder.read("cases/bugs/one.yaml"), "mine");
    folder.run("new ../out").exits(2);
}

#[test]
fn init_sets_up_a_crate_once_and_keeps_what_is_there() {
    let folder = Folder::new();
    folder.run("init --harness").exits(2).says("Cargo.toml");
    assert!(folder.files("").is_empty());
    let manifest = "# mine\n[package]\nname = \"mine\"\n\n[dev-dependencies]\nother = \"1\"\n";
    folder.write("Cargo.toml", manifest).run("init --harness --from ../memback").exits(0);
    let expected = format!(
        "{manifest}memback = {{ path = \"../memback\" }}\n\n[[test]]\nname = \"memback_cases\"\nharness = false\n"
    );
    folder.run("run").exits(0).says("1 pass");
    folder.write("cases/example.yaml", "mine").run("init --harness").exits(0);
    assert_eq!((folder.read("Cargo.toml"), folder.read("cases/example.yaml")), (expected, "mine".into()));
    assert_eq!(folder.read("memback.schema.json"), folder.run("schema").out);
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::new();
    let completions = folder.run("completions bash").exits(0).out;
    for command in "run check list schema accept diff import export shrink init new fuzz watch doctor".split(' ') {
        folder.run(&format!("{command} --help")).exits(0).says("Example");
        assert!(completions.contains(command));
    }
}
