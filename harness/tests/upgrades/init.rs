//! What `memback init` writes for CI.

use crate::support::*;
use rstest::rstest;

pub const WORKFLOW: &str = ".github/workflows/memback.yml";

#[rstest]
#[case("", "${{ vars.MEMBACK_FROM }}")]
#[case("--from https://example.org/memback.git", "git+https://example.org/memback.git")]
#[case("--from git+https://example.org/memback.git@v1", "git+https://example.org/memback.git@v1")]
#[case("--from git@example.org:a/memback", "git+ssh://git@example.org/a/memback")]
#[case("--from https://example.org/memback.whl#sha256=0", "https://example.org/memback.whl#sha256=0")]
#[case::never_a_name_in_a_registry("--from memback", "./memback")]
#[case::stays_text(r#"--from './a: "b" #$(c).whl'"#, r#"./a: "b" #$(c).whl"#)]
fn a_repository_with_no_crate_gets_a_workflow_that_needs_a_gpu(#[case] options: &str, #[case] source: &str) {
    let folder = Folder::new();
    folder.run(&format!("init {options}")).exits(0).says(&format!("wrote {WORKFLOW}"));
    let workflow: serde_yaml::Value = serde_yaml::from_str(&folder.read(WORKFLOW)).unwrap();
    let steps = &workflow["jobs"]["memback"]["steps"];
    assert_eq!(workflow["env"]["MEMBACK_FROM"], source);
    let command = steps[2]["run"].as_str().unwrap();
    assert!(["--device cuda", "--allow-code", "--junit"].iter().all(|option| command.contains(option)), "{command}");
}

#[test]
fn a_workflow_is_never_overwritten_or_forced_on_a_crate() {
    let folder = Folder::new();
    folder.run("init --from '${{ secrets.KEY }}'").exits(2).says("no path or URL");
    folder.run("init --harness").exits(2).says("this folder has no Cargo.toml");
    assert!(folder.files("").is_empty());
    folder.write(WORKFLOW, "mine").run("init --from a.whl").exits(0).says("--from changes nothing");
    assert_eq!(folder.read(WORKFLOW), "mine");

    folder.write("crate/Cargo.toml", "").run("init crate").exits(0);
    assert!(folder.files("crate/.github").is_empty());
    folder.write(".git/HEAD", "").run("init crate --from crate/a.whl").exits(0).says("GitHub reads workflows only in");
    assert!(folder.read(&format!("crate/{WORKFLOW}")).contains("./a.whl"));
}

#[test]
fn in_a_workspace_the_configuration_goes_where_nextest_reads_it() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[workspace]\nmembers = [\"crates/gpu\"]\n");
    folder.write("crates/gpu/Cargo.toml", "[package]\nname = \"gpu\"\n").write("crates/gpu/src/lib.rs", "");
    folder.run("init crates/gpu --harness").exits(0).says("wrote ../../.config/nextest.toml");
    assert!(folder.read(".config/nextest.toml").contains("[profile.gpu]"));
    assert!(folder.files("crates/gpu/.config").is_empty());
}
