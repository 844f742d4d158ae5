//! The schema of an inventory, with the declared settings.

use serde_json::{Map, Value, json};

use super::variables::meaning;
use super::{closed, described, merged, reference, value};
use crate::inventory::synonyms;
use crate::settings::Setting;
use crate::types::Type;

const GROUPS: [(&str, &str); 6] = [
    ("all", "Every host."),
    ("new_nodes", "The machines to add."),
    ("new_control_plane", "The machines to add to the control plane."),
    ("control_plane", "The cluster's control-plane hosts."),
    ("nodes", "The cluster's present nodes."),
    ("dns", "The host that resolves outside names."),
];

pub fn schema() -> Value {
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
        "variables": { "type": ["object", "null"], "properties": variables() },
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

fn variables() -> Map<String, Value> {
    let mut all = Map::new();
    for setting in Setting::all() {
        let schema = value::of(if setting.or_list { Type::Items } else { setting.kind });
        let about = format!("{} Default: {}.", meaning(setting), setting.default_text());
        for name in [setting.name].iter().chain(setting.spellings) {
            all.insert((*name).into(), described(schema.clone(), &about));
        }
    }
    // Another tool's variable may have another form than ours, so it has no type here.
    for synonym in synonyms() {
        let about = format!("In an inventory of {}, this sets `{}`.", synonym.tool, synonym.ours);
        for name in synonym.theirs {
            all.insert((*name).into(), described(json!({}), &about));
        }
    }
    all
}
