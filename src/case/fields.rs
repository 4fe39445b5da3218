//! Typed access to YAML nodes, with errors at the right place.

use super::grammar::Keys;
use super::mistakes::Mistakes;
use super::yaml::{Key, Node, Value};
use super::{Name, hints};
use crate::model::{Mistake, Parsed, Pos};
use crate::text::{is_active, quoted, suggest};
use crate::units::{Size, parse_duration, refuse_commas};
use std::cell::Cell;
use std::str::FromStr;
use std::time::Duration;
use strum::VariantNames;

impl<'a> Node<'a> {
    pub fn unexpected(&self, wanted: &str) -> Mistake {
        let found = match &self.value {
            Value::Null => "nothing".into(),
            Value::Text(text) => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a mapping".into(),
        };
        self.at.mistake(format!("expected {wanted}, found {found}"))
    }

    pub fn text(&self) -> Parsed<&str> {
        match &self.value {
            Value::Text(text) => Ok(text.trim()),
            _ => Err(self.unexpected("a single value")),
        }
    }

    pub fn string(&self) -> Parsed<String> {
        self.text().map(Into::into)
    }

    pub fn name(&self) -> Parsed<Name> {
        match self.text() {
            Ok(text) if text.chars().count() > 200 => Err(self.at.mistake("a name has at most 200 characters")),
            Ok(text) if text.chars().any(is_active) => Err(self.at.mistake("a name cannot have control characters")),
            Ok(text) if !text.is_empty() => Ok(Name { text: text.into(), at: self.at }),
            _ => Err(self.unexpected("a name")),
        }
    }

    /// A name in which letter case means nothing: a tag or an allocator.
    pub fn label(&self) -> Parsed<Name> {
        self.name().map(|name| Name { text: name.text.to_lowercase(), ..name })
    }

    pub fn parsed<T: FromStr<Err = String>>(&self) -> Parsed<T> {
        self.text()?.parse().map_err(|message| self.at.mistake(message))
    }

    pub fn size(&self) -> Parsed<Size> {
        let size: Size = self.parsed()?;
        if size.is_negative() { Err(self.at.mistake("a size cannot be negative")) } else { Ok(size) }
    }

    pub fn duration(&self) -> Parsed<Duration> {
        parse_duration(self.text()?).map_err(|message| self.at.mistake(message))
    }

    pub fn index(&self) -> Parsed<u64> {
        let text = self.text().unwrap_or_default();
        refuse_commas(text).map_err(|message| self.at.mistake(message))?;
        let digits = text.replace('_', "");
        if digits.is_empty() || !digits.bytes().all(|b| b.is_ascii_digit()) {
            return Err(self.unexpected("a whole number"));
        }
        // Too many digits is beyond every limit, and each limit has its own message.
        Ok(digits.parse().unwrap_or(u64::MAX))
    }

    pub fn count(&self) -> Parsed<u64> {
        self.index().and_then(|count| if count == 0 { Err(self.unexpected("1 or more")) } else { Ok(count) })
    }

    pub fn switch(&self) -> Parsed<bool> {
        self.one_of(&["true", "false", "yes", "no"]).map(|word| word == "true" || word == "yes")
    }

