//! The harness, spoken to as nextest and `cargo test` do.

use crate::support::*;

fn harness(folder: &Folder, arguments: &str) -> Ran {
    Ran::of(folder.program(built("deps", "cases-")).args(arguments.split_whitespace()))
}

fn suite(folder: Folder) -> Folder {
    folder
        .write("cases/good.yaml", CLEAN)
        .write("cases/leaky.yaml", LEAKY)
        .write("cases/broken.yaml", "steps: [fre: a]");
    folder.write("cases/far.yaml", format!("requires: {{gpus: 9}}\n{CLEAN}"));
    folder
}

#[test]
fn each_file_is_a_test_that_fails_alone() {
    let folder = suite(Folder::new());
    let listed = harness(&folder, "--list --format terse").exits(0).out;
    assert_eq!(
        listed,
        "sim::broken::check: test\nsim::far::driver: test\nsim::good::driver: test\nsim::leaky::driver: test\n"
    );
    assert_eq!(harness(&folder, "--list --format terse --ignored").out, "sim::far::driver: test\n");
    harness(&folder, "")
        .exits(101)
        .says("1 passed; 2 failed; 1 ignored")
        .says("cases/broken.yaml:1:9")
        .says("cases/leaky.yaml:3:5");
    harness(&folder, "--exact sim::good::driver").exits(0).says("1 passed");
    assert_eq!(folder.read("snapshots/sim/580-sim/driver/good.snap.new").lines().last(), Some("verdict: pass"));
}

#[test]
fn a_broken_file_can_have_the_only_use_of_a_skipped_tag() {
    let folder = Folder::new().with("MEMBACK_SKIP", "slow");
    folder.write("cases/good.yaml", CLEAN).write("cases/broken.yaml", "tags: [slow]\nsteps: [snyc]");
    harness(&folder, "").exits(101).says("1 passed; 1 failed");
    harness(&folder, "--exact sim::good::driver").exits(0);
}

#[test]
fn a_test_that_has_gone_or_is_skipped_late_does_not_pass() {
    let folder = suite(Folder::new());
    harness(&folder, "--exact good::driver").exits(101).says("there is no test");
    harness(&folder, "--exact sim::far::driver").exits(101).says("requires 9 GPUs");
    harness(&folder, "--exact sim::far::driver --ignored").exits(101).says("requires 9 GPUs");
}

#[test]
fn inconclusive_fails_unless_it_is_to_warn() {
    let folder = suite(Folder::new().with("MEMBACK_FAULT", "neighbour;no-nvml"));
    harness(&folder, "good").exits(101).says("inconclusive");
    harness(&folder.with("MEMBACK_INCONCLUSIVE", "warn"), "good").exits(0).says("inconclusive");
}

#[test]
fn asking_for_hardware_never_gives_a_simulation() {
    harness(&suite(Folder::new().with("NEXTEST_PROFILE", "gpu")), "").exits(101).says("never uses the simulated GPU");
    // On a machine that has a driver, this hides its GPUs.
    let folder = suite(
        Folder::new().with("MEMBACK_DEVICE", "auto").with("NEXTEST_PROFILE", "gpu").with("CUDA_VISIBLE_DEVICES", ""),
    );
    harness(&folder, "good").exits(101).says("NVIDIA driver");
    folder.run("run cases/good.yaml --device cuda").exits(3).says("NVIDIA driver");
    let folder = Folder::standin().with("NEXTEST_PROFILE", "gpu").with("MEMBACK_SKIP", "device");
    harness(folder.write("cases/a.yaml", CLEAN), "").exits(101).says("every one is skipped");
}

#[test]
fn a_run_of_nothing_fails_unless_a_filter_is_for_another_target() {
    let folder = Folder::new();
    folder.write("cases/notes.txt", "");
    harness(&folder, "").exits(101).says("nothing ran");
    folder.write("cases/far.yaml", format!("requires: {{gpus: 9}}\n{CLEAN}"));
    harness(&folder, "").exits(101).says("nothing ran");
    folder.write("cases/good.yaml", CLEAN);
    harness(&folder, "far").exits(101).says("nothing ran");
    harness(&folder, "some_unit_test").exits(0);
    harness(&folder, "").exits(0).says("the cases are from cases");
}

#[test]
fn warnings_are_a_test_that_strict_fails() {
    let folder = Folder::new();
    folder.write("Cases/a.yaml", CLEAN).write("Cases/b.yaml", CLEAN).write("Cases/c.yaml", CLEAN);
    folder.run("run --accept").exits(0);
    assert!(!harness(&folder, "--list").exits(0).out.contains("warnings"));
    folder.write("Cases/a.yaml", format!("rounds: 2\n{CLEAN}"));
    folder.write("Cases/b.yaml", format!("requires: {{gpus: 9}}\n{CLEAN}"));
    std::fs::remove_file(folder.path("Cases/c.yaml")).unwrap();
    harness(&folder, "--list").exits(0).says("sim::warnings: test");
    harness(&folder, "").exits(0).says("edited since").says("b::driver").says("driver/c.snap");

    let folder = folder.with("MEMBACK_STRICT", "1");
    harness(&folder, "--exact sim::warnings").exits(101).says("b::driver").says("driver/c.snap");
    harness(&folder, "--exact sim::a::driver").exits(101).says("the snapshot is outdated");
}

#[test]
fn a_tests_name_is_no_command_to_a_ci_runner() {
    let folder = Folder::standin();
    folder.write("cases/::error::x.yaml", CLEAN).write("cases/a##[error]x.yaml", LEAKY);
    let listed = harness(&folder, "--list --format terse").exits(0).out;
    let names: Vec<&str> = listed.lines().map(|line| line.trim_end_matches(": test")).collect();
    let passed = harness(&folder, &format!("--exact {}", names[0])).exits(0).says("1 passed");
    let failed = harness(&folder, &format!("--exact {}", names[1])).exits(101).says("never-freed");
    for line in [listed.clone(), passed.out, passed.err, failed.out, failed.err].concat().lines() {
        assert!(!line.trim_start().starts_with("::") && !line.contains("##["), "{line}");
    }
}
