//! The first page of help, which has the commands by the situation that they are for.

use clap::Command;
use std::fmt::Write;

/// Each command with a line that fits beside it. Its own help says more.
const SITUATIONS: [(&str, &[(&str, &str)]); 4] = [
    (
        "My program's memory grows, has not come back, or ran out",
        &[
            ("watch", "Run a program, and say where its GPU memory is, whether it grows, and what holds it"),
            ("call", "Do the same for one function"),
            ("explain", "Do the same for a recording, a PyTorch snapshot or an RMM log"),
        ],
    ),
    (
        "I want a test for a report or a fix",
        &[
            ("new", "Start a case from a template"),
            ("check", "Find the mistakes in cases, with no GPU"),
            ("run", "Run cases, and compare their readings with the snapshots"),
            ("list", "List the cases"),
            ("import", "Make a case of a trace"),
            ("shrink", "Cut a failing case down"),
            ("export", "Write a case as a program of its own, for a bug report"),
            ("fuzz", "Search for a failing case"),
        ],
    ),
    (
        "We are upgrading the driver or a library",
        &[
            ("diff", "Say what got worse and what was not tested, or compare two runs of a program"),
            ("accept", "Store the new snapshots"),
            ("history", "Show every stored version side by side"),
            ("bisect", "Find the release that changed a case"),
        ],
    ),
    (
        "Setting up",
        &[
            ("doctor", "Describe this machine, and prove its meters"),
            ("init", "Give a repository an example case and CI"),
            ("schema", "Print the JSON Schema of a case"),
            ("completions", "Print shell completions"),
        ],
    ),
];

const END: &str = "\
Examples:
  memback watch -- python train.py
  memback call train.py:step --save cases/step.yaml
  memback diff --pending

`memback COMMAND --help` has the options of each.
Exit codes: 0 fine; 1 a leak, a failure or a difference; 2 bad usage or input; 3 no answer.";

pub fn grouped(program: Command) -> Command {
    let (heading, literal) = (*program.get_styles().get_header(), *program.get_styles().get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (situation, commands) in SITUATIONS {
        let _ = writeln!(template, "\n{heading}{situation}:{heading:#}");
        for (name, about) in commands {
            let _ = writeln!(template, "  {literal}{name:<13}{literal:#}{about}");
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}\n\n{END}\n");
    program.help_template(template)
}
