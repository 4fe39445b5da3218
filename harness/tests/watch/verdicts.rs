//! What leaks, what passes, and what has no answer.

use super::*;
use rstest::rstest;

#[rstest]
#[case::device("device", 2, "CUdeviceptr it; cuMemAlloc(&it, 2 * MIB);", "cuMemFree(it);")]
#[case::managed("managed", 2, "CUdeviceptr it; cuMemAllocManaged(&it, 2 * MIB, 1);", "cuMemFree(it);")]
#[case::pinned("pinned", 2, "void *it; cuMemHostAlloc(&it, 2 * MIB, 0);", "cuMemFreeHost(it);")]
#[case::registered(
    "registered",
    2,
    "void *it = malloc(2 * MIB); cuMemHostRegister(it, 2 * MIB, 0);",
    "cuMemHostUnregister(it);"
)]
#[case::pooled(
    "pooled",
    2,
    "CUdeviceptr it; CUmemoryPool pool; cuDeviceGetDefaultMemPool(&pool, 0); cuMemAllocFromPoolAsync(&it, 2 * MIB, pool, 0);",
    "cuMemFreeAsync(it, 0);"
)]
#[case::vmm_that_is_released_and_still_mapped(
    "vmm",
    2,
    "CUmemAllocationProp at = {1, 0, {1, 0}}; CUdeviceptr it; CUmemGenericAllocationHandle handle; \
     cuMemCreate(&handle, 2 * MIB, &at, 0); cuMemAddressReserve(&it, 2 * MIB, 0, 0, 0); \
     cuMemMap(it, 2 * MIB, 0, handle, 0); cuMemRelease(handle);",
    "cuMemUnmap(it, 2 * MIB);"
)]
#[case::array(
    "array",
    2,
    "CUarray it; CUDA_ARRAY_DESCRIPTOR shape = {1024, 256, 0x20, 2}; cuArrayCreate(&it, &shape);",
    "cuArrayDestroy(it);"
)]
#[case::in_a_graph(
    "pooled",
    2,
    "CUgraph graph; CUgraphNode node; CUDA_MEM_ALLOC_NODE_PARAMS it = {{1, 0, {1, 0}}, .bytesize = 2 * MIB}; \
     cuGraphCreate(&graph, 0); cuGraphAddMemAllocNode(&node, graph, 0, 0, &it);",
    "cuGraphAddMemFreeNode(&node, graph, 0, 0, it.dptr); cuGraphLaunch(graph, 0); cuGraphDestroy(graph);"
)]
#[case::in_a_node_of_any_type(
    "pooled",
    2,
    "CUgraph graph; CUgraphNode node; CUgraphNodeParams it = {10, .alloc = {{1, 0, {1, 0}}, .bytesize = 2 * MIB}}; \
     cuGraphCreate(&graph, 0); cuGraphAddNode(&node, graph, 0, 0, &it);",
    "cuGraphAddNode(&node, graph, 0, 0, &(CUgraphNodeParams){11, .free = it.alloc.dptr}); cuGraphDestroy(graph);"
)]
#[case::vmm_on_the_host(
    "pinned-vmm",
    2,
    "CUmemAllocationProp at = {1, 0, {3, 0}}; CUmemGenericAllocationHandle it; cuMemCreate(&it, 2 * MIB, &at, 0);",
    "cuMemRelease(it);"
)]
#[case::another_processs_buffer(
    "imported",
    2,
    "CUdeviceptr it; cuIpcOpenMemHandle(&it, (CUipcMemHandle){\"2097152 0\"}, 1);",
    "cuIpcCloseMemHandle(it);"
)]
#[case::another_processs_handle(
    "imported-vmm",
    0,
    "CUmemGenericAllocationHandle it; cuMemImportFromShareableHandle(&it, 0, 1);",
    "cuMemRelease(it);"
)]
#[case::external(
    "external",
    2,
    "void *it; cuImportExternalMemory(&it, &(CUDA_EXTERNAL_MEMORY_HANDLE_DESC){.size = 2 * MIB});",
    "cuDestroyExternalMemory(it);"
)]
#[case::multicast("multicast", 0, "CUmemGenericAllocationHandle it; cuMulticastCreate(&it, 0);", "cuMemRelease(it);")]
#[case::green_context("context", 0, "void *it; cuGreenCtxCreate(&it, 0, 0, 0);", "cuGreenCtxDestroy(it);")]
#[case::stream("stream", 0, "CUstream it; cuStreamCreate(&it, 0);", "cuStreamDestroy(it);")]
#[case::event("event", 0, "CUevent it; cuEventCreate(&it, 0);", "cuEventDestroy(it);")]
#[case::graph("graph", 0, "CUgraph it; cuGraphCreate(&it, 0);", "cuGraphDestroy(it);")]
#[case::module("module", 0, "CUmodule it; cuModuleLoadData(&it, \"text\");", "cuModuleUnload(it);")]
#[case::context("context", 0, "CUcontext it; cuCtxCreate(&it, 0, 0); cuCtxPopCurrent(0);", "cuCtxDestroy(it);")]
fn each_kind_leaks_at_its_line_until_it_is_fixed(
    #[case] kind: &str,
    #[case] mib: i64,
    #[case] get: &str,
    #[case] end: &str,
) {
    let folder = running(&format!(
        "for (int i = 0; i < 40; i++) {{\n{get}\nwork(); if (fixed) {{ {end} }} }} for (int i = 0; fixed && i < 100; i++) work_at_once();"
    ));
    let site = blames(folder.run("watch --format json -- ./a"), "/a.c", 3);
    assert_eq!((&site["kind"], &site["count"], &site["bytes"]), (&kind.into(), &40.into(), &(40 * mib * MIB).into()));
    assert_eq!(site["growth"].as_i64().unwrap() > 0, mib > 0);
    folder.run("watch -- ./a fixed").exits(0).says("pass: no growth");
}

