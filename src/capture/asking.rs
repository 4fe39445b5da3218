//! How another memback asks a watch for its report so far. The socket is in the watch's private folder.

use super::processes::descendants;
use super::wire::SOCKET_VARIABLE;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

const SOCKET: &str = "report";

pub struct Questions(UnixListener);

impl Questions {
    pub fn open(folder: &Path) -> io::Result<Questions> {
        let listener = UnixListener::bind(folder.join(SOCKET))?;
        std::fs::set_permissions(folder.join(SOCKET), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        listener.set_nonblocking(true).map(|()| Questions(listener))
    }

    /// Answers whoever is waiting. A slow reader holds nothing up.
    pub fn answer(&self, report: impl FnOnce() -> Vec<u8>) {
        if let Ok((mut asker, _)) = self.0.accept() {
            let report = report();
            drop(std::thread::Builder::new().spawn(move || asker.write_all(&report)));
        }
    }
}

/// The id is that of a watch, or of any process that it records.
pub fn ask_the_watch_of(pid: u32) -> io::Result<Vec<u8>> {
    let socket_of = |pid: u32| {
        let variables = procfs::process::Process::new(pid as i32).and_then(|process| process.environ()).ok()?;
        Some(Path::new(variables.get(OsStr::from_bytes(SOCKET_VARIABLE.to_bytes()))?).with_file_name(SOCKET))
    };
    let socket = std::iter::once(pid).chain(descendants(pid)).find_map(socket_of);
    let socket = socket.ok_or_else(|| io::Error::other("no `memback watch` of yours is recording it"))?;
    let mut report = Vec::new();
    UnixStream::connect(socket)?.read_to_end(&mut report).map(|_| report)
}
