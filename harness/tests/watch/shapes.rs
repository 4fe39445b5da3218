//! Shapes of growth that are easy to judge wrongly. Every buffer comes from one helper, and so from one site.

use super::*;
use rstest::rstest;

type Shape = fn(&mut Program);

/// Explains a program whose steps take this many microseconds.
fn explained(microseconds: u64, options: &str, shape: impl FnOnce(&mut Program)) -> Ran {
    let mut program = Program::with_steps_of(microseconds);
    shape(&mut program);
    program.explained(options)
}

const QUICK: u64 = 10;
const SLOW: u64 = 3000;

/// The step `pause_at` takes far longer than all the others together, as one does on a busy machine.
fn step(program: &mut Program, number: u32, pause_at: Option<u32>) {
    program.steps(1);
    program.pause(if Some(number) == pause_at { 400 } else { 0 });
}

fn from_one_caller_after_another(program: &mut Program, pause_at: Option<u32>) {
    for i in 1..700 {
        step(program, i, pause_at);
        match i {
            100 => program.get(9),
            200 => program.get(9),
            300 => program.get(9),
            400 => program.get(9),
            500 => program.get(9),
            600 => program.get(9),
            _ => continue,
        };
    }
}

fn validation_with_many_temporaries_before_a_last_phase(program: &mut Program, pause_at: Option<u32>) {
    let mut all = Vec::new();
    for i in 0..8 * 66 + 50 {
        let kept = (i as usize % 66).saturating_sub(49);
        step(program, i, pause_at);
        if kept > 0 {
            program.fill(&mut all, kept + 30);
        }
        program.fill(&mut all, kept);
    }
}

#[rstest]
#[case::freed_at_the_end_before_a_last_call(|program: &mut Program| {
    let mut all = Vec::new();
    for _ in 0..300 {
        all.push(program.get(2));
        program.steps(1);
    }
    program.free(all);
    program.use_a_temporary();
})]
#[case::once_an_epoch_before_a_last_call(|program: &mut Program| {
    for _ in 0..8 {
        program.steps(100);
        program.get(64);
    }
    program.use_a_temporary();
})]
#[case::beneath_a_dataset_that_is_freed_late(|program: &mut Program| {
    let mut dataset = Vec::new();
    program.fill(&mut dataset, 300);
    for i in 0..1000 {
        program.steps(1);
        if i % 4 == 0 {
            program.get(1);
        }
        program.fill(&mut dataset, if i < 950 { 300 } else { 0 });
    }
})]
#[case::steadily_after_a_burst(|program: &mut Program| {
    let mut all = Vec::new();
    for i in 0..600 {
        program.fill(&mut all, if i == 0 { 32 } else { i / 20 });
        program.steps(1);
    }
})]
fn other_callers_of_a_helper_do_not_hide_a_leak(#[case] shape: Shape) {
    blames(explained(QUICK, "--format json", shape), "/a.c", 2);
}

#[rstest]
#[case::freed_and_made_larger(|program: &mut Program| {
    let mut one = None;
    for size in 1..300 {
        program.free(one);
        one = Some(program.get(size));
        program.steps(2);
    }
})]
#[case::doubled(|program: &mut Program| {
    let mut one = None;
    for size in 1..1000_u32 {
        program.steps(1);
        if size.is_power_of_two() {
            let old = one.replace(program.get(size.into()));
            program.free(old);
        }
    }
})]
#[case::a_sweep_over_squares(|program: &mut Program| {
    let mut one = None;
    for size in 1..=8 {
        let old = one.replace(program.get(size * size));
        program.free(old);
        program.steps(50);
    }
})]
#[case::before_a_last_phase(|program: &mut Program| {
    for _ in 0..300 {
        program.get(2);
        program.steps(1);
    }
    program.steps(160);
})]
#[case::from_one_caller_after_another(|program: &mut Program| from_one_caller_after_another(program, None))]
fn what_may_be_a_leak_is_no_pass(#[case] shape: Shape) {
    explained(QUICK, "", shape).exits(3);
}

#[rstest]
#[case::a_scratch_buffer_for_the_largest_request(|program: &mut Program| {
    let (mut one, mut most, mut chance) = (None, 0, 1_u64);
    for _ in 0..500 {
        chance = chance.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let size = (chance >> 33) as i64 % 1000 + 1;
        program.steps(1);
        if size > most {
            program.free(one);
            (one, most) = (Some(program.get(size)), size);
        }
    }
})]
#[case::a_queue_that_fills_again(|program: &mut Program| {
    let mut all = Vec::new();
    for i in 0..600 {
        program.fill(&mut all, if i < 300 { i / 9 } else { (i - 300) / 10 });
        program.steps(1);
    }
})]
#[case::validation(|program: &mut Program| validation_with_many_temporaries_before_a_last_phase(program, None))]
fn what_is_bounded_passes(#[case] shape: Shape) {
    explained(QUICK, "", shape).exits(0);
}

