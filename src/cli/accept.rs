//! `memback accept`.

use super::common::{Done, Format, say, tell};
use crate::model::Exit;
use crate::report::{self, json};
use crate::run::SnapshotArgs;
use crate::snapshot::Store;
use crate::text::{counted, inert};
use std::path::{Path, PathBuf};

/// Store pending snapshots (.snap.new)
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  memback accept\n  memback accept snapshots/nvidia-h200")]
pub struct Args {
    /// Only these pending files, or those in these folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where snapshots are kept [env: MEMBACK_SNAPSHOTS] [default: ./snapshots]
    #[arg(long, value_name = "DIR", conflicts_with = "paths")]
    snapshots: Option<PathBuf>,
    /// How to print the results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

impl Args {
    pub fn run(mut self) -> Done {
        if self.paths.is_empty() {
            let named = self.snapshots.is_some();
            self.paths.extend(
                Some(SnapshotArgs::folder(self.snapshots, Path::new(""))).filter(|folder| named || folder.exists()),
            );
        }
        let (mut accepted, mut errors) = (Vec::new(), Vec::new());
        for path in &self.paths {
            for result in Store::accept_pending(path).unwrap_or_else(|error| vec![Err(error)]) {
                match result.inspect_err(|error| tell(&report::error(error))) {
                    Ok(path) => accepted.push(path.to_string_lossy().into_owned()),
                    Err(error) => errors.push(error.to_string()),
                }
            }
        }
        say(&match self.format {
            Format::Text => {
                let lines: String = accepted.iter().map(|path| format!("accepted {}\n", inert(path))).collect();
                format!("{lines}{} accepted\n", counted(accepted.len(), "snapshot"))
            }
            Format::Json => {
                json::printed(&serde_json::json!({"format": json::FORMAT, "accepted": accepted, "errors": errors}))
            }
        });
        Ok(if errors.is_empty() { Exit::Fine } else { Exit::BadInput })
    }
}
