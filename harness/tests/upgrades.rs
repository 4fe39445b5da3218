//! Deciding on an upgrade, and the CI around it.

mod bisect;
mod ci;
mod fleet;
mod gate;
mod golden;
mod history;
mod init;
mod junit;
mod report;
mod tools;
mod two_runs;

use crate::support::Folder;

/// A made-up result of a made-up GPU, whose kernel module is 580.
struct Stored<'a> {
    /// `<driver>/<allocator>/<case>`, with the allocator's version if it has one.
    place: &'a str,
    gpu: &'a str,
    digest: &'a str,
    /// Each is `step | device | host`.
    rows: Vec<String>,
    verdict: &'a str,
    suffix: &'a str,
}

/// A pass whose one buffer takes so many MiB.
fn stored(place: &str, mib: i64) -> Stored<'_> {
    let rows = vec![format!("alloc a | {mib} MiB | 0"), "free a | 0 | 0".into(), "end | 0 | 0".into()];
    Stored { place, gpu: "test", digest: "1", rows, verdict: "pass", suffix: "snap" }
}

impl<'a> Stored<'a> {
    fn rows(self, rows: &[&str]) -> Stored<'a> {
        Stored { rows: rows.iter().map(ToString::to_string).collect(), ..self }
    }

    fn failed(self, verdict: &'a str) -> Stored<'a> {
        Stored { verdict, suffix: "snap.failed", ..self }
    }

    fn on(self, gpu: &'a str) -> Stored<'a> {
        Stored { gpu, ..self }
    }

    fn pending(self) -> Stored<'a> {
        Stored { suffix: "snap.new", ..self }
    }

    fn edited(self) -> Stored<'a> {
        Stored { digest: "2", ..self }
    }

    fn write(self, folder: &Folder) {
        let Stored { place, gpu, digest, rows, verdict, suffix } = self;
        let [driver, library, case] = place.splitn(3, '/').collect::<Vec<_>>()[..] else { panic!("{place}") };
        let allocator = library.replace('-', "\n  allocator_version: ");
        let text = format!(
            "---\nsource: memback\ninfo:\n  format: 1\n  case: '{case}'\n  digest: {digest}\n  allocator: {allocator}\n  \
             gpu: {gpu}\n  gpu_name: Test GPU\n  driver: {driver}\n  user_mode_driver: {driver}\n  kernel_module: 580\n  \
             cuda: 13.0\n  simulated: false\n---\nstep | device | host\n{}\n\nverdict: {verdict}\n",
            rows.join("\n")
        );
        folder.write(&format!("snapshots/{gpu}/{place}.{suffix}"), text);
    }
}