    pub fn one_of(&self, words: &[&'static str]) -> Parsed<&'static str> {
        let text = self.text()?;
        let plain = |word: &str| word.to_lowercase().replace(['_', ' '], "-");
        let found = words.iter().find(|word| **word == text).or_else(|| words.iter().find(|w| plain(w) == plain(text)));
        found
            .copied()
            .ok_or_else(|| self.at.mistake(format!("unknown word {}", quoted(text))).help(suggest(text, words)))
    }

    pub fn word<T: FromStr + VariantNames>(&self) -> Parsed<T> {
        self.one_of(T::VARIANTS)?.parse().map_err(|_| self.unexpected("a keyword"))
    }

    /// The items of a list, or the node alone.
    pub fn items(&self) -> &[Node<'a>] {
        match &self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }
}

/// The entries of a mapping. What is wrong with one goes to the file's mistakes, and the others are still read.
pub struct Fields<'n, 'a> {
    at: Pos,
    owner: &'static str,
    pub entries: Vec<(&'n str, &'n Node<'a>)>,
    pub mistakes: &'n Mistakes,
    /// A key that seems to be missing may be this one, misspelt.
    has_unknown_key: bool,
    has_mistake: Cell<bool>,
}

impl<'n, 'a> Fields<'n, 'a> {
    /// Reads a mapping, or a lone value as that of the key `short`.
    pub fn new(
        node: &'n Node<'a>,
        owner: &'static str,
        keys: Keys,
        short: Option<&'static str>,
        mistakes: &'n Mistakes,
    ) -> Option<Self> {
        let names = || keys.iter().map(|(name, _)| *name);
        let (mut entries, mut has_unknown_key) = (Vec::new(), false);
        match (&node.value, short) {
            (Value::Null, _) => {}
            (Value::Text(_), Some(short)) => entries.push((short, node)),
            (Value::Map(map), _) => {
                for (key, value) in map.iter() {
                    if names().any(|name| name == key.text) {
                        entries.push((&*key.text, value));
                    } else {
                        mistakes.add(unknown_key(key, owner, names()));
                        has_unknown_key = true;
                    }
                }
            }
            _ if keys.is_empty() => return mistakes.keep(Err(node.unexpected(&format!("nothing after `{owner}`")))),
            _ => {
                let keys = names().collect::<Vec<_>>().join(", ");
                return mistakes.keep(Err(node.unexpected("a mapping").help(format!("`{owner}` takes {{{keys}}}"))));
            }
        }
        Some(Fields { at: node.at, owner, entries, mistakes, has_unknown_key, has_mistake: has_unknown_key.into() })
    }

    pub fn has_mistake(&self) -> bool {
        self.has_mistake.get()
    }

    pub fn refuse(&self, mistake: Mistake) {
        self.has_mistake.set(true);
        self.mistakes.add(mistake);
    }

    /// Refuses the mapping for lacking something, unless an unknown key may have been meant for that.
    pub fn lacks(&self, mistake: Mistake) {
        if !self.has_unknown_key {
            self.refuse(mistake);
        }
    }

    pub fn keep<T>(&self, parsed: Parsed<T>) -> Option<T> {
        parsed.map_err(|mistake| self.refuse(mistake)).ok()
    }

    pub fn get(&self, key: &str) -> Option<&'n Node<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, node)| *node)
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(&'n Node<'a>) -> Parsed<T>) -> Option<T> {
        self.keep(read(self.get(key)?))
    }

    pub fn required<T>(&self, key: &str, read: impl FnOnce(&'n Node<'a>) -> Parsed<T>) -> Option<T> {
        if self.get(key).is_none() {
            self.lacks(self.at.mistake(format!("`{}` needs `{key}`", self.owner)));
        }
        self.optional(key, read)
    }

    pub fn items(&self, key: &str) -> &'n [Node<'a>] {
        self.get(key).map_or(&[][..], Node::items)
    }

    pub fn many<T>(&self, key: &str, mut read: impl FnMut(&'n Node<'a>) -> Parsed<T>) -> Vec<T> {
        self.items(key).iter().filter_map(|node| self.keep(read(node))).collect()
    }

    /// Refuses `key` unless it is `allowed`; `when` says where it belongs. After a mistake, that cannot be told.
    pub fn only_if(&self, key: &str, allowed: bool, when: &str) {
        if let Some(node) = self.get(key)
            && !allowed
            && !self.has_mistake()
        {
            self.refuse(node.at.mistake(format!("`{key}` goes only with {when}")));
        }
    }

    /// The one key of `keys` that is there.
    pub fn exactly_one(&self, keys: &[&'static str]) -> Option<(&'static str, &'n Node<'a>)> {
        let mut present = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        if let (Some(only), None) = (present.next(), present.next()) {
            return Some(only);
        }
        self.lacks(self.at.mistake(format!("`{}` needs exactly one of `{}`", self.owner, keys.join("`, `"))));
        None
    }
}

fn unknown_key<'k>(key: &Key, owner: &str, names: impl Iterator<Item = &'k str>) -> Mistake {
    let help = match hints::for_key(&key.text, owner) {
        Some(hint) => hint.into(),
        None if key.text.contains(':') => "put a space after the colon".into(),
        None => suggest(&key.text, names),
    };
    key.at.mistake(format!("unknown key {} in `{owner}`", quoted(&key.text))).help(help)
}
