//! Writes cases as YAML, in one spelling, and names steps in tables.

use super::grammar::Verb;
use super::*;
use crate::model::*;
use crate::text::is_active;
use crate::units::{Size, duration};
use sha2::{Digest, Sha256};
use std::fmt::{Display, Write};

/// Text as a YAML scalar that is safe inside braces.
pub fn scalar(text: &str) -> String {
    let plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " _-./".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if plain {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_active(c) => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| format!("[{}]", items.join(", ")))
}

impl Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&scalar(&self.text))
    }
}

/// The keys of a mapping that differ from their defaults.
#[derive(Default)]
struct Entries(Vec<(String, String)>);

impl Entries {
    fn put(self, key: impl Display, value: impl Display) -> Self {
        self.maybe(key, Some(value))
    }

    fn maybe(mut self, key: impl Display, value: Option<impl Display>) -> Self {
        self.0.extend(value.map(|value| (key.to_string(), value.to_string())));
        self
    }

    fn unless<T: Display + PartialEq>(self, key: &str, value: T, default: T) -> Self {
        self.maybe(key, (value != default).then_some(value))
    }

    fn expectation(self, expect: &Expect) -> Self {
        let entries = expect.amounts.iter().fold(self, |entries, (meter, amount)| entries.put(meter, amount));
        entries
            .maybe("since", expect.since.as_ref())
            .maybe("within", expect.within.map(duration))
            .maybe("only", list(&expect.only))
    }

    fn flow(&self) -> String {
        let entries: Vec<String> = self.0.iter().map(|(key, value)| format!("{key}: {value}")).collect();
        format!("{{{}}}", entries.join(", "))
    }
}

