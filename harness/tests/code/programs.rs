//! Cases that run a whole `program`.

use crate::support::*;
use rstest::rstest;

/// Line 8 keeps the weights, and line 5 makes the peak.
const TRAIN: &str = "import os, sys, time
from gpu import Buffer
MIB, losses = 1 << 20, []
def step(mib):
    activations = Buffer(mib * MIB)
    losses[: len(losses) if 'leak' not in sys.argv else 0] = [Buffer()]
    time.sleep(0.002)
weights = Buffer(100 * MIB)
for _ in range(40):
    step(int(os.environ.get('Peak', 200)))
";
const CASE: &str = "program: [python, train.py]\n";
const STORED: &str = "snapshots/stand-in-gpu/570.1.2/driver/train.snap";

fn with_a_program(case: &str) -> Folder {
    let folder = Folder::standin().with("MEMBACK_PYTHON", "python3").with("MEMBACK_ALLOW_CODE", "1");
    folder.copy("cases/site-packages/gpu.py", repository("harness/python/gpu.py").as_ref());
    folder.write("cases/train.py", format!("import sys; sys.path.append('site-packages'); {TRAIN}"));
    folder.write("cases/train.yaml", case);
    folder
}

#[test]
fn an_edit_is_judged_against_the_stored_account() {
    let folder = with_a_program(CASE);
    folder.run("run --accept").exits(0).says("1 accepted");
    let (program, stored) = (folder.read("cases/train.py"), folder.read(STORED));
    assert!(stored.contains("train.py:5 in step #") && stored.contains("tolerance: \"2%\""), "{stored}");

    // Neither moved lines nor a rise within the tolerance change what is stored.
    folder.write("cases/train.py", format!("\n\n{}", program.replace("200", "204")));
    folder.run("run --strict --accept").exits(0).says("1 compared, 0 new");
    assert_eq!((folder.read(STORED), folder.files("snapshots").len()), (stored, 1));

    folder.write("cases/train.py", format!("\n\n{}", program.replace("200", "208")));
    let words = "peak: live buffers +8 MiB, most of all train.py:7 in step (+8 MiB)";
    let ran = folder.run("run --html run.html").exits(1).says(words).says("was train.py:5");
    assert!(!ran.out.contains("in <module>"), "{}", ran.out);
    folder.run("diff --pending --regressions-only").exits(1).says("1 test got worse").says("train.py:7 in step");
    folder.run("accept").exits(0);
    folder.run("run --strict").exits(0);

    folder.write("cases/train.yaml", format!("{CASE}env: {{Peak: 100}}"));
    folder.run("run").exits(1).says("peak: live buffers -108 MiB");
    folder.run("diff --pending --regressions-only").exits(0).says("Got better");
    folder.write("cases/train.yaml", format!("{CASE}env: {{Peak: 100}}\ntolerance: 120 MiB"));
    folder.run("run --strict").exits(0);
}

#[rstest]
#[case::a_leak("program: python train.py leak", "leak, growing", "train.py:6")]
#[case::a_control("program: python train.py leak\nshould: growing", "pass, growing", "caught")]
#[case::known("program: python train.py leak\nknown: {cause: growing, reason: Soon.}", "known, growing", "Soon.")]
#[case::meant("program: python train.py leak\nignore: train.py:6", "pass", "1 pass")]
#[case::elsewhere("program: [sh, -c, 'cd cases && python3 train.py']\nfolder: ..", "pass", "1 pass")]
#[case::no_excuse("program: python nowhere.py\nknown: {verdict: fail}", "fail", "nowhere.py")]
#[case::not_there("program: ./nowhere", "fail", "cannot run `./nowhere`")]
#[case::too_slow("program: sleep 60\ntimeout: 200ms", "fail", "timed out after 200")]
#[case::no_gpu_work("program: 'true'", "inconclusive", "1 inconclusive")]
fn it_gets_the_verdict_of_watch(#[case] case: &str, #[case] expected: &str, #[case] words: &str) {
    let folder = with_a_program(case);
    assert_eq!(verdict(&folder.results("")[0]), expected);
    folder.run("run --no-snapshots").says(words);
}

