//! Self-contained pages: the summary, a matrix of tests by machine, and a plot for each test.
//! maud escapes everything that is not the page's own.

use super::diff::{Section, sections, summary};
use super::plot::of_tables;
use super::text;
use crate::case::Warning;
use crate::model::{Broken, Exit, Machine, Meter, Verdict};
use crate::run::{Outcome, Tally};
use crate::snapshot::{Diff, Snapshot, Status, Store, Table};
use crate::text::{inert, inert_lines};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeSet;
use strum::VariantArray;

/// One test: a row of the matrix, and a card if it has readings.
struct Item<'a> {
    name: String,
    cells: Vec<Markup>,
    about: Option<&'a str>,
    new: Option<Table>,
    old: Option<&'a Table>,
    details: String,
    /// Whether it is what the reader came for.
    notable: bool,
}

pub(super) fn page(title: &str, lines: &[String], body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (inert(title)) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (inert(title)) }
                @for line in lines { p { (inert(line)) } }
                (body)
            }
        }
    };
    page.into_string()
}

fn legend(meters: &[Meter], with_old: bool) -> Markup {
    html! { p.legend { @for meter in meters { span class=(meter) { "━ " (meter) } " " } @if with_old { span { "╍ old" } } } }
}

fn cards<'a>(items: impl Iterator<Item = (usize, &'a Item<'a>)>) -> Markup {
    html! { div.cards {
        @for (index, item) in items.filter(|(_, item)| item.new.is_some() || item.old.is_some()) {
            article id=(format!("t{index}")) {
                h3 { (inert(&item.name)) }
                @if let Some(about) = item.about { p { (inert(about)) } }
                (of_tables(item.new.as_ref(), item.old))
                @if !item.details.is_empty() { pre { (item.details) } }
                details {
                    summary { "readings" }
                    @if let Some(table) = &item.new { pre { (inert_lines(&table.to_string())) } }
                    @if let Some(table) = item.old { p { "old:" } pre { (inert_lines(&table.to_string())) } }
                }
            }
        }
    } }
}

fn tests(machines: &[String], items: &[Item]) -> Markup {
    let of = |notable| items.iter().enumerate().filter(move |(_, item)| item.notable == notable);
    let legend = legend(Meter::VARIANTS, items.iter().any(|item| item.old.is_some()));
    html! {
        @if of(true).next().is_some() { h2 { "Look at these" } (legend) (cards(of(true))) }
        h2 { "Tests by GPU and driver" }
        div.scroll { table {
            tr { th { "test" } @for machine in machines { th { (inert(machine)) } } }
            @for (index, item) in of(true).chain(of(false)) {
                tr {
                    td { @if item.new.is_some() || item.old.is_some() { a href=(format!("#t{index}")) { (inert(&item.name)) } } @else { (inert(&item.name)) } }
                    @for cell in &item.cells { td { (cell) } }
                }
            }
        } }
        @if of(false).next().is_some() { h2 { "The other tests" } (legend) (cards(of(false))) }
    }
}

fn verdict_cell(snapshot: Option<&Snapshot>, remark: Option<&str>) -> Markup {
    html! {
        @if let Some(snapshot) = snapshot { span class=[snapshot.verdict_word()] { (inert(&snapshot.verdict)) } } @else { "–" }
        @if let Some(remark) = remark { " " span.changed { (inert(remark)) } }
    }
}

/// Beside this run, the matrix shows what is stored for other machines.
pub fn run(
    machine: &Machine,
    heading: &str,
    outcomes: &[Outcome],
    broken: &[Broken],
    warnings: &[Warning],
    store: Option<&Store>,
) -> String {
    let snapshots: Vec<Snapshot> = outcomes.iter().map(|outcome| outcome.to_snapshot(machine)).collect();
    let stored: Vec<Vec<Snapshot>> =
        snapshots.iter().map(|now| store.map(|store| store.elsewhere(now)).unwrap_or_default()).collect();
    let others: BTreeSet<String> = stored.iter().flatten().map(|snapshot| snapshot.machine.to_string()).collect();
    let items = outcomes.iter().zip(&snapshots).zip(&stored).map(|((outcome, now), stored)| {
        let changed = outcome.snapshot.status == Status::Changed;
        let here =
            verdict_cell(Some(now), outcome.judgement.reason.as_deref().or(changed.then_some("snapshot changed")));
        let elsewhere = others.iter().map(|other| {
            let there = stored.iter().rfind(|snapshot| snapshot.machine.to_string() == *other);
            let differs = there.is_some_and(|there| outcome.verdict() != Verdict::Skip && there.table != now.table);
            verdict_cell(there, differs.then_some("other readings"))
        });
        Item {
            name: outcome.test.name(),
            cells: std::iter::once(here).chain(elsewhere).collect(),
            about: outcome.test.loaded.case.about.as_deref(),
            new: (outcome.verdict() != Verdict::Skip).then(|| now.table.clone()),
            old: outcome.snapshot.reference.as_ref().filter(|_| changed).map(|(_, stored)| &stored.table),
            details: anstream::adapter::strip_str(&(text::details(outcome, machine) + &text::note_lines(outcome)))
                .to_string(),
            notable: outcome.exit(false) != Exit::Fine,
        }
    });
    let machines: Vec<String> = std::iter::once(format!("this run: {machine}"))
        .chain(others.iter().map(|other| format!("stored: {other}")))
        .collect();
    let errors = broken.iter().map(|broken| {
        format!("not run: {}:{}: {}", broken.path.display(), broken.mistake.at.line, broken.mistake.message)
    });
    let warnings = anstream::adapter::strip_str(&text::warnings(warnings)).to_string();
    let lines = std::iter::once(heading.trim().into()).chain(errors).chain(warnings.lines().map(Into::into));
    let lines: Vec<String> = lines.collect();
    page(
        &format!("memback: {}", text::summary(&Tally::of(outcomes), machine)),
        &lines,
        tests(&machines, &items.collect::<Vec<_>>()),
    )
}

pub fn diff(diff: &Diff) -> String {
    let items = diff.entries.iter().map(|entry| {
        let [old, new] = entry.sides;
        let remark = entry.changes.first().map(|change| format!("({})", change.sort));
        Item {
            name: format!("{}::{}", entry.case, entry.allocator),
            cells: vec![verdict_cell(old, None), verdict_cell(new, remark.as_deref())],
            about: None,
            new: new.map(|snapshot| snapshot.table.clone()),
            old: old.filter(|_| remark.is_some()).map(|snapshot| &snapshot.table),
            details: String::new(),
            notable: remark.is_some(),
        }
    });
    let machines = [format!("old: {}", diff.labels[0]), format!("new: {}", diff.labels[1])];
    let body = html! {
        @for Section { title, rows, left } in sections(diff) {
            h2 { (title) }
            div.scroll { table { @for (index, row) in rows.iter().enumerate() { tr {
                @for (column, cell) in row.iter().enumerate() {
                    @if index == 0 { th.figure[column >= left] { (cell) } } @else { td.figure[column >= left] { (cell) } }
                }
            } } } }
        }
        (tests(&machines, &items.collect::<Vec<_>>()))
    };
    page(&format!("memback: {}", summary(diff)), &machines, body)
}
