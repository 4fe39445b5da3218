//! Turns a file's text into a checked [`Case`].

use super::fields::Fields;
use super::parse_step::{StepParser, expectation};
use super::yaml::{self, Node, Value};
use super::{Case, Code, ENV_NAMES, Ends, Expect, Known, Needs, Requires, Wrong, check, grammar};
use crate::model::{Mistake, Parsed};
use crate::text::{is_active, quoted, suggest};
use crate::version::Range;
use std::collections::BTreeMap;

/// Parses a case and checks that its steps make sense together.
pub fn parse(text: &str) -> Parsed<Case> {
    let root = yaml::read(text)?;
    match root.value {
        Value::Map(_) => {}
        Value::Null => return Err(root.at.mistake("the file is empty").help("a case needs `steps`")),
        _ => return Err(root.unexpected("a case").help("a case is a mapping, with its steps under `steps:`")),
    }
    let fields = Fields::new(&root, "case", grammar::CASE, None)?;
    let filled = |key| fields.get(key).filter(|node| !node.items().is_empty());
    let prose = |key| filled(key).map(Node::string).transpose();
    let mut parser = StepParser::default();
    let mut warnings = Vec::new();
    let mut case = Case {
        about: prose("about")?,
        source: prose("source")?,
        tags: fields.many("tags", tag)?,
        allocators: fields.many("allocators", Node::label)?,
        code: fields.optional("code", |node| Code::named(node.name()?))?,
        setup: filled("setup").map(|node| parser.steps(node)).transpose()?.unwrap_or_default(),
        steps: fields.required("steps", |node| parser.steps(node))?,
        rounds: fields.optional("rounds", Node::count)?,
        ends: fields.many("ends", ends)?,
        should: fields.optional("should", should)?,
        known: fields.many("known", |node| known(node, false, &mut warnings))?,
        requires: fields.optional("requires", |node| requires(node, &mut warnings))?.unwrap_or_default(),
        env: fields.optional("env", env)?.unwrap_or_default(),
        timeout: fields.optional("timeout", Node::duration)?,
        needs: Needs::default(),
        warnings,
    };
    if case.allocators.is_empty()
        && let Some(node) = fields.get("allocators")
    {
        return Err(node.at.mistake("`allocators` is empty").help("name at least one, or leave the key out"));
    }
    let entries = fields.get("ends").map_or(&[][..], Node::items).iter().zip(&case.ends);
    if let Some((node, _)) = entries.filter(|(_, ends)| ends.expect.only.is_empty()).nth(1) {
        return Err(node.at.mistake("only one entry of `ends` can go without `only`"));
    }
    case.check_code()?;
    case.needs = Needs::of(&case);
    check::check(&case, fields.get("rounds").map(|node| node.at))?;
    Ok(case)
}

/// Parses a `--known` file: a list of entries, each with its `case`, on its own or under `known:`.
pub fn parse_known(text: &str, warnings: &mut Vec<Mistake>) -> Parsed<Vec<Known>> {
    let root = yaml::read(text)?;
    let list = match &root.value {
        Value::Map(entries) if entries.len() == 1 && entries[0].0.text == "known" => &entries[0].1,
        _ => &root,
    };
    list.items().iter().map(|node| known(node, true, warnings)).collect()
}

/// The single values under one top-level key of any YAML text, such as a snapshot's header.
pub fn parse_section(text: &str, section: &str) -> Parsed<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    if let Value::Map(root) = yaml::read(text)?.value
        && let Some((_, node)) = root.iter().find(|(key, _)| key.text == section)
        && let Value::Map(entries) = &node.value
    {
        for (key, node) in entries.iter() {
            if let Ok(value) = node.string() {
                values.insert(key.text.to_string(), value);
            }
        }
    }
    Ok(values)
}

fn tag(node: &Node) -> Parsed<String> {
    match node.label()?.text {
        tag if tag.contains(',') => Err(node.at.mistake("a tag cannot have a comma").help("write a list: `[a, b]`")),
        tag => Ok(tag),
    }
}

fn ends(node: &Node) -> Parsed<Ends> {
    if let Value::Text(_) = node.value {
        let help = "write `ends: steady`, `ends: no-growth` or `ends: {device: 2 MiB}`";
        let word = node.one_of(grammar::ENDS_WORDS).map_err(|mistake| mistake.help(help))?;
        return Ok(Ends { steady: true, no_growth: word == "no-growth", expect: Expect::default() });
    }
    let fields = Fields::new(node, "ends", grammar::ENDS, None)?;
    let steady = fields.optional("steady", Node::switch)?.unwrap_or(false);
    Ok(Ends { steady, no_growth: false, expect: expectation(&fields)? })
}

fn should(node: &Node) -> Parsed<Wrong> {
    Ok(match node.one_of(grammar::SHOULD)? {
        "fail" => Wrong::Fail,
        word => Wrong::Leak(word.parse().ok()),
    })
}

fn range(node: &Node, warnings: &mut Vec<Mistake>) -> Parsed<Range> {
    let range: Range = node.parsed()?;
    if range.is_empty() {
        let message = format!("no version is in the range {}", quoted(&range.to_string()));
        warnings.push(node.at.mistake(message).help("a version must meet every bound, and `>580` starts at 581"));
    }
    Ok(range)
}

fn known(node: &Node, in_file: bool, warnings: &mut Vec<Mistake>) -> Parsed<Known> {
    let fields = Fields::new(node, "known", grammar::KNOWN, None)?;
    let fails = fields.optional("verdict", |node| node.one_of(&["leak", "fail"]))? == Some("fail");
    fields.only_if("case", in_file, "a `--known` file")?;
    fields.only_if("cause", !fails, "`verdict: leak`")?;
    fields.only_if("at_most", !fails, "`verdict: leak`")?;
    Ok(Known {
        case: if in_file { Some(fields.required("case", Node::string)?) } else { None },
        gpu: fields.optional("gpu", Node::string)?,
        driver: fields.optional("driver", |node| range(node, warnings))?,
        allocator: fields.optional("allocator", Node::label)?,
        version: fields.optional("version", |node| range(node, warnings))?,
        wrong: if fails { Wrong::Fail } else { Wrong::Leak(fields.optional("cause", Node::word)?) },
        at_most: fields.optional("at_most", Node::size)?,
        reason: fields.optional("reason", Node::string)?.unwrap_or_else(|| "no reason given".into()),
    })
}

fn requires(node: &Node, warnings: &mut Vec<Mistake>) -> Parsed<Requires> {
    let fields = Fields::new(node, "requires", grammar::REQUIRES, None)?;
    Ok(Requires {
        free: fields.optional("free", Node::size)?,
        gpus: fields.optional("gpus", Node::count)?.map(|count| count as usize),
        driver: fields.optional("driver", |node| range(node, warnings))?,
    })
}

fn env(node: &Node) -> Parsed<BTreeMap<String, String>> {
    let Value::Map(entries) = &node.value else { return Err(node.unexpected("a mapping of variables")) };
    let entry = |(key, value): &(yaml::Key, Node)| {
        let name = key.text.to_uppercase();
        if !ENV_NAMES.contains(&name.as_str()) {
            return Err(key
                .at
                .mistake(format!("a case may not set {}", quoted(&name)))
                .help(suggest(&name, ENV_NAMES)));
        }
        match value.string()? {
            text if text.chars().any(is_active) || text.len() > 4096 => Err(value.unexpected("one short line")),
            text => Ok((name, text)),
        }
    };
    entries.iter().map(entry).collect()
}
