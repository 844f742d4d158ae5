use std::collections::BTreeSet;
use std::path::Path;

use super::*;
use crate::modules::Module;
use crate::render::jinja::{self, Syntax};

/// The name and the text of each shipped playbook and template file, with comments removed.
fn shipped() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = ["playbooks/*.yml", "templates/*/*"]
        .into_iter()
        .flat_map(|pattern| glob::glob(root.join(pattern).to_str().unwrap()).unwrap());
    let read = |path: std::path::PathBuf| {
        let text = std::fs::read_to_string(&path).unwrap();
        let code: Vec<_> = text.lines().filter(|line| !line.trim().starts_with('#')).collect();
        (path.strip_prefix(root).unwrap().display().to_string(), code.join("\n"))
    };
    paths.map(Result::unwrap).map(read).collect()
}

#[test]
fn the_shipped_files_read_each_declared_setting_and_no_other() {
    let files = shipped();
    let mut read: BTreeSet<&str> = files.iter().flat_map(|(_, text)| references(text)).collect();
    read.extend(Module::all().flat_map(|it| it.params).flat_map(|it| it.settings).copied());
    let declared: BTreeSet<&str> = Setting::for_templates().map(|it| it.name).collect();
    assert_eq!(Vec::from_iter(read.difference(&declared)), [&""; 0], "these are not declared");
    assert_eq!(Vec::from_iter(declared.difference(&read)), [&""; 0], "nothing reads these");
}

/// Collects the Jinja in a YAML value, and the names that it defines.
fn walk(key: &str, value: &Value, code: &mut Vec<String>, defined: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(key, item, code, defined)),
        Value::Object(map) => {
            if ["params", "vars", "set_fact"].contains(&key) {
                defined.extend(map.keys().cloned());
            }
            map.iter().for_each(|(key, value)| walk(key, value, code, defined));
        }
        Value::String(text) => match key {
            "register" | "loop_var" => drop(defined.insert(text.clone())),
            "when" | "that" | "failed_when" => code.push(format!("{{{{ {text} }}}}")),
            _ => code.push(text.clone()),
        },
        _ => {}
    }
}

/// A bare name would be an inventory variable that has no type, no check and no documentation.
#[test]
fn the_shipped_files_read_the_inventory_only_through_declarations() {
    const BUILT_IN: [&str; 8] = [
        "group_names",
        VARIABLE,
        "dict",
        "groups",
        "hostvars",
        "inventory_hostname",
        "item",
        "omit",
    ];
    const SET_BY_COMMANDS: &str = "bootstrap_ends bootstrap_id bootstrap_password chosen_hosts clearing
        examined removal replacement rollout rollout_batches rollout_hosts rollout_locked rollout_maintain
        rollout_marked rollout_nodes rollout_serial rollout_upgrade scripted_host status_hosts
        surveyed_hosts surveys_etcd upgrade_release";
    let (mut files, mut shared) = (Vec::new(), BTreeSet::new());
    for (name, text) in shipped() {
        let (mut code, mut defined) = (Vec::new(), BTreeSet::new());
        if name.ends_with(".yml") {
            let source = crate::source::Source::new(&name, &text);
            let value = crate::source::yaml::parse(&source).unwrap().to_value();
            walk("", &value, &mut code, &mut defined);
            let exports = value["exports"].as_array().into_iter().flatten();
            shared.extend(exports.map(jinja::to_text));
        } else {
            code.push(text);
        }
        if name.starts_with("playbooks") {
            shared.extend(defined.iter().filter(|it| Setting::find(it).is_none()).cloned());
        }
        files.push((name, code, defined));
    }
    let environment = minijinja::Environment::new();
    let mut bare = BTreeSet::new();
    for (name, code, _) in &files {
        let folder = Path::new(name).parent().filter(|_| name.starts_with("templates"));
        let is_defined = |variable: &String| {
            files.iter().any(|(other, _, defined)| {
                (other == name || Path::new(other).parent() == folder) && defined.contains(variable)
            })
        };
        for text in code.iter().filter(|text| jinja::is_template(text)) {
            let text = text.replace('\\', "");
            let read = environment.template_from_str(&text).unwrap().undeclared_variables(false);
            let unknown = read.into_iter().filter(|variable| {
                !is_defined(variable)
                    && !shared.contains(variable)
                    && !variable.starts_with("ansible_")
                    && !BUILT_IN.contains(&variable.as_str())
                    && SET_BY_COMMANDS.split_whitespace().all(|name| name != variable)
            });
            bare.extend(unknown.map(|variable| format!("{name}: {variable}")));
        }
    }
    assert!(bare.is_empty(), "declare these, and read them as `{VARIABLE}.NAME`: {bare:#?}");
}

#[test]
fn no_shipped_file_repeats_a_declared_default() {
    let has_default = |it: &&Setting| !matches!(it.default, Fallback::Undefined(_));
    for (name, text) in shipped() {
        // `omit` only passes over a value that cannot be rendered yet.
        let text = text.split_whitespace().collect::<String>().replace("|default(omit)", "");
        for setting in Setting::for_templates().filter(has_default) {
            let repeated = format!("{VARIABLE}.{}|default(", setting.name);
            assert!(!text.contains(&repeated), "{name} gives `{}` a second default", setting.name);
        }
    }
}

#[test]
fn each_declaration_is_complete_and_its_default_has_its_type() {
    let mut names = BTreeSet::new();
    for setting @ Setting { name, .. } in Setting::all() {
        assert!(names.insert(name), "`{name}` is declared twice");
        assert!(setting.about.ends_with('.'), "`{name}` needs a meaning");
        assert!(setting.spellings.is_empty() || setting.spellings.contains(name), "{name}");
        let default = match setting.default {
            Fallback::Value(literal) => Some(literal),
            Fallback::Expression { jinja, .. } => {
                let source = crate::source::Source::new(*name, jinja);
                let node = crate::source::Node::from_text(jinja, source.whole());
                crate::render::check_syntax(&node, Syntax::Expression).unwrap();
                None
            }
            Fallback::Undefined(_) => None,
        };
        for value in default.into_iter().chain(setting.null_is).map(|it| setting.parse(it)) {
            assert!(!value.is_null(), "{name}");
            assert_eq!(setting.kind.coerce(value.clone(), None), Ok(value), "{name}");
        }
    }
}

fn arguments(rule: &Rule) -> Vec<(&'static str, &'static str)> {
    match *rule {
        Rule::Argument(module, parameter) => vec![(module, parameter)],
        Rule::EndsWith(_) => Vec::new(),
        Rule::EachItem(rules) => rules.iter().flat_map(arguments).collect(),
        Rule::EachKey(rule) => arguments(rule),
        Rule::Map { required, optional } => {
            required.iter().chain(optional).flat_map(|(_, rule)| arguments(rule)).collect()
        }
    }
}

#[test]
fn each_rule_names_a_parameter_of_a_module() {
    for (module, parameter) in Setting::all().flat_map(|it| &it.rule).flat_map(arguments) {
        assert!(Module::find(module).unwrap().param(parameter).is_some(), "{module}.{parameter}");
    }
}

#[test]
fn other_tools_variables_stand_for_declared_settings() {
    for synonym in crate::inventory::synonyms() {
        assert!(Setting::find(synonym.ours).is_some(), "{}", synonym.ours);
    }
}
