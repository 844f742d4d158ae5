//! The schema of a `template.yml`.

use serde_json::{Value, json};

use super::{closed, described};
use crate::playbook::template::{KEYWORDS, PARAMETER_KEYWORDS};
use crate::settings::Setting;
use crate::types::Type;

pub fn schema() -> Value {
    closed(KEYWORDS.iter().map(|key| (*key, keyword(key))))
}

fn keyword(key: &str) -> Value {
    let of_playbook = |name| json!({ "$ref": format!("playbook.schema.json#/definitions/{name}") });
    let (schema, about) = match key {
        "description" => (of_playbook("text"), "The text that `enlist templates show` prints."),
        "params" => {
            let parameter = closed(PARAMETER_KEYWORDS.iter().map(|key| (*key, keyword(key))));
            let parameter = json!({ "anyOf": [parameter, { "type": "null" }] });
            let all = json!({ "type": ["object", "null"], "additionalProperties": parameter });
            (all, "What a caller may give under `with`.")
        }
        "exports" => (of_playbook("list"), "The names that its tasks set and its caller may read."),
        "vars" => (of_playbook("map"), "Variables that only this template sees."),
        "tasks" | "handlers" => (of_playbook("tasks"), ""),
        "type" => (json!({ "enum": Type::NAMED.map(|(name, _)| name) }), ""),
        "default" => {
            (json!({}), "It may read variables, and so let an inventory set the parameter.")
        }
        "required" => {
            (of_playbook("bool"), "`false` lets a parameter with no default be left out.")
        }
        "choices" => (json!({ "type": "array", "minItems": 1 }), "The allowed values, or items."),
        "pattern" => {
            (json!({ "type": "string" }), "A regular expression that the value must match.")
        }
        "setting" => (
            json!({ "enum": Setting::for_templates().map(|it| it.name).collect::<Value>() }),
            "The inventory variable that gives the parameter its default, type and description.",
        ),
        _ => (json!({}), ""),
    };
    described(schema, about)
}
