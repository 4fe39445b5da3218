//! `memback explain`, on what real programs left on a real GPU.

use crate::support::*;
use rstest::rstest;
use std::path::PathBuf;

fn recorded(name: &str) -> Vec<u8> {
    std::fs::read(repository(&format!("harness/recordings/released/{name}"))).unwrap()
}

fn explain(content: impl AsRef<[u8]>) -> Ran {
    Folder::new().write("file", content).run("explain file")
}

/// The recordings among these have format 1, which every release must go on reading.
#[rstest]
fn what_a_sample_program_left_gets_its_verdict(#[files("harness/recordings/released/*")] path: PathBuf) {
    let name = path.file_name().unwrap().to_str().unwrap();
    let ran = Folder::new().write("file", recorded(name)).run("explain file --format json");
    if name.contains(".fixed.") {
        assert_eq!(verdict(&ran.exits(0).json()), "pass");
        return;
    }
    let site = &ran.exits(1).json()["sites"][0];
    let file = site["file"].as_str().unwrap().rsplit('/').next().unwrap();
    let source = std::fs::read_to_string(repository(&format!("harness/programs/{file}"))).unwrap();
    assert!(source.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap().ends_with(" LEAK"), "{site:#}");
}

#[test]
fn a_recording_that_is_cut_off_is_read_as_far_as_it_goes() {
    let (leak, fixed) = (recorded("vmm_reference.leak.memback"), recorded("vmm_reference.fixed.memback"));
    explain(&leak[..leak.len() * 4 / 5]).exits(1).says("vmm_reference.cu:15").says("cut off in line");
    for tenths in 1..10 {
        explain(&fixed[..fixed.len() * tenths / 10]).exits(3).says("cut off in line");
    }
}

#[rstest]
#[case("leak", 1)]
#[case("fixed", 3)]
fn a_damaged_line_is_named_and_prevents_a_pass(#[case] variant: &str, #[case] code: i32) {
    let text = String::from_utf8(recorded(&format!("vmm_reference.{variant}.memback"))).unwrap();
    let mut lines: Vec<&str> = text.lines().collect();
    lines.insert(20, "{\"alloc\": \0");
    explain(lines.join("\n") + "\n").exits(code).says("1 damaged line, from line 21 on");
}

#[rstest]
#[case("vmm_reference.leak.memback", "leak, never-freed")]
#[case("vmm_reference.fixed.memback", "pass")]
fn the_case_from_a_real_recording_has_its_verdict(#[case] name: &str, #[case] expected: &str) {
    let folder = Folder::new();
    folder.write("run", recorded(name)).run("import run --keep-live -o a.yaml").exits(0);
    assert_eq!(verdict(&folder.results("a.yaml")[0]), expected);
}

#[test]
fn absurd_numbers_in_a_recording_are_no_crash() {
    let text = String::from_utf8(recorded("vmm_reference.leak.memback")).unwrap();
    for size in [i64::MAX, i64::MIN, 0] {
        let text = text.replace("8388608", &size.to_string()).replace("\"host\":0", &format!("\"host\":{size}"));
        let ran = Folder::new().write("file", text).run("explain file --html page.html");
        ran.exits(1).says("vmm_reference.cu:15");
    }
}

#[rstest]
#[case("{\"memback_recording\":2}\n", "it has format 2, and this memback reads format 1")]
#[case("{\"memback_recording\":", "line 1, the recording's heading, is damaged")]
#[case("", "file")]
fn what_cannot_be_read_is_refused(#[case] content: &str, #[case] words: &str) {
    explain(content).exits(2).says(words);
}

#[rstest]
#[case(false, 1, "memory grows at buffers of 4 KiB")]
#[case(true, 0, "pass: no growth in 80 allocations")]
fn an_rmm_log_is_judged_by_size(#[case] fixed: bool, #[case] code: i32, #[case] words: &str) {
    let mut log = String::from("Thread,Time,Action,Pointer,Size,Stream\n");
    for round in 10..50 {
        let row = |action: &str, pointer: u32, size: u32| format!("7,10:00:{round}.0,{action},{pointer:#x},{size},0\n");
        log += &(row("allocate", 1, 1 << 20) + &row("allocate", round << 20, 4096) + &row("free", 1, 1 << 20));
        if fixed {
            log += &row("free", round << 20, 4096);
        }
    }
    explain(log).exits(code).says(words);
}

