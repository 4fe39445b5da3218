//! The front for `cargo nextest run` and `cargo test`: one test for each case and allocator.

use crate::case::{Source, discover};
use crate::model::{Error, Exit, Verdict};
use crate::platform::Device;
use crate::report::{self, text};
use crate::run::{Probe, Runner, Selection, Settings, SettingsArgs, SnapshotArgs, Suite, Test, skipped_tags};
use crate::snapshot::{Status, Store};
use crate::text::inert;
use clap::Parser;
use libtest_mimic::{Arguments, Failed, Trial};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

/// The cases that [`harness`] makes tests of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cases {
    /// Those in the crate's `cases` folder, or the built-in suite if it has none.
    Own,
    /// Those, and the built-in suite beside them.
    OwnAndBuiltIn,
}

/// The arguments belong to the test runner, so these are all read from the environment.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    snapshots: SnapshotArgs,
    #[arg(long, env = "MEMBACK_INCONCLUSIVE", value_parser = ["", "fail", "warn"], default_value = "fail")]
    inconclusive: String,
}

struct Shared {
    settings: Settings,
    probe: Result<Probe, Error>,
    store: Option<Store>,
    strict: bool,
    inconclusive_warns: bool,
}

/// The whole `main` of a test target with `harness = false`. It reads `cases` and `snapshots` in the
/// crate's folder, and takes its options from `MEMBACK_*` variables.
///
/// Call it first: the same program is started again as each case's worker.
pub fn harness(cases: Cases) -> ExitCode {
    crate::worker::run_if_asked();
    let arguments = Arguments::from_args();
    let exact = arguments.filter.as_deref().filter(|_| arguments.exact && !arguments.list);
    let mut trials = trials(cases, exact).unwrap_or_else(|error| vec![failing(exact.unwrap_or("settings"), error)]);
    if let Some(name) = exact {
        // A test runner shows a test that is absent or ignored at run time as passed.
        let gone =
            || failing(name, Error::NoAnswer(format!("there is no test `{name}`: its case or the GPU has changed")));
        let found = trials.into_iter().find(|trial| trial.name() == name);
        trials = vec![found.unwrap_or_else(gone).with_ignored_flag(arguments.ignored)];
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn failure(summary: &str, details: &str) -> Failed {
    // nextest takes JUnit's message from a line like this.
    eprintln!("Error: {}", inert(summary));
    anstream::adapter::strip_str(details).to_string().into()
}

fn failing(name: &str, error: Error) -> Trial {
    Trial::test(inert(name), move || Err(failure(&error.to_string(), &report::error(&error))))
}

fn trials(cases: Cases, exact: Option<&str>) -> Result<Vec<Trial>, Error> {
    let mut options = Options::try_parse_from(["memback"]).map_err(|error| {
        Error::Input(format!("in a MEMBACK_* variable: {}", error.to_string().lines().next().unwrap_or_default()))
    })?;
    let needs_hardware = std::env::var("NEXTEST_PROFILE").is_ok_and(|profile| profile == "gpu");
    match options.settings.device {
        Device::Sim if needs_hardware => {
            return Err(Error::Input("the profile `gpu` never uses the simulated GPU".into()));
        }
        Device::Auto if needs_hardware => options.settings.device = Device::Cuda(None),
        _ => {}
    }
    let settings = Settings::new(options.settings, skipped_tags(&[])?)?;
    let selection = options.selection.checked(&settings)?;
    // Test runners start in the crate's folder, where relative paths make for shorter messages.
    let root = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let root = root.filter(|root| std::env::current_dir().ok().as_ref() != Some(root)).unwrap_or_default();
    let all = discover(&[], &root.join("cases"), cases == Cases::OwnAndBuiltIn)?;
    let wanted = |source: &&Source| exact.is_none_or(|name| name.contains(&format!("{}::", inert(&source.name))));
    let suite = Suite::load(&all.iter().filter(wanted).cloned().collect::<Vec<_>>(), &settings);
    suite.require_tags(&[&settings.policy.skip[..], &selection.tags].concat(), || all)?;

    let mut tests = selection.tests(&suite.cases, &settings);
    tests.retain(|test| exact.is_none_or(|name| name.ends_with(&test.name())));
    let probe =
        Probe::take(&settings).and_then(|probe| selection.decide_skips(&mut tests, &settings, &probe).map(|()| probe));
    let prefix = if probe.as_ref().is_ok_and(|probe| probe.host.simulated) { "sim::" } else { "" };
    let mut trials: Vec<Trial> = suite
        .broken
        .into_iter()
        .map(|broken| failing(&format!("{prefix}{}::check", broken.name), Error::Located(broken.into())))
        .collect();
    let nothing_runs = tests.iter().all(|test| test.skip.is_some()) && exact.is_none_or(|name| name == "hardware");
    if matches!(settings.device, Device::Cuda(_)) && nothing_runs {
        trials.push(failing("hardware", Error::NoAnswer("no case can run on this GPU: every one is skipped".into())));
    }
    let (store, strict) = (options.snapshots.store(&root), options.snapshots.strict);
    let shared =
        Arc::new(Shared { settings, probe, store, strict, inconclusive_warns: options.inconclusive == "warn" });
    trials.extend(tests.into_iter().map(|test| {
        let (name, ignored, shared) =
            (format!("{prefix}{}", test.name()), test.skip.is_some() && shared.probe.is_ok(), shared.clone());
        Trial::test(name, move || run(&shared, &test)).with_ignored_flag(ignored)
    }));
    Ok(trials)
}

fn run(shared: &Shared, test: &Test) -> Result<(), Failed> {
    let probe = shared.probe.as_ref().map_err(|error| failure(&error.to_string(), &report::error(error)))?;
    let outcome = Runner::new(&shared.settings, probe, shared.store.as_ref()).run(test);
    let (line, mut notes) = (text::line(&outcome), text::note_lines(&outcome));
    if outcome.snapshot.status == Status::New {
        notes += "      note: this GPU has no snapshot of the case, so the verdict stands alone; `memback accept` stores one\n";
    }
    let passes = match outcome.verdict() {
        Verdict::Skip => false,
        Verdict::Inconclusive => shared.inconclusive_warns,
        _ => outcome.exit(shared.strict) == Exit::Fine,
    };
    if passes {
        let is_inexact = outcome.ruled_out().is_some_and(|ruled_out| ruled_out.under > 0);
        if !notes.is_empty() || is_inexact || outcome.verdict() != Verdict::Pass {
            anstream::eprint!("{line}{notes}");
        }
        return Ok(());
    }
    if outcome.exit(false) != outcome.exit(shared.strict) {
        notes +=
            &format!("      note: the snapshot is {}, which MEMBACK_STRICT does not allow\n", outcome.snapshot.status);
    }
    let summary = anstream::adapter::strip_str(line.trim_end()).to_string();
    Err(failure(&summary, &format!("{line}{notes}on {}\n\n{}", probe.machine, text::details(&outcome, &probe.machine))))
}
