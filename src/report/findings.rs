//! What a recorder found, for a terminal and as JSON.

use super::json;
use super::text::painted;
use crate::figures::{how_many, readable_bytes, rounded_bytes, three_digits};
use crate::judge::Growth;
use crate::model::{Cause, Verdict};
use crate::record::{Finding, Findings, Holder, Layer, Repeated, Sample};
use crate::system::describe_exit;
use crate::text::{clipped, inert};
use crate::units::MIB;
use annotate_snippets::{Level, Renderer, Snippet};
use serde_json::{Value, json};

const PLOT_WIDTH: usize = 60;
/// The text has this many findings in full, and this many sites in each list. The page and the JSON have more.
const MOST_SHOWN: usize = 3;
const MOST_IN_JSON: usize = 200;

pub fn text(findings: &Findings) -> String {
    let mut out = diagnostics(findings);
    let mut lines = plots(findings);
    lines.extend(facts(findings));
    lines.extend(notes(findings).iter().map(|note| format!("note: {note}")));
    out.extend(lines.iter().map(|line| format!("{}\n", inert(line))));
    out + &verdict_line(findings.verdict, &findings.reason)
}

pub fn verdict_line(verdict: Verdict, reason: &str) -> String {
    format!("{}: {}\n", painted(verdict, &verdict.to_string()), inert(reason))
}

/// The worst of the sites that the verdict rests on, each with its line.
pub fn diagnostics(findings: &Findings) -> String {
    let mut out = String::new();
    let mut places: Vec<Vec<&Finding>> = Vec::new();
    for site in &findings.sites[..findings.blamed] {
        // A library's handle can be buffers, events and streams at once.
        match places.iter_mut().find(|sites| (sites[0].pid, sites[0].frame()) == (site.pid, site.frame())) {
            Some(sites) => sites.push(site),
            None => places.push(vec![site]),
        }
    }
    for sites in places.iter().take(MOST_SHOWN) {
        out += &(diagnostic(findings, sites[0], &sites[1..]) + "\n\n");
    }
    if places.len() > MOST_SHOWN {
        let more = how_many((places.len() - MOST_SHOWN) as u64, "more site");
        out += &format!("note: the JSON has {more} like those above\n");
    }
    out
}

/// What a rate is for.
fn unit(findings: &Findings) -> &'static str {
    if findings.repeated.is_some() { "round" } else { "second" }
}

/// One sentence on what happened at a site that the verdict rests on.
pub fn headline(findings: &Findings, site: &Finding) -> String {
    let held = site.amount(site.course.held);
    let unit = unit(findings);
    match findings.cause {
        Some(Cause::NeverFreed) => format!("memory is not back (never-freed): {}", site.amount(site.left)),
        Some(Cause::Cached) => format!("{}'s cache grows (cached): it took {held} here", site.sort.layer.name()),
        _ if site.course.growth != Growth::Grows => format!("{held}, and it may still have been rising at the end"),
        _ if site.sort.kind.is_memory() => {
            let memory = if site.sort.kind.is_on_host() { "pinned" } else { "GPU" };
            let rate = rounded_bytes(site.course.byte_rate as i64);
            format!("{memory} memory grows by {rate} a {unit} (growing): {held}, and still rising at the end")
        }
        _ => {
            let rate = three_digits(site.course.count_rate);
            format!("{}s pile up by {rate} a {unit} (growing): {held}, and still rising at the end", site.noun())
        }
    }
}