#[test]
fn what_a_failed_program_printed_is_shown_without_its_secrets() {
    let folder = with_a_program("program: [sh, fails.sh]");
    folder.write("cases/fails.sh", "echo no such layer; echo HF_TOKEN=hf_Zq8LmW3vXr7TnB5yKd2PsJ9cGh4FaE6uRo; exit 4");
    let ran = folder.run("run").exits(1).says("status 4").says("no such layer");
    assert!(!ran.out.contains("Zq8LmW3v"), "{}", ran.out);
}

#[test]
fn each_combination_and_each_version_of_a_framework_has_a_snapshot() {
    let folder = with_a_program(&format!("{CASE}allocators: torch\nmatrix: {{mib: [2, 4]}}\nenv: {{Peak: $mib}}"));
    let folder = folder.with_doubles();
    folder.run("run --accept").exits(0);
    assert_eq!(folder.files("snapshots/stand-in-gpu/570.1.2/torch-9.1"), ["train@mib=2.snap", "train@mib=4.snap"]);

    folder.write("python/torch/version.py", folder.read("python/torch/version.py").replace("9.1.0", "9.2.0"));
    folder.write("cases/train.py", folder.read("cases/train.py").replace("100 *", "150 *"));
    folder.run("run --accept").exits(0);
    folder.run("history snapshots --html history.html").exits(0).says("2 got worse").says("+50 MiB");
    assert!(folder.read("history.html").contains("old peak: live buffers"));
}

#[test]
fn it_sees_only_the_gpus_that_it_was_given() {
    let folder = with_a_program("program: [sh, -c, 'echo sees $CUDA_VISIBLE_DEVICES.; false']");
    let folder = folder.with("STANDIN_GPUS", "2");
    let ran = folder.run("run --device cuda:1").exits(1);
    let uuid = folder.run("doctor --format json").json()["gpus"][1]["uuid"].clone();
    ran.says(&format!("sees {}.", uuid.as_str().unwrap()));
}

#[test]
fn it_runs_only_if_that_is_allowed_or_it_is_built_in() {
    let folder = Folder::new();
    folder.write("cases/a.yaml", "program: touch ran").run("run").exits(2).says("takes `--allow-code`");
    folder.run("run --allow-code").exits(3).says("code needs a real GPU");
    folder.run("shrink cases/a.yaml --allow-code").exits(2).says("no steps to shrink");
    folder.run("export cases/a.yaml").exits(2);
    assert_eq!(folder.files("cases"), ["a.yaml"]);

    for file in ["training.yaml", "training.py"] {
        folder.copy(&format!("cases/programs/{file}"), repository(&format!("cases/programs/{file}")).as_ref());
    }
    folder.run("run cases/programs").exits(3).says("1 skip");
    folder.write("cases/programs/training.py", "print()").run("run cases/programs").exits(2).says("--allow-code");
}

#[rstest]
#[case("program: []", "`program` is empty")]
#[case("program: a 'b", "a quote is not closed")]
#[case("program: a && b", "no shell runs a `program`")]
#[case("program: [python a.py]", "put commas between the words")]
#[case("program: A=1 python a.py", "variables go in `env`")]
#[case("program: a\ntolerance: 2", "needs its unit")]
#[case("program: [a, [b]]", "a.yaml:1:15")]
#[case("program: a\nsteps: [sync]", "`steps` goes only with a case that has no `program`")]
#[case("steps: [sync]\ntolerance: 1%", "`tolerance` goes only with a case that has a `program`")]
#[case("program: a\ntolerance: -1%", "cannot be negative")]
#[case("program: a\nfolder: a.yaml", "cannot run in `a.yaml`")]
#[case("program: a\nenv: {CUDA_VISIBLE_DEVICES: 0}", "requires: {gpus: 2}")]
#[case("program: venv/bin/python a.py\nallocators: torch", "choose the interpreter with `--python`")]
fn a_mistake_is_named(#[case] case: &str, #[case] words: &str) {
    Folder::new().write("a.yaml", case).run("check a.yaml").exits(2).says(words);
}
