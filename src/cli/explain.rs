//! `memback explain`.

use super::common::{Done, progress};
use super::findings::{ProgramArgs, ReportArgs, spare};
use crate::record::Ledger;
use std::path::PathBuf;
use std::time::Duration;

/// Name the line at which memory grows in a recording, a PyTorch memory snapshot or an RMM log, with no GPU
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  memback explain run.memback --html memory.html\n  memback explain dump.pickle")]
pub struct Args {
    /// What `memback watch -o` or torch.cuda.memory._dump_snapshot wrote, or the log. It is read as data, never executed
    file: PathBuf,
    /// Which GPU of a PyTorch snapshot [default: all]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    program: ProgramArgs,
}

impl Args {
    pub fn run(self) -> Done {
        spare("--html", self.report.html.as_deref(), [&*self.file])?;
        let bar = progress(None).with_message("reading");
        bar.enable_steady_tick(Duration::from_millis(100));
        let mut ledger = Ledger::default();
        let heading = crate::tools::import::entries(&self.file, self.gpu, &mut |entry| ledger.take(entry))?;
        drop(bar);
        self.report.deliver(self.program.findings(&ledger, &heading))
    }
}
