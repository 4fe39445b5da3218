//! What a single value stands for.

use super::Value;
use libyaml_safer::{BOOL_TAG, FLOAT_TAG, INT_TAG, NULL_TAG, ScalarStyle};
use serde_yaml::Number;
use std::borrow::Cow;

/// The value of a scalar whose content is `text`, and which the file has as `written`.
pub fn value<'a>(text: String, written: &'a str, style: ScalarStyle, tag: Option<&str>) -> Value<'a> {
    let may_be_typed = match tag {
        Some(tag) => [NULL_TAG, BOOL_TAG, INT_TAG, FLOAT_TAG].contains(&tag),
        None => style == ScalarStyle::Plain,
    };
    if may_be_typed && let Some(value) = typed(&text) {
        return value;
    }
    let unquoted = written.trim_matches(['"', '\'']);
    Value::Text(if unquoted == text { Cow::Borrowed(unquoted) } else { Cow::Owned(text) })
}

/// The value, if it is something other than its spelling.
fn typed(text: &str) -> Option<Value<'static>> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "True" | "TRUE" => Some(Value::Text("true".into())),
        "False" | "FALSE" => Some(Value::Text("false".into())),
        _ => in_decimal(text).map(|number| Value::Text(number.into())),
    }
}

/// Writes out a number such as `0x1000` or `1e9`. A decimal one keeps its spelling: `580.10` is not `580.1`.
fn in_decimal(text: &str) -> Option<String> {
    if text.starts_with(char::is_alphabetic) || !text.contains(char::is_alphabetic) {
        return None;
    }
    let number: Number = text.parse().ok()?;
    if number.is_f64() { number.as_f64().map(|float| float.to_string()) } else { Some(number.to_string()) }
}
