//! The schema of a playbook: its keywords, and each module's parameters.

use serde_json::{Map, Value, json};

use super::{closed, described, merged, reference, value};
use crate::modules::{Module, Param, Type};
use crate::playbook::keywords;
use crate::playbook::template::Signature;
use crate::render::lookup::Lookup;

pub fn schema(shipped: &[(String, Signature)]) -> Value {
    let kinds = [
        (&["use"][..], "call"),
        (&["block"], "block"),
        (keywords::IMPORTS, "import"),
        (keywords::INCLUDES, "include"),
    ];
    let task = kinds.into_iter().rfold(reference("module_task"), |otherwise, (keys, kind)| {
        json!({ "if": has_any(keys), "then": reference(kind), "else": otherwise })
    });
    let own = json!({
        "play": merged(with_keywords(keywords::PLAY), json!({ "required": ["hosts"] })),
        "tasks": { "type": ["array", "null"], "items": task },
        "block": with_keywords(keywords::BLOCK),
        "call": call(shipped),
        "import": with_action(keywords::IMPORT, keywords::IMPORTS),
        "include": with_action(keywords::INCLUDE, keywords::INCLUDES),
        "module_task": module_task(),
    });
    let modules =
        Module::all().map(|it| (format!("module_{}", it.name()), arguments(it))).collect();
    json!({
        "type": "array",
        "minItems": 1,
        "items": {
            "if": has_any(&["import_playbook"]),
            "then": with_action(&[keywords::IMPORT_PLAYBOOK], &["import_playbook"]),
            "else": reference("play"),
        },
        "definitions": merged(merged(own, value::definitions()), modules),
    })
}

fn with_keywords(table: &[&[&str]]) -> Value {
    closed(table.concat().into_iter().map(|key| (key, keyword(key))))
}

fn spellings(names: &[&str]) -> impl Iterator<Item = String> {
    names.iter().flat_map(|name| [(*name).to_owned(), format!("ansible.builtin.{name}")])
}

fn has_any(names: &[&str]) -> Value {
    json!({ "anyOf": spellings(names).map(|name| json!({ "required": [name] })).collect::<Value>() })
}

/// Keywords around an import or an include.
fn with_action(table: &[&[&str]], actions: &[&str]) -> Value {
    let mut schema = with_keywords(table);
    for name in spellings(actions) {
        schema["properties"][name] = json!({ "type": ["object", "string"] });
    }
    schema
}

/// A keyword that is not named here takes any value.
fn keyword(key: &str) -> Value {
    let (schema, about) = match key {
        "id" => (value::of(Type::Line), "A name by which `needs` can refer to this."),
        "needs" => (value::of(Type::List), "The ids to wait for, instead of the step above."),
        "use" => (json!({ "type": "string" }), "The task template to call: NAME or SOURCE/NAME."),
        "with" => (value::of(Type::Map), "The task template's parameters."),
        "tasks" | "pre_tasks" | "post_tasks" | "handlers" | "block" | "rescue" | "always" => {
            (reference("tasks"), "")
        }
        "name" | "register" | "become_user" | "delegate_to" => (value::of(Type::Line), ""),
        "become" | "no_log" | "ignore_errors" | "run_once" | "any_errors_fatal"
        | "gather_facts" => (value::of(Type::Bool), ""),
        "timeout" | "throttle" | "retries" | "delay" | "gather_timeout" => {
            (value::of(Type::Int), "")
        }
        "hosts" | "tags" | "notify" | "listen" | "gather_subset" => (value::of(Type::List), ""),
        "vars" | "args" | "loop_control" => (value::of(Type::Map), ""),
        _ => (json!({}), ""),
    };
    described(schema, about)
}

/// A project may replace a shipped template, so its parameters are offered and not enforced.
fn call(shipped: &[(String, Signature)]) -> Value {
    let offers = shipped.iter().filter(|(_, it)| !it.parameters.is_empty()).map(|(name, it)| {
        let offered =
            it.parameters.iter().map(|it| (it.name.clone(), described(json!({}), &it.description)));
        json!({
            "if": { "properties": { "use": { "const": name } } },
            "then": { "properties": { "with": { "properties": offered.collect::<Value>() } } },
        })
    });
    let mut call =
        merged(with_keywords(keywords::CALL), json!({ "allOf": offers.collect::<Value>() }));
    call["properties"]["use"]["examples"] = shipped.iter().map(|(name, _)| name.as_str()).collect();
    call
}

fn module_task() -> Value {
    let collections = Module::COLLECTIONS.map(|prefix| prefix.replace('.', "\\.")).join("|");
    let modules = Module::all().map(|it| (it.names, reference(&format!("module_{}", it.name()))));
    let (mut task, mut prefixed) = (with_keywords(keywords::TASK), Map::new());
    for (names, schema) in modules {
        for name in names {
            task["properties"][name] = schema.clone();
        }
        prefixed.insert(format!("^({collections})({})$", names.join("|")), schema);
    }
    let lookups = Lookup::names().collect::<Vec<_>>().join("|");
    prefixed.insert(format!("^with_({collections})?({lookups})$"), json!({}));
    merged(task, json!({ "patternProperties": prefixed }))
}

/// A map, or one line of `name=value`.
fn arguments(module: &Module) -> Value {
    let named = module.params.iter().filter(|param| param.name() != Param::ANY_NAME);
    let properties = named.flat_map(|param| {
        let about = match param.default {
            "" => param.about.to_owned(),
            default => format!("{} Default: {default}.", param.about),
        };
        let main = (param.name(), described(value::of(param.kind), about.trim()));
        let aliases = param.names.iter().skip(1).map(|alias| (*alias, value::of(param.kind)));
        std::iter::once(main).chain(aliases)
    });
    let mut schema = described(closed(properties), module.about);
    schema["type"] = json!(["object", "string", "null"]);
    schema["additionalProperties"] = module.param(Param::ANY_NAME).is_some().into();
    let required: Vec<_> = (module.params.iter().filter(|param| param.required))
        .map(|param| json!({ "anyOf": param.names.iter().map(|name| json!({ "required": [name] })).collect::<Value>() }))
        .collect();
    if !required.is_empty() {
        schema["allOf"] = required.into();
    }
    schema
}