impl Action {
    /// The word that starts the step.
    pub fn word(&self) -> &'static str {
        self.verb().word()
    }

    fn verb(&self) -> Verb {
        match self {
            Action::Alloc(_) => Verb::Alloc,
            Action::Free(_) => Verb::Free,
            Action::Create(_) => Verb::Create,
            Action::Destroy(_) => Verb::Destroy,
            Action::Forget(_) => Verb::Forget,
            Action::Touch(..) => Verb::Touch,
            Action::Verify(_) => Verb::Verify,
            Action::Copy { .. } => Verb::Copy,
            Action::Prefetch(..) => Verb::Prefetch,
            Action::Advise(..) => Verb::Advise,
            Action::Attach { .. } => Verb::Attach,
            Action::Sync(_) => Verb::Sync,
            Action::Trim(_) | Action::TrimPool { .. } => Verb::Trim,
            Action::Reset => Verb::Reset,
            Action::Set { .. } => Verb::Set,
            Action::Record { .. } => Verb::Record,
            Action::Wait { .. } => Verb::Wait,
            Action::Launch(_) => Verb::Launch,
            Action::Call(_) => Verb::Call,
            Action::Mark(_) => Verb::Mark,
            Action::Expect(_) => Verb::Expect,
            Action::Fails { .. } => Verb::Fails,
            Action::Block(Block::Repeat(_), _) => Verb::Repeat,
            Action::Block(Block::Threads(_), _) => Verb::Threads,
            Action::Block(Block::Process(_), _) => Verb::Process,
            Action::Block(Block::Gpu(_) | Block::Context(_), _) => Verb::Using,
        }
    }

    /// The step's keys, but for the steps of a block.
    fn entries(&self) -> Entries {
        let none = Entries::default();
        match self {
            Action::Alloc(alloc) => none
                .put("name", &alloc.name)
                .put("size", alloc.size)
                .unless("kind", alloc.kind, Kind::Device)
                .unless("count", alloc.count, 1)
                .maybe("flags", list(&alloc.flags))
                .maybe("stream", alloc.stream.as_ref())
                .maybe("pool", alloc.pool.as_ref())
                .maybe("of", alloc.of.as_ref()),
            Action::Free(free) | Action::Destroy(free) => none
                .put("name", &free.name)
                .unless("every", free.every, 1)
                .unless("order", free.order, Order::Forward)
                .maybe("stream", free.stream.as_ref())
                .maybe("as", free.call)
                .unless("offset", free.offset, 0),
            Action::Create(create) => none
                .put("name", &create.name)
                .put("kind", create.kind)
                .unless("count", create.count, 1)
                .maybe("size", create.size)
                .maybe("of", create.of.as_ref())
                .maybe("range", create.range.as_ref())
                .unless("frees", create.frees, false),
            Action::Forget(name) | Action::Verify(name) | Action::Mark(name) => none.put("name", name),
            Action::Touch(name, from) => none.put("name", name).maybe("from", *from),
            Action::Copy { from, to } => none.put("from", from).put("to", to),
            Action::Prefetch(name, to) => none.put("name", name).put("to", to),
            Action::Advise(name, advice) => none.put("name", name).put("advice", advice),
            Action::Attach { name, to, stream } => {
                none.put("name", name).put("to", to).maybe("stream", stream.as_ref())
            }
            Action::Sync(name) => none.maybe("name", name.as_ref()),
            Action::Trim(cache) => none.maybe("cache", *cache),
            Action::TrimPool { pool, keep } => none.maybe("pool", pool.as_ref()).put("keep", keep),
            Action::Reset => none,
            Action::Set { setting, value: Size::Bytes(i64::MAX), pool } => {
                none.put(setting, "max").maybe("pool", pool.as_ref())
            }
            Action::Set { setting, value, pool } => none.put(setting, value).maybe("pool", pool.as_ref()),
            Action::Record { event, stream } | Action::Wait { event, stream } => {
                none.put("event", event).maybe("stream", stream.as_ref())
            }
            Action::Launch(launch) => match &launch.work {
                Work::Kernel(kernel) => none.put("kernel", kernel),
                Work::Graph(graph) => none.put("graph", graph),
            }
            .maybe("module", launch.module.as_ref())
            .maybe("buffer", launch.buffer.as_ref())
            .maybe("stream", launch.stream.as_ref())
            .maybe("for", launch.time.map(duration)),
            Action::Call(call) => none
                .put("function", &call.function)
                .maybe("args", call.arguments_as_yaml())
                .maybe("name", call.name.as_ref()),
            Action::Expect(expect) => none.expectation(expect),
            Action::Fails { step, with } => match step.action.line() {
                line if line.contains(':') => none.put("step", format!("{{{line}}}")),
                word => none.put("step", word),
            }
            .maybe("with", *with),
            Action::Block(Block::Repeat(times), _) => none.put("times", times),
            Action::Block(Block::Threads(count), _) => none.put("count", count),
            Action::Block(Block::Process(end), _) => none.put("end", end),
            Action::Block(Block::Gpu(gpu), _) => none.put("gpu", gpu),
            Action::Block(Block::Context(name), _) => {
                none.put("context", name.clone().unwrap_or_else(|| "none".into()))
            }
        }
    }

    /// The step on one line of YAML, without the steps of a block.
    pub fn line(&self) -> String {
        let (word, entries) = (self.word(), self.entries());
        match &entries.0[..] {
            [] => word.into(),
            [(key, value)] if ["name", "cache", "event", "kernel", "function"].contains(&key.as_str()) => {
                format!("{word}: {value}")
            }
            _ => format!("{word}: {}", entries.flow()),
        }
    }

    /// The step in a few words, for a table of readings.
    pub fn label(&self) -> String {
        if let Action::Fails { step, .. } = self {
            return format!("fails {}", step.action.label());
        }
        if let Action::Call(call) = self {
            let name = call.name.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
            return format!("call {}{name}", call.function);
        }
        let words = self.entries().0.into_iter().map(|(key, value)| match key.as_str() {
            "name" | "size" | "kind" | "cache" | "kernel" | "event" | "advice" | "order" | "flags" | "end" => value,
            "count" | "times" => format!("x{value}"),
            _ => format!("{key} {value}"),
        });
        std::iter::once(self.word().to_owned()).chain(words).collect::<Vec<_>>().join(" ")
    }
}

