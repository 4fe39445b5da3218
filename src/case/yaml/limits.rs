//! How large a document may be. An alias counts as all that it stands for, so a small file cannot blow up.

use crate::case::{MAX_DEPTH, MAX_STEPS};
use crate::model::{Mistake, Parsed, Pos};

/// A level of steps is three levels of YAML. The parser's time grows with the square of the depth.
pub const MAX_NESTING: usize = 3 * MAX_DEPTH + 12;
/// Nearly every item of a list is a step.
const MAX_ITEMS: usize = MAX_STEPS + 1000;
const MAX_NODES: usize = 20 * MAX_STEPS;
const MAX_TEXT: usize = 256 << 20;
const MAX_ALIASES_FOR_EACH_EVENT: usize = 100;

/// How much YAML there is, with aliases expanded.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub nodes: usize,
    pub items: usize,
    pub bytes: usize,
    pub aliases: usize,
}

impl Extent {
    /// Adds what was found at `at`, unless that is too much.
    pub fn add(&mut self, more: Extent, at: Pos) -> Parsed<()> {
        self.nodes += more.nodes;
        self.items += more.items;
        self.bytes += more.bytes;
        self.aliases += more.aliases;
        if self.nodes > MAX_NODES || self.items > MAX_ITEMS || self.bytes > MAX_TEXT {
            return Err(too_many_steps(at));
        }
        Ok(())
    }

    pub fn since(self, earlier: Extent) -> Extent {
        Extent {
            nodes: self.nodes - earlier.nodes,
            items: self.items - earlier.items,
            bytes: self.bytes - earlier.bytes,
            aliases: self.aliases - earlier.aliases,
        }
    }

    /// Refuses a file of `events` events that is little but aliases of aliases.
    pub fn check_aliases(self, events: usize, at: Pos) -> Parsed<()> {
        if self.aliases > MAX_ALIASES_FOR_EACH_EVENT * events {
            return Err(
                at.mistake("aliases repeat too much: the limit is 1,000,000 steps, and 100 uses for each node written")
            );
        }
        Ok(())
    }
}

pub fn too_deep(at: Pos) -> Mistake {
    at.mistake(format!("this is nested too deep: the limit is {MAX_DEPTH} levels"))
}

pub fn too_many_steps(at: Pos) -> Mistake {
    at.mistake("the case has too many steps: the limit is 1,000,000, counted after aliases, `for` and `matrix`")
        .help("use `repeat` or `count` for steps that recur")
}
