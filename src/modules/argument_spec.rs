//! `validate_argument_spec` checks variables against a role's `meta/argument_specs.yml`.
//!
//! No finding quotes a value, so the task need not be hidden when one is secret.

use serde_json::{Map, Value};

use super::{Args, Built, Decision, Module, ModuleKind, Param, Shown, Type, Work};
use crate::render::jinja::to_text;
use crate::render::{RenderError, texts_in};
use crate::source::{Node, as_bool};

type Values = Map<String, Value>;

pub const VALIDATE_ARGUMENT_SPEC: Module = Module {
    names: &["validate_argument_spec"],
    about: "Check variables against a specification",
    params: &[
        Param::required(&["argument_spec"], Type::Map).about("Each variable's `type`, `required`, `choices`, `elements`, `aliases` and `options`, with rules such as `mutually_exclusive` for those."),
        Param::optional(&["provided_arguments"], Type::Map).about("Values to check in place of the variables of the same names."),
    ],
    kind: ModuleKind::Local,
    shown: Shown::NOTHING,
    build,
};

fn build(args: &Args<'_>) -> Built {
    let (spec, renderer) = (args.need("argument_spec", Args::map)?, args.renderer);
    let was_secret = renderer.reads().secret;
    let (mut values, mut unknown) =
        (args.map("provided_arguments").cloned().unwrap_or_default(), None);
    let mut known = spec.clone();
    for name in spec.keys() {
        let variable =
            Node::from_text(&format!("vars[{}]", Value::from(name.as_str())), args.span().clone());
        if values.contains_key(name) || !renderer.defines(name) {
            continue;
        }
        match renderer.expression(&variable) {
            Ok(value) => _ = values.insert(name.clone(), value),
            // The other variables can be checked without this one.
            Err(error @ (RenderError::Unknown(_) | RenderError::Undefined(_))) => {
                known.shift_remove(name);
                unknown =
                    unknown.or(Some(error).filter(|it| matches!(it, RenderError::Unknown(_))));
            }
            Err(error) => return Err(error),
        }
    }
    renderer.reads().secret = was_secret;
    let mut findings = Vec::new();
    check_options("", &known, &values, &mut findings);
    if !findings.is_empty() {
        return Ok(Work::Local(Err(format!(
            "the arguments are not valid:\n{}",
            findings.join("\n")
        ))));
    }
    let decision = Decision::unchanged("the arguments are valid")
        .result("msg", "The arg spec validation passed");
    unknown.map_or(Ok(Work::Local(Ok(decision.into()))), Err)
}

/// `path` names the map that holds these values, and ends in a dot unless it is empty.
fn check_options(path: &str, spec: &Values, values: &Values, findings: &mut Vec<String>) {
    let names =
        |(name, rule): (&String, &Value)| [vec![name.clone()], texts_in(&rule["aliases"])].concat();
    let allowed: Vec<String> = spec.iter().flat_map(names).collect();
    for name in values.keys().filter(|name| !allowed.contains(name)) {
        findings.push(format!("`{path}{name}` is not one of the options"));
    }
    for (name, rule) in spec {
        let (is_required, path) =
            (as_bool(&rule["required"]) == Some(true), format!("{path}{name}"));
        match names((name, rule)).iter().find_map(|name| values.get(name)) {
            None if is_required => findings.push(format!("`{path}` is required")),
            None => {}
            Some(Value::Null) if !is_required => {}
            Some(value) => check_value(&path, rule, value, findings),
        }
    }
}

fn check_value(path: &str, rule: &Value, value: &Value, findings: &mut Vec<String>) {
    let kind = rule["type"].as_str().unwrap_or("str");
    let Some(value) = convert(kind, value) else {
        return findings.push(format!("`{path}` must be of the type {kind}"));
    };
    let (items, kind) = match &value {
        Value::Array(items) if kind == "list" => {
            (items.as_slice(), rule["elements"].as_str().unwrap_or("raw"))
        }
        _ => (std::slice::from_ref(&value), "raw"),
    };
    for item in items {
        let Some(item) = convert(kind, item) else {
            return findings.push(format!("each item of `{path}` must be of the type {kind}"));
        };
        if let Some(choices) = rule["choices"].as_array().filter(|it| !is_one_of(&item, it)) {
            let choices: Vec<String> = choices.iter().map(to_text).collect();
            return findings.push(format!("`{path}` must be one of {}", choices.join(", ")));
        }
        if let (Some(options), Some(values)) = (rule["options"].as_object(), item.as_object()) {
            check_options(&format!("{path}."), options, values, findings);
            check_combinations(path, rule, values, findings);
        }
    }
}