const LEAK: &str = "CUdeviceptr all[40]; for (int i = 0; i < 40; i++) {\ncuMemAlloc(&all[i], 2 * MIB);\nwork(); }";

#[rstest]
#[case::frees_it_all("for (int i = 0; i < 40; i++) cuMemFree(all[i]);", "exited with status 0")]
#[case::resets_its_context("cuDevicePrimaryCtxReset(0);", "exited with status 0")]
#[case::is_killed("raise(SIGKILL);", "SIGKILL")]
#[case::gets_a_real_time_signal("raise(SIGRTMIN + 2);", "signal 36")]
#[case::crashes("abort();", "SIGABRT")]
#[case::runs_out("if (cuMemAlloc(all, 1L << 40)) exit(9);", "it ran out of memory at a.c:4, which asked for 1 TiB")]
fn a_leak_is_reported_however_the_program_ends(#[case] ending: &str, #[case] words: &str) {
    let ran = running(&format!("{LEAK} {ending}")).run("watch -- ./a").exits(1).says(words);
    ran.says("--> a.c:3").says("3 | cuMemAlloc(&all[i], 2 * MIB);").says("80 MiB in 40 device buffers");
}

#[test]
fn many_short_children_repeat_their_work_as_one_long_process_does() {
    let work = "for (int j = 0; j < 3; j++) { CUdeviceptr it; cuMemAlloc(&it, MIB); cuMemFree(it); }";
    let folder =
        running(&format!("for (int i = 0; i < 20; i++) {{ if (fork()) {{ wait(0); continue; }} {work} exit(0); }}"));
    folder.run("watch -- ./a").exits(0);
}

#[test]
fn what_is_never_freed_is_listed_and_fails_on_request() {
    let folder = running("for (int i = 0; i < 120; i++) work_at_once();");
    folder
        .run("watch -- ./a")
        .exits(0)
        .says("left for the end of the process to free: 512 B in 1 device buffer at start.h:");
    assert_eq!(
        verdict(&folder.run("watch --fail-on-never-freed --format json -- ./a").exits(1).json()),
        "leak, never-freed"
    );
}

