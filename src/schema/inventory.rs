//! The schema of an inventory, with the variables that the shipped templates read.

use serde_json::{Map, Value, json};

use super::{closed, described, merged, reference, value};
use crate::inventory::Vocabulary;
use crate::modules::Type;
use crate::playbook::Library;
use crate::playbook::template::Signature;

const CONNECTION: [(&str, Type, &str); 7] = [
    ("ansible_host", Type::Line, "The address to connect to, if not the host's name."),
    ("ansible_port", Type::Int, "The SSH port."),
    ("ansible_user", Type::Line, "The user to log in as."),
    ("ansible_ssh_private_key_file", Type::Line, "The private key."),
    ("ansible_become", Type::Bool, "Whether tasks run through sudo."),
    ("ansible_become_user", Type::Line, "The user to become, if not root."),
    ("ansible_become_password", Type::Line, "The password for sudo."),
];
const GROUPS: [(&str, &str); 5] = [
    ("all", "Every host."),
    ("new_nodes", "The machines to add."),
    ("control_plane", "The cluster's control-plane hosts."),
    ("nodes", "The cluster's present nodes."),
    ("dns", "The host that resolves outside names."),
];

pub fn schema(shipped: &[(String, Signature)]) -> Value {
    let names_or = |each: Value| {
        json!({
            "type": ["object", "array", "string", "null"],
            "items": { "type": "string" },
            "additionalProperties": each,
        })
    };
    let group = closed([
        ("hosts", names_or(reference("variables"))),
        ("vars", reference("variables")),
        ("children", names_or(reference("group"))),
    ]);
    let own = json!({
        "group": merged(group, json!({ "type": ["object", "null"] })),
        "variables": { "type": ["object", "null"], "properties": variables(shipped) },
    });
    let groups =
        GROUPS.map(|(name, about)| (name.to_owned(), described(reference("group"), about)));
    json!({
        "type": "object",
        "properties": Map::from_iter(groups),
        "additionalProperties": reference("group"),
        "definitions": merged(own, value::definitions()),
    })
}

fn variables(shipped: &[(String, Signature)]) -> Map<String, Value> {
    let mut all = Map::new();
    for (name, kind, about) in CONNECTION {
        all.insert(name.into(), described(value::of(kind), about));
    }
    for (template, signature) in shipped {
        for parameter in &signature.parameters {
            let Some(variable) = parameter.variable() else { continue };
            let schema = match (&parameter.choices[..], parameter.kind) {
                ([_, ..], Type::Text) => value::one_of(json!(parameter.choices)),
                (_, kind) => value::of(kind),
            };
            let about = format!("{} (For the template {template}.)", parameter.description);
            all.entry(variable.name).or_insert_with(|| described(schema, &about));
        }
    }
    // The rest have no declared type, and are only offered.
    for name in Vocabulary::of(&Library::shipped_texts()).names() {
        all.entry(name).or_insert_with(|| json!({}));
    }
    all
}
