//! JSON Schemas of the input files, and the reference page of the settings. All are generated from
//! the declarations that the loaders read.
//!
//! A schema must accept everything that enlist accepts. It need not reject everything that enlist does.

mod inventory;
mod playbook;
mod template;
mod value;
mod variables;

use serde_json::{Map, Value, json};

pub use variables::variables_page;

use crate::project::{File, Manifest, SOURCE_KEYS, Tree};
use crate::source::InputError;

/// The files of `schemas/`.
pub fn files() -> Result<Tree, InputError> {
    let shipped = crate::playbook::template::shipped()?;
    let all = [
        ("enlist", "enlist.toml", manifest()),
        ("inventory", "An inventory for enlist, in TOML or YAML", inventory::schema()),
        ("playbook", "A playbook for enlist", playbook::schema(&shipped)),
        ("template", "A task template for enlist", template::schema()),
    ];
    let file = |(name, title, schema)| {
        let head = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": title });
        (format!("{name}.schema.json"), File::plain(format!("{:#}\n", merged(head, schema))))
    };
    Ok(Tree(all.map(file).into()))
}

fn manifest() -> Value {
    let keys = SOURCE_KEYS.map(|(key, about)| (key, described(json!({ "type": "string" }), about)));
    let rules = json!({
        "dependencies": { "git": ["rev"], "rev": ["git"] },
        "minProperties": 1,
    });
    let sources = json!({
        "description": "Template sources by name. The first that has a template wins.",
        "type": "object",
        "propertyNames": { "not": { "enum": [Manifest::OWN, Manifest::SHIPPED] } },
        "additionalProperties": merged(closed(keys), rules),
    });
    closed([("templates", sources)])
}

/// A map with these keys and no other.
fn closed<K: Into<String>>(properties: impl IntoIterator<Item = (K, Value)>) -> Value {
    let properties: Map<_, _> = properties.into_iter().map(|(key, it)| (key.into(), it)).collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn merged(mut schema: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (schema.as_object_mut(), more) {
        fields.extend(more);
    }
    schema
}

fn described(schema: Value, about: &str) -> Value {
    match (about, schema.get("$ref")) {
        ("", _) => schema,
        // In this draft, any keyword beside a `$ref` is ignored.
        (_, Some(_)) => json!({ "description": about, "allOf": [schema] }),
        (_, None) => merged(json!({ "description": about }), schema),
    }
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/definitions/{name}") })
}
