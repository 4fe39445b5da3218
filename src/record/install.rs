//! Unpacks the hook and the agent into a folder of their own, and has a program load them.

use super::wire::FOLDER_VARIABLE;
use nix::sys::statvfs::{FsFlags, statvfs};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
const FILES: [(&str, &[u8]); 8] = [
    ("hook.so", HOOK),
    ("sitecustomize.py", include_bytes!("agent/sitecustomize.py")),
    ("memback_agent.py", include_bytes!("agent/memback_agent.py")),
    ("memback_attached.py", include_bytes!("agent/memback_attached.py")),
    ("memback_code.py", include_bytes!("agent/memback_code.py")),
    ("memback_holders.py", include_bytes!("agent/memback_holders.py")),
    ("memback_addresses.py", include_bytes!("agent/memback_addresses.py")),
    ("memback_chains.py", include_bytes!("agent/memback_chains.py")),
];
/// The start of the folder's name, by which the agent's frames are told from the program's.
pub const FOLDER_PREFIX: &str = "memback-hook-";

/// The folder is removed when this is dropped.
pub struct Installed(TempDir);

impl Installed {
    pub fn new() -> Result<Installed, String> {
        if HOOK.is_empty() {
            return Err("this build has no hook, which needs glibc on x86-64 or AArch64".into());
        }
        // Shared memory comes first, since rings on a disk would be written out again and again.
        let parents = ["/dev/shm".into(), std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
        let mut problem = "no temporary folder can hold a library".into();
        for parent in parents.iter().filter(|parent| is_suitable(parent)) {
            match Installed::under(parent) {
                Ok(installed) => return Ok(installed),
                Err(error) => problem = format!("the hook cannot be written to {}: {error}", parent.display()),
            }
        }
        Err(problem)
    }

    fn under(parent: &Path) -> std::io::Result<Installed> {
        let installed = Installed(tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(parent)?);
        for (name, content) in FILES {
            std::fs::write(installed.0.path().join(name), content)?;
        }
        std::fs::create_dir(installed.rings())?;
        Ok(installed)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    /// Where the program's processes make their rings.
    pub fn rings(&self) -> PathBuf {
        self.0.path().join("rings")
    }

    /// Keeps the folder, but for the place for rings, so that a process which loads the hook records nothing.
    pub fn leave_behind(self) -> PathBuf {
        let _ = std::fs::remove_dir_all(self.rings());
        self.0.keep()
    }

    pub fn load_into(&self, command: &mut Command) {
        let folder = self.0.path();
        let inherited = |name| std::env::var_os(name).unwrap_or_default();
        // The user's own libraries stay first, and the agent makes way for the user's own `sitecustomize`.
        command.env("LD_PRELOAD", joined(&inherited("LD_PRELOAD"), folder.join("hook.so").as_ref()));
        command.env("PYTHONPATH", joined(folder.as_ref(), &inherited("PYTHONPATH")));
        // AddressSanitizer refuses to start unless it is the first library.
        command.env("ASAN_OPTIONS", joined("verify_asan_link_order=0".as_ref(), &inherited("ASAN_OPTIONS")));
        command.env(FOLDER_VARIABLE, self.rings());
    }
}

/// Whether libraries can be loaded from a folder, and there is room in it for the rings of many processes.
fn is_suitable(folder: &Path) -> bool {
    const ROOM: u64 = 256 << 20;
    // The loader splits its list at these.
    let is_one_word = !folder.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
    let is_usable = |disk: nix::sys::statvfs::Statvfs| {
        !disk.flags().contains(FsFlags::ST_NOEXEC) && disk.blocks_available() * disk.fragment_size() >= ROOM
    };
    is_one_word && folder.is_absolute() && statvfs(folder).is_ok_and(is_usable)
}

fn joined(first: &OsStr, second: &OsStr) -> OsString {
    let parts: Vec<&OsStr> = [first, second].into_iter().filter(|part| !part.is_empty()).collect();
    parts.join(":".as_ref())
}
