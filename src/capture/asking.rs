//! How another memback asks a watch for its report so far. The socket is in the watch's private folder.

use super::processes::descendants;
use super::wire::SOCKET_VARIABLE;
use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

const SOCKET: &str = "report";

/// The context is read from two samples that agree, so both are taken after the question.
const SAMPLES_FOR_AN_ANSWER: u8 = 2;

pub struct Questions {
    listener: UnixListener,
    /// Who has asked, and how many samples there have been since.
    asked: Option<(UnixStream, u8)>,
}

impl Questions {
    pub fn open(folder: &Path) -> io::Result<Questions> {
        let listener = UnixListener::bind(folder.join(SOCKET))?;
        std::fs::set_permissions(folder.join(SOCKET), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        listener.set_nonblocking(true).map(|()| Questions { listener, asked: None })
    }

    pub fn want_a_sample(&self) -> bool {
        self.asked.is_some()
    }

    /// Comes after each sample. A slow reader holds nothing up.
    pub fn answer(&mut self, report: impl FnOnce() -> Vec<u8>) {
        match self.asked.take() {
            None => self.asked = self.listener.accept().ok().map(|(asker, _)| (asker, 0)),
            Some((asker, samples)) if samples + 1 < SAMPLES_FOR_AN_ANSWER => self.asked = Some((asker, samples + 1)),
            Some((mut asker, _)) => {
                let report = report();
                drop(std::thread::Builder::new().spawn(move || asker.write_all(&report)));
            }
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
