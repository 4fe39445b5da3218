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
    // All programs have one digest.
    let identity = |case: &serde_json::Value| match case["digest"] == "program" {
        true => std::fs::read_to_string(repository(&format!("cases/{}.yaml", case["case"].as_str().unwrap()))).unwrap(),
        false => format!("{}{}", case["digest"], case["allocators"]),
    };
    let distinct: std::collections::HashSet<_> = cases.iter().map(identity).collect();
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
    for command in
        "run check list schema accept diff history bisect import export shrink init new fuzz watch explain doctor"
            .split(' ')
    {
        folder.run(&format!("{command} --help")).exits(0).says("Example");
        assert!(completions.contains(command));
    }
}

#[rstest]
fn the_project_is_found_from_any_folder_within_it(#[values("cases", "Cases")] cases: &str) {
    let folder = Folder::new();
    folder
        .write(&format!("{cases}/deep/a.yaml"), CLEAN)
        .run("run --accept")
        .exits(0)
        .says(&format!("1 test from {cases} on"));
    let within = |place: &str, arguments: &str| Ran::of(folder.command(arguments).current_dir(folder.path(place)));
    within(&format!("{cases}/deep"), "run a.yaml --strict").exits(0).says("1 compared");
    within(cases, "new b").exits(0).says(&format!("wrote ../{cases}/b.yaml"));
    within(cases, "run").exits(0);
    within(cases, "diff --pending").exits(1).says("b::driver");
    within(cases, "accept").exits(0).says("accepted ../snapshots/sim/580-sim/driver/b.snap");

    folder.write(&format!("{cases}/b.yaml"), LEAKY);
    within(cases, "run").exits(1).says(&format!("2 tests from ../{cases} on"));
    let suite = &within("snapshots/sim", "run --format json").exits(1).json()["suite"];
    assert_eq!(*suite, serde_json::json!({"paths": [format!("../../{cases}")], "builtin": false}));
}

#[test]
fn a_project_of_snapshots_alone_is_found_too() {
    let folder = Folder::new();
    folder.run("run --tag control --accept").exits(0).says("from the built-in suite on");
    folder.write("src/snapshots/of_another_tool.snap", "");
    Ran::of(folder.command("run --tag control --strict").current_dir(folder.path("src"))).exits(0);
    folder.write("cases/a.yaml", CLEAN).run("run").exits(0).says("built-in cases that did not run");
}

#[test]
fn a_folder_that_all_users_share_is_no_project() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN).write("mine/notes.txt", "");
    let check = || Ran::of(folder.command("check").current_dir(folder.path("mine"))).exits(0);
    check().says("in ../cases");
    std::fs::set_permissions(folder.path(""), std::fs::Permissions::from_mode(0o1777)).unwrap();
    check().says("in the built-in suite");
}

#[test]
fn cases_that_are_passed_over_get_a_warning() {
    let warns = |folder: &Folder, arguments: &str, words: &str| {
        folder.run(&format!("check {arguments}")).exits(0).says(words);
        folder.run(&format!("check {arguments} --strict")).exits(3).says(words);
    };
    let folder = Folder::new();
    warns(folder.write("a.yaml", LEAKY), "", "a.yaml: this case is in no `cases` folder");
    folder.write("cases/a.yaml", CLEAN).write("empty/a.yaml.txt", LEAKY).run("run --accept --strict").exits(0);
    warns(&folder, "cases empty", "empty: there is no .yaml");
    warns(&folder, "--allocator driver,torch", "no test has the allocator `torch`");
    warns(&folder, "--tag device,pinned", "no test has the tag `pinned`");

    std::os::unix::fs::symlink("editor@host", folder.path("cases/.#a.yaml")).unwrap();
    folder.run("check --strict").exits(0);
    std::os::unix::fs::symlink("../gone", folder.path("cases/more")).unwrap();
    warns(&folder, "", "cases/more: this link cannot be followed");
    folder.run("list").exits(0).says("cases/more");
    assert_eq!(folder.run("run --strict --format json").exits(3).json()["warnings"][0]["file"], "cases/more");
    warns(folder.write("Cases/b.yaml", LEAKY), "", "Cases: this folder is left out");
}

#[test]
fn the_built_in_suite_never_stands_in_for_a_broken_link() {
    let folder = Folder::new();
    std::os::unix::fs::symlink("gone", folder.path("cases")).unwrap();
    folder.run("run").exits(2).says("cannot read cases");
}

#[test]
fn the_shipped_cases_have_no_warning() {
    Folder::new().run("check --strict").exits(0).says("0 broken, in the built-in suite");
}
