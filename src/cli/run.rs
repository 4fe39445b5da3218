//! `memback run`.

use super::common::{CaseArgs, Done, Format, note, progress, say};
use crate::model::{Error, Exit, Verdict};
use crate::report::{html, json, text};
use crate::run::{Outcome, Probe, Settings, SettingsArgs, SnapshotArgs, Tally, run_all};
use crate::snapshot::Status;
use crate::text::{counted, inert};
use std::path::{Path, PathBuf};

/// Run cases, and compare their readings with the snapshots
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  memback run --device cuda --skip managed
  memback run cases/reports --allocator torch,cupy --html report.html
  memback run --device sim --fault no-free:pinned")]
pub struct Args {
    #[command(flatten)]
    cases: CaseArgs,
    /// How to print the results
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Also write the results as one web page
    #[arg(long, value_name = "FILE", value_parser = super::common::page)]
    html: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    snapshots: SnapshotArgs,
}

impl Args {
    pub fn run(self, skip: Vec<String>) -> Done {
        let settings = Settings::new(self.settings, skip)?;
        let (suite, selection) = self.cases.load(&settings)?;
        let (mut tests, faults) = (selection.tests(&suite.cases, &settings), &settings.policy.faults);
        if tests.is_empty() && !suite.broken.is_empty() {
            if self.format == Format::Json {
                say(&json::run(None, faults, &[], &suite.broken));
            }
            return Ok(Exit::BadInput);
        }
        let probe = Probe::take(&settings)?;
        selection.decide_skips(&mut tests, &settings, &probe)?;
        let (machine, store) = (&probe.machine, self.snapshots.store(Path::new("")));
        let (heading, as_text) = (text::first_line(tests.len(), machine, faults), self.format == Format::Text);
        if as_text {
            say(&heading);
        }
        let bar = progress(Some(tests.len() as u64));
        let outcomes = run_all(&tests, &settings, &probe, store.as_ref(), |outcome| {
            if as_text && outcome.verdict() != Verdict::Skip {
                bar.suspend(|| say(&(text::line(outcome) + &text::note_lines(outcome))));
            }
            bar.inc(1);
        });
        drop(bar);

        let tally = Tally::of(&outcomes);
        if as_text {
            say(&text::skips(&outcomes));
            for (outcome, details) in outcomes.iter().map(|outcome| (outcome, text::details(outcome, machine))) {
                if !details.is_empty() {
                    say(&format!("\n---- {} ----\n{details}", inert(&outcome.test.name())));
                }
            }
            advise(&outcomes, suite.broken.len());
            say(&format!("\n{}\n", text::summary(&tally, machine)));
        } else {
            say(&json::run(Some(machine), faults, &outcomes, &suite.broken));
        }
        if let Some(path) = &self.html {
            crate::files::replace(path, &html::run(machine, &heading, &outcomes, &suite.broken, store.as_ref()))?;
        }
        match outcomes.iter().map(|outcome| outcome.exit(self.snapshots.strict)).max() {
            _ if !suite.broken.is_empty() => Ok(Exit::BadInput),
            None => Err(Error::NoAnswer(
                "nothing ran: there is no case, or none has the tags and allocators asked for".into(),
            )),
            Some(_) if tally.ran() == 0 && !as_text => {
                Err(Error::NoAnswer("nothing ran: every test was skipped".into()))
            }
            Some(exit) => Ok(if tally.ran() == 0 { Exit::NoAnswer } else { exit }),
        }
    }
}

fn advise(outcomes: &[Outcome], broken: usize) {
    let pending = |wanted: fn(Status) -> bool| {
        outcomes.iter().filter(|o| o.snapshot.pending.is_some() && wanted(o.snapshot.status)).count()
    };
    let (all, new) = (pending(|_| true), pending(|status| status == Status::New));
    if new > 0 {
        note(&format!("this GPU has no snapshot for {}, so the verdict stands alone", counted(new, "test")));
    }
    if all > 0 {
        note(&format!("{} pending as .snap.new; `memback accept` stores them", counted(all, "snapshot")));
    }
    if broken > 0 {
        note(&format!("{} could not be read, and did not run", counted(broken, "case")));
    }
    if !outcomes.is_empty() && outcomes.iter().all(|outcome| outcome.verdict() == Verdict::Skip) {
        note("nothing ran: every test was skipped");
    }
}
