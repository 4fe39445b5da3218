//! What users read, word for word. After a change that is meant, `cargo insta review` renews these.

use crate::support::*;
use rstest::rstest;

#[rstest]
#[case("unknown-step", "steps:\n  - alloc: {name: a, size: 64 MiB}\n  - fre: a\n")]
#[case("unknown-name", "steps:\n  - alloc: {name: buffer, size: 64 MiB}\n  - free: bufer\n")]
#[case("bad-size", "steps:\n  - alloc: {name: a, size: 64 MiBs}\n")]
#[case("use-after-free", "steps:\n  - alloc: {name: a, size: 64 MiB}\n  - free: a\n  - touch: a\n")]
#[case("bad-yaml", "steps:\n  - alloc: {name: a, size: 64 MiB\n  - free: a\n")]
fn a_mistake_is_shown_in_its_place(#[case] name: &str, #[case] case: &str) {
    insta::assert_snapshot!(name, Folder::new().write("cases/a.yaml", case).run("check").exits(2).err);
}

#[rstest]
#[case("missed-expectation", CLEAN.replace("device: 64", "device: 32"), "")]
#[case("not-released", CLEAN.into(), "--fault no-free")]
#[case("changed-snapshot", CLEAN.replace("64", "32"), "")]
fn a_run_that_goes_wrong_says_how(#[case] name: &str, #[case] case: String, #[case] options: &str) {
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN).run("run --accept").exits(0);
    let ran = folder.write("cases/a.yaml", case).run(&format!("run {options}")).exits(1);
    insta::assert_snapshot!(name, on_any_linux(&ran.out));
}

/// The rest of a program is the same for every case.
#[rstest]
#[case("c", "driver", &["static void setup(", "static void steps(", "int main("])]
#[case("python", "torch", &["def setup(", "def steps(", "if __name__"])]
fn an_exported_program_reads_like_its_case(#[case] name: &str, #[case] allocator: &str, #[case] starts: &[&str]) {
    let folder = Folder::new();
    let program = folder.write("cases/a.yaml", CLEAN).run(&format!("export a --allocator {allocator}")).exits(0).out;
    let paragraph = |start: &&str| program[program.rfind(start).expect(start)..].split("\n\n").next().unwrap();
    insta::assert_snapshot!(name, starts.iter().map(paragraph).collect::<Vec<_>>().join("\n\n"));
}
