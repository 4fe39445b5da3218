//! Reads YAML into a tree whose nodes know their place. The only user of serde_yaml.
//!
//! serde_yaml reports no places for values, but it lends most strings straight from the input, so
//! their addresses give their offsets. Any other node is the next token after the last one placed.

use super::{MAX_DEPTH, MAX_STEPS};
use crate::model::{Mistake, Parsed, Pos};
use crate::text::quoted;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use std::borrow::Cow;
use std::collections::HashSet;

/// A level of steps is three levels of YAML. serde_yaml's time grows with the square of the depth.
const MAX_NESTING: usize = 3 * MAX_DEPTH + 12;
/// Nearly every item of a list is a step.
const MAX_ITEMS: usize = MAX_STEPS + 1000;
const MAX_NODES: usize = 20 * MAX_STEPS;
const MAX_TEXT: usize = 256 << 20;

pub struct Node<'a> {
    pub at: Pos,
    pub value: Value<'a>,
}

pub enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    List(Vec<Node<'a>>),
    Map(Vec<(Key<'a>, Node<'a>)>),
}

pub struct Key<'a> {
    pub at: Pos,
    /// Trimmed and in lower case.
    pub text: Cow<'a, str>,
}

/// Reads one document, with aliases and merge keys applied.
pub fn read(text: &str) -> Parsed<Node<'_>> {
    scan(text)?;
    if text.contains('&') && text.contains('*') {
        // Aliases can blow a small file up, so count what they come to before building anything.
        Reader::new(text, false).document()?;
    }
    Reader::new(text, true).document()
}

pub fn too_deep(at: Pos) -> Mistake {
    at.mistake(format!("this is nested too deep: the limit is {MAX_DEPTH} levels"))
}

pub fn too_many_steps(at: Pos) -> Mistake {
    at.mistake("the case has too many steps: the limit is 1,000,000, counted after aliases")
        .help("use `repeat` or `count` for steps that recur")
}

/// Refuses what serde_yaml would be slow or unclear about: deep brackets, endless lists, tabs and
/// control characters.
fn scan(text: &str) -> Parsed<()> {
    let (mut open, mut items, mut entries) = (Vec::new(), 0, 0);
    for (index, line) in text.lines().enumerate() {
        let at = |column: usize| Pos { line: index as u32 + 1, column: column as u32 + 1 };
        if let Some(column) = line.chars().position(|c| c.is_control() && !matches!(c, '\t' | '\u{85}')) {
            return Err(at(column).mistake("a control character is not allowed in YAML"));
        }
        let content = line.trim_start_matches([' ', '\t', '-']);
        let indent = &line[..line.len() - content.len()];
        if let Some(column) = indent.find('\t').filter(|_| !content.is_empty() && !content.starts_with('#')) {
            return Err(at(column).mistake("a tab cannot indent YAML").help("indent with spaces"));
        }
        items += indent.matches('-').count().min(1);
        entries += usize::from(!content.is_empty() && !content.starts_with('#'));
        let (mut quote, mut previous, mut last_mark) = (None, ' ', ':');
        for (column, c) in line.chars().enumerate() {
            match (quote, c) {
                (Some(open), _) if c == open && (open == '\'' || previous != '\\') => quote = None,
                (Some(_), _) => {}
                (None, '"' | '\'') if ":[{,-'".contains(last_mark) => quote = Some(c),
                (None, '#') if previous.is_whitespace() => break,
                (None, '[' | '{') if open.len() >= MAX_NESTING => return Err(too_deep(at(column))),
                (None, '[' | '{') => open.push(c),
                (None, ']' | '}') => drop(open.pop()),
                (None, ',') if open.last() == Some(&'[') => items += 1,
                (None, ',') => entries += 1,
                _ => {}
            }
            if items > MAX_ITEMS || entries > MAX_NODES / 2 {
                return Err(too_many_steps(at(column)));
            }
            previous = if previous == '\\' && c == '\\' { ' ' } else { c };
            if !c.is_whitespace() {
                last_mark = c;
            }
        }
    }
    Ok(())
}

