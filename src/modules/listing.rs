//! Decides which of a task's arguments a plan lists below the task's summary and diffs.
//!
//! An argument is listed unless this file says that the module's decision already shows its effect.
//! A new parameter therefore appears in plans without anyone having to remember it.

use serde_json::Value;

use super::{Module, Param};
use crate::secrets::{HIDDEN, hide_passwords, is_secret_name, is_switch};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Listing {
    Always,
    /// The summary or a diff shows its effect.
    Never,
    /// The diff of a file shows it, unless that file is private.
    IfDiffIsHidden,
    /// It is a Node's name, which many tasks repeat, so a plan lists it only where it changes.
    WhenChanged,
}

/// Each variant has parameter names, separated by spaces.
enum Shown {
    Only(&'static str),
    AllBut(&'static str),
}

use Shown::{AllBut, Only};

/// For each group of modules, the parameters whose effect their decisions show.
const SHOWN: &[(&str, Shown)] = &[
    ("command shell", Only("cmd argv")),
    ("file fetch move_files stat slurp", AllBut("")),
    (
        "copy template lineinfile blockinfile replace ini_file config_merge",
        AllBut("backup validate"),
    ),
    ("get_url", Only("dest force mode owner group")),
    ("unarchive", Only("src dest")),
    ("package apt dnf", Only("name deb state hold")),
    ("apt_keyring", Only("path")),
    ("apt_repository", AllBut("update_cache")),
    ("yum_repository rpm_key", AllBut("")),
    ("service", Only("name state enabled masked")),
    ("modprobe", AllBut("params")),
    ("sysctl hostname swap selinux", AllBut("")),
    ("seboolean", Only("name state")),
    ("mount", Only("path")),
    ("user", AllBut("create_home move_home system password_lock remove force")),
    ("group", Only("name state")),
    ("authorized_key", AllBut("path manage_dir")),
    ("iptables firewall_port", AllBut("zone wait undo_after")),
    ("resolver", AllBut("test_name timeout")),
    ("dns_query", Only("server name")),
    ("wait_for", Only("host port path search_regex state msg")),
    ("proxy ca_certificates runtime_check", AllBut("")),
    ("registries", AllBut("registries")),
    ("container_images", Only("archives pull try_pull")),
    ("kube_preflight kube_reset kube_wipe wipe undo pending_hook", AllBut("")),
    ("kube_join", Only("labels taints hold")),
    ("kube_node", AllBut("name timeout")),
    ("kube_release", Only("prove image namespace")),
    ("kube_drain", Only("state for_removal")),
    ("kube_leave", Only("state")),
    ("kube_object", AllBut("timeout")),
    ("helm_release", Only("name namespace state revision values")),
];

/// The parameters in `SHOWN` that only a file's diff shows, and that are safe to show separately.
const ONLY_IN_THE_DIFF: &[(&str, Shown)] = &[
    ("copy template", Only("src")),
    ("ini_file", Only("section option")),
    ("apt_repository", Only("repo")),
    ("yum_repository", AllBut("file reposdir state mode owner group")),
];

/// The arguments that become a file's text, or match a part of it.
const FILE_TEXT: &str =
    "content line block regexp search_string replace after before value values settings";
const FILE_EDITORS: &str = "copy template lineinfile blockinfile replace ini_file config_merge";

fn has(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

impl Module {
    pub fn listing(&self, param: &Param) -> Listing {
        let is_in = |table: &[(&str, Shown)]| {
            let rows = table.iter().filter(|(modules, _)| has(modules, self.name()));
            rows.into_iter().any(|(_, shown)| match shown {
                Only(names) => has(names, param.name()),
                AllBut(names) => !has(names, param.name()),
            })
        };
        let is_about_a_node =
            ["kube_", "okd_", "gpu_"].iter().any(|it| self.name().starts_with(it));
        match is_in(SHOWN) {
            true if is_in(ONLY_IN_THE_DIFF) => Listing::IfDiffIsHidden,
            true => Listing::Never,
            false if is_about_a_node && param.name() == "name" => Listing::WhenChanged,
            false => Listing::Always,
        }
    }

    /// Whether the module's decision is the new text of a file.
    pub fn edits_a_file(&self) -> bool {
        has(FILE_EDITORS, self.name())
    }

    /// Whether the argument is as private as the file that the task writes.
    pub fn is_file_text(&self, param: &Param) -> bool {
        self.edits_a_file() && has(FILE_TEXT, param.name())
    }
}

impl Param {
    /// Whether a task would do the same without this value.
    pub fn is_default(&self, value: &Value) -> bool {
        match value {
            Value::Array(items) => items.is_empty(),
            Value::Object(map) => map.is_empty(),
            Value::String(text) if text.is_empty() => self.name() != "stdin",
            Value::String(text) => text == self.default.trim_matches('`'),
            other => {
                serde_json::from_str(self.default.trim_matches('`')).ok().as_ref() == Some(other)
            }
        }
    }

    /// Returns the value with its secrets hidden, so that a plan may show it.
    pub fn without_secrets(&self, mut value: Value) -> Value {
        const HARMLESS_HEADERS: &str =
            "accept accept-encoding cache-control content-type user-agent";
        match (self.name(), &mut value) {
            ("headers", Value::Object(headers)) => {
                for (name, value) in headers {
                    if !has(HARMLESS_HEADERS, &name.to_lowercase()) {
                        *value = HIDDEN.into();
                    }
                }
            }
            // A certificate is long, and the diff of its own file shows it.
            ("registries", Value::Array(registries)) => {
                let registries = registries.iter_mut().filter_map(Value::as_object_mut);
                registries.for_each(|registry| drop(registry.shift_remove("ca")));
            }
            _ if self.secret => return HIDDEN.into(),
            _ => {}
        }
        hide_secrets_in(&mut value);
        value
    }
}

/// Hides values that have a secret's name or shape.
pub fn hide_secrets_in(value: &mut Value) {
    match value {
        Value::String(text) => *text = hide_query(&hide_passwords(text)),
        Value::Array(items) => items.iter_mut().for_each(hide_secrets_in),
        Value::Object(map) => {
            for (name, value) in map {
                let is_switch = value.is_boolean() || value.as_str().is_some_and(is_switch);
                if is_secret_name(name) && !is_switch {
                    *value = HIDDEN.into();
                } else {
                    hide_secrets_in(value);
                }
            }
        }
        _ => {}
    }
}

/// A signed URL may use any name for its signature, so only values that are too short to be one are
/// shown.
fn hide_query(text: &str) -> String {
    const LONGEST_SHOWN: usize = 8;
    let setting = |setting: &str| {
        let (name, value) = setting.split_at(setting.find('=').map_or(0, |at| at + 1));
        format!("{name}{}", if value.len() > LONGEST_SHOWN { HIDDEN } else { value })
    };
    let word = |word: &str| match word.split_once('?') {
        Some((url, query)) if url.contains("://") => {
            format!("{url}?{}", query.split('&').map(setting).collect::<Vec<_>>().join("&"))
        }
        _ => word.to_owned(),
    };
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_tables_name_only_modules_and_parameters_that_exist() {
        for (modules, Only(names) | AllBut(names)) in SHOWN.iter().chain(ONLY_IN_THE_DIFF) {
            let modules = modules.split(' ').map(|name| Module::find(name).expect(name));
            let modules: Vec<_> = modules.collect();
            for name in names.split_whitespace() {
                assert!(modules.iter().any(|module| module.param(name).is_some()), "{name}");
            }
        }
    }

    #[test]
    fn a_listed_value_keeps_all_but_its_secrets() {
        let shown = |module: &str, name: &str, value: Value| {
            Module::find(module).unwrap().param(name).unwrap().without_secrets(value)
        };
        assert_eq!(
            shown("get_url", "url", json!("http://a.test/f?v=1.2&odd=0123456789&0123456789")),
            "http://a.test/f?v=1.2&odd=(secret)&(secret)"
        );
        assert_eq!(
            shown("get_url", "headers", json!({ "Accept": "text/x", "X-Odd": "a" })),
            json!({ "Accept": "text/x", "X-Odd": "(secret)" })
        );
        assert_eq!(shown("get_url", "url_password", json!("a")), "(secret)");
        assert_eq!(
            shown("registries", "registries", json!([{ "name": "r.test", "password": "a" }])),
            json!([{ "name": "r.test", "password": "(secret)" }])
        );
    }
}
