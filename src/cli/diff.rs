//! `memback diff`.

pub mod view;

use super::common::{Done, say};
use crate::case::Project;
use crate::model::{Error, Exit};
use crate::report;
use crate::run::SnapshotArgs;
use crate::snapshot::{Diff, Side, pending_under};
use std::path::PathBuf;
use view::{Format, View};

/// Compare the snapshots of two drivers, two GPUs or two library versions, with no GPU
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  memback diff snapshots/nvidia-h200/580.178.04 snapshots/nvidia-h200/595.45.04
  memback diff snapshots/GPU/DRIVER/torch-2.10 snapshots/GPU/DRIVER/torch-2.11 --format markdown
  memback diff --pending --allocator torch --regressions-only")]
pub struct Args {
    /// A folder with one machine's snapshots, or one snapshot
    #[arg(required_unless_present = "pending")]
    old: Option<PathBuf>,
    /// Likewise. Pending results here count in place of accepted ones
    #[arg(required_unless_present = "pending")]
    new: Option<PathBuf>,
    /// Instead, compare each pending result in this folder with the snapshot that it had to match
    /// [default: MEMBACK_SNAPSHOTS, or the project's `snapshots`]
    #[arg(long, value_name = "DIR", num_args = 0..=1, conflicts_with_all = ["old", "html"])]
    pending: Option<Option<PathBuf>>,
    #[command(flatten)]
    view: View,
    /// Also write the report as one web page, with plots
    #[arg(long, value_name = "FILE", value_parser = super::common::page)]
    html: Option<PathBuf>,
    /// Exit 1 only if a test got worse or went missing
    #[arg(long)]
    regressions_only: bool,
}

impl Args {
    pub fn run(mut self, skip: Vec<String>) -> Done {
        self.view.without_tags.extend(skip);
        let pairs = self.read()?;
        let snapshots = pairs.iter().flat_map(|(old, new)| old.snapshots.values().chain(new.snapshots.values()));
        let scope = self.view.scope(snapshots.map(|snapshot| &snapshot.allocator))?;
        let mut count = 0;
        for (index, (old, new)) in pairs.iter().enumerate() {
            let diff = Diff::between(old, new, &scope);
            // That nothing is pending is an answer. That two folders have none of the tests is not.
            if diff.entries.is_empty() && self.pending.is_none() {
                return Err(view::nothing_matches(&scope));
            }
            if index > 0 && self.view.format != Format::Json {
                say("\n");
            }
            let document = report::diff::document(&diff);
            say(&self.view.format.render(&document, self.view.details, || report::diff::json(&diff)));
            if let Some(path) = &self.html {
                crate::files::replace(path, &document.page(report::html::plots_of(&diff)))?;
            }
            count += if self.regressions_only { diff.regressions() } else { diff.changed().count() };
        }
        Ok(if count == 0 { Exit::Fine } else { Exit::Wrong })
    }

    /// The old and the new side of each comparison. There is at least one.
    fn read(&self) -> Result<Vec<(Side, Side)>, Error> {
        if let (Some(old), Some(new)) = (&self.old, &self.new) {
            return Ok(vec![Side::read_pair(old, new)?]);
        }
        let pairs = pending_under(&SnapshotArgs::folder(self.pending.clone().flatten(), &Project::find()))?;
        Ok(if pairs.is_empty() { vec![Default::default()] } else { pairs })
    }
}
