//! `memback watch`.

use super::common::{Done, Format, say};
use crate::model::{Error, Exit, Meter, Verdict};
use crate::platform::Device;
use crate::report::html::{Series, timeline};
use crate::report::{json, text::painted};
use crate::run::{Probe, Settings, SettingsArgs};
use crate::system::{describe_exit, outlive};
use crate::text::{clipped, inert};
use crate::units::{MIB, bytes, parse_duration};
use crate::watch::{Holder, Sample, Watched, watch};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

const PLOT_WIDTH: usize = 60;

/// Run any program, plot its device and pinned memory, and say whether it all came back
#[derive(clap::Args)]
#[command(after_help = "Example:\n  memback watch --html memory.html -- python train.py --epochs 1")]
pub struct Args {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    /// auto, cuda or cuda:N
    #[arg(long, env = "MEMBACK_DEVICE", default_value = "auto")]
    device: Device,
    /// The time between samples
    #[arg(long, value_name = "TIME", default_value = "50ms", value_parser = parse_duration)]
    interval: Duration,
    /// How long memory may take to come back after the program has ended
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    within: Duration,
    /// How to print the results. With json, the program's output goes to stderr
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Also write the plot as a web page
    #[arg(long, value_name = "FILE", value_parser = super::common::page)]
    html: Option<PathBuf>,
}

fn conclusion(watched: &Watched) -> (Verdict, String) {
    let ours = watched.holders.iter().any(|holder| holder.descendant);
    match (watched.end.device, watched.shmem) {
        _ if ours => {
            (Verdict::Leak, "not everything came back: a process that the program started still holds memory".into())
        }
        (None, _) => (
            Verdict::Inconclusive,
            "no process of the program holds pinned memory; device memory is unmeasured without a real GPU".into(),
        ),
        (_, Some(kept)) => {
            (Verdict::Inconclusive, format!("the system's shared memory is {} higher than before", bytes(kept)))
        }
        (Some(end @ ..=0), _)
            if watched.ids_match || (watched.holders.is_empty() && (end == 0 || watched.company.is_some())) =>
        {
            (Verdict::Pass, "everything came back".into())
        }
        (Some(held), _) if watched.holders.is_empty() && watched.company == Some(false) => {
            (Verdict::Leak, format!("{} did not come back, and NVML names no holder", bytes(held)))
        }
        (Some(held), _)
            if watched.ids_match && watched.holders.iter().filter_map(|holder| holder.device).sum::<i64>() >= held =>
        {
            (
                Verdict::Pass,
                format!("everything of the program's came back; other processes have taken {} since", bytes(held)),
            )
        }
        (Some(held), _) => (
            Verdict::Inconclusive,
            format!("the card's use has changed by {}, and whose memory that is cannot be told", bytes(held)),
        ),
    }
}

fn describe(holder: &Holder) -> String {
    let command = holder.command.as_deref().map(|command| format!(" ({})", clipped(command, 80))).unwrap_or_default();
    let whose = if holder.descendant { "started by the program" } else { "not known to be the program's" };
    let device = holder.device.map_or_else(|| "no listed".into(), bytes);
    format!("process {}{command}, {whose}, holds {device} device and {} pinned memory", holder.pid, bytes(holder.host))
}

fn sparkline(series: &Series) -> String {
    let Some(peak) = series.values.iter().copied().max().flatten() else {
        return format!("{:<7}unmeasured", series.meter);
    };
    let bars = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let bar = |chunk: &[Option<i64>]| {
        bars[((chunk.iter().copied().max().flatten().unwrap_or(0).max(0) * 8) as u64).div_ceil(peak.max(1) as u64)
            as usize]
    };
    let plot: String = series.values.chunks(series.values.len().div_ceil(PLOT_WIDTH)).map(bar).collect();
    let end = series.values.last().copied().flatten().unwrap_or(0);
    format!("{:<7}|{plot}| peak {} MiB, at the end {}", series.meter, peak / MIB, bytes(end))
}

impl Args {
    pub fn run(self) -> Done {
        let settings = Settings::new(SettingsArgs { device: self.device, ..SettingsArgs::default() }, Vec::new())?;
        let probe = Probe::take(&settings)?;
        drop(probe.take_spare());
        let gpus = match self.device {
            _ if probe.host.simulated => &[][..],
            Device::Cuda(Some(_)) => &probe.gpus,
            _ => &probe.host.gpus,
        };
        let mut command = std::process::Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        if self.format == Format::Json {
            command.stdout(std::io::stderr());
        }
        // Ctrl-C ends the program, and that is when the answer is wanted.
        outlive(nix::sys::signal::Signal::SIGINT);
        let watched = watch(command, gpus, self.interval, self.within)
            .map_err(|error| Error::io("run", self.command[0].as_ref(), error))?;

        let (verdict, reason) = conclusion(&watched);
        let series = |meter, value: fn(&Sample) -> Option<i64>| Series {
            meter,
            old: false,
            values: watched.samples.iter().map(value).collect(),
        };
        let series = [series(Meter::Device, |sample| sample.device), series(Meter::Host, |sample| Some(sample.host))];
        let ran = format!(
            "{} {}; watched for {:.1} s",
            self.command[0].to_string_lossy(),
            describe_exit(watched.status),
            watched.end.seconds
        );
        let lines: Vec<String> = std::iter::once(ran).chain(watched.holders.iter().map(describe)).collect();
        say(&match self.format {
            Format::Text => {
                let text: String = series
                    .iter()
                    .map(sparkline)
                    .chain(lines.iter().cloned())
                    .map(|line| format!("{}\n", inert(&line)))
                    .collect();
                format!("{text}{}: {reason}\n", painted(verdict, &verdict.to_string()))
            }
            Format::Json => json::printed(&serde_json::json!({
                "format": json::FORMAT, "machine": (!probe.host.simulated).then_some(&probe.machine), "verdict": verdict, "reason": reason,
                "status": watched.status.code(), "end": watched.end, "holders": watched.holders, "samples": watched.samples,
            })),
        });
        if let Some(path) = &self.html {
            let labels: Vec<String> = watched.samples.iter().map(|sample| format!("{:.2} s", sample.seconds)).collect();
            crate::files::replace(path, &timeline(&format!("memback: {reason}"), &lines, &series, &labels))?;
        }
        Ok(match verdict {
            Verdict::Pass => Exit::Fine,
            Verdict::Leak => Exit::Wrong,
            _ => Exit::NoAnswer,
        })
    }
}
