//! `ci/memback-ci`, and the templates that call it.

use crate::support::*;
use rstest::rstest;
use serde_yaml::Value;

fn template(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("ci/{name}"))).unwrap()
}

/// The options that nextest gets beyond the script's own.
#[rstest]
#[case("-j 16 --out there", "-j 16", "there")]
#[case("--out=there --partition count:1/2", "--partition=hash:1/2", "there")]
#[case("--partition=count:2/2 --managed", "--partition=hash:2/2", "results")]
#[case("--partition hash:1/2 -- --out", "--partition=hash:1/2 -- --out", "results")]
fn the_script_takes_its_options_anywhere_and_shards_by_name(
    #[case] given: &str,
    #[case] passed: &str,
    #[case] out: &str,
) {
    let folder = Folder::new();
    folder.write("bundle/memback-ci", template("memback-ci")).write("bundle/tests.tar.zst", "");
    folder.write("bundle/.config/crate", ".");
    std::os::unix::fs::symlink("/bin/echo", folder.path("bundle/cargo-nextest")).unwrap();
    let ran = Ran::of(folder.program("bash").args(["bundle/memback-ci", "run"]).args(given.split(' '))).exits(0);
    assert!(ran.out.ends_with(&format!("--workspace-remap . {passed}\n")), "{}", ran.out);
    assert_eq!(folder.files(out), ["snapshots.tar.gz"]);
}

#[test]
fn packing_with_no_crate_says_what_to_use_instead() {
    let folder = Folder::new();
    Ran::of(folder.program(repository("ci/memback-ci")).args(["pack", "bundle.tar.gz"])).exits(2).says("--junit");
}

#[test]
fn the_templates_shard_by_name_and_name_no_runner_that_will_be_retired() {
    for text in ["github-actions.yml", "gitlab-ci.yml"].map(template) {
        assert!(text.contains("hash:") && !text.contains("count:") && !text.contains("ubuntu-2"), "{text}");
    }
}

#[test]
fn the_gitlab_jobs_run_for_a_merge_request_and_set_nothing_for_other_jobs() {
    let pipeline: Value = serde_yaml::from_str(&template("gitlab-ci.yml")).unwrap();
    let rule = pipeline[".memback"]["rules"][0]["if"].as_str().unwrap();
    assert!(rule.contains("merge_request_event"));
    for (name, job) in pipeline.as_mapping().unwrap().iter().filter(|(name, _)| *name != ".memback") {
        assert!(name.as_str().unwrap().starts_with("memback-"), "{name:?}");
        assert!(job["extends"] == ".memback" && job["needs"].is_sequence() && job["stage"].is_null(), "{name:?}");
    }
}
