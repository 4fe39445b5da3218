//! `memback check`.

use super::common::{CaseArgs, Done, Format, Workers, say};
use crate::model::{Error, Exit};
use crate::report::json;
use crate::text::counted;

/// Check case files, with no GPU
#[derive(clap::Args)]
#[command(after_help = "Example:\n  memback check cases/my-report.yaml")]
pub struct Args {
    #[command(flatten)]
    cases: CaseArgs,
    /// How to print the results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    workers: Workers,
}

impl Args {
    pub fn run(self, skip: Vec<String>) -> Done {
        let (suite, _) = self.cases.load(&self.workers.settings(skip)?)?;
        let (valid, broken) = (suite.cases.len(), suite.broken.len());
        say(&match self.format {
            Format::Text => format!("{} valid, {broken} broken\n", counted(valid, "case")),
            Format::Json => json::printed(
                &serde_json::json!({"format": json::FORMAT, "valid": valid, "errors": json::errors(&suite.broken)}),
            ),
        });
        match (valid, broken) {
            (0, 0) => Err(Error::NoAnswer("there is no .yaml or .yml file to check".into())),
            (_, 0) => Ok(Exit::Fine),
            _ => Ok(Exit::BadInput),
        }
    }
}
