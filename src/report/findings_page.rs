//! What a recorder found, as one page: live bytes over time, stacked by site, and each site's stack.

use super::findings::{facts, headline, notes};
use super::html::page;
use crate::figures::{how_many, rounded_bytes, three_digits};
use crate::judge::Growth;
use crate::record::{Finding, Findings, Frame, Sample};
use crate::text::inert;
use maud::{Markup, html};

const WIDTH: f64 = 1080.0;
const LEFT: f64 = 76.0;
const RIGHT: f64 = 24.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 26.0;
/// How many points a band has.
const COLUMNS: u64 = 240;
/// This many sites have a colour of their own, and the rest share one.
const COLOURS: usize = 7;
const MOST_LISTED: usize = 100;

/// One site's bytes in each column, or those of all the sites with no colour.
struct Band {
    /// The site's position in the list.
    position: Option<usize>,
    bytes: Vec<i64>,
}

/// A figure that was read from outside.
struct Line {
    name: &'static str,
    class: &'static str,
    points: Vec<(f64, i64)>,
}

pub fn html(findings: &Findings) -> String {
    let listed = listed(findings);
    let line = |name, class, figure: fn(&Sample) -> Option<i64>| {
        let points = findings.samples.iter().filter_map(|sample| Some((sample.seconds, figure(sample)?)));
        Line { name, class, points: points.collect() }
    };
    let device = line("the driver's reading of device memory", "driver", findings.device_figure());
    let pinned = line("pinned memory, as the system sees it", "driver", |sample| Some(sample.host));
    let plot_of = |on_host: bool, line: &Line| {
        let has_band = |site: &Finding| {
            site.sort.kind.is_memory() && site.sort.kind.is_on_host() == on_host && !site.sort.is_segment
        };
        plot(findings, &listed, &bands(findings, &listed, has_band), Some(line), if on_host { 160.0 } else { 320.0 })
    };
    let growing_bytes =
        |site: &Finding| site.course.growth == Growth::Grows && site.sort.kind.is_memory() && !site.sort.is_segment;
    let body = html! {
        h2 { "Device memory" }
        (plot_of(false, &device))
        // A small leak is too thin to see beside everything else.
        @if findings.sites.iter().any(growing_bytes) {
            h2 { "The sites that grow, alone" }
            (plot(findings, &listed, &bands(findings, &listed, growing_bytes), None, 160.0))
        }
        @if listed.iter().any(|site| site.sort.kind.is_on_host()) || (listed.is_empty() && !pinned.points.is_empty()) {
            h2 { "Pinned memory" }
            (plot_of(true, &pinned))
        }
        @if !listed.is_empty() { h2 { "Sites" } }
        @for (position, site) in listed.iter().enumerate() { (site_card(findings, site, position)) }
        @if !notes(findings).is_empty() { h2 { "Notes" } }
        @for note in notes(findings) { p { (inert(&note)) } }
    };
    page(&format!("{}: {}", findings.verdict, findings.reason), &facts(findings), body)
}

/// The sites that the verdict rests on, and then those with the most memory.
fn listed(findings: &Findings) -> Vec<&Finding> {
    let (blamed, others) = findings.sites.split_at(findings.blamed);
    let holds_memory = |site: &&Finding| site.timeline.most().bytes > 0 && !site.sort.is_segment;
    let mut others: Vec<&Finding> = others.iter().filter(holds_memory).collect();
    others.sort_by_key(|site| std::cmp::Reverse(site.timeline.most().bytes));
    blamed.iter().chain(others).take(MOST_LISTED).collect()
}

/// From the bottom up. The worst site is on top, where its slope is easiest to see.
fn bands(findings: &Findings, listed: &[&Finding], is_wanted: impl Fn(&Finding) -> bool) -> Vec<Band> {
    let time = |column: u64| (u128::from(findings.time) * u128::from(column) / u128::from(COLUMNS)) as u64;
    let mut bands = vec![Band { position: None, bytes: vec![0; COLUMNS as usize] }];
    for site in findings.sites.iter().filter(|site| is_wanted(site)) {
        let bytes = (0..COLUMNS).map(|column| site.timeline.bytes_at(time(column + 1)));
        match listed.iter().take(COLOURS).position(|other| std::ptr::eq(*other, site)) {
            position @ Some(_) => bands.push(Band { position, bytes: bytes.collect() }),
            None => bands[0].bytes.iter_mut().zip(bytes).for_each(|(sum, bytes)| *sum = sum.saturating_add(bytes)),
        }
    }
    bands[1..].sort_by_key(|band| std::cmp::Reverse(band.position));
    bands.retain(|band| band.bytes.iter().any(|bytes| *bytes > 0));
    bands
}

fn colour(position: Option<usize>) -> String {
    position
        .filter(|position| *position < COLOURS)
        .map_or_else(|| "site-rest".into(), |position| format!("site-{position}"))
}

/// A round step that divides an axis up to `most` into at most `parts`. Each is `factors` times the one before.
fn tick_step(most: f64, parts: f64, smallest: f64, factors: &[f64]) -> f64 {
    let mut step = smallest;
    for factor in factors.iter().cycle().take(200) {
        if most / step <= parts {
            break;
        }
        step *= factor;
    }
    step
}

