//! `matrix`, and loops with values.

use super::*;
use rstest::rstest;
use serde_json::json;

const MATRIX: &str = "about: $size of $kind memory.
matrix: {size: [2 MiB, 64 MiB], kind: [device, pinned]}
steps:
  - alloc: {name: a, size: $size, kind: $kind}
  - expect: {device: at most $size}
  - free: a
";

#[test]
fn each_combination_is_a_test_with_its_own_name_and_snapshot() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", MATRIX).run("run --accept").exits(0).says("4 pass");
    let names = ["2MiB,kind=device", "2MiB,kind=pinned", "64MiB,kind=device", "64MiB,kind=pinned"];
    assert_eq!(folder.files("snapshots"), names.map(|name| format!("sim/580-sim/driver/a@size={name}.snap")));
    assert_eq!(folder.listed(&[]), names.map(|name| format!("sim::a@size={name}::driver")));
    let held = |result: &Value| (result["readings"][0]["device"].clone(), result["readings"][0]["host"].clone());
    let expected = [(2, 0), (0, 2), (64, 0), (0, 64)].map(|(device, host)| (json!(device * MIB), json!(host * MIB)));
    assert_eq!(folder.results("").iter().map(held).collect::<Vec<_>>(), expected);
    folder.run("run --strict").exits(0).says("4 compared");
    folder.run("list").says("64 MiB of pinned memory.");

    let one = ["--exact", "sim::a@size=64MiB,kind=pinned::driver"];
    Ran::of(folder.program(built("deps", "cases-")).args(one)).exits(0).says("1 passed");
    folder.write("cases/a.yaml", MATRIX.replace("2 MiB, ", "")).run("run").says("there is no test for 2 snapshots");
}

#[test]
fn a_combination_is_the_case_that_spells_it_out() {
    let folder = Folder::new();
    let spelt_out = MATRIX.replace("matrix", "#").replace("$size", "2 MiB").replace("$kind", "pinned");
    let listed =
        folder.write("a.yaml", MATRIX).write("b.yaml", spelt_out).run("list a.yaml b.yaml --format json").json();
    assert_eq!(listed["cases"][1]["digest"], listed["cases"][4]["digest"]);
    assert_ne!(listed["cases"][0]["digest"], listed["cases"][4]["digest"]);
}

#[test]
fn a_list_of_mappings_gives_only_its_own_combinations() {
    let case = "matrix: [{size: 1, held: 2 MiB}, {size: [3 MiB, 4 MiB], held: 4 MiB}]
steps: [alloc: {name: a, size: $size}, expect: {device: $held}, free: a]";
    Folder::new().write("cases/a.yaml", case).run("run").exits(0).says("3 pass").says("a@size=3MiB,held=4MiB::driver");
}

#[test]
fn commands_for_one_case_take_one_combination() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", MATRIX).write("cases/plain.yaml", CLEAN);
    folder.run("export a").exits(2).says("has a matrix").says("`@size=2MiB,kind=device`");
    folder.run("export plain@size=1").exits(2).says("has no matrix");
    folder.run("export a@size=64MiB,kind=pinned").exits(0).says("add(&n_a, 64 * MiB, PINNED)");
    folder.run("shrink cases/a.yaml@size=64MiB,kind=pinned --fault no-free:pinned").exits(0).says("kind: pinned");
    folder.run("export cases/a.yaml@size=2MiB,kind=device -o cases/a.yaml").exits(2).says("overwrite the input");
    folder.write("cases/a@size=2MiB,kind=device.yaml", CLEAN).run("check").exits(2).says("is also the name of");
}

#[test]
fn a_known_file_names_one_combination_or_all() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", "matrix: {size: [1, 2]}\nsteps: [alloc: {name: a, size: $size}]");
    folder.write("known.yaml", "- {case: a}").run("run --known known.yaml").exits(0).says("2 known");
    folder.write("known.yaml", "- {case: a@size=2}").run("run --known known.yaml").exits(1).says("1 leak, 1 known");
}

fn looping(values: &str) -> String {
    format!("steps:\n  - repeat: {{for: {values}, steps: [alloc: {{name: a, size: $n}}, free: a]}}")
}

