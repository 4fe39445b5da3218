//! Interruptions leave no worker, no stuck lock and no half-written snapshot.

use crate::support::*;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use std::os::unix::fs::OpenOptionsExt;

/// The live processes that run in a folder.
fn running_in(folder: &Folder) -> usize {
    let here = folder.path("").canonicalize().unwrap();
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().join("cwd").read_link().is_ok_and(|cwd| cwd == here))
        .count()
}

#[rstest]
fn workers_and_children_die_with_the_supervisor(#[values(Signal::SIGINT, Signal::SIGKILL)] signal: Signal) {
    let folder = Folder::new().with("MEMBACK_LOCK_DIR", "locks");
    folder
        .write("hang.yaml", "steps: [process: {steps: [alloc: {name: a, size: 1}, free: a]}]")
        .write("cases/a.yaml", CLEAN);
    let mut run = folder.spawn("run hang.yaml --fault hang");
    eventually("a supervisor, a worker and its child", || running_in(&folder) >= 3);
    let holder = format!("process {} running hang::driver", run.id());
    Ran::of(folder.command("run").env("MEMBACK_LOCK_WAIT", "100ms")).exits(3).says("inconclusive").says(&holder);
    kill(Pid::from_raw(run.id() as i32), signal).unwrap();
    run.wait().unwrap();
    eventually("all of them are gone", || running_in(&folder) == 0);
    folder.run("run").exits(0);
}

#[test]
fn a_timeout_takes_the_children_too() {
    let folder = Folder::new();
    let result =
        folder.result("timeout: 1s\nsteps: [process: {steps: [alloc: {name: a, size: 1}, free: a]}]", "--fault hang");
    assert_eq!((&result["problems"][0]["message"], running_in(&folder)), (&"the worker timed out after 1s".into(), 0));
}

#[test]
fn two_runs_at_once_take_turns() {
    let folder = Folder::standin();
    // Its further rounds keep the GPU for a while.
    let case = format!("ends: steady\n{}", CLEAN.replace("64 MiB", "2 MiB").replace("  - touch: a\n", ""));
    (0..6).for_each(|number| _ = folder.write(&format!("cases/{number}.yaml"), &case));
    let runs = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| folder.run("run --accept --format json"))).map(|run| run.join().unwrap())
    });
    for run in runs {
        assert!(run.exits(0).json()["results"].as_array().unwrap().iter().all(|result| result["attempts"] == 1));
    }
    assert_eq!(folder.files("snapshots").len(), 6);
}

#[test]
fn a_full_disk_leaves_the_old_snapshot_whole() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN).run("run --accept").exits(0);
    let before = folder.read("snapshots/sim/580-sim/driver/a.snap");
    folder.write("cases/a.yaml", CLEAN.to_owned() + &"  - sync\n".repeat(50));
    // Files cannot grow beyond 512 bytes, which is to a writer what a full disk is.
    let limited = ["-c", "ulimit -f 1; exec \"$0\" run --accept", env!("CARGO_BIN_EXE_memback")];
    Ran::of(folder.program("sh").args(limited)).exits(2).says("cannot write");
    assert_eq!((folder.files("snapshots").len(), folder.read("snapshots/sim/580-sim/driver/a.snap")), (1, before));
}

/// Runs `run --accept` with a library that sends it SIGTERM in place of one system call.
fn accept_until(folder: &Folder, call: &str) {
    folder.write("stop.c", format!("#include <signal.h>\nint {call}(void) {{ return raise(SIGTERM); }}\n"));
    Ran::of(folder.program("cc").args(["-shared", "-fPIC", "-o", "stop.so", "stop.c"])).exits(0);
    Ran::of(folder.command("run --accept").env("LD_PRELOAD", folder.path("stop.so"))).exits(-1);
}

#[test]
fn a_signal_while_a_snapshot_is_written_leaves_no_file_for_good() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN);
    accept_until(&folder, "fdatasync");
    let has_nameless_files =
        std::fs::File::options().write(true).custom_flags(nix::libc::O_TMPFILE).open(folder.path("")).is_ok();
    assert_eq!(folder.files("snapshots").is_empty(), has_nameless_files);

    folder.write("snapshots/sim/580-sim/driver/.membackAb3dE9", "half").run("run --accept").exits(0);
    assert_eq!(folder.files("snapshots"), ["sim/580-sim/driver/a.snap"]);
}

#[test]
fn a_waiter_for_one_gpu_does_not_hold_up_a_run_that_can_use_another() {
    let folder = Folder::standin().with("STANDIN_GPUS", "2");
    folder.write("cases/a.yaml", CLEAN);
    let holder = folder.spawn("run --device cuda:0 --fault hang");
    eventually("the first GPU is taken", || folder.read("calls").contains("Retain 0"));
    let waiter = folder.spawn("run --device cuda:0 --no-snapshots");
    let is_taken = |name: &String| std::fs::File::open(folder.path("locks").join(name)).unwrap().try_lock().is_err();
    eventually("a waiter is next in line", || {
        folder.files("locks").iter().filter(|name| name.ends_with("queue")).any(is_taken)
    });
    let ran = Ran::of(folder.command("run --no-snapshots").env("MEMBACK_LOCK_WAIT", "50ms"));
    for mut run in [waiter, holder] {
        run.kill().and_then(|()| run.wait()).unwrap();
    }
    ran.exits(0);
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Ran::of(Folder::new().command("list").stdout(writer)).exits(141).err, "");
}
