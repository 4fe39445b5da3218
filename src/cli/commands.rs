//! The list of commands, and the way from the arguments to an exit code.

use super::common::{Done, require_tags, say, tell};
use super::*;
use crate::model::Exit;
use crate::run::skipped_tags;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

/// Does GPU memory come back?
#[derive(Parser)]
#[command(name = "memback", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Leave out cases with this tag; `managed` also forbids every managed allocation [adds to MEMBACK_SKIP]
    #[arg(long, global = true, value_name = "TAG", value_delimiter = ',', help_heading = "Safety")]
    skip: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Check(check::Args),
    List(list::Args),
    Accept(accept::Args),
    Diff(diff::Args),
    History(history::Args),
    Bisect(bisect::Args),
    Doctor(doctor::Args),
    Init(init::Args),
    New(new::Args),
    Import(import::Args),
    Export(export::Args),
    Fuzz(fuzz::Args),
    Shrink(shrink::Args),
    Watch(watch::Args),
    Explain(explain::Args),
    Call(call::Args),
    /// Judge functions for the Python package, which starts this
    #[command(hide = true)]
    JudgeForPython,
    /// Print the JSON Schema of a case
    #[command(after_help = "Example:\n  memback schema > memback.schema.json")]
    Schema,
    /// Print shell completions
    #[command(after_help = "Example:\n  memback completions bash > ~/.local/share/bash-completion/completions/memback")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// The whole `main` of the `memback` program.
#[doc(hidden)]
pub fn cli() -> ExitCode {
    // A limit on file sizes is then an error from `write`, like a full disk.
    crate::system::outlive(nix::sys::signal::Signal::SIGXFSZ);
    crate::system::keep_the_status_of_children();
    crate::worker::run_if_asked();
    let matches = help::grouped(Cli::command()).get_matches();
    let exit = dispatch(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())).unwrap_or_else(|error| {
        tell(&crate::report::error(&error));
        error.exit()
    });
    exit.into()
}

fn dispatch(cli: Cli) -> Done {
    let skip = skipped_tags(&cli.skip)?;
    // Commands that load cases check the tags against those too.
    if !matches!(
        cli.command,
        Command::Run(_)
            | Command::Check(_)
            | Command::List(_)
            | Command::Shrink(_)
            | Command::Export(_)
            | Command::Bisect(_)
            | Command::Diff(_)
            | Command::History(_)
    ) {
        require_tags(&Default::default(), &skip)?;
    }
    match cli.command {
        Command::Run(args) => args.run(skip),
        Command::Check(args) => args.run(skip),
        Command::List(args) => args.run(skip),
        Command::Accept(args) => args.run(),
        Command::Diff(args) => args.run(cli.skip),
        Command::History(args) => args.run(cli.skip),
        Command::Bisect(args) => args.run(skip),
        Command::Doctor(args) => args.run(skip),
        Command::Init(args) => args.run(),
        Command::New(args) => args.run(),
        Command::Import(args) => args.run(),
        Command::Export(args) => args.run(skip),
        Command::Fuzz(args) => args.run(skip),
        Command::Shrink(args) => args.run(skip),
        Command::Watch(args) => args.run(),
        Command::Explain(args) => args.run(),
        Command::Call(args) => args.run(skip),
        Command::JudgeForPython => crate::assertion::judge_for_python(),
        Command::Schema => {
            say(&crate::case::schema::schema());
            Ok(Exit::Fine)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "memback", &mut script);
            say(&String::from_utf8_lossy(&script));
            Ok(Exit::Fine)
        }
    }
}
