//! Turns YAML nodes into steps, refusing keys that do not go together.

use super::fields::Fields;
use super::grammar::Verb;
use super::yaml::{self, Node, Value};
use super::*;
use crate::model::*;
use crate::text::{quoted, suggest};
use crate::units::{Amount, GRANULE, Size};
use std::time::Duration;
use strum::VariantNames;

/// A spinning kernel keeps others off the card, so it stays short.
const MAX_SPIN: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct StepParser {
    count: usize,
    depth: usize,
}

impl StepParser {
    pub fn steps(&mut self, node: &Node) -> Parsed<Vec<Step>> {
        match &node.value {
            Value::List(items) if !items.is_empty() => {
                let mut steps = Vec::with_capacity(items.len());
                items.iter().try_for_each(|item| self.step(item, &mut steps))?;
                Ok(steps)
            }
            Value::List(_) | Value::Null => Err(node.at.mistake("`steps` is empty").help("write at least one step")),
            _ => Err(node.unexpected("a list of steps").help("start each step with `- `")),
        }
    }

    /// Adds one step, or one for each name where it has a list of them.
    fn step(&mut self, node: &Node, steps: &mut Vec<Step>) -> Parsed<()> {
        let nothing = Node { at: node.at, value: Value::Null, is_quoted: false };
        let (word, body) = match &node.value {
            Value::Text(word) => (word.trim().to_lowercase().into(), &nothing),
            Value::Map(entries) => match &entries[..] {
                [(key, body)] => (key.text.clone(), body),
                [] => return Err(node.unexpected("a step")),
                [(first, _), (second, _), ..] => {
                    let (first_word, second_word) = (quoted(&first.text), quoted(&second.text));
                    let help = format!("indent it further if it belongs to {first_word}, or start it with `- `");
                    return Err(second.at.mistake(format!("{second_word} is a second key in one step")).help(help));
                }
            },
            _ => return Err(node.unexpected("a step")),
        };
        let Ok(verb) = word.parse::<Verb>() else {
            let help = suggest(&word, Verb::VARIANTS);
            return Err(node.at.mistake(format!("unknown step {}", quoted(&word))).help(help));
        };
        let bodies = match &body.value {
            Value::List(names) if verb.spec().short.is_some() && !names.is_empty() => names,
            _ => std::slice::from_ref(body),
        };
        for body in bodies {
            let id = self.count as u32;
            self.count += 1;
            if self.count > MAX_STEPS {
                return Err(yaml::too_many_steps(node.at));
            }
            if self.depth > MAX_DEPTH {
                return Err(yaml::too_deep(node.at));
            }
            self.depth += 1;
            let action = self.action(verb, body, node.at)?;
            self.depth -= 1;
            steps.push(Step { id, at: node.at, action });
        }
        Ok(())
    }