#[rstest]
#[case("{n: [4 MiB, 8 MiB, 2 MiB]}", 3, [4, 2, 8])]
#[case("{n: {from: 2 MiB, to: 11 MiB, step: 4 MiB}}", 3, [2, 10, 10])]
#[case("{N: {from: 8 MiB, to: 2 MiB, step: 2 MiB}}", 4, [8, 2, 8])]
#[case("{n: {from: 2097150, to: 2097153}}", 4, [2, 4, 4])]
fn the_passes_of_a_loop_share_their_rows(#[case] values: &str, #[case] times: u64, #[case] first_last_most: [i64; 3]) {
    let result = Folder::new().result(&looping(values), "");
    assert_gets(&result, "pass");
    assert_eq!(column(&result, "label"), ["alloc a $n", "free a", "after repeat"]);
    let row = &result["readings"][0];
    assert_eq!(row["times"], times);
    assert_eq!([&row["first"]["device"], &row["device"], &row["max"]["device"]], first_last_most.map(|mib| mib * MIB));
}

const NESTED: &str = "matrix: {unit: [MiB]}
steps:
  - repeat:
      for: {kind: [device, pinned], most: [2, 3]}
      steps:
        - repeat:
            for: {n: {from: 1, to: $most}}
            steps: [alloc: {name: $kind, size: 2*$n $unit, kind: $kind, count: $n}]
  - expect: {device: 10 MiB, host: 28 MiB}
  - repeat:
      for: {size: [2 MiB, 6 MiB]}
      steps:
        - process: {steps: [alloc: {name: b, size: $size}, expect: {device: $size}]}
  - free: [device, pinned]
";

#[test]
fn loops_nest_and_their_values_go_anywhere() {
    let folder = Folder::standin();
    let result = folder.result(NESTED, "");
    assert_gets(&result, "pass");
    assert_eq!(result["readings"][0]["label"], "alloc $kind 2*$n MiB $kind x$n");
    assert_exports_alike(&folder, "case.yaml@unit=MiB", &result);
    assert_gets(&folder.result(&NESTED.replace("device: $size", "device: 2 MiB"), ""), "fail");
}

#[test]
fn shrink_finds_the_value_that_matters() {
    let folder = Folder::new();
    folder.write("a.yaml", looping("{n: {from: 1 MiB, to: 9 MiB, step: 1 MiB}}"));
    let shrunk = folder.run("shrink a.yaml --fault no-free:above=6MiB").exits(0).out;
    assert!(shrunk.ends_with("steps:\n  - alloc: {name: a, size: 6291457 B}\n  - free: a\n"), "{shrunk}");
    // This loop makes one group of its passes, so it has to stay a loop.
    let group = "steps: [sync, repeat: {for: {n: [1, '2']}, steps: [alloc: {name: 'a, b', size: $n}]}]";
    folder.write("a.yaml", group).run("shrink a.yaml -o b.yaml").exits(0);
    assert!(folder.read("b.yaml").contains("for: {n: [1, \"2\"]}") && !folder.read("b.yaml").contains("sync"));
    assert_gets(&folder.results("b.yaml")[0], "leak, never-freed");
}

#[test]
fn a_dollar_that_is_no_variable_is_part_of_a_name() {
    assert_gets(&Folder::new().result("steps: [alloc: {name: $a, size: 1}, free: $a]", ""), "pass");
}

