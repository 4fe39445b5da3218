//! `memback diff`.

use super::common::{Done, say};
use crate::error::Exit;
use crate::report;
use crate::snapshot::{Diff, Side};
use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

/// Compare the snapshots of two drivers, two GPUs or two library versions, with no GPU
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  memback diff snapshots/nvidia-h200/580.178.04 snapshots/nvidia-h200/595.45.04
  memback diff snapshots/GPU/DRIVER/torch-2.10 snapshots/GPU/DRIVER/torch-2.11 --format markdown
  memback diff snapshots/GPU/DRIVER snapshots/GPU/DRIVER     (what is pending there)")]
pub struct Args {
    /// A folder with one machine's snapshots, or one snapshot
    old: PathBuf,
    /// Likewise. Pending results here count in place of accepted ones
    new: PathBuf,
    /// How to print the differences
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Also write the differences as one web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Exit 1 only for a worse verdict, or a step that holds more
    #[arg(long)]
    regressions_only: bool,
}

impl Args {
    pub fn run(self) -> Done {
        let (old, new) = Side::read_pair(&self.old, &self.new)?;
        let diff = Diff::between(&old, &new);
        say(&match self.format {
            Format::Text => report::diff::text(&diff),
            Format::Json => report::diff::json(&diff),
            Format::Markdown => report::diff::markdown(&diff),
        });
        if let Some(path) = &self.html {
            crate::files::replace(path, &report::html::diff(&diff))?;
        }
        let count = if self.regressions_only { diff.regressions() } else { diff.changed().count() };
        Ok(if count == 0 { Exit::Fine } else { Exit::Wrong })
    }
}