fn scoreboard(arguments: &str) -> Ran {
    let mut scoreboard = Folder::new().program("python3");
    scoreboard.env("MEMBACK", env!("CARGO_BIN_EXE_memback")).current_dir(repository("harness/scoreboard"));
    Ran::of(scoreboard.args(["-B", "scoreboard.py"]).args(arguments.split(' ')))
}

#[test]
fn the_quick_part_of_the_scoreboard_is_all_right() {
    scoreboard("recordings shapes --shapes 540").exits(0).says("| Leaking shapes | 280 |");
}

/// Some of these families are often inconclusive, and the scoreboard exits 1 for that.
#[test]
fn the_first_simulated_applications_get_no_wrong_verdict() {
    let ran = scoreboard("applications --shapes 290 --by-family");
    assert_eq!(ran.err, "");
    ran.says("| history that is wholly rebuilt | 10 | 10 |").says("| loss from a server whose load varies | 10 | 10 |");
}

#[rstest]
#[case::a_level_count_of_long_and_short_lives("mesh_that_refines_and_coarsens", 3, 0)]
#[case::sizes_that_converge("slots_that_grow_to_their_largest_request", 1, 3)]
#[case::a_late_doubling("vector_that_grows_by_a_factor", 0, 1)]
#[case::a_doubling_in_the_last_steps("vector_that_grows_by_a_factor", 2, 3)]
#[case::losses_behind_a_long_wave("loss_beside_a_shard_that_is_swapped", 8, 3)]
#[case::losses_behind_a_wave_that_looks_like_a_full_cache("loss_beside_a_shard_that_is_swapped", 178, 3)]
#[case::a_last_wave_as_high_as_the_first("loss_beneath_waves", 24, 1)]
fn a_hard_member_of_a_family_is_judged_as_far_as_it_shows(#[case] family: &str, #[case] seed: u32, #[case] code: i32) {
    let folder = Folder::new();
    folder.python(&format!(
        r#"import sys; sys.path.insert(0, "{}"); sys.dont_write_bytecode = True
from applications import *
from shapes import *
from scoreboard import shape
open("run", "wb").write(shape({family}, "{family} {seed}"))"#,
        repository("harness/scoreboard")
    ));
    folder.run("explain run").exits(code);
}

#[rstest]
#[case::a_pool_that_rises_now_and_then("xla::EventPool::AllocateEvent()", 70, 0)]
#[case::a_pool_that_rises_all_the_time("xla::EventPool::AllocateEvent()", 3, 1)]
#[case::no_pool("after_each_epoch()", 70, 1)]
fn events_may_rise_by_chance_in_a_pool(#[case] function: &str, #[case] steps_apart: u32, #[case] code: i32) {
    let ran = with_objects_from(function, "/a.so", "event", 1000, steps_apart).exits(code);
    ran.says(if code == 0 { "no growth" } else { "events pile up" });
}

/// Explains a program in which a library's function makes objects, and ends none.
fn with_objects_from(function: &str, library: &str, kind: &str, steps: u32, steps_apart: u32) -> Ran {
    let folder = Folder::new();
    folder.python(&format!(
        r#"import random, runpy
program = runpy.run_path("{}")["Program"](random.Random(1))
program.lines.append('{{"stack":{{"number":99,"frames":[{{"function":"{function}","library":"{library}"}}]}}}}')
for step in program.steps({steps}):
    if step % {steps_apart} == 0:
        made = f'"layer":"driver","kind":"{kind}","address":{{step + 1}},"size":0,"stack":99,"context":1,"stream":0'
        program.lines.append('{{"alloc":{{%s,%s}}}}' % (program.when(), made))
open("run", "wb").write(program.recording())"#,
        repository("harness/scoreboard/simulated.py")
    ));
    folder.run("explain run")
}

#[rstest]
#[case::kernels_for_new_shapes("cublasLtHSHMatmul", 300, 0)]
#[case::more_than_it_has("cublasLtHSHMatmul", 2500, 1)]
#[case::with_each_handle("cublasCreate_v2", 300, 1)]
fn cublas_may_load_its_kernels_one_by_one(#[case] function: &str, #[case] steps: u32, #[case] code: i32) {
    let ran = with_objects_from(function, "/libcublasLt.so.13", "module", steps, 1).exits(code);
    ran.says(if code == 0 { "no growth" } else { "modules pile up" });
}

#[test]
fn a_heading_may_have_its_keys_in_any_order() {
    let text = String::from_utf8(recorded("vmm_reference.leak.memback")).unwrap();
    let rest = text.split_once('\n').unwrap().1;
    explain(format!("{{ \"hooked\": true, \"subject\": \"a\", \"memback_recording\": 1 }}\n{rest}")).exits(1);
}