fn diagnostic(findings: &Findings, site: &Finding, others_here: &[&Finding]) -> String {
    let level = if findings.verdict == Verdict::Leak { Level::Error } else { Level::Warning };
    let (title, place) = (headline(findings, site), inert(&site.place()).into_owned());
    let by = if site.sort.layer == Layer::Driver { String::new() } else { format!(", by {}", site.sort.layer.name()) };
    let label = format!("{} here{by}", if site.sort.kind.is_memory() { "allocated" } else { "created" });
    let source = site.frame().and_then(|frame| frame.source.iter().find(|(number, _)| Some(*number) == frame.line));
    let source = source.map(|(number, text)| (*number as usize, inert(&text.replace('\t', "    ")).into_owned()));
    let source = source.filter(|(_, text)| !text.trim().is_empty());

    let mut notes = Vec::new();
    if source.is_none() {
        notes.push(format!("{label}: {}", site.frame().map_or_else(|| place.clone(), ToString::to_string)));
    }
    let callers: Vec<String> = site.callers().take(6).map(ToString::to_string).collect();
    if !callers.is_empty() {
        notes.push(format!("called from {}", callers.join(", ")));
    }
    notes.extend(site.holder.iter().map(|holder| format!("held by {holder}")));
    notes.extend(others_here.iter().map(|other| format!("{} as well", other.amount(other.course.held))));
    if let Some((pid, command)) =
        findings.processes.iter().find(|(pid, _)| *pid == site.pid && findings.processes.len() > 1)
    {
        notes.push(format!("in process {pid} ({})", clipped(command, 80)));
    }
    let notes: Vec<String> = notes.iter().map(|note| inert(note).into()).collect();

    // The renderer would add a line and a column of its own to the place, so that is written in afterwards.
    const PLACE: &str = "\u{1}";
    let mut message = level.title(&title);
    if let Some((number, text)) = &source {
        let code = text.len() - text.trim_start().len()..text.trim_end().len();
        message = message.snippet(
            Snippet::source(text).line_start(*number).origin(PLACE).annotation(level.span(code).label(&label)),
        );
    }
    let message = message.footers(notes.iter().map(|note| Level::Note.title(note)));
    let message = message.footers(help(findings, site).map(|help| Level::Help.title(help)));
    let rendered = Renderer::styled().term_width(400).render(message).to_string();
    let lines = rendered
        .lines()
        .map(|line| line.split_once(PLACE).map_or_else(|| line.into(), |(arrow, _)| format!("{arrow}{place}")));
    lines.collect::<Vec<String>>().join("\n")
}

fn help(findings: &Findings, site: &Finding) -> Option<&'static str> {
    if findings.verdict != Verdict::Leak {
        Some("run it for longer: a leak goes on rising, and a warm-up or a bounded cache stops")
    } else if site.sort.is_segment {
        Some("the buffers in use do not fit the segments that the cache has; sizes that keep changing do that")
    } else if site.frame().is_some_and(|frame| frame.library.is_some() && frame.line.is_none()) {
        Some("build it with debug information (`-g`) to get the line")
    } else {
        None
    }
}

fn plots(findings: &Findings) -> Vec<String> {
    if findings.samples.is_empty() {
        return Vec::new();
    }
    let values = |figure: fn(&Sample) -> Option<i64>| findings.samples.iter().map(figure).collect::<Vec<_>>();
    vec![sparkline("device", &values(findings.device_figure())), sparkline("host", &values(|sample| Some(sample.host)))]
}

fn sparkline(meter: &str, values: &[Option<i64>]) -> String {
    const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let Some(peak) = values.iter().copied().max().flatten() else { return format!("{meter:<7}unmeasured") };
    let bar = |values: &[Option<i64>]| {
        let most = values.iter().copied().max().flatten().unwrap_or(0).max(0);
        BARS[(most as u128 * 8).div_ceil(peak.max(1) as u128) as usize]
    };
    let plot: String = values.chunks(values.len().div_ceil(PLOT_WIDTH)).map(bar).collect();
    let end = values.last().copied().flatten().unwrap_or(0);
    format!("{meter:<7}|{plot}| peak {} MiB, at the end {}", peak / MIB, readable_bytes(end))
}

/// What ran, how it ended, and who still holds memory.
pub fn facts(findings: &Findings) -> Vec<String> {
    let subject = clipped(&findings.heading.subject, 100);
    let ended =
        findings.ending.as_ref().and_then(|ending| ending.status()).map(|status| format!(" {}", describe_exit(status)));
    let on = findings.heading.machine.as_ref().map(|machine| format!(" on {machine}")).unwrap_or_default();
    let ran = match findings.repeated {
        Some(Repeated { rounds, time, .. }) => {
            format!("{subject} ran for {} in {} s{on}", how_many(rounds, "round"), three_digits(time.as_secs_f64()))
        }
        None => format!("{subject}{}; followed for {:.1} s{on}", ended.unwrap_or_default(), findings.time as f64 / 1e9),
    };
    let holders = findings.ending.iter().flat_map(|ending| &ending.holders).map(holder);
    std::iter::once(ran).chain(holders).collect()
}

fn holder(holder: &Holder) -> String {
    let command = holder.command.as_deref().map(|command| format!(" ({})", clipped(command, 80))).unwrap_or_default();
    let whose = if holder.descendant { "started by the program" } else { "not known to be the program's" };
    let device = holder.device.map_or_else(|| "no listed".into(), readable_bytes);
    format!(
        "process {}{command}, {whose}, holds {device} device and {} pinned memory",
        holder.pid,
        readable_bytes(holder.host)
    )
}

