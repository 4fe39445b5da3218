//! The recorder never changes what a program does.

use super::*;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use rstest::rstest;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

#[test]
fn its_output_errors_files_and_signals_are_its_own() {
    let folder = running(
        "CUdeviceptr it; errno = 42; int code = cuMemAlloc(&it, MIB); printf(\"%d %d\\n\", code, errno); \
         printf(\"%d %d %d\\n\", cuMemAlloc(&it, 0), cuMemFree(1), dup(0)); fputs(\"to stderr\\n\", stderr); \
         sigset_t blocked; sigprocmask(0, 0, &blocked); \
         for (int i = 1; i < 32; i++) { struct sigaction it; sigaction(i, 0, &it); printf(\"%d%d\", it.sa_handler != SIG_DFL, sigismember(&blocked, i)); }",
    );
    let printed = prints_the_same(&folder, "./a");
    assert!(printed.starts_with("0 42\n1 1 "), "{printed}");
}

#[test]
fn it_reads_its_own_input() {
    let folder = running("char line[9]; puts(fgets(line, 9, stdin));");
    let input = std::fs::File::open(folder.write("input", "a line").path("input")).unwrap();
    assert!(Ran::of(folder.command("watch -- ./a").stdin(input)).out.starts_with("a line\n"));
}

#[test]
fn its_own_preloaded_library_still_comes_first() {
    let folder =
        running("for (int i = 0; i < 40; i++) { CUdeviceptr it;\ncuMemAlloc(&it, MIB); work(); } puts(\"done\");");
    folder.write(
        "own.c",
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n\
         int puts(const char *text) { printf(\"own \"); return ((int (*)(const char *))dlsym(RTLD_NEXT, \"puts\"))(text); }\n\
         int cuMemAlloc_v2(void *out, size_t size) { putchar('+'); return ((int (*)(void *, size_t))dlsym(RTLD_NEXT, \"cuMemAlloc_v2\"))(out, size); }\n",
    );
    cc(&folder, "-g0 -shared -fPIC -o own.so own.c -ldl");
    let own = folder.path("own.so").display().to_string();
    let folder = folder.with("LD_PRELOAD", &own);
    let ran = folder.run("watch -- ./a").exits(1).says("40 MiB in 40 device buffers").says("--> a.c:3");
    assert!(ran.out.starts_with(&("+".repeat(41) + "own done\n")), "{}", ran.out);
}

#[test]
fn a_program_with_no_driver_does_not_find_one() {
    let folder = Folder::standin();
    folder.write("a.c", "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\nint main() { int found = !!dlsym(RTLD_DEFAULT, \"cuInit\"); printf(\"%d %d\\n\", found, !!dlerror()); }");
    cc(&folder, "-o a a.c -ldl");
    assert_eq!(prints_the_same(&folder, "./a"), "0 1\n");
}

#[rstest]
#[case::with_no_driver("-ldl", "0 0\n")]
#[case::with_one("-Llib -Wl,--no-as-needed -lcuda", "1 1\n")]
fn a_weak_reference_is_null_unless_there_is_a_driver(#[case] libraries: &str, #[case] printed: &str) {
    let folder = Folder::standin();
    let weak = "int cuInit(unsigned) __attribute__((weak)); int printf(const char *, ...);";
    folder.write("probe.c", format!("{weak} int probe(void) {{ return !!cuInit; }}"));
    folder.write("a.c", format!("{weak} int probe(void); int main() {{ printf(\"%d %d\\n\", !!cuInit, probe()); }}"));
    cc(&folder, "-shared -fPIC -o lib/libprobe.so probe.c");
    cc(&folder, &format!("-o a a.c -Llib -lprobe {libraries}"));
    assert_eq!(prints_the_same(&folder, "./a"), printed);
}

/// Each child exits from a handler, at some moment of its recording. One that hangs is ended by its watchdog.
#[test]
fn it_can_exit_in_a_signals_handler() {
    let folder = in_c(
        "static void stop(int _) { exit(0); } static void *watchdog(void *_) { sleep(10); _exit(1); }\n\
         static void program(void) { unsetenv(\"STANDIN_LOG\"); int status = 0, ended = 0; \
         for (; ended < 200 && !status; ended += !status) { if (fork()) { wait(&status); continue; } \
         start(); sigset_t all; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, 0); pthread_t it; pthread_create(&it, 0, watchdog, 0); \
         sigprocmask(SIG_UNBLOCK, &all, 0); signal(SIGALRM, stop); ualarm(500 + ended, 0); \
         for (;;) { CUevent it; cuEventCreate(&it, 0); cuEventDestroy(it); } } \
         printf(\"%d\\n\", ended); }",
    );
    folder.run("watch -- ./a").says("200\n");
}

#[test]
fn it_can_exit_in_a_signals_handler_while_its_ring_is_full() {
    let folder = in_c(
        "static void resume(void) { kill(getppid(), SIGCONT); } static void stop(int _) { atexit(resume); exit(0); }\n\
         static void program(void) { unsetenv(\"STANDIN_LOG\"); start(); kill(getppid(), SIGSTOP); signal(SIGALRM, stop); \
         for (;;) { CUevent it; ualarm(100000, 0); cuEventCreate(&it, 0); cuEventDestroy(it); } }",
    );
    let mut watch = folder.command("watch -- ./a").process_group(0).stdout(Stdio::null()).spawn().unwrap();
    let group = Pid::from_raw(watch.id() as i32);
    let ends = std::panic::AssertUnwindSafe(|| eventually("it ends", || watch.try_wait().unwrap().is_some()));
    let ended = std::panic::catch_unwind(ends);
    let _ = killpg(group, Signal::SIGKILL);
    assert!(ended.is_ok() && watch.wait().unwrap().code() != Some(1));
}

#[test]
fn a_thread_can_be_cancelled_at_its_own_points_alone() {
    let folder = in_c(
        "static void *busy(void *_) { pthread_cancel(pthread_self()); start(); fixed = 1; pthread_testcancel(); return 0; }\n\
         static void program(void) { unsetenv(\"STANDIN_LOG\"); size_t left, total; cuInit(0); start(); cuMemGetInfo(&left, &total); \
         if (fork()) { wait(0); return; } pthread_t it; pthread_create(&it, 0, busy, 0); pthread_join(it, 0); printf(\"%d\\n\", fixed); }",
    );
    assert_eq!(prints_the_same(&folder, "./a"), "1\n");
}

#[test]
fn it_can_fork_without_the_c_library() {
    let folder = running(
        "int status; if (!syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) { CUevent it; cuEventCreate(&it, 0); exit(0); } \
         wait(&status); printf(\"%d\\n\", status);",
    );
    assert_eq!(prints_the_same(&folder, "./a"), "0\n");
}

#[test]
fn it_can_allocate_on_a_small_stack_and_gets_its_line() {
    let folder = in_c(
        "static void coroutine(void) { CUevent it; cuEventCreate(&it, 0); }\n\
         static void program(void) { unsetenv(\"STANDIN_LOG\"); start(); static ucontext_t outer, inner; \
         char *pages = mmap(0, 17 << 12, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + (16 << 12); mprotect(pages, 4096, PROT_READ | PROT_WRITE); \
         for (int i = 0; i < 40; i++) { getcontext(&inner); inner.uc_stack = (stack_t){pages, 0, 4096}; inner.uc_link = &outer; \
         makecontext(&inner, coroutine, 0); swapcontext(&outer, &inner); work(); } }",
    );
    blames(folder.with("LD_BIND_NOW", "1").run("watch --format json -- ./a"), "/a.c", 2);
}

#[test]
fn its_ring_takes_no_room_in_a_file_system() {
    let folder = running("char command[99]; sprintf(command, \"grep rw-s /proc/%d/maps\", getpid()); system(command);");
    let ran = folder.run("watch -- ./a").says("/memfd:memback-ring");
    assert!(!ran.out.contains("memback-hook-"), "{}", ran.out);
}

#[rstest]
fn it_ignores_the_signals_that_it_would_have(#[values("PIPE", "CHLD", "XFSZ")] signal: &str) {
    let folder = Folder::standin();
    let ignored = |wrapper: &[&str]| {
        let mut env = folder.program("timeout");
        env.args(["-sKILL", "20", "env", &format!("--ignore-signal={signal}")]).args(wrapper);
        Ran::of(env.args(["grep", "SigIgn", "/proc/self/status"]))
    };
    let watched = ignored(&[env!("CARGO_BIN_EXE_memback"), "watch", "--"]);
    watched.says(&ignored(&[]).exits(0).out).says("exited with status 0");
}

#[rstest]
#[case::with_its_own("MARK = 'own'")]
#[case::with_one_that_fails("import a_module_that_is_not_there")]
fn pythons_own_start_up_is_kept(#[case] sitecustomize: &str) {
    let folder = in_python("print(getattr(sys.modules.get('sitecustomize'), 'MARK', None), sys.path)");
    let site = folder.write("site/sitecustomize.py", sitecustomize).path("site").display().to_string();
    let printed = prints_the_same(&folder.with("PYTHONPATH", &site), "python3 a.py");
    assert_eq!(printed.starts_with("own"), sitecustomize.contains("MARK"));
}

#[test]
fn it_can_fork_while_another_thread_is_being_recorded() {
    let folder = in_c(
        "static void *busy(void *_) { cuCtxSetCurrent(context); for (;;) { CUgraph it; cuGraphCreate(&it, 0); cuGraphDestroy(it); free(it); } }\n\
         static void program(void) { unsetenv(\"STANDIN_LOG\"); start(); pthread_t thread; pthread_create(&thread, 0, busy, 0); int fine = 0; \
         for (int i = 0; i < 50; i++) { int status; CUgraph it; if (!fork()) { alarm(30); _exit(cuGraphCreate(&it, 0)); } wait(&status); fine += !status; } \
         printf(\"%d\\n\", fine); }",
    );
    assert_eq!(prints_the_same(&folder, "./a"), "50\n");
}

#[test]
fn it_goes_on_when_the_disk_is_full() {
    let folder = running(&format!("{STEADY} puts(\"finished\");"));
    let ran = folder.run("watch -o /dev/full -- ./a").exits(2);
    ran.says("finished").says("pass: no growth").says("cannot write all of /dev/full");
}

#[test]
fn it_goes_on_when_memback_is_killed() {
    let folder = running(
        "unsetenv(\"STANDIN_LOG\"); kill(getppid(), SIGKILL); \
         for (int i = 0; i < 100000; i++) { CUgraph it; cuGraphCreate(&it, 0); cuGraphDestroy(it); } \
         fputs(getenv(\"MEMBACK_RECORD_TO\"), fopen(\"finished\", \"w\"));",
    );
    folder.spawn("watch -- ./a").wait().unwrap();
    eventually("the program finishes", || !folder.read("finished").is_empty());
    std::fs::remove_dir_all(std::path::Path::new(&folder.read("finished")).parent().unwrap()).unwrap();
}

#[rstest]
#[case::ctrl_c(Signal::SIGINT, true)]
#[case::interrupt_for_memback_alone(Signal::SIGINT, false)]
#[case::terminate(Signal::SIGTERM, false)]
#[case::hang_up(Signal::SIGHUP, false)]
fn a_service_that_is_stopped_gets_the_signal_once_and_its_report(#[case] signal: Signal, #[case] to_the_group: bool) {
    let folder = in_c(&format!(
        "static volatile int signals; static void count(int _) {{ signals++; }} static void program(void) {{ signal({}, count); start(); \
         for (int i = 0; !signals; i++) {{ CUdeviceptr it;\ncuMemAlloc(&it, 512); work(); if (i == 40) fputs(getenv(\"MEMBACK_RECORD_TO\"), fopen(\"ready\", \"w\")); }} \
         printf(\"%d signal\\n\", signals); }}",
        signal as i32
    ));
    let watch = folder.command("watch -- ./a").process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    eventually("the program is ready", || folder.path("ready").exists());
    let pid = Pid::from_raw(watch.id() as i32);
    if to_the_group { killpg(pid, signal) } else { kill(pid, signal) }.unwrap();
    let output = watch.wait_with_output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{report}");
    assert!(report.starts_with("1 signal\n") && report.contains("--> a.c:3"), "{report}");
    assert!(!std::path::Path::new(&folder.read("ready")).exists(), "the hook's folder is left behind");
}

#[test]
fn a_process_that_outlives_the_watch_can_still_start_others() {
    let folder = Folder::standin();
    folder.write("a.sh", "(until [ -e go ]; do sleep 0.1; done; echo finished) >late 2>&1 &");
    let ran = folder.run("watch -- sh a.sh").says("is still running and no longer recorded");
    folder.write("go", "");
    eventually("it finishes", || folder.read("late").contains("finished"));
    assert_eq!(folder.read("late"), "finished\n");
    let kept = ran.out.split_whitespace().find(|word| word.contains("memback-hook-")).unwrap();
    std::fs::remove_dir_all(kept).unwrap();
}

#[test]
fn more_events_than_the_ring_holds_are_all_seen() {
    let folder = running(
        "unsetenv(\"STANDIN_LOG\"); for (int i = 0; i < 100000; i++) { CUdeviceptr it;\ncuMemAlloc(&it, 512); if (i % 1000) cuMemFree(it); }",
    );
    assert_eq!(blames(folder.run("watch --format json -- ./a"), "/a.c", 3)["never_freed"]["count"], 100);
}
