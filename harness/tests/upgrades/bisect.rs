//! `memback bisect`, over several builds of the stand-in and several copies of a framework's double.

use crate::support::*;
use rstest::rstest;
use serde_json::Value;

const STREAMS: &str = "ends: steady\nsteps: [create: {name: s, kind: stream}, destroy: s]";

/// Builds a release of the stand-in in a folder that is named by its version. `release.c` lists the switches.
pub fn release(folder: &Folder, version: &str, switches: &[&str]) {
    let library = format!("libcuda.so.{version}");
    folder.copy(&format!("{version}/{library}"), &shared::library("tests/upgrades/release.c", switches, &[]));
    std::os::unix::fs::symlink(library, folder.path(version).join("libcuda.so.1")).unwrap();
}

fn with_releases(releases: &[(&str, &str)]) -> Folder {
    let folder = Folder::standin();
    folder.write("cases/streams.yaml", STREAMS);
    for (version, switches) in releases {
        release(&folder, version, &switches.split_whitespace().collect::<Vec<_>>());
    }
    folder
}

fn results(json: &Value) -> Vec<&str> {
    json["candidates"].as_array().unwrap().iter().map(|candidate| candidate["result"].as_str().unwrap()).collect()
}

#[test]
fn the_first_driver_that_changes_a_reading_is_named() {
    let changed = "-DSTREAM_MIB=6";
    let folder = with_releases(&[("560.1", "-DINIT_ERROR=803"), ("580.1", ""), ("590.1", changed), ("595.1", changed)]);
    let bisect = "bisect streams 560.1 installed 580.1 590.1 595.1 --runs 2";
    folder
        .run(bisect)
        .exits(1)
        .says("streams::driver first changes in 590.1 (driver 590.1")
        .says("the last without the change is 580.1")
        .says("+6 MiB")
        .says("does not match the kernel module");
    let json = folder.run(&format!("{bisect} --halve --format json")).exits(1).json();
    assert_eq!(results(&json), ["passed-over", "reference", "same", "differs", "differs"]);
    assert_eq!((&json["first_changed"], &json["difference"]["first"]["bytes"]), (&"590.1".into(), &(6 * MIB).into()));

    folder.run("bisect streams 580.1 560.1 590.1 --runs 2").exits(1).says("with one that was passed over: 560.1");
    folder.run("bisect streams 590.1 595.1").exits(0).says("is the same in the 2 candidates that ran");
    folder.run("bisect streams 560.1 595.1").exits(3).says("fewer than two candidates ran");
    assert!(folder.files("snapshots").is_empty());
}

#[test]
fn a_crash_is_a_change_of_verdict() {
    let folder = with_releases(&[("590.1", "-DCRASHES")]);
    folder.run("bisect streams installed 590.1 --runs 2").exits(1).says("pass → fail").says("crashed with SIGABRT");
}

#[test]
fn a_library_that_is_not_the_one_loaded_is_passed_over() {
    let folder = with_releases(&[("590.1", "-DSTREAM_MIB=6")]);
    std::fs::remove_file(folder.path("590.1/libcuda.so.1")).unwrap();
    folder.write("junk/cuda-compat/libcuda.so.1", "no library");
    folder
        .run("bisect streams installed 590.1 junk lib")
        .exits(3)
        .says("libcuda.so.570.1.2 was loaded in its place, since it has no libcuda.so.1")
        .says("was loaded in its place\n  - lib: it loads")
        .says("libcuda.so.570.1.2, as installed does");
}

#[rstest]
#[case::readings_that_drift("-DDRIFTS", "", "does not repeat its own result")]
#[case::a_neighbour("-DSTREAM_MIB=6", "--fault neighbour", "another process moved the readings")]
#[case::inconclusive("-DSTREAM_MIB=6", "--fault neighbour --fault no-nvml", "the test is inconclusive")]
fn noise_is_never_a_change(#[case] switches: &str, #[case] options: &str, #[case] reason: &str) {
    let folder = with_releases(&[("590.1", switches)]);
    let json =
        folder.run(&format!("bisect streams installed 590.1 {options} --format json")).exits(3).says(reason).json();
    assert_eq!(json["first_changed"], Value::Null);
}

/// Makes a virtual environment whose PyTorch is the double, with its source changed by `edit`.
fn environment(folder: &Folder, version: &str, edit: fn(String) -> String) {
    let packages = format!("{version}/packages");
    folder.python(&format!(
        "import glob, shutil, venv, os
venv.create('{version}', symlinks=True)
shutil.copytree('{}', '{packages}')
open(glob.glob('{version}/lib/*/site-packages')[0] + '/double.pth', 'w').write(os.path.abspath('{packages}'))",
        repository("harness/standin/python")
    ));
    let [main, numbers] = ["__init__", "version"].map(|file| format!("{packages}/torch/{file}.py"));
    folder.write(&main, edit(folder.read(&main))).write(&numbers, folder.read(&numbers).replace("9.1", version));
}

#[test]
fn the_first_environment_that_changes_a_reading_is_named() {
    let folder = Folder::standin().with_cudart(12080);
    folder.write("cases/a.yaml", "allocators: [torch]\nsteps: [alloc: {name: a, size: 4 MiB}, free: a, trim]");
    environment(&folder, "3.0", |source| source);
    environment(&folder, "3.1", |source| source);
    environment(&folder, "3.2", |_| "raise ImportError('half installed')".into());
    environment(&folder, "3.3", |source| source.replace("Block(cache, size)", "Block(cache, 2 * size)"));
    let bisect = "bisect a 3.0 3.1/bin/python 3.2 3.3 --runs 2";
    let json = folder.run(&format!("{bisect} --format json")).exits(1).says("half installed").json();
    assert_eq!(results(&json), ["reference", "same", "passed-over", "differs"]);
    assert_eq!(json["candidates"][3]["allocator_version"], "3.3.0+standin");

    let folder = folder.with("PYTHONPATH", "3.0/packages");
    folder.run(bisect).exits(3).says("3.0/packages/torch/__init__.py, as 3.0 does");
    folder.run(&format!("{bisect} --allocator driver")).exits(2).says("choose a framework with --allocator");
}

#[rstest]
#[case("installed", "2 values required")]
#[case("installed gone", "cannot use the candidate gone")]
#[case("installed cases", "neither libcuda.so.1 nor bin/python")]
#[case("installed cases/a.yaml", "it is no program")]
#[case("installed a:b/libcuda.so.1", "give the folder")]
#[case("installed a:b", "cannot hold a path")]
#[case("installed both", "both a driver and Python")]
#[case("installed installed", "the simulated GPU loads no driver")]
fn a_bad_candidate_is_refused_before_anything_runs(#[case] candidates: &str, #[case] words: &str) {
    let folder = Folder::new();
    folder.write("cases/a.yaml", CLEAN).write("a:b/libcuda.so.1", "");
    folder.write("both/cuda-compat/libcuda.so.1", "").write("both/bin/python", "");
    folder.run(&format!("bisect a {candidates}")).exits(2).says(words);
}