/// What was seen and is no leak, and then the recorder's own notes.
pub fn notes(findings: &Findings) -> Vec<String> {
    let list = |title: &str, amount: fn(&Finding) -> Option<crate::judge::Level>| {
        let others =
            findings.sites[findings.blamed..].iter().filter(|site| site.sort.kind.is_memory() && !site.sort.is_segment);
        let mut sites: Vec<_> = others.filter_map(|site| Some((site, amount(site)?))).collect();
        sites.sort_by_key(|(_, level)| std::cmp::Reverse(level.bytes));
        let named =
            sites.iter().take(MOST_SHOWN).map(|(site, level)| format!("{} at {}", site.amount(*level), site.place()));
        let more = (sites.len() > MOST_SHOWN).then(|| how_many((sites.len() - MOST_SHOWN) as u64, "more site"));
        (!sites.is_empty()).then(|| format!("{title}: {}", named.chain(more).collect::<Vec<_>>().join("; ")))
    };
    let lists = [
        list("rose and levelled off", |site| {
            (site.course.growth == Growth::Levelled && !site.course.comes_in_waves && site.course.held.count > 0)
                .then_some(site.course.held)
        }),
        list("piled up and came back in waves, which is no leak", |site| {
            (site.course.growth <= Growth::Levelled && site.course.comes_in_waves).then(|| site.timeline.most())
        }),
        list("left for the end of the process to free", |site| site.is_never_freed().then_some(site.left)),
    ];
    lists.into_iter().flatten().chain(findings.notes.iter().cloned()).collect()
}

pub fn json(findings: &Findings) -> Value {
    let ending = findings.ending.as_ref();
    json!({
        "format": json::FORMAT,
        "machine": findings.heading.machine,
        "verdict": findings.verdict,
        "cause": findings.cause,
        "reason": findings.reason,
        "sites": sites_json(findings),
        "growth_per": unit(findings),
        "rounds": findings.repeated.map(|repeated| repeated.rounds),
        "seconds": findings.repeated.map_or(findings.time as f64 / 1e9, |repeated| repeated.time.as_secs_f64()),
        "peak": findings.repeated.and_then(|repeated| repeated.peak),
        "notes": notes(findings),
        "status": ending.and_then(|ending| ending.status()?.code()),
        "end": ending.map(|ending| ending.last_sample),
        "holders": ending.map_or(&[][..], |ending| &ending.holders),
        "samples": findings.samples,
    })
}

pub fn sites_json(findings: &Findings) -> Vec<Value> {
    let is_notable = |(position, site): &(usize, &Finding)| {
        *position < findings.blamed || site.course.growth != Growth::Flat || site.is_never_freed()
    };
    let sites = findings.sites.iter().enumerate().filter(is_notable).take(MOST_IN_JSON);
    sites.map(|(position, site)| site_json(site, position < findings.blamed)).collect()
}

fn site_json(site: &Finding, is_blamed: bool) -> Value {
    let frame = site.frame().cloned().unwrap_or_default();
    let rate = |rate: f64| if site.course.growth >= Growth::CannotTell { rate } else { 0.0 };
    let stack = site
        .frames
        .iter()
        .map(|it| json!({"function": it.function, "file": it.file, "line": it.line, "library": it.library}));
    json!({
        "file": frame.file,
        "line": frame.line,
        "function": frame.function,
        "kind": site.sort.kind,
        "allocator": site.sort.layer,
        "segments": site.sort.is_segment,
        "pid": site.pid,
        "blamed": is_blamed,
        "trend": site.course.growth,
        "bytes": site.course.held.bytes,
        "count": site.course.held.count,
        "growth": rate(site.course.byte_rate).round() as i64,
        "count_growth": rate(site.course.count_rate),
        "never_freed": {"bytes": site.left.bytes, "count": site.left.count},
        "held_by": site.holder,
        "stack": stack.collect::<Vec<_>>(),
    })
}

/// One line on a run that is still going.
pub fn progress(findings: &Findings) -> String {
    let buffers = findings.sites.iter().filter(|site| site.is_never_freed());
    let live = buffers.map(|site| site.left.bytes).fold(0, i64::saturating_add);
    let held = match findings.samples.last().and_then(|sample| sample.own) {
        Some(own) if !findings.heading.hooked => format!("{} on the device", rounded_bytes(own)),
        _ => format!("{} in live buffers", rounded_bytes(live)),
    };
    let so_far = if findings.verdict == Verdict::Leak { &findings.reason } else { "no growth is clear" };
    format!("memback: after {:.0} s, {held}; so far {}\n", findings.time as f64 / 1e9, inert(so_far))
}
