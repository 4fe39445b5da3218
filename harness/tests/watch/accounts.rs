//! Where every byte is: at the peak, at the end, and while the program runs.

use super::frameworks::{TORCH, with_frameworks};
use super::*;
use rstest::rstest;

/// Line 3 has a brief peak, and line 4 keeps its buffer.
const BRIEF_PEAK: &str = "CUdeviceptr brief, kept;\ncuMemAlloc(&brief, 900 * MIB); cuMemFree(brief);\n\
    cuMemAlloc(&kept, 200 * MIB);\nfor (int i = 0; i < 120; i++) work_at_once();";

pub fn account<'a>(report: &'a Value, moment: &str) -> &'a Value {
    report["accounts"].as_array().unwrap().iter().find(|it| it["moment"] == moment).unwrap()
}

fn in_mib(account: &Value, keys: &str) -> Vec<i64> {
    keys.split(' ').map(|key| account[key].as_i64().unwrap() / MIB).collect()
}

#[test]
fn the_parts_add_up_to_the_drivers_figure_and_a_brief_peak_is_exact() {
    let folder = running(BRIEF_PEAK);
    let report = folder.run("watch -o run --format json -- ./a").exits(0).json();
    let (peak, end) = (account(&report, "peak"), account(&report, "end"));
    assert_eq!((&peak["live"], &peak["sites"][0]["line"]), (&(900 * MIB + 512).into(), &3.into()));
    assert_eq!(in_mib(end, "live cached stranded total"), [200, 0, 0, 200 + end["context"].as_i64().unwrap() / MIB]);
    assert_eq!(folder.run("explain run --format json").json()["accounts"], report["accounts"]);
    folder.run("explain run").says("but 200 MiB has not come back: it is in 1 device buffer from a.c:4");

    folder.run("explain run --peak 901MiB").exits(0);
    folder
        .run("explain run --peak 800MiB")
        .exits(1)
        .says("100 MiB over the budget of 800 MiB; 900 MiB of it is from a.c:3");
    folder.run("explain run --peak 50%").exits(2).says("a budget is a size");
    let folded = folder.run("explain run --format folded --html page").out;
    let is_the_peak =
        |line: &str| line.starts_with("at the peak;GPU 0;") && line.ends_with("program (a.c:3) 943718400");
    assert!(folded.lines().any(is_the_peak), "{folded}");
    assert!(folder.read("page").contains("Live buffers by stack, at the peak"));
}

#[test]
fn a_drivers_pool_is_a_row_with_its_remedy() {
    let folder = running(
        "CUmemoryPool pool; CUdeviceptr it; unsigned long all = -1UL; cuDeviceGetDefaultMemPool(&pool, 0); \
         cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &all); \
         for (int i = 0; i < 20; i++) { cuMemAllocFromPoolAsync(&it, 256 * MIB, pool, 0); cuMemFreeAsync(it, 0); \
         cuCtxSynchronize(); work_at_once(); } if (fixed) cuMemPoolTrimTo(pool, 0);",
    );
    folder.run("watch -- ./a").exits(0).says("256 MiB has not come back").says("`cudaMemPoolTrimTo` returns it");
    assert_eq!(account(&folder.run("watch --format json -- ./a fixed").json(), "end")["cached"], 0);
}

#[test]
fn a_segment_is_free_until_a_tensor_pins_it() {
    let folder = with_frameworks(&format!(
        "{TORCH}\ntorch.drop(torch.tensor(1)); torch.strand(); torch.tensor(1)\nfor _ in range(120): work()"
    ));
    let report = folder.run("watch --format json -- python3 a.py").exits(0).json();
    let end = account(&report, "end");
    assert_eq!([&end["live"], &end["cached"], &end["stranded"]], [1024, 2 * MIB, 2 * MIB - 512]);
}

