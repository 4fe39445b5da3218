//! `memback list`.

use super::common::{CaseArgs, Done, Format, Workers, say};
use crate::model::Exit;
use crate::report::json;
use crate::run::Test;
use crate::text::{columns, inert};
use serde_json::json;
use std::sync::Arc;

/// List cases with their allocators and tags, with no GPU
#[derive(clap::Args)]
#[command(after_help = "Example:\n  memback list --tag pinned --allocator torch")]
pub struct Args {
    #[command(flatten)]
    cases: CaseArgs,
    /// How to print the list
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    workers: Workers,
}

impl Args {
    pub fn run(self, skip: Vec<String>) -> Done {
        let settings = self.workers.settings(skip)?;
        let (suite, selection) = self.cases.load(&settings)?;
        let mut tests = selection.tests(&suite.cases, &settings);
        tests.retain(|test| test.skipped_tag(&settings).is_none());
        let cases = tests.chunk_by(|a, b| Arc::ptr_eq(&a.loaded, &b.loaded));
        let allocators = |tests: &[Test]| tests.iter().map(|test| test.allocator.clone()).collect::<Vec<_>>();
        say(&match self.format {
            Format::Text => {
                let row = |tests: &[Test]| {
                    let (loaded, count) = (&tests[0].loaded, tests.len());
                    let allocators =
                        if count > 3 { format!("{count} allocators") } else { allocators(tests).join(",") };
                    let cells = [&loaded.name, &allocators, &Vec::from_iter(loaded.case.all_tags()).join(",")];
                    cells.into_iter().chain(&loaded.case.about).map(|cell| inert(cell).into_owned()).collect()
                };
                columns(&cases.map(row).collect::<Vec<_>>(), 4, "  ")
            }
            Format::Json => {
                let entry = |tests: &[Test]| {
                    let (loaded, case) = (&tests[0].loaded, &tests[0].loaded.case);
                    json!({"case": loaded.name, "file": loaded.path.to_string_lossy(), "allocators": allocators(tests),
                        "tags": case.all_tags(), "about": case.about, "source": case.source, "digest": case.digest()})
                };
                let cases: Vec<_> = cases.map(entry).collect();
                json::printed(&json!({"format": json::FORMAT, "cases": cases, "errors": json::errors(&suite.broken)}))
            }
        });
        Ok(if suite.broken.is_empty() { Exit::Fine } else { Exit::BadInput })
    }
}