#[test]
fn values_reach_the_arguments_of_a_call() {
    let folder = Folder::standin().with("MEMBACK_PYTHON", "python3");
    let code = "def note(*given):\n    with open('calls.txt', 'a') as file:\n        print(repr(given), file=file)\n";
    let case = "code: code.py
timeout: 4s
matrix: {mode: [fast]}
steps: [repeat: {for: {n: [1 KiB, '7']}, steps: [call: {function: note, args: [$n, $mode, \"$n\"]}]}]";
    folder.write("code.py", code).result(case, "--allow-code");
    assert!(folder.read("calls.txt").starts_with("(1024, 'fast', '1 KiB')\n('7', 'fast', '7')\n"));
}

#[rstest]
#[case(&MATRIX.replace("2 MiB,", "2 Mb?,"), "4:28", "(with size = 2 Mb?, kind = device)")]
#[case(&MATRIX.replace("kind: $kind", "kind: $kind, flags: mapped"), "4:55", "no flag `mapped` (with size = 2 MiB, kind = device)")]
#[case(&MATRIX.replace("pinned]", "pinned], spare: [1]"), "2:57", "nothing uses `spare`")]
#[case(&MATRIX.replace("size: $size", "size: $szie"), "4:28", "a variable is named in `matrix`")]
#[case(&MATRIX.replace("64 MiB]", "2MiB]"), "2:10", "two combinations are named")]
#[case(&MATRIX.replace("[2 MiB, 64 MiB]", "{from: 1, to: 129}"), "2:10", "the limit is 256")]
#[case(&MATRIX.replace("[2 MiB, 64 MiB]", "[]"), "2:16", "at least one value")]
#[case(&MATRIX.replace("[2 MiB, 64 MiB]", "[[1]]"), "2:18", "a single value")]
#[case(&MATRIX.replace("{size: [", "{$size: ["), "2:10", "no name for a variable")]
#[case("matrix: []\nsteps: [sync]", "1:9", "`matrix` is empty")]
#[case(&looping("{n: [1, 0, 2]}"), "2:43", "a size of 0 (with n = 0)")]
#[case(&looping("{n: [1, x, y]}"), "2:66", "(with n = x)")]
#[case(&looping("{n: [1], m: [1]}"), "2:28", "nothing uses `m`")]
#[case(&looping("{n: [1], m: [1, 2]}"), "2:28", "`m` has 2 values, and `n` has 1")]
#[case(&looping("{n: {from: 1 MiB, to: 2 MiB}}"), "2:24", "needs `step`")]
#[case(&looping("{n: {from: 1, to: 2, step: 0}}"), "2:46", "a step above 0")]
#[case(&looping("{n: {from: 0, to: 100_000}}"), "2:24", "the limit is 100,000")]
#[case(&looping("{n: [1]}, times: 2"), "2:14", "exactly one of `times`, `for`")]
#[case(&format!("{}\nmatrix: {{n: [1]}}", looping("{n: [2]}")), "2:20", "is a variable already")]
#[case(
    "steps: [repeat: {for: {k: [device, pinned]}, steps: [alloc: {name: a, size: 1, kind: $k}]}]",
    "1:68",
    "one kind"
)]
fn a_mistake_names_its_place_and_its_values(#[case] text: &str, #[case] place: &str, #[case] words: &str) {
    Folder::new().write("a.yaml", text).run("check a.yaml").exits(2).says(&format!("a.yaml:{place}")).says(words);
}

#[test]
fn the_expansion_has_a_limit() {
    let inner =
        format!("repeat: {{for: {{m: {{from: 1, to: 99999}}}}, steps: [mark: a$n$m, sync: [{}]]}}", "s, ".repeat(500));
    let case = format!("steps: [repeat: {{for: {{n: {{from: 1, to: 99999}}}}, steps: [{inner}]}}]");
    Folder::new().write("a.yaml", case).run("check a.yaml").exits(2).says("the limit is 1,000,000");
}

#[test]
fn a_group_of_many_sizes_counts_for_what_it_takes() {
    let case =
        |sizes| format!("steps: [repeat: {{for: {{n: {sizes}}}, steps: [alloc: {{name: a, size: $n}}]}}, free: a]");
    assert_gets(&Folder::new().result(&case("[1%, 1%, 40%]"), ""), "pass");
    let refused = Folder::new().result(&case("[30%, 30%, 1%]"), "");
    assert_gets(&refused, "skip");
    assert_eq!(refused["attempts"], 0);
}

#[rstest]
#[case::many_variables(format!("{{matrix: {{{}}}, steps: [sync]}}", String::from_iter((0..1000).map(|n| format!("v{n}: {{from: 1, to: 99999}}, ")))))]
#[case::a_wrong_inner_loop(
    "steps: [repeat: {for: {n: {from: 1, to: 99999}}, steps: [repeat: {for: {m: {from: 1, to: 99999}, k: [$n]}, steps: [sync]}]}]".into()
)]
fn values_that_lead_to_no_step_have_a_limit_too(#[case] text: String) {
    Folder::new().write("a.yaml", text).run("check a.yaml").exits(2).says("the limit is 4,000,000");
}

#[rstest]
fn accepting_a_file_accepts_all_its_combinations(#[values("cases", "cases/a.yaml")] path: &str) {
    let folder = Folder::new();
    folder.write("cases/a.yaml", MATRIX).run("run").exits(0);
    folder.run(&format!("accept {path}")).exits(0).says("4 snapshots accepted");
}

#[rstest]
#[case("fails: {alloc: {name: a, size: $n}}", "the step did not fail (with n = 4 MiB)")]
#[case("expect: {device: at least $n}", "`device` is not as expected (with n = 200%)")]
fn what_goes_wrong_in_a_pass_names_its_values(#[case] step: &str, #[case] words: &str) {
    let case = format!("steps: [repeat: {{for: {{n: [200%, 4 MiB]}}, steps: [{step}]}}]");
    Folder::new().write("a.yaml", case).run("run a.yaml").exits(1).says(words);
}