#[test]
fn each_gpu_has_its_own_and_ranks_that_agree_are_merged() {
    let folder = running(
        "CUdeviceptr it; cuMemAlloc(&it, 300 * MIB); if (!fixed) cuDevicePrimaryCtxRetain(&context, 1), cuCtxSetCurrent(context), cuMemAlloc(&it, 40 * MIB); \
         for (int i = 0; i < 120; i++) work();",
    );
    let folder = folder.with("STANDIN_GPUS", "2");
    let report = folder.run("watch --format json -- ./a").exits(0).json();
    let ends = report["accounts"].as_array().unwrap().iter().filter(|it| it["moment"] == "end");
    let ends: Vec<_> = ends.map(|it| (it["gpu"].as_i64().unwrap(), in_mib(it, "live")[0])).collect();
    assert_eq!(ends, [(0, 300), (1, 40)]);
    folder.run("watch -- sh -c './a 1 & ./a 2 & ./a 3; wait'").exits(0).says(", and 2 more alike");
}

#[test]
fn a_running_program_can_be_asked_and_its_recording_read() {
    let folder = running(&format!("{BRIEF_PEAK} while (access(\"stop\", F_OK)) usleep(1000);"));
    let mut watch = folder.spawn("watch -o run -- ./a");
    let has_it = |ran: Ran| ran.out.contains("a.c:4, device buffers");
    eventually("the watch answers", || has_it(folder.run(&format!("explain --pid {}", watch.id()))));
    eventually("the recording has it", || has_it(folder.run("explain run")));
    folder.write("stop", "");
    assert!(watch.wait().unwrap().success());
    folder.run(&format!("explain --pid {}", std::process::id())).exits(2).says("no `memback watch` of yours");
}

#[test]
fn a_question_gets_the_context_however_rare_the_samples_are() {
    let waiting = "fclose(fopen(\"ready\", \"w\")); while (access(\"stop\", F_OK)) usleep(1000);";
    let folder = running(&format!("{BRIEF_PEAK} {waiting}"));
    let mut watch = folder.spawn("watch --interval 2s -- ./a");
    eventually("the program waits", || folder.path("ready").exists());
    let report = folder.run(&format!("explain --pid {} --format json", watch.id())).json();
    folder.write("stop", "");
    assert!(watch.wait().unwrap().success());
    assert!(account(&report, "end")["context"].is_i64(), "{report}");
}

/// As vLLM does when it sleeps and wakes.
#[rstest]
#[case::asleep("", 0)]
#[case::awake("create(); map()", 64)]
fn memory_that_is_remapped_under_a_tensor_counts_once(#[case] waking: &str, #[case] mib: i64) {
    let folder = with_frameworks(&format!(
        "at, handle, size = c_uint64(), c_uint64(), c_size_t(64 << 20); cuda.cuMemAddressReserve(byref(at), size, 0, 0, 0)\n\
         def create(): cuda.cuMemCreate(byref(handle), size, (c_int * 8)(1, 0, 1, 0), 0)\n\
         def map(): cuda.cuMemMap(at, size, 0, handle, 0); cuda.cuMemRelease(handle)\n\
         create(); map(); CDLL(None)._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(at, size, 0, 0, 1)\n\
         cuda.cuMemUnmap(at, size)\n{waking}\nfor _ in range(120): work()"
    ));
    let report = folder.run("watch --format json -- python3 a.py").exits(0).json();
    assert_eq!(in_mib(account(&report, "end"), "live cached"), [mib, 0]);
    assert_eq!(in_mib(account(&report, "peak"), "live"), [64]);
}

#[test]
fn the_peak_of_jax_has_what_its_computations_took() {
    let folder = with_frameworks(
        "import jax; kept = jax.Array(); jax.figures['peak_bytes_in_use'] = 300 << 20\nfor _ in range(200): work()",
    );
    let report = folder.run("watch -o run --format json -- python3 a.py").exits(0).json();
    assert_eq!([&account(&report, "peak")["live"], &account(&report, "end")["live"]], [300 * MIB + 512, 1024]);
    folder.run("explain run --peak 301MiB").exits(0);
    folder.run("explain run --peak 299MiB").exits(1).says("300 MiB of it is from <inside JAX>");
}