#[rstest]
fn a_slow_step_does_not_fail_a_last_wave(#[values(10, 60, 520, 560)] pause_at: u32) {
    let shape = |program: &mut Program| validation_with_many_temporaries_before_a_last_phase(program, Some(pause_at));
    explained(QUICK, "", shape).exits(0);
}

#[rstest]
fn a_slow_step_does_not_hide_losses(#[values(10, 60, 350, 650)] pause_at: u32) {
    let shape = |program: &mut Program| {
        for i in 0..20 {
            let one = program.get(1);
            step(program, i, Some(pause_at));
            program.free([one]);
        }
        from_one_caller_after_another(program, Some(pause_at));
    };
    explained(QUICK, "", shape).exits(3);
}

/// A round is given its number, and the buffers that earlier ones have kept.
#[rstest]
#[case::warm_up(
    |program: &mut Program, i: usize, all: &mut Vec<usize>| program.fill(all, (i + 1).min(10)),
    "rose and levelled off: 10 MiB in 10 device buffers"
)]
#[case::a_bounded_cache(
    |program: &mut Program, i: usize, all: &mut Vec<usize>| {
        program.free(i.checked_sub(16).map(|oldest| all[oldest]));
        all.push(program.get(1));
    },
    "rose and levelled off"
)]
#[case::waves(
    |program: &mut Program, i: usize, all: &mut Vec<usize>| {
        all.push(program.get(1));
        program.fill(all, (i + 1) % 10);
    },
    "piled up and came back in waves, which is no leak: 10 MiB in 10 device buffers"
)]
#[case::waves_with_other_work_between_them(
    |program: &mut Program, i: usize, all: &mut Vec<usize>| program.fill(all, if i % 40 < 25 { i % 40 + 1 } else { 0 }),
    "25 MiB in 25 device buffers"
)]
#[case::a_later_load(
    |program: &mut Program, i: usize, all: &mut Vec<usize>| program.fill(all, if i < 60 { 0 } else { 30 }),
    "rose and levelled off: 30 MiB"
)]
fn what_only_looks_like_a_leak_passes_with_a_note(
    #[case] round: fn(&mut Program, usize, &mut Vec<usize>),
    #[case] note: &str,
) {
    let shape = |program: &mut Program| {
        let mut all = Vec::new();
        for i in 0..200 {
            round(program, i, &mut all);
            program.steps(1);
        }
    };
    explained(SLOW, "", shape).exits(0).says(note);
}

#[rstest]
#[case::four_losses(100, 25, |i| i % 7 == 0, "inconclusive")]
#[case::after_one_high_wave(400, 5, |i| i >= 120 && i % 20 == 0, "leak, growing")]
#[case::in_one_long_wave(400, 5, |i| i == 250, "leak, growing")]
#[case::in_two_long_waves(1000, 100, |i| i % 400 == 0, "leak, growing")]
fn losses_beneath_waves_at_the_same_line_do_not_pass(
    #[case] rounds: u64,
    #[case] every: u64,
    #[case] is_freed: fn(u64) -> bool,
    #[case] expected: &str,
) {
    let shape = |fixed: bool| {
        move |program: &mut Program| {
            let mut pile = Vec::new();
            for i in 1..=rounds {
                pile.extend(Some(program.get(1)).filter(|_| fixed || i % every != 0));
                if is_freed(i) {
                    program.free(pile.drain(..).rev());
                }
                program.steps(2000 / rounds);
            }
        }
    };
    assert_eq!(verdict(&explained(SLOW, "--format json", shape(false)).json()), expected);
    explained(SLOW, "", shape(true)).exits(0);
}

#[rstest]
fn a_few_rounds_of_a_leak_never_pass(#[values(2, 3, 4, 5, 6)] rounds: u32) {
    let ran = explained(SLOW, "", |program| {
        for _ in 0..rounds {
            program.get(1);
            program.steps(60);
        }
    });
    assert!([1, 3].contains(&ran.code), "{}", ran.out);
}

#[test]
fn a_server_that_leaks_until_the_card_is_full_is_a_leak() {
    let folder =
        running("for (int i = 0; i < 200; i++) { CUdeviceptr it;\ncuMemAlloc(&it, 512 * MIB);\nwork_at_once(); }");
    folder.run("watch -- ./a").exits(1).says("until there was no room").says("leak: memory grows at a.c:3");
}

