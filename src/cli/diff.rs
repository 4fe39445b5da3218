//! `memback diff`.

use super::common::{Done, say};
use crate::case::Project;
use crate::model::Exit;
use crate::report;
use crate::run::SnapshotArgs;
use crate::snapshot::{Diff, Side, Store};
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
  memback diff --pending")]
pub struct Args {
    /// A folder with one machine's snapshots, or one snapshot
    #[arg(required_unless_present = "pending")]
    old: Option<PathBuf>,
    /// Likewise. Pending results here count in place of accepted ones
    #[arg(required_unless_present = "pending")]
    new: Option<PathBuf>,
    /// Instead, compare each pending result in this snapshots folder with the snapshot that it had to match
    /// [default: MEMBACK_SNAPSHOTS, or the project's `snapshots`]
    #[arg(long, value_name = "DIR", num_args = 0..=1, conflicts_with_all = ["old", "html"])]
    pending: Option<Option<PathBuf>>,
    /// How to print the differences
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Also write the differences as one web page
    #[arg(long, value_name = "FILE", value_parser = super::common::page)]
    html: Option<PathBuf>,
    /// Exit 1 only for a worse verdict, or a step that holds more
    #[arg(long)]
    regressions_only: bool,
}

impl Args {
    pub fn run(self) -> Done {
        let mut pairs = match (self.old.zip(self.new), self.pending) {
            (Some((old, new)), _) => vec![Side::read_pair(&old, &new)?],
            (None, given) => {
                let root = SnapshotArgs::folder(given.flatten(), &Project::find());
                Side::read_pending(&Store { root, accept: false })?
            }
        };
        if pairs.is_empty() {
            pairs.push(Default::default());
        }
        let mut count = 0;
        for (index, (old, new)) in pairs.iter().enumerate() {
            let diff = Diff::between(old, new);
            let gap = if index > 0 { "\n" } else { "" };
            let output = match self.format {
                Format::Text => gap.to_owned() + &report::diff::text(&diff),
                Format::Json => report::diff::json(&diff),
                Format::Markdown => gap.to_owned() + &report::diff::markdown(&diff),
            };
            say(&output);
            if let Some(path) = &self.html {
                crate::files::replace(path, &report::html::diff(&diff))?;
            }
            count += if self.regressions_only { diff.regressions() } else { diff.changed().count() };
        }
        Ok(if count == 0 { Exit::Fine } else { Exit::Wrong })
    }
}
