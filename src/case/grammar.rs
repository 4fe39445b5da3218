//! The keys of a case and of each step. The parser and the JSON Schema both read these tables.

use super::{Ending, Order};
use crate::model::{Advice, Attachment, Cache, Cause, ErrorName, Flag, Kernel, Kind, Object, Side};
use strum::VariantNames;

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    Count,
    Switch,
    Word(&'static [&'static str]),
    /// One value, or a list of them.
    Many(&'static Type),
    Map(Keys),
    Either(&'static Type, &'static Type),
    Step,
    Steps,
    Env,
}
use Type::{Count, Either, Many, Map, Step, Steps, Switch, Text, Word};

pub type Keys = &'static [(&'static str, Type)];

const KIND: Type = Word(Kind::VARIANTS);
const SIDE: Type = Word(Side::VARIANTS);
const NAMES: Type = Many(&Text);
pub const SHOULD: &[&str] =
    &["leak", "fail", "never-freed", "cached", "fragmented", "not-released", "one-time", "growing"];

pub const CASE: Keys = &[
    ("about", Text),
    ("source", Text),
    ("tags", NAMES),
    ("allocators", NAMES),
    ("setup", Steps),
    ("steps", Steps),
    ("rounds", Count),
    ("ends", Many(&Either(&Word(&["steady"]), &Map(ENDS)))),
    ("should", Word(SHOULD)),
    ("known", Many(&Map(KNOWN))),
    ("requires", Map(REQUIRES)),
    ("env", Type::Env),
    ("timeout", Text),
];
pub const ENDS: Keys = &[
    ("device", Text),
    ("host", Text),
    ("used", Text),
    ("reserved", Text),
    ("within", Text),
    ("only", NAMES),
    ("steady", Switch),
];
pub const KNOWN: Keys = &[
    ("case", Text),
    ("gpu", Text),
    ("driver", Text),
    ("allocator", Text),
    ("version", Text),
    ("verdict", Word(&["leak", "fail"])),
    ("cause", Word(Cause::VARIANTS)),
    ("at_most", Text),
    ("reason", Text),
];
pub const REQUIRES: Keys = &[("free", Text), ("gpus", Count), ("driver", Text)];

pub struct StepSpec {
    pub name: &'static str,
    pub about: &'static str,
    /// The key that a lone value stands for, as in `free: a`.
    pub short: Option<&'static str>,
    pub keys: Keys,
}

const fn step(name: &'static str, about: &'static str, short: Option<&'static str>, keys: Keys) -> StepSpec {
    StepSpec { name, about, short, keys }
}

const NAME: (&str, Type) = ("name", Text);
const STREAM: (&str, Type) = ("stream", Text);
const EVERY: (&str, Type) = ("every", Count);
const ORDER: (&str, Type) = ("order", Word(Order::VARIANTS));
const BY_NAME: Option<&str> = Some("name");

#[rustfmt::skip]
pub const STEPS: &[StepSpec] = &[
    step("alloc", "Allocate a buffer, or a group of them", None, &[
        NAME, ("size", Text), ("kind", KIND), ("count", Count), ("flags", Many(&Word(Flag::VARIANTS))), STREAM,
        ("pool", Text), ("of", Text),
    ]),
    step("free", "Free a buffer", BY_NAME, &[NAME, EVERY, ORDER, STREAM, ("as", KIND), ("offset", Text)]),
    step("forget", "Lose a name without freeing", BY_NAME, &[NAME]),
    step("touch", "Write a pattern to all of a buffer, and wait", BY_NAME, &[NAME, ("from", SIDE)]),
    step("verify", "Check that the pattern is intact", BY_NAME, &[NAME]),
    step("copy", "Copy between buffers, or to or from `host`", None, &[("from", Text), ("to", Text)]),
    step("prefetch", "Move managed memory", BY_NAME, &[NAME, ("to", SIDE)]),
    step("advise", "Give advice on managed memory", None, &[NAME, ("advice", Word(Advice::VARIANTS))]),
    step("attach", "Attach managed memory to a stream", None, &[NAME, ("to", Word(Attachment::VARIANTS)), STREAM]),
    step("create", "Create a stream, a pool or another object", None, &[
        NAME, ("kind", Word(Object::VARIANTS)), ("count", Count), ("size", Text), ("of", Text), ("range", Text),
        ("frees", Switch),
    ]),
    step("destroy", "Destroy an object", BY_NAME, &[NAME, EVERY, ORDER]),
    step("sync", "Wait for the GPU, or for one stream or event", BY_NAME, &[NAME]),
    step("trim", "Give back what is cached", Some("cache"), &[("cache", Word(Cache::VARIANTS)), ("pool", Text), ("keep", Text)]),
    step("reset", "Reset the context and make it again", None, &[]),
    step("set", "Set a limit or a pool's release threshold", None, &[
        ("stack", Text), ("heap", Text), ("threshold", Text), ("pool", Text),
    ]),
    step("record", "Record an event on a stream", Some("event"), &[("event", Text), STREAM]),
    step("wait", "Make a stream wait for an event", Some("event"), &[("event", Text), STREAM]),
    step("launch", "Launch a stock kernel or a graph", Some("kernel"), &[
        ("kernel", Word(Kernel::VARIANTS)), ("graph", Text), ("module", Text), ("buffer", Text), STREAM, ("for", Text),
    ]),
    step("mark", "Name this reading", BY_NAME, &[NAME]),
    step("expect", "Assert on the meters", None, &[
        ("device", Text), ("host", Text), ("used", Text), ("reserved", Text), ("since", Text), ("within", Text),
        ("only", NAMES),
    ]),
    step("fails", "Assert that a step fails", None, &[("step", Step), ("with", Word(ErrorName::VARIANTS))]),
    step("repeat", "Run steps again and again", None, &[("times", Count), ("steps", Steps)]),
    step("threads", "Run steps on each of several threads", None, &[("count", Count), ("steps", Steps)]),
    step("process", "Run steps in a child process", None, &[("steps", Steps), ("end", Word(Ending::VARIANTS))]),
    step("using", "Run steps on another GPU or in another context", None, &[
        ("gpu", Count), ("context", Text), ("steps", Steps),
    ]),
];
