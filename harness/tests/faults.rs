//! The shipped suite catches every planted fault, and random sequences are judged rightly.

use crate::support::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

#[test]
fn the_suite_catches_each_fault_with_the_right_verdict_and_cause() {
    let folder = Folder::new();
    let table = std::fs::read_to_string(repository("harness/hardware/faults.txt")).unwrap();
    let rows: Vec<Vec<&str>> =
        table.lines().map(|line| line.split_whitespace().collect()).filter(|row: &Vec<_>| row[1] == "driver").collect();
    assert!(rows.len() > 20);
    for row in rows {
        let case = std::fs::read_to_string(repository(&format!("cases/{}.yaml", row[2]))).unwrap();
        let timeout = if row[0] == "hang" { "timeout: 500ms" } else { "" };
        let result = folder.result(&(case + timeout), &format!("--fault {}", row[0]));
        // `reports.rs` plants these on the stand-in.
        if verdict(&result) == "skip" && row[2].starts_with("reports/") {
            continue;
        }
        assert_eq!(verdict(&result), row[3..].join(" "), "{row:?}");
    }
}

#[test]
fn a_crash_names_its_line_and_keeps_the_readings_so_far() {
    let result = Folder::new().result(CLEAN, "--fault crash");
    assert_eq!(result["problems"][0]["message"], "the worker crashed with SIGKILL");
    assert_eq!((&result["problems"][0]["line"], &result["readings"][2]["device"]), (&5.into(), &(64 * MIB).into()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60, failure_persistence: None, max_shrink_iters: 1000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
    })]

    #[test]
    fn balanced_sequences_pass_and_never_with_one_free_dropped(
        buffers in prop::collection::vec(
            (select(vec!["device", "managed", "pinned", "registered", "pooled", "vmm"]), 0..27, 1..4_i64, any::<bool>(), any::<Index>()),
            1..10,
        ),
        dropped: Index,
    ) {
        // Each buffer is freed after some later allocation.
        let mut slots = vec![Vec::new(); buffers.len()];
        for (number, (kind, bits, factor, touch, lifetime)) in buffers.iter().enumerate() {
            let touch = if *touch { format!("touch: b{number}") } else { "sync".into() };
            slots[number].insert(0, format!("alloc: {{name: b{number}, size: {}, kind: {kind}}}, {touch}", factor << bits));
            slots[number + lifetime.index(buffers.len() - number)].push(format!("free: b{number}"));
        }
        let (folder, case) = (Folder::new(), format!("steps: [{}, sync]", slots.concat().join(", ")));
        prop_assert_eq!(verdict(&folder.result(&case, "")), "pass");
        let lost = format!("b{}", dropped.index(buffers.len()));
        let result = folder.result(&case.replace(&format!("free: {lost}, "), ""), "");
        prop_assert_eq!((verdict(&result), &result["buffer"]), ("leak, never-freed".into(), &lost.into()));
    }
}