struct Reader<'a> {
    text: &'a str,
    /// False while only counting.
    build: bool,
    /// The offset just after the last token that was placed.
    cursor: usize,
    /// The last offset turned into a place, from which the next one is counted.
    last: (usize, Pos),
    line_starts: Vec<usize>,
    depth: usize,
    nodes: usize,
    items: usize,
    bytes: usize,
    mistake: Option<Mistake>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, build: bool) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let last = (0, Pos::START);
        Reader { text, build, cursor: 0, last, line_starts, depth: 0, nodes: 0, items: 0, bytes: 0, mistake: None }
    }

    fn document(mut self) -> Parsed<Node<'a>> {
        let mut root = Node { at: Pos::START, value: Value::Null };
        for document in serde_yaml::Deserializer::from_str(self.text) {
            let node = (&mut self).deserialize(document).map_err(|error| self.explain(&error))?;
            match (&root.value, &node.value) {
                (_, Value::Null) => {}
                (Value::Null, _) => root = node,
                _ => return Err(node.at.mistake("a second YAML document starts here").help("keep one case in a file")),
            }
        }
        Ok(root)
    }

    fn explain(&mut self, error: &serde_yaml::Error) -> Mistake {
        if let Some(mistake) = self.mistake.take() {
            return mistake;
        }
        let message = error.to_string();
        let at = match error.location() {
            Some(place) => Pos { line: place.line() as u32, column: place.column() as u32 },
            None => self.place(self.cursor),
        };
        if message.contains("repetition limit") {
            return at
                .mistake("aliases repeat too much: the limit is 1,000,000 steps, and 100 uses for each node written");
        }
        let reason = message.split(" at line ").next().unwrap_or_default();
        let mistake = at.mistake(format!("this is not valid YAML: {reason}"));
        let line = self.text.lines().nth((at.line as usize).saturating_sub(1)).unwrap_or_default();
        if line.split(':').skip(1).any(|value| value.trim_start().starts_with('>')) {
            mistake.help("YAML gives `>` a meaning: put the value in quotes, or write `at least 64 MiB`")
        } else if self.text.contains('\u{a0}') {
            mistake.help("the file has no-break spaces, as text copied from a web page can: use plain ones")
        } else if self.text.lines().any(|line| line.starts_with("```")) {
            mistake.help("remove the Markdown fences around the case")
        } else if line.contains('\t') {
            mistake.help("this line has a tab: use spaces")
        } else {
            mistake.help("check the indentation, brackets and quotes here and on the line before")
        }
    }

    fn place(&mut self, offset: usize) -> Pos {
        if !self.build {
            return self.last.1;
        }
        let line = self.line_starts.partition_point(|start| *start <= offset);
        let (from, column) = match self.last {
            (from, at) if at.line as usize == line && from <= offset => (from, at.column),
            (from, at) if at.line as usize == line => {
                (offset, at.column - self.text[offset..from].chars().count() as u32)
            }
            _ => (self.line_starts[line - 1], 1),
        };
        self.last =
            (offset, Pos { line: line as u32, column: column + self.text[from..offset].chars().count() as u32 });
        self.last.1
    }

    /// The offset of the next token, past punctuation, comments and anchors.
    fn next_token(&self) -> usize {
        let mut rest = &self.text[self.cursor..];
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || ":,[]{}".contains(c));
            let skip = match rest.as_bytes() {
                [b'#', ..] => rest.find('\n'),
                [b'&' | b'!', ..] | [b'-', b' ' | b'\n' | b'-', ..] => rest.find(char::is_whitespace),
                _ => return self.text.len() - rest.len(),
            };
            rest = &rest[skip.unwrap_or(rest.len())..];
        }
    }

    fn refuse<T, E: de::Error>(&mut self, mistake: Mistake) -> Result<T, E> {
        self.mistake = Some(mistake);
        Err(E::custom("refused"))
    }

    fn count<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        self.nodes += 1;
        self.bytes += bytes;
        if self.depth <= MAX_NESTING && self.nodes <= MAX_NODES && self.items <= MAX_ITEMS && self.bytes <= MAX_TEXT {
            return Ok(());
        }
        self.build = true;
        let at = self.place(self.cursor);
        self.refuse(if self.depth > MAX_NESTING { too_deep(at) } else { too_many_steps(at) })
    }

    /// A scalar that serde_yaml has converted. Its spelling is kept: `580.10` is not `580.1`.
    fn converted<E: de::Error>(&mut self, shown: String) -> Result<Node<'a>, E> {
        self.count(shown.len())?;
        if !self.build {
            return Ok(Node { at: self.last.1, value: Value::Null });
        }
        let start = self.next_token();
        let rest = &self.text[start..];
        let token = &rest[..rest.find(|c: char| c.is_whitespace() || ":,]}".contains(c)).unwrap_or(rest.len())];
        self.cursor = start + token.len();
        let same = matches!((token.parse::<f64>(), shown.parse::<f64>()), (Ok(a), Ok(b)) if a == b);
        let text = if same && !token.contains(['e', 'E']) { Cow::Borrowed(token) } else { Cow::Owned(shown) };
        Ok(Node { at: self.place(start), value: Value::Text(text) })
    }

    fn merged(&mut self, entries: Vec<(Node<'a>, Node<'a>)>) -> Parsed<Vec<(Key<'a>, Node<'a>)>> {
        let (mut own, mut inherited, mut seen) = (Vec::with_capacity(entries.len()), Vec::new(), HashSet::new());
        for (Node { at, value: key }, node) in entries {
            let Value::Text(mut text) = key else { return Err(at.mistake("a key must be a word")) };
            if text.chars().any(|c| c.is_uppercase() || c.is_whitespace()) {
                text = text.trim().to_lowercase().into();
            }
            if text == "<<" {
                let parents = if let Value::List(parents) = node.value { parents } else { vec![node] };
                for parent in parents {
                    let Value::Map(entries) = parent.value else { return Err(at.mistake("`<<` merges only mappings")) };
                    inherited.extend(entries);
                }
            } else if seen.insert(text.clone()) {
                own.push((Key { at, text }, node));
            } else {
                return Err(at.mistake(format!("duplicate key {}", quoted(&text))).help("keep one of the two"));
            }
        }
        own.extend(inherited.into_iter().filter(|(key, _)| seen.insert(key.text.clone())));
        Ok(own)
    }
}