    fn action(&mut self, verb: Verb, body: &Node, at: Pos) -> Parsed<Action> {
        let spec = verb.spec();
        let fields = Fields::new(body, verb.word(), spec.keys, spec.short)?;
        let name = |key| fields.required(key, Node::name);
        let stream = || fields.optional("stream", Node::name);
        let block = |parser: &mut Self, block| Ok(Action::Block(block, fields.required("steps", |n| parser.steps(n))?));
        Ok(match verb {
            Verb::Alloc => Action::Alloc(alloc(&fields)?.into()),
            Verb::Free => Action::Free(free(&fields)?.into()),
            Verb::Create => Action::Create(create(&fields)?.into()),
            Verb::Destroy => Action::Destroy(free(&fields)?.into()),
            Verb::Forget => Action::Forget(name("name")?),
            Verb::Touch => Action::Touch(name("name")?, fields.optional("from", Node::word)?),
            Verb::Verify => Action::Verify(name("name")?),
            Verb::Copy => Action::Copy { from: name("from")?, to: name("to")? },
            Verb::Prefetch => {
                Action::Prefetch(name("name")?, fields.optional("to", Node::word)?.unwrap_or(Side::Device))
            }
            Verb::Advise => Action::Advise(name("name")?, fields.required("advice", Node::word)?),
            Verb::Attach => {
                Action::Attach { name: name("name")?, to: fields.required("to", Node::word)?, stream: stream()? }
            }
            Verb::Sync => Action::Sync(fields.optional("name", Node::name)?),
            Verb::Trim if fields.get("pool").or(fields.get("keep")).is_some() => {
                fields.only_if("cache", false, "a `trim` that has no `pool` or `keep`")?;
                let keep = fields.optional("keep", Node::size)?.unwrap_or(Size::Bytes(0));
                Action::TrimPool { pool: fields.optional("pool", Node::name)?, keep }
            }
            Verb::Trim => Action::Trim(fields.optional("cache", Node::word)?),
            Verb::Reset => Action::Reset,
            Verb::Set => set(&fields)?,
            Verb::Record => Action::Record { event: name("event")?, stream: stream()? },
            Verb::Wait => Action::Wait { event: name("event")?, stream: stream()? },
            Verb::Launch => Action::Launch(launch(&fields)?.into()),
            Verb::Call => Action::Call(Call::parse(&fields)?.into()),
            Verb::Mark => Action::Mark(name("name")?),
            Verb::Expect => match expectation(&fields)? {
                expect if expect.amounts.is_empty() => {
                    let help = format!("give one of `{}`", Meter::VARIANTS.join("`, `"));
                    return Err(at.mistake("`expect` names no meter").help(help));
                }
                expect => Action::Expect(expect.into()),
            },
            Verb::Fails => {
                let step = fields.required("step", |node| self.failing(node))?.into();
                Action::Fails { step, with: fields.optional("with", Node::word)? }
            }
            Verb::Repeat => block(self, Block::Repeat(fields.required("times", Node::count)?))?,
            Verb::Threads => block(self, Block::Threads(fields.optional("count", Node::count)?.unwrap_or(1)))?,
            Verb::Process => block(self, Block::Process(fields.optional("end", Node::word)?.unwrap_or(Ending::Exit)))?,
            Verb::Using => match fields.exactly_one(&["gpu", "context"])? {
                ("gpu", node) if node.index()? >= 64 => return Err(node.unexpected("a GPU from 0 to 63")),
                ("gpu", node) => block(self, Block::Gpu(node.index()? as usize))?,
                (_, node) => block(self, Block::Context(Some(node.name()?).filter(|name| name.text != "none")))?,
            },
        })
    }

    fn failing(&mut self, node: &Node) -> Parsed<Step> {
        let mut steps = Vec::new();
        node.items().iter().try_for_each(|item| self.step(item, &mut steps))?;
        let step = steps.pop().filter(|_| steps.is_empty()).ok_or_else(|| node.at.mistake("`fails` takes one step"))?;
        if !step.action.makes_a_call() {
            return Err(node.at.mistake("`fails` takes a step that makes a call, such as `alloc` or `free`"));
        }
        Ok(step)
    }
}

fn alloc(fields: &Fields) -> Parsed<Alloc> {
    let kind = fields.optional("kind", Node::word)?.unwrap_or(Kind::Device);
    fields.only_if("pool", kind == Kind::Pooled, "`kind: pooled`")?;
    fields.only_if("of", kind == Kind::Registered, "`kind: registered`")?;
    let flag = |node: &Node| match (node.word()?, kind) {
        (flag @ (Flag::Portable | Flag::Mapped), Kind::Pinned | Kind::Registered)
        | (flag @ Flag::WriteCombined, Kind::Pinned)
        | (flag @ Flag::AttachHost, Kind::Managed) => Ok(flag),
        (flag, _) => Err(node.at.mistake(format!("{kind} memory has no flag `{flag}`"))),
    };
    Ok(Alloc {
        name: fields.required("name", Node::name)?,
        size: fields.required("size", Node::size)?,
        kind,
        count: fields.optional("count", Node::count)?.unwrap_or(1),
        flags: fields.many("flags", flag)?,
        stream: fields.optional("stream", Node::name)?,
        pool: fields.optional("pool", Node::name)?,
        of: fields.optional("of", Node::name)?,
    })
}

fn free(fields: &Fields) -> Parsed<Free> {
    Ok(Free {
        name: fields.required("name", Node::name)?,
        every: fields.optional("every", Node::count)?.unwrap_or(1),
        order: fields.optional("order", Node::word)?.unwrap_or(Order::Forward),
        stream: fields.optional("stream", Node::name)?,
        call: fields.optional("as", Node::word)?,
        offset: fields.optional("offset", Node::size)?.map_or(0, Size::nominal),
    })
}