#[rstest]
#[case::before_an_evaluation(0, 600, 400)]
#[case::between_two_phases(2000, 500, 1000)]
fn a_large_pile_up_in_one_phase_is_named(#[case] before: u64, #[case] steps: u64, #[case] after: u64) {
    let ran = explained(SLOW, "", |program| {
        program.steps(before);
        for _ in 0..steps {
            program.get(8);
            program.steps(1);
        }
        program.steps(after);
    });
    ran.exits(3).says("memory piled up at a.c:2 in one phase").says("`--ignore a.c:2` says so");
}

#[rstest]
fn a_cache_that_fills_with_random_keys_is_no_leak(#[values(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)] seed: u64) {
    let ran = explained(SLOW, "", |program| {
        let (mut chance, mut keys) = (seed, std::collections::HashSet::new());
        for _ in 0..1000 {
            chance = chance.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            program.steps(1);
            if keys.insert((chance >> 33) % 200) {
                program.get(1);
            }
        }
    });
    assert!([0, 3].contains(&ran.code), "{}", ran.out);
}

#[rstest]
#[case::ten_times_each(64, 700)]
#[case::three_times_each(100, 400)]
fn a_pool_whose_buffers_are_regrown_in_turn_is_a_leak(#[case] buffers: usize, #[case] steps: usize) {
    let ran = explained(SLOW, "--format json", |program| {
        let mut pool = std::collections::VecDeque::new();
        for i in 0..steps {
            pool.push_back(program.get((64 + i / buffers).try_into().unwrap()));
            program.free(if pool.len() > buffers { pool.pop_front() } else { None });
            program.steps(1);
        }
    });
    blames(ran, "/a.c", 2);
}

#[test]
fn a_large_buffer_that_is_regrown_by_a_little_each_time_is_a_leak() {
    let ran = explained(SLOW, "--format json", |program| {
        let mut bank = None;
        for size in 10_000..10_300 {
            let old = bank.replace(program.get(size));
            program.free(old);
            program.steps(1);
        }
    });
    blames(ran, "/a.c", 2);
}

#[test]
fn a_sweep_over_sizes_is_no_leak_though_its_line_has_also_made_weights() {
    let ran = explained(SLOW, "", |program| {
        program.get(1);
        for size in 1..=16 {
            let batch = program.get(size);
            program.steps(20);
            program.free([batch]);
        }
    });
    assert!([0, 3].contains(&ran.code), "{}", ran.out);
}

#[test]
fn a_replay_buffer_that_has_filled_passes_though_its_line_also_makes_temporaries() {
    let ran = explained(SLOW, "", |program| {
        let mut replay = std::collections::VecDeque::new();
        for _ in 0..400 {
            let temporary = program.get(1);
            replay.push_back(program.get(1));
            program.steps(1);
            program.free([temporary]);
            program.free(if replay.len() > 250 { replay.pop_front() } else { None });
        }
    });
    ran.exits(0);
}

/// The consumer misses one buffer in so many.
fn with_a_backlog(one_in: u32, is_cleared: bool) -> Ran {
    explained(SLOW, "--format json", |program| {
        let mut queue = std::collections::VecDeque::new();
        for i in 0..1000 {
            queue.push_back(program.get(1));
            program.steps(1);
            if i % one_in > 0 {
                program.free(queue.pop_front());
            }
        }
        if is_cleared {
            program.free(queue);
        }
    })
}

#[rstest]
fn a_backlog_that_only_lengthens_is_a_leak(#[values(false, true)] is_cleared: bool) {
    let site = blames(with_a_backlog(4, is_cleared), "/a.c", 2);
    assert!([250, 251].map(Value::from).contains(&site["count"]), "{site:#}");
}

#[rstest]
fn a_backlog_that_lengthens_slowly_never_passes(#[values(false, true)] is_cleared: bool) {
    with_a_backlog(100, is_cleared).exits(3);
}

#[rstest]
#[case::a_line("a.c:2", 0, "ignored, as asked: 300 MiB in 300 device buffers at a.c:2")]
#[case::a_file("a.c", 0, "ignored, as asked")]
#[case::a_function("get", 0, "ignored, as asked")]
#[case::another_line("a.c:20", 1, "nothing was allocated at `a.c:20`")]
#[case::the_end_of_a_name(".c", 1, "nothing was allocated at")]
fn growth_that_is_meant_is_listed(#[case] site: &str, #[case] code: i32, #[case] words: &str) {
    let ran = explained(SLOW, &format!("--ignore {site}"), |program| {
        for _ in 0..300 {
            program.get(1);
            program.steps(1);
        }
    });
    ran.exits(code).says(words);
}