#[rstest]
fn a_packed_snapshot_is_read(#[values("gzip", "lzma")] packer: &str) {
    let folder = Folder::new();
    folder.write("plain", recorded("torch_graph_per_length.leak.pickle"));
    folder
        .python(&format!("import {packer}; open('packed', 'wb').write({packer}.compress(open('plain', 'rb').read()))"));
    assert_eq!(folder.run("explain packed").exits(1).out.replace("packed", "plain"), folder.run("explain plain").out);
}

#[test]
fn an_rmm_log_may_have_times_since_the_epoch() {
    let row = |at: u32| format!("7,{}.5,allocate,{:#x},4096,0\n", 1_700_000_000 + at, at << 20);
    let log = format!("Thread,Time,Action,Pointer,Size,Stream\n{}", (1..40).map(row).collect::<String>());
    explain(log).exits(1).says("grows by 4 KiB a second");
}

/// It has nothing on GPU 0. On GPU 1 a tensor of 2 MiB from before the history pins a segment of 1 GiB.
const SNAPSHOT: &str = "import pickle
def at(line): return [{'filename': 'train.py', 'line': line, 'name': 'step'}]
blocks = [{'size': 2 << 20, 'requested_size': 2 << 20, 'state': 'active_allocated', 'frames': at(7)},
          {'size': 1022 << 20, 'requested_size': 0, 'state': 'inactive', 'frames': []}]
dump = {'segments': [{'device': 1, 'address': 1 << 40, 'total_size': 1 << 30, 'stream': 0, 'blocks': blocks}],
        'device_traces': [[], []]}
";

#[rstest]
#[case::with_no_history("", 3, "train.py:7, tensors")]
#[case::with_a_failed_request(
    "dump['device_traces'][1].append({'action': 'oom', 'size': 1023 << 20, 'device_free': 9 << 20, 'stream': 0, 'frames': at(9)})",
    1,
    "1023 MiB was asked for at train.py:9; it would have fitted, but 1022 MiB is stranded"
)]
fn a_snapshot_has_an_account_of_each_gpu(#[case] history: &str, #[case] code: i32, #[case] words: &str) {
    let folder = Folder::new();
    folder.python(&format!("{SNAPSHOT}{history}\npickle.dump(dump, open('dump', 'wb'))"));
    folder.run("explain dump").exits(code).says("GPU 1").says(words);
    let end = folder.run("explain dump --format json").json()["accounts"].as_array().unwrap().last().unwrap().clone();
    assert_eq!([&end["gpu"], &end["live"], &end["stranded"], &end["total"]], [1, 2 * MIB, 1022 * MIB, 1024 * MIB]);
}

/// Each is what a lifelike program left on a real GPU.
#[rstest]
#[case::saved_activations("latent_cache.leak", "store.entries keeps tensors that are saved for a backward pass")]
#[case::growing_sizes(
    "cupy_particles.leak",
    "large enough once; 1.73 GiB has not come back: it is free in CuPy's pool;"
)]
#[case::a_peak("cupy_pool_keeps.leak", "free in CuPy's pool, since a peak at")]
#[case::reserved_at_once("jax_small_model.leak", "makes it take less: with the first, about twice its peak of 128 MiB")]
#[case::a_fragment("knn_graph_oom.leak", "a segment of 1.49 GiB is kept from going back by 39.1 MiB in 1 tensor")]
#[case::a_fragment_under_a_cap("knn_graph_oom.leak", "PyTorch has a cap of 3 GiB, and it would have fitted, but 1.43")]
#[case::arrays_that_share_memory("jax_closures.leak", "  less what is unmapped or shared")]
#[case::nothing_to_drop("tencrop_eval.leak", "tencrop_eval.py:36; they are saved for a backward pass;")]
#[case::in_an_optimisers_closure("lightning_meters.leak", "lightning_meters.py:37, activations saved for backward  ")]
#[case::two_roles("clean_one_step.fixed", "clean_one_step.py:8, activations and gradients")]
fn the_report_tells_the_programs_story(#[case] name: &str, #[case] words: &str) {
    let recording = repository(&format!("harness/recordings/lifelike/{name}.memback.xz"));
    let ran = Folder::new().run(&format!("explain {recording}")).says(words);
    assert!(!ran.out.contains("after the program ended"), "{}", ran.out);
}
