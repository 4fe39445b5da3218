//! memback with the real cargo-insta, nextest and actionlint. `.ci/run` installs those, and runs these tests.

use super::init::WORKFLOW;
use crate::support::*;
use std::path::PathBuf;

const OWN: &str = "snapshots/sim/580-sim/driver/a.snap";

/// Looks where `.ci/run` installs things, and on the path.
fn tool(name: &str) -> PathBuf {
    let installed = ["cargo", "conda"].map(|tools| PathBuf::from(repository(&format!("target/tools/{tools}/bin"))));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut programs = installed.into_iter().chain(std::env::split_paths(&path)).map(|folder| folder.join(name));
    programs.find(|program| program.is_file()).unwrap_or_else(|| panic!("install {name}"))
}

/// Makes a crate whose test target hands over to the harness that is built already, so that it compiles at once.
fn write_crate(folder: &Folder, at: &str) {
    let package = "[package]\nname = \"mine\"\nversion = \"0.1.0\"\nedition = \"2024\"\n";
    let main = format!(
        "use std::os::unix::process::CommandExt;
fn main() {{ panic!(\"{{}}\", std::process::Command::new({:?}).args(std::env::args().skip(1)).exec()) }}",
        built("deps", "cases-")
    );
    folder
        .write(&format!("{at}/Cargo.toml"), format!("{package}[[test]]\nname = \"memback_cases\"\nharness = false\n"));
    folder.write(&format!("{at}/tests/memback_cases.rs"), main).write(&format!("{at}/cases/a.yaml"), CLEAN);
}

/// With a target folder of its own, and outside CI, where cargo-insta acts otherwise.
fn for_cargo(folder: Folder) -> Folder {
    let target = folder.path("target").display().to_string();
    folder.with("CARGO_TARGET_DIR", &target).with("CI", "false")
}

fn insta_project() -> Folder {
    let folder = for_cargo(Folder::new());
    write_crate(&folder, ".");
    folder.write(".git/HEAD", "").write("snapshots/.gitignore", "*.snap.new\n*.snap.failed\n");
    folder
}

fn insta(folder: &Folder, arguments: &str) -> Ran {
    let mut command = folder.program(tool("cargo-insta"));
    // These are for the crate that this test is in.
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("INSTA_")) {
        command.env_remove(name);
    }
    Ran::of(command.args(arguments.split(' ')))
}

/// Runs `cargo insta review` on a terminal, and presses one key when it asks.
fn review(folder: &Folder, key: char) -> String {
    let program = format!(
        "import os, pty, select
child, terminal = pty.fork()
if not child:
    os.execv({0:?}, [{0:?}, 'review'])
shown = b''
while b'finished' not in shown:
    if select.select([terminal], [], [], 0.1)[0]:
        shown += os.read(terminal, 65536)
    elif b'skip' in shown:
        os.write(terminal, b'{key}')
os.waitpid(child, 0)
print(shown.decode())",
        tool("cargo-insta")
    );
    folder.python(&program).out
}

#[test]
#[ignore = "needs cargo-insta"]
fn cargo_insta_tests_accepts_rejects_and_reviews() {
    let folder = insta_project();
    insta(&folder, "test").exits(1).says("1 snapshot to review");
    insta(&folder, "accept").exits(0);
    // insta writes the file anew, in its own way.
    folder.run("run --strict").exits(0).says("1 compared");
    insta(&folder, "test").exits(0).says("no snapshots to review");
    let accepted = folder.read(OWN);

    folder.write("cases/a.yaml", CLEAN.replace("64", "32"));
    insta(&folder, "test").exits(1).says("1 snapshot to review");
    insta(&folder, "reject").exits(0);
    assert_eq!((folder.read(OWN), folder.read(&format!("{OWN}.new"))), (accepted, String::new()));

    insta(&folder, "test --check").exits(1).says("snapshot changed");
    assert!(review(&folder, 'a').contains("touch a"), "it shows the readings");
    folder.run("run --strict").exits(0).says("1 compared");

    folder.write("cases/a.yaml", CLEAN);
    insta(&folder, "test --accept").exits(0);
    folder.run("run --strict").exits(0).says("1 compared");

    folder.write("cases/a.yaml", LEAKY);
    insta(&folder, "test --accept").exits(1).says("never-freed");
    assert!(folder.read(OWN).contains("verdict: pass"), "a leak is never accepted");
}

#[test]
#[ignore = "needs cargo-insta"]
fn a_change_that_cargo_insta_would_not_find_still_fails() {
    let folder = insta_project().with("MEMBACK_SNAPSHOTS", ".hidden");
    folder.run("run --accept").exits(0);
    folder.write("cases/a.yaml", CLEAN.replace("64", "32"));
    insta(&folder, "test").exits(1).says("snapshot changed");
}

#[test]
#[ignore = "needs cargo-insta"]
fn cargo_insta_deletes_no_snapshot_of_this_machine_or_another() {
    let folder = insta_project();
    folder.run("run --accept").exits(0);
    super::stored("580/driver/a", 64).write(&folder);
    folder.write("tests/snapshots/left-over.snap", folder.read(OWN));
    let before = folder.files("snapshots");
    insta(&folder, "test --unreferenced=delete").exits(0).says("left-over.snap");
    insta(&folder, "test --unreferenced=delete -- no_such_test").exits(0);
    assert_eq!((folder.files("snapshots"), folder.files("tests/snapshots")), (before, Vec::new()));
}

#[test]
#[ignore = "needs cargo-nextest"]
fn a_crate_in_a_workspace_is_packed_run_and_compared() {
    let folder = for_cargo(Folder::standin()).with("MEMBACK", env!("CARGO_BIN_EXE_memback"));
    folder.write("Cargo.toml", "[workspace]\nresolver = \"3\"\nmembers = [\"crates/mine\"]\n");
    write_crate(&folder, "crates/mine");
    folder.write(".config/nextest.toml", std::fs::read(repository("src/templates/nextest.toml")).unwrap());
    // The bundle only carries the program, which is large.
    std::fs::create_dir(folder.path("bin")).unwrap();
    std::os::unix::fs::symlink("/bin/true", folder.path("bin/memback")).unwrap();
    let path = format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap());
    let script = |arguments: &[&str]| {
        let mut script = folder.program(repository("ci/memback-ci"));
        Ran::of(script.args(arguments).env("PATH", &path).current_dir(folder.path("crates/mine")))
    };

    script(&["pack", "--debug", "../../bundle.tar.gz"]).exits(0);
    std::fs::remove_dir_all(folder.path("crates/mine/cases")).unwrap();
    Ran::of(folder.program("tar").args(["-xzf", "bundle.tar.gz"])).exits(0);
    Ran::of(folder.program("bash").args(["memback-bundle/memback-ci", "run", "-j", "2", "--out", "out"])).exits(0);
    assert!(folder.read("out/junit.xml").contains("\"a::driver\""));
    script(&["diff", "../../out/snapshots.tar.gz"]).exits(0).says("a::driver");
}

#[test]
#[ignore = "needs actionlint"]
fn the_workflow_passes_actionlint() {
    for options in ["", "--from https://example.org/memback.git"] {
        let folder = Folder::new();
        folder.run(&format!("init {options}")).exits(0);
        let labels = repository(".ci/actionlint.yaml");
        Ran::of(folder.program(tool("actionlint")).args(["-config-file", &labels, WORKFLOW])).exits(0);
    }
}
