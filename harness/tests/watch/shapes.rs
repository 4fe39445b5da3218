//! Shapes of growth that are easy to judge wrongly. Every buffer comes from one helper, and so from one site.

use super::*;
use rstest::rstest;

const FROM_ONE_CALLER_AFTER_ANOTHER: &str = "for (int i = 1; i < 700; i++) { step(); if (i == 100) get(9); if (i == 200) get(9); if (i == 300) get(9); \
     if (i == 400) get(9); if (i == 500) get(9); if (i == 600) get(9); }";

const VALIDATION: &str = "for (int i = 0, depth = 0; i < 8 * 66 + 50; i++) { int kept = i % 66 < 50 ? 0 : i % 66 - 49; step(); \
     while (kept && depth < kept + 30) all[depth++] = get(1); while (depth > kept) cuMemFree(all[--depth]); }";

fn with_a_helper(statements: &str) -> Folder {
    in_c(&format!(
        "static CUdeviceptr get(size_t mib) {{ CUdeviceptr it; if (cuMemAlloc(&it, mib * MIB)) exit(1); return it; }}\n\
         static void step(void) {{ char byte; cuMemcpyDtoH(&byte, result, 1); }} static CUdeviceptr all[300], one;\n\
         static void program(void) {{ start(); {statements} }}"
    ))
}

#[rstest]
#[case::freed_at_the_end_before_a_last_call(
    "for (int i = 0; i < 300; i++) { all[i] = get(2); step(); } for (int i = 0; i < 300; i++) cuMemFree(all[i]); cuMemFree(get(1));"
)]
#[case::once_an_epoch_before_a_last_call(
    "for (int i = 1; i <= 800; i++) { step(); if (i % 100 == 0) get(64); } cuMemFree(get(1));"
)]
#[case::beneath_a_dataset_that_is_freed_late(
    "for (int i = 0; i < 300; i++) all[i] = get(1); \
     for (int i = 0; i < 1000; i++) { step(); if (i % 4 == 0) get(1); for (int j = 0; i == 950 && j < 300; j++) cuMemFree(all[j]); }"
)]
fn other_callers_of_a_helper_do_not_hide_a_leak(#[case] program: &str) {
    blames(with_a_helper(program).run("watch --format json -- ./a"), "/a.c", 2);
}

#[rstest]
#[case::freed_and_made_larger(
    "for (int i = 1; i < 300; i++) { if (one) cuMemFree(one); one = get(i); step(); step(); }"
)]
#[case::doubled(
    "for (int i = 1; i < 1000; i++) { step(); if (i & (i - 1)) continue; CUdeviceptr new = get(i); if (one) cuMemFree(one); one = new; }"
)]
#[case::out_of_memory("for (int i = 0; i < 300; i++) { cuMemFree(get(1)); step(); } get(1 << 20);")]
#[case::before_a_last_phase("for (int i = 0; i < 460; i++) { if (i < 300) get(2); step(); }")]
#[case::steadily_after_a_burst(
    "for (int i = 0, depth = 0; i < 600; i++) { int wanted = i == 0 ? 32 : i / 20; \
     while (depth < wanted) all[depth++] = get(1); while (depth > wanted) cuMemFree(all[--depth]); step(); }"
)]
#[case::from_one_caller_after_another(FROM_ONE_CALLER_AFTER_ANOTHER)]
fn what_may_be_a_leak_is_no_pass(#[case] program: &str) {
    with_a_helper(program).run("watch -- ./a").exits(3);
}

#[rstest]
#[case::a_scratch_buffer_for_the_largest_request(
    "for (int i = 0, most = 0; i < 500; i++) { int size = rand() % 1000 + 1; step(); if (size <= most) continue; if (one) cuMemFree(one); one = get(most = size); }"
)]
#[case::a_queue_that_fills_again(
    "for (int i = 0, depth = 0; i < 600; i++) { int wanted = i < 300 ? i / 9 : (i - 300) / 10; \
     while (depth < wanted) all[depth++] = get(1); while (depth > wanted) cuMemFree(all[--depth]); step(); }"
)]
#[case::validation_with_many_temporaries_before_a_last_phase(VALIDATION)]
#[case::many_short_children(
    "for (int i = 0; i < 20; i++) { if (fork()) { wait(0); continue; } for (int j = 0; j < 3; j++) cuMemFree(get(1)); exit(0); }"
)]
fn what_is_bounded_passes(#[case] program: &str) {
    with_a_helper(program).run("watch -- ./a").exits(0);
}

/// `pause_at` is the step that takes far longer than all the others together, as one does on a busy machine.
fn with_a_pause(pause_at: u32, statements: &str) -> Folder {
    with_a_helper(&statements.replace("step();", &format!("step(); if (i == {pause_at}) usleep(400000);")))
}

#[rstest]
fn a_slow_step_does_not_fail_a_last_wave(#[values(10, 60, 520, 560)] pause_at: u32) {
    with_a_pause(pause_at, VALIDATION).run("watch -- ./a").exits(0);
}

#[rstest]
fn a_slow_step_does_not_hide_losses(#[values(10, 60, 350, 650)] pause_at: u32) {
    let program = format!(
        "for (int i = 0; i < 20; i++) {{ one = get(1); step(); cuMemFree(one); }} {FROM_ONE_CALLER_AFTER_ANOTHER}"
    );
    with_a_pause(pause_at, &program).run("watch -- ./a").exits(3);
}
