//! The limits that protect a shared card and its host.

use crate::support::*;
use rstest::rstest;

#[rstest]
#[case("size: 49%", "", "pass")]
#[case("size: 51%", "", "skip")]
#[case("size: 90%", "--exclusive", "pass")]
#[case("size: 13%, count: 4", "", "skip")]
#[case("size: 51%, kind: managed", "--exclusive", "skip")]
#[case("size: 64 TiB, kind: pinned", "--exclusive", "skip")]
#[case("size: 64 TiB, kind: registered", "", "skip")]
fn a_case_stays_under_half(#[case] alloc: &str, #[case] options: &str, #[case] expected: &str) {
    assert_eq!(
        verdict(&Folder::new().result(&format!("steps: [alloc: {{name: a, {alloc}}}, free: a]"), options)),
        expected
    );
}

#[rstest]
#[case("size: 200%, kind: managed")]
#[case("size: 200%, kind: pooled")]
#[case("size: 99%")]
#[case("size: 1 TiB, kind: pinned")]
fn fails_is_no_way_round(#[case] alloc: &str) {
    let result = Folder::new().result(&format!("steps: [fails: {{step: {{alloc: {{name: a, {alloc}}}}}}}]"), "");
    assert_eq!(verdict(&result), "skip");
    assert!(result["reason"].as_str().unwrap().contains("more than half"));
}

#[rstest]
fn managed_memory_is_counted_once(#[values("", "--fault no-nvml")] options: &str) {
    let case =
        "steps: [alloc: {name: m, size: 32 GiB, kind: managed}, touch: m, alloc: {name: a, size: 2 MiB}, free: [a, m]]";
    assert_eq!(verdict(&Folder::new().result(case, options)), "pass");
}

#[rstest]
fn bytes_count_until_they_are_seen_to_be_back(#[values("device", "managed")] kind: &str) {
    let case = format!("steps: [repeat: {{times: 50, steps: [alloc: {{name: a, size: 10%, kind: {kind}}}, free: a]}}]");
    let result = Folder::new().result(&case, "--fault no-free");
    assert_eq!((verdict(&result), &result["readings"][0]["times"]), ("leak, not-released".into(), &4.into()));
}

#[test]
fn skips_add_up_and_an_unknown_tag_is_an_error() {
    let folder = Folder::new().with("MEMBACK_SKIP", "pinned, ");
    for kind in ["device", "managed", "pinned"] {
        folder.write(
            &format!("cases/{kind}.yaml"),
            CLEAN.replace("64 MiB}\n  - touch", &format!("64 MiB, kind: {kind}}}\n  - touch")),
        );
    }
    assert_eq!(folder.results("--skip managed").iter().map(verdict).collect::<Vec<_>>(), ["pass", "skip", "skip"]);
    folder.run("run --skip managed,device").exits(3).says("nothing ran");
    for command in ["run", "list", "fuzz", "doctor", "schema"] {
        folder.run(&format!("{command} --skip manged")).exits(2).says("did you mean `managed`");
    }
}

#[test]
fn with_managed_skipped_no_command_allocates_any() {
    let folder = Folder::standin().with("MEMBACK_SKIP", "managed");
    folder.write("cases/a.yaml", CLEAN).write("cases/m.yaml", "steps: [alloc: {name: a, size: 1, kind: managed}]");
    for (command, code) in
        [("run", 0), ("doctor", 0), ("fuzz --runs 20 --max-size 1MiB", 0), ("fuzz --kind managed", 2), ("shrink m", 3)]
    {
        folder.run(command).exits(code);
    }
    Ran::of(folder.program(built("deps", "cases-")).arg("--include-ignored")).exits(101).says("`managed` is skipped");
    assert!(folder.read("calls").contains("cuMemAlloc_v2") && !folder.read("calls").contains("Managed"));
}