#[rstest]
#[case::short("./a", "the run is too short")]
#[case::no_gpu_work("sleep 0.1", "no GPU memory was seen")]
#[case::without_the_hook("env -u LD_PRELOAD ./a slow", "used the GPU and was not recorded")]
#[case::with_no_room_to_record("sh -c 'ulimit -f 100; ./a slow'", "used the GPU and was not recorded")]
fn no_answer_is_exit_3_with_the_reason(#[case] command: &str, #[case] reason: &str) {
    let folder = running("for (int i = 0; fixed && i < 500; i++) work();");
    folder.run(&format!("watch -- {command}")).exits(3).says("inconclusive: ").says(reason);
}

#[rstest]
#[case::linked("cuMemAlloc")]
#[case::by_a_handle("dlsym(dlopen(\"libcuda.so.1\", RTLD_NOW), \"cuMemAlloc_v2\")")]
#[case::by_default("dlsym(RTLD_DEFAULT, \"cuMemAlloc_v2\")")]
#[case::by_the_driver(
    "({ void *it; int cuGetProcAddress_v2(const char *, void **, int, long, int *); cuGetProcAddress_v2(\"cuMemAlloc\", &it, 12080, 0, 0); it; })"
)]
fn the_driver_is_followed_however_it_is_found(#[case] function: &str) {
    let folder = running(&format!(
        "int (*allocate)(CUdeviceptr *, size_t) = {function}; {}",
        LEAK.replace("cuMemAlloc", "allocate")
    ));
    assert_eq!(blames(folder.run("watch --format json -- ./a"), "/a.c", 3)["count"], 40);
}

#[test]
fn short_lived_threads_share_a_site() {
    let folder = in_c(
        "static void *serve(void *_) { CUdeviceptr it; cuCtxSetCurrent(context); cuMemAlloc(&it, MIB); work(); return 0; }\n\
         static void program(void) { start(); for (int i = 0; i < 40; i++) { pthread_t it; pthread_create(&it, 0, serve, 0); pthread_join(it, 0); } }",
    );
    assert_eq!(blames(folder.run("watch --format json -- ./a"), "/a.c", 2)["function"], "serve");
}

#[test]
fn a_childs_leak_is_found_and_the_child_named() {
    let folder = in_c(&format!(
        "static void program(void) {{ cuInit(0); if (fork()) {{ wait(0); return; }} start(); {LEAK} _exit(0); }}"
    ));
    folder.run("watch -- sh -c './a; true'").exits(1).says("--> a.c:3").says("in process ");
}

#[test]
fn a_program_with_no_lines_gets_its_function_and_advice() {
    let folder = running(LEAK);
    cc(&folder, "-g0 -o a a.c -Llib -lcuda");
    folder.run("watch -- ./a").exits(1).says("allocated here: program (a)").says("debug information (`-g`)");
}

#[test]
fn growth_that_no_hook_sees_is_still_a_leak() {
    let folder =
        running("for (int i = 1; i < 600; i++) { cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, i * (size_t)MIB); work(); }");
    folder.run("watch --interval 10ms -- ./a").exits(1).says("with no known site");
}

#[test]
fn memory_that_outlives_the_program_is_reported() {
    let folder = in_c(
        "static void program(void) { int ready[2]; char byte; pipe(ready); if (fork()) { read(ready[0], &byte, 1); return; } \
         start(); CUdeviceptr it; void *host; cuMemFree(result); cuMemAlloc(&it, 64 * MIB); cuMemHostAlloc(&host, 8 * MIB, 0); \
         write(ready[1], \"\", 1); close(1); close(2); sleep(5); }",
    );
    let ran = folder.run("watch --within 500ms -- ./a").exits(1);
    ran.says("started by the program, holds 164 MiB device and 8 MiB pinned").says("peak 164 MiB");
}

#[rstest]
#[case::leaking("./a", 1, "device memory grows by")]
#[case::steady("./a fixed", 0, "no growth from outside")]
fn a_running_process_is_judged_from_outside(#[case] command: &str, #[case] code: i32, #[case] words: &str) {
    let folder = running(
        "fclose(fopen(\"ready\", \"w\")); for (;;) { CUdeviceptr it; if (!fixed) cuMemAlloc(&it, 2 * MIB); work(); usleep(20000); }",
    );
    let mut program = folder.program("sh").args(["-c", &format!("exec {command}")]).spawn().unwrap();
    eventually("the program starts", || folder.path("ready").exists());
    let ran = folder.run(&format!("watch --pid {} --for 2s --interval 10ms", program.id()));
    assert!(program.try_wait().unwrap().is_none(), "the program has ended");
    program.kill().unwrap();
    program.wait().unwrap();
    ran.exits(code).says(words);
}

