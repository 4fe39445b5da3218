//! A scratch folder in which to run the program.

mod recording;
pub mod shared;

pub use recording::Program;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const MIB: i64 = 1 << 20;
pub const CLEAN: &str =
    "steps:\n  - alloc: {name: a, size: 64 MiB}\n  - touch: a\n  - expect: {device: 64 MiB}\n  - free: a\n";
pub const LEAKY: &str = "steps:\n  - sync\n  - alloc: {name: a, size: 64 MiB}\n";

pub fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A text with `RELEASE` in place of this machine's release of Linux.
pub fn on_any_linux(text: &str) -> String {
    text.replace(std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap().trim(), "RELEASE")
}

/// A program that `cargo test` has built beside the tests.
pub fn built(folder: &str, prefix: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_BIN_EXE_memback")).with_file_name(folder);
    let is_it =
        |path: &PathBuf| path.extension().is_none() && path.file_name().unwrap().to_str().unwrap().starts_with(prefix);
    let programs = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).filter(is_it);
    programs.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).expect("build every target first")
}

/// Waits for something that another process brings about.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!err.contains("panicked"), "{err}");
        Ran { code: output.status.code().unwrap_or(-1), out, err }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Ran {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Ran {
        assert!(self.out.contains(words) || self.err.contains(words), "no {words:?} in:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no JSON: {}{}", self.out, self.err))
    }
}

/// `pass`, or `leak, cached`.
pub fn verdict(result: &Value) -> String {
    [&result["verdict"], &result["cause"]].iter().filter_map(|word| word.as_str()).collect::<Vec<_>>().join(", ")
}

pub struct Folder {
    root: tempfile::TempDir,
    env: Vec<(String, String)>,
}

impl Folder {
    /// With the simulated GPU.
    pub fn new() -> Folder {
        let path = format!("{}:{}", shared::python().display(), std::env::var("PATH").unwrap());
        Folder { root: tempfile::tempdir().unwrap(), env: Vec::new() }.with("MEMBACK_DEVICE", "sim").with("PATH", &path)
    }

    /// With the stand-in library, once it is certain that this is what gets loaded.
    pub fn standin() -> Folder {
        let folder = Folder::new();
        let [lib, cards, locks, log] =
            ["lib", "cards", "locks", "calls"].map(|name| folder.path(name).display().to_string());
        folder.copy("lib/libcuda.so.570.1.2", &shared::driver());
        folder.copy("lib/libnvidia-ml.so.1", &shared::library("standin/nvml.c", &[], &[]));
        for link in ["libcuda.so.1", "libcuda.so"] {
            std::os::unix::fs::symlink("libcuda.so.570.1.2", format!("{lib}/{link}")).unwrap();
        }
        let folder = folder.with("MEMBACK_DEVICE", "auto").with("LD_LIBRARY_PATH", &lib).with("STANDIN_CARDS", &cards);
        let folder = folder.with("MEMBACK_LOCK_DIR", &locks).with("STANDIN_LOG", &log);
        folder.write("nothing.yaml", "{steps: [sync], requires: {gpus: 9}}");
        let machine = &folder.run("run nothing.yaml --format json").json()["machine"];
        assert_eq!((&machine["gpu_name"], &machine["user_mode_driver"]), (&"Stand-in GPU".into(), &"570.1.2".into()));
        folder
    }

    /// Adds the double of libcudart to the stand-in, in a version such as 12080.
    pub fn with_cudart(self, version: u32) -> Folder {
        let library = shared::library("standin/cudart.c", &[&format!("-DVERSION={version}")], &[&shared::driver()]);
        self.copy(&format!("lib/libcudart.so.{}", version / 1000), &library);
        self
    }

    /// Adds the doubles of libcudart, PyTorch, CuPy and JAX. The last three are copied to `python/`, where a
    /// test can change them.
    pub fn with_doubles(self) -> Folder {
        Ran::of(self.program("cp").args(["-r", &repository("harness/standin/python"), "python"])).exits(0);
        let packages = self.path("python").display().to_string();
        self.with_cudart(12080).with("PYTHONPATH", &packages).with("MEMBACK_PYTHON", "python3")
    }

    pub fn with(mut self, name: &str, value: &str) -> Folder {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Folder {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    /// Puts a copy of a file in the folder.
    pub fn copy(&self, name: &str, original: &Path) -> &Folder {
        self.write(name, std::fs::read(original).unwrap())
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The files under a folder, by their paths within it.
    pub fn files(&self, name: &str) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.path(name)).sort_by_file_name().into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|entry| entry.path().strip_prefix(self.path(name)).unwrap().display().to_string()).collect()
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("MEMBACK_") || name.starts_with("NEXTEST"))
        {
            command.env_remove(name);
        }
        // The stand-in's cards are not this machine's.
        command.env_remove("CUDA_VISIBLE_DEVICES");
        command.env_remove("CARGO_MANIFEST_DIR").env_remove("CLICOLOR_FORCE").env("PYTHONDONTWRITEBYTECODE", "1");
        command.envs(self.env.iter().cloned()).current_dir(self.root.path()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_memback"));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    pub fn python(&self, program: &str) -> Ran {
        Ran::of(self.program("python3").args(["-c", program])).exits(0)
    }

    /// The results of a run, without snapshots.
    pub fn results(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("run --no-snapshots --format json {arguments}")).json()["results"].as_array().unwrap().clone()
    }

    /// The result of one case.
    pub fn result(&self, case: &str, options: &str) -> Value {
        self.write("case.yaml", case).results(&format!("case.yaml {options}")).remove(0)
    }

    /// The names of the tests that the harness lists for a test runner, in order.
    pub fn listed(&self, options: &[&str]) -> Vec<String> {
        let ran = Ran::of(self.program(built("deps", "cases-")).args(["--list", "--format", "terse"]).args(options));
        let mut names: Vec<String> =
            ran.exits(0).out.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect();
        names.sort();
        names
    }

    /// Asserts that a case's one test is ignored when it is listed, and that a run gives this reason.
    #[track_caller]
    pub fn assert_listed_as_skipped(&self, case: &str, reason: &str) {
        self.write("cases/a.yaml", case);
        assert_eq!(self.listed(&["--ignored"]).len(), 1, "it is listed as a test that can run");
        self.run("run --no-snapshots").says("1 skip").says(reason);
    }

    /// Compiles a C program against the stand-in.
    pub fn compile(&self, source: &str, program: &str) -> PathBuf {
        let include = format!("-I{}", repository("harness/standin"));
        Ran::of(self.program("cc").args([
            "-Wall",
            "-Werror",
            &include,
            "-o",
            program,
            source,
            "-Llib",
            "-lcuda",
            "-lpthread",
        ]))
        .exits(0);
        self.path(program)
    }
}
