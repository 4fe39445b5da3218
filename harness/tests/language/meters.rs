//! `peak`, `heap`, `rss` and `system`, which are read only for a case that has a use for them.

use super::*;
use rstest::rstest;

const TWO_HILLS: &str = "steps:
  - alloc: {name: kept, size: 2 MiB}
  - alloc: {name: a, size: 64 MiB}
  - free: a
  - mark: valley
  - alloc: {name: b, size: 8 MiB}
  - free: b
  - expect: {peak: 66 MiB}
  - expect: {peak: 8 MiB, since: valley}
  - free: kept
";

#[rstest]
#[case("", "", "pass")]
#[case("peak: 66", "peak: at most 64", "fail")]
#[case("peak: 8", "peak: at most 6", "fail")]
fn a_peak_counts_from_the_baseline_or_a_mark(#[case] right: &str, #[case] wrong: &str, #[case] expected: &str) {
    let folder = Folder::standin();
    let result = folder.result(&TWO_HILLS.replacen(right, wrong, 1), "");
    assert_gets(&result, expected);
    assert_exports_alike(&folder, "case.yaml", &result);
}

#[test]
fn a_neighbour_does_not_move_the_peak() {
    let result = Folder::new().result(TWO_HILLS, "--fault neighbour");
    assert_gets(&result, "pass");
    assert_eq!(result["disturbed"], true);
    assert_gets(&Folder::new().result(TWO_HILLS, "--fault neighbour --fault no-nvml"), "inconclusive");
}

#[test]
fn only_the_exact_meters_that_a_case_names_are_in_its_snapshot() {
    let folder = Folder::new();
    let noisy = TWO_HILLS.replace("peak: 66 MiB", "peak: 66 MiB, rss: 0, system: 0");
    folder.write("cases/a.yaml", noisy).write("cases/b.yaml", CLEAN).run("run --accept").exits(0);
    let heading = |case: &str| {
        let snapshot = folder.read(&format!("snapshots/sim/580-sim/driver/{case}.snap"));
        snapshot.lines().find(|line| line.starts_with("step")).unwrap().replace(' ', "")
    };
    assert_eq!([heading("a"), heading("b")], ["step|device|host|peak", "step|device|host"]);
    let results = folder.results("");
    assert_eq!((&results[0]["end"]["rss"], results[1]["end"].get("rss")), (&0.into(), None));
}

#[rstest]
#[case("", "pass", 1)]
#[case("--fault no-free", "leak, not-released", 1)]
fn rss_follows_the_pages_that_a_process_has(#[case] options: &str, #[case] expected: &str, #[case] attempts: u64) {
    let case = "steps:
  - alloc: {name: a, size: 64 MiB, kind: registered}
  - touch: a
  - expect: {rss: 60 MiB to 80 MiB}
  - free: a
  - expect: {rss: at most 16 MiB}";
    let folder = Folder::standin();
    let result = folder.result(case, options);
    assert_gets(&result, expected);
    assert_eq!(result["attempts"], attempts);
    assert_eq!(result["problems"].to_string().contains("`rss` is not as expected"), !options.is_empty());
    if options.is_empty() {
        assert_exports_alike(&folder, "case.yaml", &result);
    }
}

#[test]
fn a_miss_on_system_is_believed_when_it_comes_three_times() {
    let case = |amount| {
        format!("steps: [alloc: {{name: a, size: 64 MiB, kind: pinned}}, expect: {{system: {amount}}}, free: a]")
    };
    for (amount, expected, attempts) in [("64 MiB", "pass", 1), ("at most 1 MiB", "fail", 3)] {
        let result = Folder::new().result(&case(amount), "");
        assert_gets(&result, expected);
        assert_eq!(result["attempts"], attempts);
    }
}

#[test]
fn system_is_read_from_the_real_machine() {
    let result = Folder::standin().result("steps: [expect: {system: at least -1 TiB}]", "");
    assert!(result["end"]["system"].as_i64().is_some_and(|held| held.abs() < 1 << 36), "{result}");
}

#[rstest]
#[case("destroy: b", "", "pass")]
#[case("sync", "", "leak, never-freed")]
#[case("destroy: b", "--fault no-free", "leak, growing")]
fn the_heap_has_to_come_back_too(#[case] ending: &str, #[case] options: &str, #[case] expected: &str) {
    let case = format!("steps: [create: {{name: b, kind: heap-block, size: 4 KiB, count: 2}}, {ending}]");
    let folder = Folder::standin();
    let result = folder.result(&case, options);
    assert_gets(&result, expected);
    assert_eq!((&result["readings"][0]["heap"], &result["readings"][0]["device"]), (&8192.into(), &0.into()));
    if options.is_empty() {
        assert_exports_alike(&folder, "case.yaml", &result);
    }
}

#[rstest]
#[case("ends: {rss: 0}\nsteps: [sync]", "goes in an `expect` step")]
#[case("steps: [alloc: {name: a, size: 1, kind: managed}, expect: {peak: 0}]", "beside managed memory")]
#[case("steps: [threads: {at_once: true, steps: [sync]}, expect: {peak: 0}]", "while they run at once")]
#[case("steps: [using: {gpu: 1, steps: [expect: {heap: 0}]}]", "that of one context")]
fn a_meter_is_refused_where_it_would_mean_nothing(#[case] text: &str, #[case] words: &str) {
    Folder::new().write("a.yaml", text).run("check a.yaml").exits(2).says(words);
}

#[rstest]
#[case("64 MiB", "known")]
#[case("4 GiB", "leak")]
fn a_known_leak_excuses_a_peak_only_by_its_own_size(#[case] size: &str, #[case] verdict: &str) {
    let case = format!(
        "known: {{verdict: leak, reason: x}}\nsteps: [alloc: {{name: b, size: {size}}}, free: b, \
         expect: {{peak: at most 2 MiB}}, alloc: {{name: a, size: 64 MiB}}]"
    );
    assert_eq!(Folder::new().result(&case, "")["verdict"], verdict);
}
