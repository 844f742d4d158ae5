//! What may be written for a value of each type: the type's own forms, Jinja, or nothing.

use serde_json::{Value, json};

use super::reference;
use crate::modules::Type;

/// The definitions that [`of`] refers to.
pub fn definitions() -> Value {
    let or_later = |forms: Value| json!({ "anyOf": [forms, reference("later")] });
    let flag = "^([Yy](es|ES)?|[Nn][Oo]?|[Oo]([Nn]|ff|FF)|[Tt](rue|RUE)?|[Ff](alse|ALSE)?|[01])$";
    json!({
        "later": { "type": ["string", "null"], "pattern": "\\{[{%]" },
        "text": { "type": ["string", "number", "boolean", "null"] },
        "bool": or_later(json!({ "type": ["boolean", "integer", "string"], "minimum": 0, "maximum": 1, "pattern": flag })),
        "int": or_later(json!({ "type": ["integer", "string"], "pattern": "^\\s*[-+]?[0-9]+\\s*$" })),
        "list": { "not": { "type": "object" } },
        "map": or_later(json!({ "type": "object" })),
    })
}

pub fn of(kind: Type) -> Value {
    match kind {
        Type::Text | Type::Line | Type::Path | Type::Mode => reference("text"),
        Type::Bool => reference("bool"),
        Type::Int => reference("int"),
        Type::List | Type::Items => reference("list"),
        Type::Map => reference("map"),
        Type::Choice(["yes" | "no"]) => reference("bool"),
        Type::Choice(choices) => one_of(json!(choices)),
        Type::Any | Type::Expressions => json!({}),
    }
}

fn one_of(choices: Value) -> Value {
    json!({ "anyOf": [{ "enum": choices }, reference("later")] })
}