fn create(fields: &Fields) -> Parsed<Create> {
    use Object::{Graph, Handle, Mapping, Range, View};
    let kind = fields.required("kind", Node::word)?;
    fields.only_if("size", matches!(kind, Graph | Range | Handle), "a graph, a range or a handle")?;
    fields.only_if("of", matches!(kind, Handle | Mapping | View), "a handle, a mapping or a view")?;
    fields.only_if("range", kind == Mapping, "a mapping")?;
    fields.only_if("frees", kind == Graph, "a graph")?;
    fields.only_if("count", !matches!(kind, Mapping | View), "objects other than mappings and views")?;
    let needed: &[&[&str]] = match kind {
        Graph | Range => &[&["size"]],
        Handle => &[&["size", "of"]],
        Mapping => &[&["of"], &["range"]],
        View => &[&["of"]],
        _ => &[],
    };
    needed.iter().try_for_each(|keys| fields.exactly_one(keys).map(drop))?;
    let size = |node: &Node| match node.size()? {
        Size::Bytes(0) | Size::Share(0) => Err(node.unexpected("a size above 0")),
        Size::Bytes(bytes) if kind != Graph && bytes % GRANULE != 0 => Err(node.unexpected("a multiple of 2 MiB")),
        size => Ok(size),
    };
    Ok(Create {
        name: fields.required("name", Node::name)?,
        kind,
        count: fields.optional("count", Node::count)?.unwrap_or(1),
        size: fields.optional("size", size)?,
        of: fields.optional("of", Node::name)?,
        range: fields.optional("range", Node::name)?,
        frees: fields.optional("frees", Node::switch)?.unwrap_or(false),
    })
}

fn set(fields: &Fields) -> Parsed<Action> {
    let (setting, node) = match fields.exactly_one(&["stack", "heap", "threshold"])? {
        ("stack", node) => (Setting::Stack, node),
        ("heap", node) => (Setting::Heap, node),
        (_, node) => (Setting::Threshold, node),
    };
    fields.only_if("pool", setting == Setting::Threshold, "`threshold`")?;
    let unlimited = setting == Setting::Threshold && node.text()?.eq_ignore_ascii_case("max");
    let value = if unlimited { Size::Bytes(i64::MAX) } else { node.size()? };
    Ok(Action::Set { setting, value, pool: fields.optional("pool", Node::name)? })
}

fn launch(fields: &Fields) -> Parsed<Launch> {
    let work = match fields.exactly_one(&["kernel", "graph"])? {
        ("kernel", node) => Work::Kernel(node.word()?),
        (_, node) => Work::Graph(node.name()?),
    };
    let kernel = if let Work::Kernel(kernel) = work { Some(kernel) } else { None };
    fields.only_if("for", kernel == Some(Kernel::Spin), "`kernel: spin`")?;
    fields.only_if("buffer", matches!(kernel, None | Some(Kernel::Touch)), "a graph or `kernel: touch`")?;
    fields.only_if("module", !matches!(kernel, None | Some(Kernel::Matmul | Kernel::Fft)), "the driver's kernels")?;
    match kernel {
        Some(Kernel::Touch) => fields.required("buffer", |_| Ok(()))?,
        Some(Kernel::Spin) => fields.required("for", |_| Ok(()))?,
        _ => {}
    }
    let time = |node: &Node| match node.duration()? {
        time if time > MAX_SPIN => Err(node.unexpected("at most 10s")),
        time => Ok(time),
    };
    Ok(Launch {
        work,
        module: fields.optional("module", Node::name)?,
        buffer: fields.optional("buffer", Node::name)?,
        stream: fields.optional("stream", Node::name)?,
        time: fields.optional("for", time)?,
    })
}

/// The meters and conditions that `expect` and `ends` share.
pub fn expectation(fields: &Fields) -> Parsed<Expect> {
    let since = fields.optional("since", Node::name)?;
    let mut amounts = Vec::new();
    for meter in Meter::all() {
        let Some(node) = fields.get(&meter.to_string()) else { continue };
        if node.text().is_ok_and(str::is_empty) {
            return Err(node.unexpected("an amount").help("YAML gives `>` a meaning: write `at least 64 MiB`"));
        }
        let amount: Amount = node.parsed()?;
        if since.is_none() && amount.high.is_some_and(Size::is_negative) {
            return Err(node.at.mistake("a negative amount needs `since`").help("name an earlier reading with `mark`"));
        }
        amounts.push((meter, amount));
    }
    let only = fields.many("only", Node::label)?;
    fields.only_if("only", !only.is_empty(), "at least one allocator")?;
    Ok(Expect { amounts, since, within: fields.optional("within", Node::duration)?, only })
}
