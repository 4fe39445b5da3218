//! Growth is told from a one-time cost, however small or rare the loss, and a pass says what it rules out.

use crate::support::*;
use rstest::rstest;

/// The timeout is long, so that no verdict here depends on how fast this machine is.
const OK: &str = "timeout: 1h\nsteps: [alloc: {name: a, size: 64 MiB}, free: a]";

fn four_operations(loss: u64) -> String {
    format!("--worker 'mine=python3 {} {loss}'", repository("harness/standin/four_operations.py"))
}

#[rstest]
fn a_small_loss_in_every_round_grows(
    #[values(512, 4096, 512 << 10)] size: i64,
    #[values("", "ends: steady", "ends: {device: at most 1 GiB}", "setup: [alloc: {name: anchor, size: 1}]")]
    keys: &str,
) {
    let result = Folder::new().result(&format!("{keys}\n{OK}"), &format!("--fault beneath:size={size}"));
    assert_eq!((verdict(&result), &result["growth"]), ("leak, growing".into(), &size.into()));
}

#[test]
fn a_small_loss_of_pinned_memory_grows() {
    let case = format!("ends: steady\n{}", OK.replace("64 MiB", "4 MiB, kind: pinned"));
    assert_eq!(verdict(&Folder::new().result(&case, "--fault beneath:size=512")), "leak, growing");
}

#[rstest]
fn a_loss_in_one_round_of_many_grows(#[values(2, 5, 20, 5000)] every: u64, #[values("", "ends: steady")] keys: &str) {
    let case = format!("rounds: {}\n{keys}\n{OK}", every.max(20));
    let result = Folder::new().result(&case, &format!("--fault beneath:every={every},size=2MiB"));
    assert_eq!(verdict(&result), "leak, growing");
}

#[test]
fn a_known_one_time_cost_does_not_excuse_a_periodic_leak() {
    let case = format!("rounds: 100\nknown: [{{cause: one-time}}]\n{OK}");
    Folder::new().write("cases/a.yaml", case).run("run --fault beneath:every=5").exits(1).says("(growing)");
}

#[rstest]
#[case::its_own_loss(512, "")]
#[case::a_planted_loss(0, "--fault beneath:size=512")]
#[case::a_rare_loss(0, "--fault beneath:every=5,size=2MiB")]
fn so_it_does_in_a_worker_with_four_operations(
    #[case] loss: u64,
    #[case] fault: &str,
    #[values("", "ends: steady")] keys: &str,
) {
    let case = format!("allocators: [mine]\nrounds: 5\n{keys}\n{OK}");
    let result = Folder::new().result(&case, &format!("{} {fault}", four_operations(loss)));
    assert_eq!(verdict(&result), "leak, growing");
}

#[test]
fn a_pass_and_a_one_time_cost_say_what_they_rule_out() {
    let folder = Folder::new();
    let streams = "timeout: 1h\nsteps: [create: {name: s, kind: stream, count: 64}, destroy: s]";
    let after_a_block_of_rounds = "no growth in 4,096 rounds, so any leak is under 512 B a round";
    folder.write("a.yaml", OK).run("run a.yaml --no-snapshots").exits(0).says("(nothing lost in 1 round)");
    folder.write("a.yaml", streams).run("run a.yaml").exits(1).says(after_a_block_of_rounds).says("`ends: steady`");
    folder.write("a.yaml", format!("ends: steady\n{streams}")).run("run a.yaml").exits(0).says(after_a_block_of_rounds);
    let result = folder.result(&format!("allocators: [mine]\n{OK}"), &four_operations(0));
    assert_eq!(result["rules_out"], serde_json::json!({"rounds": 4096, "bytes_per_round": 512}));
}

#[test]
fn a_cost_in_the_last_round_of_the_short_time_gets_more_rounds() {
    // The costly round uses up the twentieth of the timeout that rounds get until they find a loss.
    let case = format!("allocators: [mine]\nends: steady\n{}", OK.replace("1h", "40s"));
    let worker = format!("--worker 'mine=python3 {} 0 40'", repository("harness/standin/four_operations.py"));
    assert_eq!(verdict(&Folder::new().result(&case, &worker)), "pass");
}

#[test]
fn rounds_that_run_out_of_time_rule_out_less() {
    // No machine does 4,096 rounds of 20,000 streams each in two seconds.
    let case =
        "timeout: 4s\nsteps: [repeat: {times: 200, steps: [create: {name: s, kind: stream, count: 100}, destroy: s]}]";
    let result = Folder::new().result(case, "");
    let [rounds, bytes] = ["rounds", "bytes_per_round"].map(|key| result["rules_out"][key].as_u64().unwrap());
    assert_eq!((verdict(&result), bytes), ("leak, one-time".into(), (2_u64 << 20).div_ceil(rounds)));
    assert!(rounds < 4096 && result["problems"][0]["help"].as_str().unwrap().contains("raise `timeout`"), "{result}");
}

#[rstest]
#[case::in_a_child("process: {steps: [alloc: {name: a, size: 64 MiB}, free: a]}")]
#[case::before_a_reset("alloc: {name: a, size: 64 MiB}, free: a, reset")]
#[case::in_a_context(
    "create: {name: c, kind: context}, using: {context: c, steps: [alloc: {name: a, size: 1}, free: a]}, destroy: c"
)]
fn the_end_of_a_process_or_a_context_does_not_hide_a_broken_free(#[case] steps: &str) {
    let (folder, case) = (Folder::new(), format!("steps: [{steps}]"));
    assert_eq!(verdict(&folder.result(&case, "")), "pass");
    let result = folder.result(&case, "--fault no-free");
    assert_eq!((verdict(&result), &result["buffer"]), ("leak, not-released".into(), &"a".into()));
}

#[test]
fn a_forgotten_object_is_a_leak_and_one_left_live_gets_a_note() {
    let (folder, create) = (Folder::standin(), "create: {name: g, kind: graph, size: 2 MiB, count: 300}");
    let forgotten = folder.result(&format!("steps: [{create}, forget: g]"), "");
    assert_eq!((verdict(&forgotten), &forgotten["end"]["device"]), ("leak, never-freed".into(), &0.into()));
    let left = folder.result(&format!("steps: [{create}]"), "");
    assert_eq!(verdict(&left), "pass");
    assert!(left["notes"][0].as_str().unwrap().contains("300 objects left live"), "{left}");
}
