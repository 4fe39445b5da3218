//! What `watch`, `explain` and `call` share: how their findings are printed.

use super::common::{Done, Format, is_same_file, say};
use crate::model::{Error, Exit, Verdict};
use crate::record::{Findings, Frame, Heading, Ledger, Options};
use crate::report;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(clap::Args)]
pub struct ReportArgs {
    /// How to print the results. With json, a watched program's output goes to stderr
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Also write the results as one web page
    #[arg(long, value_name = "FILE", value_parser = super::common::page)]
    pub html: Option<PathBuf>,
    /// Put no lines of source in the report, the page or the recording
    #[arg(long, env = "MEMBACK_NO_SOURCE", value_parser = clap::builder::FalseyValueParser::new())]
    no_source: bool,
}

impl ReportArgs {
    /// Does so only if that was asked for.
    pub fn leave_out_the_source(&self, frames: &mut [Frame]) {
        frames.iter_mut().filter(|_| self.no_source).for_each(|frame| frame.source.clear());
    }

    pub fn deliver(&self, mut findings: Findings) -> Done {
        for site in findings.sites.iter_mut().filter(|_| self.no_source) {
            self.leave_out_the_source(Arc::make_mut(&mut site.frames));
        }
        let findings = &findings;
        say(&match self.format {
            Format::Text => report::findings::text(findings),
            Format::Json => report::json::printed(&report::findings::json(findings)),
        });
        if let Some(path) = &self.html {
            crate::files::replace(path, &report::findings_page::html(findings))?;
        }
        Ok(match findings.verdict {
            Verdict::Pass => Exit::Fine,
            Verdict::Leak | Verdict::Fail => Exit::Wrong,
            _ => Exit::NoAnswer,
        })
    }
}

/// For a whole program, which has an end.
#[derive(clap::Args)]
pub struct ProgramArgs {
    /// Also call it a leak if memory was never freed, though it did not grow
    #[arg(long)]
    fail_on_never_freed: bool,
}

impl ProgramArgs {
    pub fn findings(&self, ledger: &Ledger, heading: &Heading) -> Findings {
        ledger.findings(heading, Options { fail_on_never_freed: self.fail_on_never_freed })
    }
}

/// Refuses to write a result over a file that the command needs.
pub fn spare<'a>(option: &str, output: Option<&Path>, needed: impl IntoIterator<Item = &'a Path>) -> Result<(), Error> {
    let Some(output) = output else { return Ok(()) };
    if needed.into_iter().any(|other| other == output || is_same_file(other, output)) {
        return Err(Error::Input(format!("{option} would overwrite {}, which this command uses", output.display())));
    }
    Ok(())
}