#[test]
fn a_neighbour_that_arrives_and_grows_is_not_taken_for_the_program() {
    let folder = in_c(
        "static void program(void) { if (fixed) { cuInit(0); fclose(fopen(\"ready\", \"w\")); sleep(2); return; } \
         start(); for (;;) { CUdeviceptr it; cuMemAlloc(&it, 2 * MIB); usleep(20000); } }",
    );
    let mut watch = folder.spawn("watch --no-record --interval 10ms -- ./a waits");
    eventually("the program starts", || folder.path("ready").exists());
    let mut neighbour = folder.program("./a").spawn().unwrap();
    let status = watch.wait().unwrap();
    neighbour.kill().unwrap();
    neighbour.wait().unwrap();
    assert_eq!(status.code(), Some(3));
}

/// Each allocation of 13 MiB loses a page of the card, which NVML puts down to nobody.
#[rstest]
#[case::alone(40, 0, 1, "2.5 MiB did not come back")]
#[case::a_neighbour_came_and_went(0, 40, 0, "has changed by 2.5 MiB")]
#[case::as_little_as_idle_processes_take(9, 0, 0, "has changed by 576 KiB")]
fn what_nobody_holds_is_a_leak_only_if_nobody_else_can_have_taken_it(
    #[case] own: u32,
    #[case] others: u32,
    #[case] code: i32,
    #[case] words: &str,
) {
    let folder = running(&format!(
        "for (int i = 0; i < (fixed ? {others} : {own}); i++) {{ CUdeviceptr it; cuMemAlloc(&it, 13 * MIB); cuMemFree(it); }}\n\
         for (int i = 0; i < 120; i++) work_at_once();\n\
         fclose(fopen(fixed ? \"arrived\" : \"ready\", \"w\")); while (access(fixed ? \"leave\" : \"stop\", F_OK)) usleep(1000);"
    ))
    .with("STANDIN_LOSES", "1");
    let mut watch = folder.spawn("watch -o run --within 100ms -- ./a");
    eventually("the program starts", || folder.path("ready").exists());
    if others > 0 {
        let mut neighbour = folder.program("./a").arg("neighbour").spawn().unwrap();
        eventually("the neighbour arrives", || folder.path("arrived").exists());
        // An answer comes only after a new sample.
        folder.run(&format!("explain --pid {}", watch.id()));
        folder.write("leave", "");
        neighbour.wait().unwrap();
    }
    folder.write("stop", "");
    assert_eq!(watch.wait().unwrap().code(), Some(code));
    folder.run("explain run --all").says(words);
}

#[test]
fn a_long_run_shows_its_progress() {
    let folder = running(&format!("{LEAK} sleep(1);"));
    let ran = folder.run("watch --progress 100ms -- ./a").exits(1);
    assert!(ran.err.contains("in live buffers; so far memory grows at a.c:3"), "{}", ran.err);
}

/// Under WSL, `libcuda.so` is a copy and not a link.
#[test]
fn a_second_file_of_the_driver_is_followed() {
    let program = "import ctypes as c\ncuda, context = c.CDLL('libcuda.so'), c.c_void_p()\n\
        cuda.cuInit(0); cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0); cuda.cuCtxSetCurrent(context)\n\
        for _ in range(300): cuda.cuMemAlloc_v2(c.byref(it := c.c_uint64()), 512); cuda.cuMemcpyDtoH_v2(c.byref(c.c_char()), it, 1)";
    let folder = Folder::standin();
    std::fs::remove_file(folder.path("lib/libcuda.so")).unwrap();
    folder.write("lib/libcuda.so", std::fs::read(shared::driver()).unwrap()).write("a.py", program);
    blames(folder.run("watch --format json -- python3 a.py"), "a.py", 4);
}
