//! A flame graph of an account's live buffers, as SVG. Callers are on top.

use crate::account::Account;
use crate::figures::rounded_bytes;
use crate::text::{clipped, inert};
use maud::{Markup, html};

const WIDTH: f64 = 1080.0;
const ROW: f64 = 19.0;
/// About how wide a character is. A narrower box than one pixel is left out.
const CHARACTER: f64 = 6.8;
const DEEPEST: usize = 40;

struct Flame<'a> {
    name: &'a str,
    depth: usize,
    start: i64,
    bytes: i64,
}

/// `stacks` are sorted, and agree down to `depth`.
fn add<'a>(stacks: &[(Vec<&'a str>, i64)], depth: usize, mut start: i64, least: i64, flames: &mut Vec<Flame<'a>>) {
    let mut groups: Vec<_> = stacks.chunk_by(|one, other| one.0.get(depth) == other.0.get(depth)).collect();
    let bytes_of = |group: &[(Vec<&str>, i64)]| group.iter().map(|(_, bytes)| bytes).sum::<i64>();
    groups.sort_by_key(|group| -bytes_of(group));
    for group in groups {
        let bytes = bytes_of(group);
        if let Some(name) = group[0].0.get(depth).filter(|_| bytes >= least && depth < DEEPEST) {
            flames.push(Flame { name, depth, start, bytes });
            add(group, depth + 1, start, least, flames);
        }
        start += bytes;
    }
}

pub fn flame_graph(account: &Account) -> Markup {
    // Every call of a module goes through these two.
    let is_telling = |name: &&str| !name.starts_with("_call_impl ") && !name.starts_with("_wrapped_call_impl ");
    let names = account
        .stacks
        .iter()
        .map(|(frames, bytes)| (frames.iter().map(String::as_str).filter(is_telling).collect(), *bytes));
    let mut stacks: Vec<(Vec<&str>, i64)> = names.collect();
    stacks.sort();
    let (in_all, mut flames) = (stacks.iter().map(|(_, bytes)| bytes).sum::<i64>().max(1), Vec::new());
    add(&stacks, 0, 0, in_all / WIDTH as i64, &mut flames);
    let height = ROW * flames.iter().map(|flame| flame.depth + 1).max().unwrap_or(0) as f64;
    let x = |bytes: i64| WIDTH * bytes as f64 / in_all as f64;
    html! { svg.flames viewBox=(format!("0 0 {WIDTH} {height}")) role="img" aria-label="live bytes by stack" {
        @for Flame { name, depth, start, bytes } in flames {
            @let (text, top) = (format!("{}: {}", inert(name), rounded_bytes(bytes)), ROW * depth as f64);
            @let colour = name.bytes().map(usize::from).sum::<usize>() % 7;
            g {
                title { (text) }
                rect class=(format!("site-{colour}")) x=(format!("{:.1}", x(start))) y=(top) width=(format!("{:.1}", x(bytes))) height=(ROW - 1.0) {}
                @if let room @ 5.. = (x(bytes) / CHARACTER) as usize { text x=(format!("{:.1}", x(start) + 3.0)) y=(top + 13.0) { (clipped(&text, room - 2)) } }
            }
        }
    } }
}
