//! `memback import`.

use super::common::{Done, Output, Workers, note, one_allocator, progress};
use crate::model::Exit;
use std::path::PathBuf;
use std::time::Duration;

/// Make a case from an RMM log or a PyTorch memory snapshot
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  memback import rmm_log.csv -o cases/join.yaml\n  memback import dump.pickle --allocator torch-expandable"
)]
pub struct Args {
    /// The log, or the pickle from torch.cuda.memory._dump_snapshot. It is read as data, never executed
    file: PathBuf,
    /// Who replays it [default: driver for RMM, torch for PyTorch]
    #[arg(long, value_name = "NAME")]
    allocator: Option<String>,
    /// Which GPU of a PyTorch snapshot [default: the one with most events, or else most memory]
    #[arg(long, value_name = "N")]
    gpu: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    workers: Workers,
}

impl Args {
    pub fn run(self) -> Done {
        self.output.spare(&self.file)?;
        let settings = self.workers.settings(Vec::new())?;
        let allocator = self.allocator.map(|name| one_allocator(Some(name), &settings)).transpose()?;
        let bar = progress(None).with_message("importing");
        bar.enable_steady_tick(Duration::from_millis(100));
        let (case, notes) = crate::tools::import::import(&self.file, allocator.as_deref(), self.gpu)?;
        let comments: String = notes.iter().map(|note| format!("# note: {note}\n")).collect();
        let text = comments + &case.to_yaml();
        drop(bar);
        notes.iter().for_each(|text| note(text));
        self.output.deliver(&text).map(|()| Exit::Fine)
    }
}