/// Appends steps as the items of a YAML list.
fn write_steps(out: &mut String, steps: &[Step], indent: usize) {
    let margin = " ".repeat(indent);
    for Step { action, .. } in steps {
        if let Action::Block(_, inner) = action {
            let _ = writeln!(out, "{margin}- {}:", action.word());
            for (key, value) in action.entries().0 {
                let _ = writeln!(out, "{margin}    {key}: {value}");
            }
            let _ = writeln!(out, "{margin}    steps:");
            write_steps(out, inner, indent + 6);
        } else {
            let _ = writeln!(out, "{margin}- {}", action.line());
        }
    }
}

impl Known {
    fn flow(&self) -> String {
        let range = |range: &Option<crate::version::Range>| range.as_ref().map(|range| scalar(&range.to_string()));
        let entries = Entries::default()
            .maybe("gpu", self.gpu.as_deref().map(scalar))
            .maybe("driver", range(&self.driver))
            .maybe("allocator", self.allocator.as_ref())
            .maybe("version", range(&self.version));
        let entries = match self.wrong {
            Wrong::Fail => entries.put("verdict", "fail"),
            Wrong::Leak(cause) => entries.put("verdict", "leak").maybe("cause", cause),
        };
        entries.maybe("at_most", self.at_most).put("reason", scalar(&self.reason)).flow()
    }
}

impl Case {
    /// The case as YAML that parses to the same case.
    pub fn to_yaml(&self) -> String {
        let Requires { free, gpus, driver } = &self.requires;
        let requires = Entries::default().maybe("free", *free).maybe("gpus", *gpus);
        let requires = requires.maybe("driver", driver.as_ref().map(|range| scalar(&range.to_string())));
        let head = Entries::default()
            .maybe("about", self.about.as_deref().map(scalar))
            .maybe("source", self.source.as_deref().map(scalar))
            .maybe("tags", list(self.tags.iter().map(|tag| scalar(tag))))
            .maybe("allocators", list(&self.allocators))
            .maybe("requires", (!requires.0.is_empty()).then(|| requires.flow()))
            .maybe("known", list(self.known.iter().map(Known::flow)))
            .maybe("timeout", self.timeout.map(duration));
        self.behaviour(head)
    }

    /// Identifies what the case does. Comments, spelling and keys that only describe or select it
    /// make no difference.
    pub fn digest(&self) -> String {
        let of_code = self.code.as_ref().and_then(|code| code.found.as_ref()?.digest.as_ref());
        format!("{:.16x}", Sha256::digest(self.behaviour(Entries::default().maybe("code digest", of_code))))
    }

    fn behaviour(&self, head: Entries) -> String {
        let ends = |ends: &Ends| match ends.no_growth {
            true => "no-growth".into(),
            false => Entries::default().unless("steady", ends.steady, false).expectation(&ends.expect).flow(),
        };
        let ends = match &self.ends[..] {
            [only] => Some(ends(only).replace("{steady: true}", "steady")),
            all => list(all.iter().map(ends)),
        };
        let env = self.env.iter().fold(Entries::default(), |entries, (name, value)| entries.put(name, scalar(value)));
        let head = head
            .maybe("code", self.code.as_ref().map(|code| &code.name))
            .maybe("env", (!env.0.is_empty()).then(|| env.flow()))
            .maybe("rounds", self.rounds)
            .maybe("ends", ends)
            .maybe("should", self.should);
        let mut out: String = head.0.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
        for (key, steps) in [("setup:\n", &self.setup), ("steps:\n", &self.steps)] {
            if !steps.is_empty() {
                out += key;
                write_steps(&mut out, steps, 2);
            }
        }
        out
    }
}
