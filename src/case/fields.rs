//! Typed access to YAML nodes, with errors at the right place.

use super::Name;
use super::grammar::Keys;
use super::yaml::{Key, Node, Value};
use crate::model::{Mistake, Parsed, Pos};
use crate::text::{is_active, quoted, suggest};
use crate::units::{Size, parse_duration, refuse_commas};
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

/// The entries of a mapping whose keys are all known.
pub struct Fields<'n, 'a> {
    at: Pos,
    owner: &'static str,
    entries: Vec<(&'n str, &'n Node<'a>)>,
}

impl<'n, 'a> Fields<'n, 'a> {
    /// Reads a mapping, or a lone value as that of the key `short`.
    pub fn new(node: &'n Node<'a>, owner: &'static str, keys: Keys, short: Option<&'static str>) -> Parsed<Self> {
        let names = || keys.iter().map(|(name, _)| *name);
        let mut entries = Vec::new();
        match (&node.value, short) {
            (Value::Null, _) => {}
            (Value::Text(_), Some(short)) => entries.push((short, node)),
            (Value::Map(map), _) => {
                for (key, value) in map.iter() {
                    if !names().any(|name| name == key.text) {
                        return Err(unknown_key(key, owner, names()));
                    }
                    entries.push((&*key.text, value));
                }
            }
            _ if keys.is_empty() => return Err(node.unexpected(&format!("nothing after `{owner}`"))),
            _ => {
                let keys = names().collect::<Vec<_>>().join(", ");
                return Err(node.unexpected("a mapping").help(format!("`{owner}` takes {{{keys}}}")));
            }
        }
        Ok(Fields { at: node.at, owner, entries })
    }

    pub fn get(&self, key: &str) -> Option<&'n Node<'a>> {
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, node)| *node)
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(&'n Node<'a>) -> Parsed<T>) -> Parsed<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn required<T>(&self, key: &str, read: impl FnOnce(&'n Node<'a>) -> Parsed<T>) -> Parsed<T> {
        read(self.get(key).ok_or_else(|| self.at.mistake(format!("`{}` needs `{key}`", self.owner)))?)
    }

    pub fn many<T>(&self, key: &str, read: impl FnMut(&'n Node<'a>) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.get(key).map_or(&[][..], Node::items).iter().map(read).collect()
    }

    /// Refuses `key` unless it is `allowed`; `when` says where it belongs.
    pub fn only_if(&self, key: &str, allowed: bool, when: &str) -> Parsed<()> {
        match self.get(key) {
            Some(node) if !allowed => Err(node.at.mistake(format!("`{key}` goes only with {when}"))),
            _ => Ok(()),
        }
    }

    /// The one key of `keys` that is there.
    pub fn exactly_one(&self, keys: &[&'static str]) -> Parsed<(&'static str, &'n Node<'a>)> {
        let mut present = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        match (present.next(), present.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(self.at.mistake(format!("`{}` needs exactly one of `{}`", self.owner, keys.join("`, `")))),
        }
    }
}

fn unknown_key<'k>(key: &Key, owner: &str, names: impl Iterator<Item = &'k str>) -> Mistake {
    let help = if key.text.contains(':') { "put a space after the colon".into() } else { suggest(&key.text, names) };
    key.at.mistake(format!("unknown key {} in `{owner}`", quoted(&key.text))).help(help)
}
