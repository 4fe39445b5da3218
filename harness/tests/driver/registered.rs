//! The pages behind registered memory go when their context does.

use crate::support::*;
use rstest::rstest;

const RESET: &str = "alloc: {name: a, size: 256 MiB, kind: registered}, reset";
const DESTROY: &str = "create: {name: c, kind: context}, \
    using: {context: c, steps: [alloc: {name: a, size: 256 MiB, kind: registered}]}, destroy: c";

/// Runs a program with 8 GiB of addresses, a third of what the cases here map in all.
fn with_few_addresses(folder: &Folder, program: &str) -> Ran {
    Ran::of(folder.program("sh").args(["-c", &format!("ulimit -v {} && exec {program}", 8 << 20)]))
}

#[rstest]
#[case("driver", RESET)]
#[case("driver", DESTROY)]
#[case("runtime", RESET)]
fn registered_pages_are_unmapped_with_their_context(#[case] allocator: &str, #[case] steps: &str) {
    let folder = Folder::standin().with_cudart(12080);
    folder
        .write("cases/a.yaml", format!("allocators: [{allocator}]\nsteps: [repeat: {{times: 96, steps: [{steps}]}}]"));
    with_few_addresses(&folder, &format!("'{}' run", env!("CARGO_BIN_EXE_memback"))).exits(0).says("1 pass");
}

#[rstest]
fn an_exported_program_unmaps_them_too(#[values(RESET, DESTROY)] steps: &str) {
    let folder = Folder::standin();
    folder.write("cases/a.yaml", format!("steps: [repeat: {{times: 96, steps: [{steps}]}}]"));
    folder.run("export a -o case.c").exits(0);
    folder.compile("case.c", "case");
    with_few_addresses(&folder, "./case").exits(0);
}

#[test]
fn the_pages_of_another_context_stay() {
    let steps = format!(
        "alloc: {{name: kept, size: 4 MiB, kind: registered}}, touch: kept, {DESTROY}, verify: kept, free: kept"
    );
    assert_eq!(verdict(&Folder::standin().result(&format!("steps: [{steps}]"), "")), "pass");
}
