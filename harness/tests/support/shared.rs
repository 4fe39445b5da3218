//! What many tests need and none changes. It is built once, by whichever test comes first.

use super::{Ran, repository};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A folder for each state of the stand-in's sources, and of the Python that the path leads to.
static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    let sources = ["harness/standin", "harness/tests/upgrades/release.c"].map(repository);
    let entries = sources.iter().flat_map(|source| walkdir::WalkDir::new(source).sort_by_file_name());
    for path in entries.map(|entry| entry.unwrap().into_path()) {
        if path.extension().is_some_and(|extension| extension == "c" || extension == "h") {
            std::fs::read(path).unwrap().hash(&mut hasher);
        }
    }
    std::env::var_os("PATH").hash(&mut hasher);
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("shared-{:x}", hasher.finish()))
});

/// The path of something that `make` writes there, unless an earlier test has.
fn once(name: impl Hash, make: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    let path = ROOT.join(format!("{:x}", hasher.finish()));
    std::fs::create_dir_all(&*ROOT).unwrap();
    let lock = std::fs::File::create(path.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !path.with_extension("done").exists() {
        make(&path);
        std::fs::write(path.with_extension("done"), "").unwrap();
    }
    path
}

/// A library from a source under `harness/`. It is linked to those that it `needs`, each of which has a `-soname`.
pub fn library(source: &str, switches: &[&str], needs: &[&Path]) -> PathBuf {
    once((source, switches, needs), |path| {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &format!("-I{}", repository("harness/standin")), "-o"]).arg(path);
        Ran::of(cc.arg(repository(&format!("harness/{source}"))).args(switches).args(needs)).exits(0);
    })
}

pub fn driver() -> PathBuf {
    library("standin/cuda.c", &["-Wl,-soname,libcuda.so.1"], &[])
}

/// A folder with this machine's `python3`, without its packages. Those could be real frameworks, and slow its start.
pub fn python() -> PathBuf {
    let make = |path: &Path| Ran::of(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(path)).exits(0);
    once("python", |path| drop(make(path))).join("bin")
}