/// YAML reads a bare `yes` as a boolean, which then stands for the one choice that spells it.
fn is_one_of(value: &Value, choices: &[Value]) -> bool {
    let flag =
        value.as_str().filter(|it| ["True", "False"].contains(it)).and_then(|_| as_bool(value));
    let spells_it = |choice: &&Value| flag.is_some() && as_bool(choice) == flag;
    let is_equal =
        |choice: &Value| choice == value || choice.is_number() && choice.as_f64() == value.as_f64();
    choices.iter().any(is_equal) || choices.iter().filter(spells_it).count() == 1
}

/// Returns the value as Ansible would convert it, or `None` if it would not.
fn convert(kind: &str, value: &Value) -> Option<Value> {
    let number = || {
        value
            .as_f64()
            .or(value.as_bool().map(f64::from))
            .or_else(|| value.as_str()?.trim().parse().ok())
    };
    match (kind, value) {
        ("raw", _) | ("list", Value::Array(_)) | ("dict", Value::Object(_)) => Some(value.clone()),
        ("str" | "path", _) => Some(to_text(value).into()),
        ("bool", _) => as_bool(value).map(Value::from),
        ("int", _) => number().filter(|it| it.fract() == 0.0).map(|it| (it as i64).into()),
        ("float", _) => number().map(Value::from),
        ("list", Value::String(text)) => Some(text.split(',').collect()),
        ("list", Value::Number(_) | Value::Bool(_)) => Some([to_text(value)].into_iter().collect()),
        ("dict", Value::String(text)) if text.starts_with('{') => serde_json::from_str(text).ok(),
        ("dict", Value::String(text)) => {
            let pairs =
                text.split([',', ' ']).filter(|it| !it.is_empty()).map(|it| it.split_once('='));
            pairs.collect::<Option<Value>>().filter(|_| text.contains('='))
        }
        ("json" | "jsonarg", Value::String(_) | Value::Array(_) | Value::Object(_)) => {
            Some(value.clone())
        }
        ("bytes" | "bits", _) => {
            let text = to_text(value);
            text.trim_end_matches(|it: char| it.is_ascii_alphabetic())
                .trim()
                .parse::<f64>()
                .ok()
                .map(|_| value.clone())
        }
        _ => None,
    }
}

fn check_combinations(path: &str, rule: &Value, values: &Values, findings: &mut Vec<String>) {
    let given = |names: &[String]| names.iter().filter(|name| values.contains_key(*name)).count();
    let each = |key: &str| rule[key].as_array().into_iter().flatten();
    let mut require = |holds: bool, what: &str, names: &[String]| {
        findings
            .extend((!holds).then(|| format!("`{path}` must have {what} of {}", names.join(", "))));
    };
    each("mutually_exclusive")
        .map(texts_in)
        .for_each(|it| require(given(&it) <= 1, "at most one", &it));
    each("required_one_of")
        .map(texts_in)
        .for_each(|it| require(given(&it) > 0, "at least one", &it));
    for names in each("required_together").map(texts_in) {
        require([0, names.len()].contains(&given(&names)), "all or none", &names);
    }
    for condition in each("required_if").filter(|it| values.get(&to_text(&it[0])) == Some(&it[1])) {
        match (texts_in(&condition[2]), as_bool(&condition[3])) {
            (names, Some(true)) => require(given(&names) > 0, "at least one", &names),
            (names, _) => require(given(&names) == names.len(), "all", &names),
        }
    }
    for (_, names) in rule["required_by"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| values.contains_key(*key))
    {
        let names = texts_in(names);
        require(given(&names) == names.len(), "all", &names);
    }
}