fn plot(findings: &Findings, listed: &[&Finding], bands: &[Band], line: Option<&Line>, height: f64) -> Markup {
    let line = line.filter(|line| !line.points.is_empty());
    // Each band is drawn from 0 to the sum so far, and those beneath it are drawn over it.
    let mut sums = vec![0.0; COLUMNS as usize];
    let stacked = bands.iter().map(|band| {
        sums.iter_mut().zip(&band.bytes).for_each(|(sum, bytes)| *sum += *bytes as f64);
        (band.position, sums.clone())
    });
    let stacked: Vec<(Option<usize>, Vec<f64>)> = stacked.collect();
    let readings = line.iter().flat_map(|line| &line.points).map(|(_, bytes)| *bytes as f64);
    let most = sums.iter().copied().chain(readings).fold(1.0, f64::max);
    let seconds = (findings.time as f64 / 1e9).max(1e-3);
    let (byte_step, second_step) =
        (tick_step(most, height / 48.0, 1.0, &[2.0]), tick_step(seconds, 10.0, 1e-4, &[2.0, 2.5, 2.0]));
    let byte_ticks = (most / byte_step).ceil();
    let x = |second: f64| LEFT + (WIDTH - LEFT - RIGHT) * (second / seconds).clamp(0.0, 1.0);
    let y = |bytes: f64| height - BOTTOM - (height - TOP - BOTTOM) * bytes.max(0.0) / (byte_ticks * byte_step);
    let area = |sums: &[f64]| {
        let column_x = |column: usize| x(seconds * column as f64 / COLUMNS as f64);
        let steps: String = sums
            .iter()
            .enumerate()
            .map(|(column, sum)| format!("V{:.1}H{:.1}", y(*sum), column_x(column + 1)))
            .collect();
        format!("M{LEFT} {:.1}{steps}V{:.1}Z", y(0.0), y(0.0))
    };
    let name = |position: Option<usize>| {
        let named = |site: &Finding| format!("{} ({}s)", inert(&site.place()), site.noun());
        position.map_or_else(|| "other sites".into(), |position| named(listed[position]))
    };
    let link = |position: Option<usize>| position.map(|position| format!("#stack-{position}"));
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {height}")) role="img" aria-label="live bytes over time, stacked by site" {
            @for bytes in (0..=byte_ticks as u32).map(|tick| f64::from(tick) * byte_step) {
                line.grid x1=(LEFT) x2=(x(seconds)) y1=(y(bytes)) y2=(y(bytes)) {}
                text x=(LEFT - 8.0) y=(y(bytes)) dy="4" text-anchor="end" { (rounded_bytes(bytes as i64)) }
            }
            @for second in (0..=(seconds / second_step) as u32).map(|tick| f64::from(tick) * second_step) {
                line.grid x1=(x(second)) x2=(x(second)) y1=(y(0.0)) y2=(y(0.0) + 5.0) {}
                text x=(x(second)) y=(height - 6.0) text-anchor="middle" { (time_label(second, second_step)) }
            }
            @for (position, sums) in stacked.iter().rev() {
                a href=[link(*position)] { path class=(format!("band {}", colour(*position))) d=(area(sums)) { title { (name(*position)) } } }
            }
            @if let Some(line) = line {
                polyline class=(line.class) points=(line.points.iter().map(|(second, bytes)| format!("{:.1},{:.1} ", x(*second), y(*bytes as f64))).collect::<String>()) {}
            }
        }
        p.legend {
            @if let Some(line) = line { span { "━ " (line.name) } " " }
            @for (position, _) in stacked.iter().rev() { span { span class=(format!("key {}", colour(*position))) { "■" } a href=[link(*position)] { (name(*position)) } } " " }
        }
    }
}

fn time_label(second: f64, step: f64) -> String {
    if step < 0.01 { format!("{} ms", three_digits(second * 1e3)) } else { format!("{} s", three_digits(second)) }
}

fn site_card(findings: &Findings, site: &Finding, position: usize) -> Markup {
    let is_blamed = position < findings.blamed;
    let summary = match site.course.growth {
        _ if is_blamed => headline(findings, site),
        Growth::Flat => format!("flat, with at most {}", site.amount(site.timeline.most())),
        _ => format!("rose to {}, and levelled off", site.amount(site.course.held)),
    };
    html! {
        details.site open[is_blamed] {
            summary {
                span class=(format!("key {}", colour(Some(position)))) { "■" }
                b { (inert(&site.place())) } " " span class=[is_blamed.then_some(findings.verdict)] { (summary) }
            }
            // A link to something inside a closed `details` opens it.
            div id=(format!("stack-{position}")) {
                @if let Some(frame) = site.frame() { (source(frame)) }
                @if let Some(holder) = &site.holder { p { "Held by " (inert(holder)) "." } }
                p { "From " (site.sort.layer.name()) ", by " (how_many(site.stacks.len() as u64, "stack")) ". The one that rose most, innermost first:" }
                ol.stack { @for frame in site.frames.iter() { li.own[frame.is_users_own()] { (inert(&frame.to_string())) } } }
            }
        }
    }
}

fn source(frame: &Frame) -> Markup {
    html! { @if !frame.source.is_empty() { pre {
        @for (number, text) in &frame.source {
            @let line = format!("{number:>5} | {}\n", inert(&text.replace('\t', "    ")));
            @if Some(*number) == frame.line { mark { (line) } } @else { (line) }
        }
    } } }
}
