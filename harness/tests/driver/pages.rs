//! The pages of 64 KiB that the kernel driver takes for processes, whoever they belong to.

use crate::support::*;
use rstest::rstest;
use serde_json::Value;

const CHILD: &str = "process: {end: exit, steps: [sync]}";
const GRANDCHILD: &str = "process: {end: kill, steps: [process: {end: exit, steps: [sync]}]}";

fn device_readings(result: &Value) -> Vec<i64> {
    result["readings"].as_array().unwrap().iter().filter_map(|reading| reading["device"].as_i64()).collect()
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
    let case = format!("{{allocators: [{allocator}], steps: [{step}]}}");
    let with_no_pages = Folder::standin().with_doubles().result(&case, "");
    let result = Folder::standin().with_doubles().with("STANDIN_PAGES", others).result(&case, "");
    assert_eq!(verdict(&result), "pass");
    assert!(device_readings(&result).iter().any(|bytes| *bytes > 0));
    assert_eq!(device_readings(&result), device_readings(&with_no_pages));
}

#[test]
fn a_page_that_another_process_takes_costs_a_few_rounds_and_one_more_attempt() {
    let folder = Folder::standin().with("STANDIN_PAGES", "0");
    let result = folder.result("steps: [alloc: {name: a, size: 13 MiB}, free: a]", "");
    assert_eq!(
        (verdict(&result), &result["attempts"], &result["disturbed"]),
        ("pass".into(), &2.into(), &false.into())
    );
    let allocations = folder.read("calls").lines().filter(|call| call.starts_with("cuMemAlloc")).count();
    assert!(allocations < 100, "{allocations} allocations");
}
