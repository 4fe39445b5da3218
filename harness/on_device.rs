//! Tests of the `memback` program that run on whatever device the cases do, and so belong in the GPU bundle.

use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, Output};

fn memback(arguments: &[&str]) -> Output {
    // A nextest archive is unpacked somewhere else than it was built.
    let program = std::env::var_os("NEXTEST_BIN_EXE_memback").unwrap_or_else(|| env!("CARGO_BIN_EXE_memback").into());
    let mut command = Command::new(program);
    if std::env::var("NEXTEST_PROFILE").is_ok_and(|profile| profile == "gpu")
        && std::env::var_os("MEMBACK_DEVICE").is_none()
    {
        command.env("MEMBACK_DEVICE", "cuda");
    }
    let output = command
        .args(arguments)
        .env_remove("MEMBACK_ALLOCATORS")
        .env_remove("MEMBACK_TAGS")
        .env_remove("MEMBACK_STRICT")
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

#[test]
fn a_short_seeded_fuzz_raises_no_alarm() {
    let output = memback(&["fuzz", "--seed", "1", "--runs", "100"]);
    assert!(output.stdout.starts_with(b"no alarm in 100 sequences"));
}

#[test]
fn the_reference_has_an_example_of_every_step_and_they_pass() {
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let page = std::fs::read_to_string(root.join("docs/format.md")).unwrap();
    let examples: Vec<&str> = page.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let folder = tempfile::tempdir().unwrap();
    for (number, example) in examples.iter().enumerate() {
        std::fs::write(folder.path().join(format!("example-{number}.yaml")), example).unwrap();
    }
    let run = memback(&["run", folder.path().to_str().unwrap(), "--no-snapshots", "--format", "json"]);
    let run: Value = serde_json::from_slice(&run.stdout).unwrap();
    let results = run["results"].as_array().unwrap();
    let schema: Value = serde_json::from_slice(&memback(&["schema"]).stdout).unwrap();
    for step in schema["definitions"]["step"]["anyOf"][1]["properties"].as_object().unwrap().keys() {
        let used =
            |result: &Value| result["readings"].as_array().unwrap().iter().any(|reading| reading["step"] == **step);
        let skips_managed = ["prefetch", "advise", "attach"].contains(&step.as_str())
            && std::env::var("MEMBACK_SKIP").is_ok_and(|tags| tags.contains("managed"));
        // These need a framework or a real GPU. `language.rs` runs their examples on the stand-in.
        let needs_more = ["upload", "download", "record-stream", "capture"].contains(&step.as_str())
            && examples.iter().any(|example| example.contains(&format!("{step}:")));
        // `call` has a page of its own, whose examples run on the stand-in.
        assert!(skips_managed || needs_more || step == "call" || results.iter().any(used), "no example ran `{step}`");
    }
}
