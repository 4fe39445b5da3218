//! The pages of 64 KiB that the kernel driver takes for processes, whoever they belong to.

use crate::support::*;
use rstest::rstest;
use serde_json::Value;

const ONE_BUFFER: &str = "steps: [alloc: {name: a, size: 13 MiB}, free: a]";
const CHILD: &str = "process: {end: exit, steps: [sync]}";
const GRANDCHILD: &str = "process: {end: kill, steps: [process: {end: exit, steps: [sync]}]}";

fn device_readings(result: &Value) -> Vec<i64> {
    result["readings"].as_array().unwrap().iter().filter_map(|reading| reading["device"].as_i64()).collect()
}

fn assert_pages_do_not_show(folder: Folder, allocator: &str, step: &str) {
    let case = format!("{{allocators: [{allocator}], steps: [{step}]}}");
    let with_no_pages = Folder::standin().with_doubles().result(&case, "");
    let result = folder.with_doubles().result(&case, "");
    assert_eq!(verdict(&result), "pass");
    assert!(device_readings(&result).iter().any(|bytes| *bytes > 0));
    assert_eq!(device_readings(&result), device_readings(&with_no_pages));
}

#[rstest]
#[case::one_process("driver", CHILD)]
#[case::a_framework_behind_a_worker("torch", CHILD)]
#[case::nested("driver", GRANDCHILD)]
fn a_child_reads_the_same_however_many_processes_the_machine_has(
    #[case] allocator: &str,
    #[case] step: &str,
    #[values("0", "1", "2")] others: &str,
) {
    assert_pages_do_not_show(Folder::standin().with("STANDIN_PAGES", others), allocator, step);
}

#[rstest]
#[case::a_page_that_holds_four("10", "0")]
#[case::gaps_for_four("6", "4")]
#[case::gaps_for_every_filler("2", "4")]
fn a_child_reads_the_same_however_much_room_the_pages_have(#[case] others: &str, #[case] gaps: &str) {
    let folder = Folder::standin().with("STANDIN_PAGES", others).with("STANDIN_GAPS", gaps);
    assert_pages_do_not_show(folder, "torch", CHILD);
}

#[test]
fn a_page_that_another_process_takes_costs_only_one_more_attempt() {
    let folder = Folder::standin().with("STANDIN_PAGES", "0");
    let result = folder.result(ONE_BUFFER, "");
    assert_eq!(
        (verdict(&result), &result["attempts"], &result["disturbed"]),
        ("pass".into(), &2.into(), &false.into())
    );
    let allocations = folder.read("calls").lines().filter(|call| call.starts_with("cuMemAlloc")).count();
    assert!(allocations < 100, "{allocations} allocations");
}

#[rstest]
fn pages_that_the_case_itself_loses_now_and_then_are_growth(#[values("1", "2", "5", "9", "12")] every: &str) {
    let known = "known: [{verdict: leak, cause: one-time, at_most: 64 KiB, reason: only a page}]";
    let result = Folder::standin().with("STANDIN_LOSES", every).result(&format!("{ONE_BUFFER}\n{known}"), "");
    assert_eq!(verdict(&result), "leak, growing");
}

/// The count goes on from worker to worker, so no two attempts are alike, and a neighbour could have done the same.
#[test]
fn growth_that_never_repeats_exactly_is_no_plain_pass() {
    // The first attempt stops at a page, the second sees growth, and the third loses nothing in its first round.
    let result = Folder::standin().with("STANDIN_LOSES", "-7").result(ONE_BUFFER, "");
    assert_eq!((&result["attempts"], &result["disturbed"]), (&4.into(), &true.into()));
}
