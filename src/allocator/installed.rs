//! Finds out which libraries are installed, without importing any or making a context.

use super::{Engine, Profile, Runtime};
use serde::Deserialize;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Found {
    modules: Vec<String>,
    /// The folders of NVIDIA's wheels.
    nvidia: Vec<PathBuf>,
}

pub struct Installed {
    pub python: PathBuf,
    found: OnceLock<Result<Found, String>>,
    cudart: OnceLock<Option<PathBuf>>,
}

impl Installed {
    /// Uses the `chosen` interpreter, or that of the active environment, or `python3`.
    pub fn new(chosen: Option<PathBuf>) -> Installed {
        let active = |name| Some(Path::new(&variable(name)?).join("bin/python")).filter(|python| python.exists());
        let python = chosen.or_else(|| active("VIRTUAL_ENV")).or_else(|| active("CONDA_PREFIX"));
        Installed {
            python: python.unwrap_or_else(|| "python3".into()),
            found: OnceLock::new(),
            cudart: OnceLock::new(),
        }
    }

    /// Why an allocator cannot run here, if it cannot.
    pub fn missing(&self, profile: &Profile) -> Option<String> {
        match profile.engine {
            Engine::Runtime if self.cudart().is_none() => {
                Some("libcudart 12 or 13 was not found; MEMBACK_CUDART can name it".into())
            }
            Engine::Python(module) => match self.found() {
                Ok(found) if found.modules.iter().any(|name| *name == module.to_string()) => None,
                Ok(_) => Some(format!("{module} is not installed for {}", self.python.display())),
                Err(reason) => Some(format!("cannot run {}: {reason}", self.python.display())),
            },
            Engine::Driver | Engine::Runtime | Engine::Cudarc => None,
        }
    }

    pub fn cudart(&self) -> Option<&PathBuf> {
        let search = || {
            if let Some(path) = variable("MEMBACK_CUDART") {
                return Some(PathBuf::from(path)).filter(|path| Runtime::loads(path));
            }
            let within = |folder: PathBuf| {
                ["libcudart.so.13", "libcudart.so.12"]
                    .map(|file| folder.join(file))
                    .into_iter()
                    .find(|path| Runtime::loads(path))
            };
            let toolkits = [variable("CUDA_HOME"), variable("CUDA_PATH"), Some("/usr/local/cuda".into())];
            let mut toolkits = toolkits.into_iter().flatten().map(|home| Path::new(&home).join("lib64"));
            within(PathBuf::new()).or_else(|| toolkits.find_map(within)).or_else(|| {
                let wheels = self.found().as_ref().ok()?.nvidia.iter();
                wheels.flat_map(|root| ["cu13/lib", "cuda_runtime/lib"].map(|lib| root.join(lib))).find_map(within)
            })
        };
        self.cudart.get_or_init(search).as_ref()
    }

    fn found(&self) -> &Result<Found, String> {
        self.found.get_or_init(|| {
            let mut command = Command::new(&self.python);
            command.args(["-c", include_str!("python/find.py")]).stdin(Stdio::null()).stdout(Stdio::piped());
            let mut child = command.stderr(Stdio::null()).spawn().map_err(|error| error.to_string())?;
            let (stdout, (sender, receiver)) = (child.stdout.take(), mpsc::channel());
            std::thread::spawn(move || {
                let mut output = Vec::new();
                let _ = stdout.map(|stdout| stdout.take(1 << 20).read_to_end(&mut output));
                sender.send(output)
            });
            let output = receiver.recv_timeout(PATIENCE);
            let _ = (child.kill(), child.wait());
            let output = output.map_err(|_| "it did not answer in 30 s")?;
            let mut lines = output.split(|byte| *byte == b'\n');
            lines.find_map(|line| serde_json::from_slice(line).ok()).ok_or_else(|| "it is not Python 3".into())
        })
    }
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
