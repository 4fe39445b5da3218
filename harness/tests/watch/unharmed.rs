//! The recorder never changes what a program does.

use super::*;
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use rstest::rstest;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

const STEADY: &str = "for (int i = 0; i < 20; i++) { CUdeviceptr it; cuMemAlloc(&it, MIB); work(); cuMemFree(it); }";

/// Asserts that a command prints the same when it is watched, and returns what that is.
#[track_caller]
fn prints_the_same(folder: &Folder, command: &str) -> String {
    let bare = Ran::of(folder.program("sh").args(["-c", &format!("exec {command}")])).exits(0);
    let watched = folder.run(&format!("watch -- {command}"));
    assert!(watched.out.starts_with(&bare.out), "bare:\n{}watched:\n{}", bare.out, watched.out);
    assert_eq!(watched.err, bare.err);
    watched.says("exited with status 0");
    bare.out
}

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
