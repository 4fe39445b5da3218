//! The JSON Schema of a case, for editors.

use super::ENV_NAMES;
use super::grammar::{CASE, Keys, Type, Verb};
use serde_json::{Map, Value, json};
use strum::VariantArray;

/// The schema as text. It describes the spelling that memback writes; the parser takes more.
pub fn schema() -> String {
    let bare: Vec<&str> = ["sync", "trim", "reset"].into();
    let steps: Map<String, Value> = Verb::VARIANTS.iter().map(|verb| (verb.to_string(), step(*verb, &bare))).collect();
    let mut schema = object(CASE);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("memback case");
    schema["required"] = json!(["steps"]);
    schema["definitions"] = json!({"step": {"anyOf": [
        {"enum": bare},
        {"type": "object", "properties": steps, "additionalProperties": false, "minProperties": 1, "maxProperties": 1},
    ]}});
    format!("{schema:#}\n")
}

fn step(verb: Verb, bare: &[&str]) -> Value {
    let spec = verb.spec();
    let mut forms = vec![object(spec.keys)];
    forms.extend(spec.keys.iter().filter(|(key, _)| Some(*key) == spec.short).map(|(_, short)| of(Type::Many(short))));
    if bare.contains(&verb.word()) {
        forms.push(json!({"type": "null"}));
    }
    json!({"description": spec.about, "anyOf": forms})
}

fn object(keys: Keys) -> Value {
    let properties: Map<String, Value> = keys.iter().map(|(key, kind)| ((*key).into(), of(*kind))).collect();
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn of(kind: Type) -> Value {
    match kind {
        Type::Text => json!({"type": ["string", "number"]}),
        Type::Count => json!({"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9_]+$"}),
        Type::Switch => json!({"type": "boolean"}),
        Type::Word(words) => json!({"enum": words}),
        Type::Many(item) => json!({"anyOf": [of(*item), {"type": "array", "items": of(*item)}]}),
        Type::Map(keys) => object(keys),
        Type::Either(first, second) => json!({"anyOf": [of(*first), of(*second)]}),
        Type::Step => json!({"$ref": "#/definitions/step"}),
        Type::Steps => json!({"type": "array", "items": of(Type::Step), "minItems": 1}),
        Type::Anything => json!({}),
        Type::Env => json!({"type": "object", "propertyNames": {"enum": ENV_NAMES}}),
    }
}
