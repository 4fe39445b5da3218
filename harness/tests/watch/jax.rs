//! JAX's arrays, which are only asked for now and then, and several of which can share a buffer.

use super::frameworks::with_frameworks;
use super::*;
use rstest::rstest;

const WATCH: &str = "watch --format json -- python3 a.py";

/// The step is in line 4.
fn in_a_loop(step: &str) -> Folder {
    with_frameworks(&format!(
        "import jax; table, kept, other = jax.Array(), [], []\nfor _ in range(400):\n {step}\n work()"
    ))
}

#[test]
fn arrays_that_share_one_buffer_are_no_leak() {
    let report = in_a_loop("kept.append(jax.device_put(table))").run(WATCH).exits(0).json();
    // The other 512 B are the result that `work` copies back.
    assert_eq!(report["accounts"][1]["live"], 512 + 512, "{report:#}");
}

#[rstest]
#[case::a_constant("kept += [first := jax.Array(), jax.closed_over(first)]")]
#[case::a_put("kept += [first := jax.Array(), jax.device_put(first)]")]
#[case::a_put_that_outlives_the_first("kept.append(jax.device_put(jax.Array()))")]
fn a_leak_of_shared_buffers_counts_each_once(#[case] step: &str) {
    assert_eq!(blames(in_a_loop(step).run(WATCH), "a.py", 4)["bytes"], 400 * 512);
}

#[test]
fn arrays_that_share_take_no_blame_for_a_leak_of_their_size() {
    let folder = in_a_loop("other.append(jax.device_put(table))\n kept.append(jax.Array())");
    let site = blames(folder.run(WATCH), "a.py", 5);
    assert_eq!((&site["bytes"], &site["held_by"]), (&(400 * 512).into(), &"kept, a list of 400".into()));
}

#[rstest]
#[case::kept("")]
#[case::dropped("; work(); work(); work(); work(); work(); del other")]
fn a_leak_keeps_its_age_when_all_of_it_is_put_again(#[case] then: &str) {
    let step =
        format!("kept.append(jax.Array())\n if len(kept) % 80 == 0: other = [jax.device_put(it) for it in kept]{then}");
    blames(in_a_loop(&step).run(WATCH), "a.py", 4);
}

#[rstest]
#[case("device_put")]
#[case("closed_over")]
fn both_arrays_hold_the_buffer_that_they_share(#[case] share: &str) {
    let folder =
        with_frameworks(&format!("import jax; a = jax.Array()\nb = jax.{share}(a)\nfor _ in range(200): work()"));
    folder.run("watch --format json -- python3 a.py").exits(0).says(r#""a and b""#);
}

#[rstest]
#[case::the_last_of_them("history.append(state := jax.Array())")]
#[case::another_output_of_its_step("state, loss = jax.Array(size=1024), jax.Array(); history.append(loss)")]
fn a_leak_shows_though_its_function_drops_it_and_returns_an_array(#[case] step: &str) {
    let folder = with_frameworks(&format!(
        "import jax\ndef train(history):\n for _ in range(400): work(); {step}\n return state\nlast = train([])"
    ));
    blames(folder.run(WATCH), "a.py", 4);
}

#[rstest]
#[case::copies("kept = [jax.Array() for _ in range(len(kept) + 1)]")]
#[case::puts("kept = [jax.device_put(it) for it in [*kept, jax.Array()]]")]
fn a_list_that_is_wholly_replaced_by_a_longer_one_is_a_leak(#[case] step: &str) {
    blames(in_a_loop(step).run(WATCH), "a.py", 4);
}

#[test]
fn an_array_that_is_replaced_by_ever_larger_ones_with_no_work_is_no_pass() {
    let folder =
        with_frameworks("import jax\nfor i in range(1, 300): index = jax.Array(size=512 * i); time.sleep(0.004)");
    let ran = folder.run(WATCH);
    assert!([1, 3].contains(&ran.code), "{}", ran.out);
}

#[test]
fn arrays_that_are_offloaded_count_once_and_as_pinned_memory() {
    let folder = with_frameworks(
        "import jax; CDLL('./xla_cuda_plugin.so').take(); kept = []\nfor _ in range(400):\n \
         kept.append(jax.Array(size=4096, memory_kind='pinned_host'))\n work()",
    );
    folder.write("pool.c", "#include \"cuda.h\"\nvoid take(void) { void *it; cuMemHostAlloc(&it, 2 << 20, 0); }");
    cc(&folder, "-shared -fPIC -o xla_cuda_plugin.so pool.c -Llib -lcuda");
    let ran = folder.run(WATCH);
    let report = ran.json();
    assert_eq!(blames(ran, "a.py", 4)["bytes"], 400 * 4096);
    assert_eq!(report["accounts"][1]["live"], 512, "{report:#}");
    assert_eq!(report["pinned_accounts"][1]["live"], 2 << 20, "{report:#}");
    folder.run("watch -- python3 a.py").exits(1).says("pinned memory grows");
}

#[test]
fn a_short_run_that_loses_very_many_is_looked_at_often_enough() {
    let folder = with_frameworks(
        "import jax\ndef main(kept):\n for _ in range(200): work(); kept += [jax.Array() for _ in range(100)]\nmain([])",
    );
    blames(folder.run(WATCH), "a.py", 4);
}