impl<'a> DeserializeSeed<'a> for &mut Reader<'a> {
    type Value = Node<'a>;

    fn deserialize<D: de::Deserializer<'a>>(self, deserializer: D) -> Result<Node<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_converted {
    ($($method:ident $type:ty),+) => {$(
        fn $method<E: de::Error>(self, value: $type) -> Result<Node<'a>, E> {
            self.converted(value.to_string())
        }
    )+};
}

impl<'a> Visitor<'a> for &mut Reader<'a> {
    type Value = Node<'a>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a plain value, without a `!` tag")
    }

    visit_converted!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_i128 i128, visit_u128 u128, visit_f64 f64, visit_str &str);

    fn visit_borrowed_str<E: de::Error>(self, value: &'a str) -> Result<Node<'a>, E> {
        let start = value.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        if start > self.text.len() {
            return self.converted(value.into());
        }
        self.count(value.len())?;
        let in_quotes = usize::from(self.text[..start].ends_with(['"', '\'']));
        self.cursor = (start + value.len() + in_quotes).min(self.text.len());
        while !self.text.is_char_boundary(self.cursor) {
            self.cursor -= 1;
        }
        Ok(Node { at: self.place(start - in_quotes), value: Value::Text(value.into()) })
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node<'a>, E> {
        self.count(0)?;
        Ok(Node { at: self.place(self.cursor), value: Value::Null })
    }

    fn visit_none<E: de::Error>(self) -> Result<Node<'a>, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Node<'a>, A::Error> {
        self.depth += 1;
        self.count(0)?;
        let (opened, mut items) = (self.place(self.cursor), Vec::new());
        while let Some(mut item) = list.next_element_seed(&mut *self)? {
            // An empty item has no token but its dash.
            let rest = &self.text[self.cursor..];
            if self.build
                && matches!(item.value, Value::Null)
                && let Some(dash) = rest[..self.next_token() - self.cursor].find('-')
            {
                item.at = self.place(self.cursor + dash);
                self.cursor += dash + 1;
            }
            self.items += 1;
            if self.build {
                items.push(item);
            }
        }
        self.depth -= 1;
        Ok(Node { at: items.first().map_or(opened, |item| item.at), value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Node<'a>, A::Error> {
        self.depth += 1;
        self.count(0)?;
        let (opened, mut entries) = (self.place(self.cursor), Vec::new());
        while let Some(key) = map.next_key_seed(&mut *self)? {
            let value = map.next_value_seed(&mut *self)?;
            if self.build {
                entries.push((key, value));
            }
        }
        self.depth -= 1;
        let at = entries.first().map_or(opened, |(key, _)| key.at);
        match self.merged(entries) {
            Ok(entries) => Ok(Node { at, value: Value::Map(entries) }),
            Err(mistake) => self.refuse(mistake),
        }
    }
}
