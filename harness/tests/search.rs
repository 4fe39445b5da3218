//! `memback fuzz` and `memback shrink`.

use crate::support::*;
use rstest::rstest;

fn steps(case: &str) -> Vec<&str> {
    case.lines().filter_map(|line| line.trim_start().strip_prefix("- ")).collect()
}

#[rstest]
#[case("no-free:below=4096", "size: 1 B")]
#[case("no-free:above=256MiB", "size: 268435457 B")]
#[case("no-free:pinned,above=1MiB", "size: 1048577 B, kind: pinned")]
#[case("no-free:every=7", "count: 7")]
#[case("no-free:unordered", "count: 2")]
#[case("no-free:touched", "touch")]
fn fuzzing_finds_a_fault_and_shrinks_it(#[case] fault: &str, #[case] essence: &str) {
    let folder = Folder::new();
    folder.run(&format!("fuzz --seed 1 --runs 500 --fault {fault} -o found.yaml")).exits(1);
    let found = folder.read("found.yaml");
    assert!(steps(&found).len() <= 5 && found.contains(essence), "{found}");
    folder.run(&format!("run found.yaml --fault {fault}")).exits(1);
    folder.run("run found.yaml").exits(0);
    assert_eq!(
        folder.run(&format!("fuzz --seed 1 --runs 500 --fault {fault}")).out,
        found,
        "the same seed gives the same case"
    );
}

#[rstest]
fn two_thousand_steps_shrink_to_the_lost_buffer(#[values("b{}", "reused")] pattern: &str) {
    let pair = |number: usize| {
        let (name, end) = (pattern.replace("{}", &number.to_string()), if number == 617 { "forget" } else { "free" });
        format!("  - alloc: {{name: {name}, size: {} KiB}}\n  - {end}: {name}\n", number + 1)
    };
    let shrunk = Folder::new()
        .write("long.yaml", "steps:\n".to_owned() + &(0..1000).map(pair).collect::<String>())
        .run("shrink long.yaml")
        .exits(0);
    assert_eq!(steps(&shrunk.out), [format!("alloc: {{name: {}, size: 1 B}}", pattern.replace("{}", "617"))]);
}

#[test]
fn fuzzing_finds_damaged_data() {
    Folder::new().run("fuzz --seed 1 --fault overwrite").exits(1).says("- verify");
}

#[test]
fn shrinking_keeps_the_cause_and_the_input() {
    let folder = Folder::new();
    let case = "steps: [set: {threshold: max}, repeat: {times: 9, steps: [alloc: {name: a, size: 9 MiB, kind: pooled}, touch: a, free: a]}]";
    folder.write("a.yaml", case).run("shrink a.yaml -o b.yaml").exits(0);
    assert_eq!(
        (steps(&folder.read("b.yaml")).len(), verdict(&folder.results("b.yaml")[0])),
        (2, "leak, cached".into())
    );
    folder.run("shrink a.yaml -o ./a.yaml").exits(2).says("would overwrite");
    folder.write("a.yaml", CLEAN).run("shrink a.yaml").exits(2).says("nothing to shrink");
}
