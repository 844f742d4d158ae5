//! Decides which of a task's arguments a plan lists below the task's summary and diffs.
//!
//! An argument is listed unless the module declares that its decision already shows the effect.
//! A new parameter therefore appears in plans without anyone having to remember it.

use serde_json::Value;

use super::{Module, ModuleKind, Param};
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

/// Some of a module's parameters.
#[derive(Debug, Clone, Copy)]
pub enum Names {
    Only(&'static [&'static str]),
    AllBut(&'static [&'static str]),
}

impl Names {
    fn contains(self, param: &Param) -> bool {
        match self {
            Self::Only(names) => names.contains(&param.name()),
            Self::AllBut(names) => !names.contains(&param.name()),
        }
    }
}

/// The parameters whose effect a module's summary or diffs already show.
#[derive(Debug, Clone, Copy)]
pub struct Shown {
    params: Names,
    only_in_diff: Names,
}

impl Shown {
    pub const NOTHING: Self = Self::only(&[]);
    pub const EVERYTHING: Self = Self::all_but(&[]);

    pub const fn only(names: &'static [&'static str]) -> Self {
        Self { params: Names::Only(names), only_in_diff: Names::Only(&[]) }
    }

    pub const fn all_but(names: &'static [&'static str]) -> Self {
        Self { params: Names::AllBut(names), only_in_diff: Names::Only(&[]) }
    }

    /// Only a file's diff shows these, so a plan lists them when the file is private.
    pub const fn only_in_diff(self, only_in_diff: Names) -> Self {
        Self { only_in_diff, ..self }
    }
}

impl Module {
    pub fn listing(&self, param: &Param) -> Listing {
        match self.shown.params.contains(param) {
            true if self.shown.only_in_diff.contains(param) => Listing::IfDiffIsHidden,
            true => Listing::Never,
            false if param.is_node_name => Listing::WhenChanged,
            false => Listing::Always,
        }
    }

    /// Whether its decision is the new text of a file.
    pub fn edits_a_file(&self) -> bool {
        matches!(self.kind, ModuleKind::FileEdit { .. })
    }

    /// Whether the argument is as private as the file that the task writes.
    pub fn is_file_text(&self, param: &Param) -> bool {
        matches!(self.kind, ModuleKind::FileEdit { text } if text.contains(&param.name()))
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
        const HARMLESS_HEADERS: [&str; 5] =
            ["accept", "accept-encoding", "cache-control", "content-type", "user-agent"];
        match (self.name(), &mut value) {
            ("headers", Value::Object(headers)) => {
                for (name, value) in headers {
                    if !HARMLESS_HEADERS.contains(&name.to_lowercase().as_str()) {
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
    fn a_module_declares_only_parameters_that_it_has() {
        for module in Module::all() {
            let text = match module.kind {
                ModuleKind::FileEdit { text } => text,
                _ => &[],
            };
            let lists = [module.shown.params, module.shown.only_in_diff, Names::Only(text)];
            for Names::Only(names) | Names::AllBut(names) in lists {
                for name in names {
                    let has_it = module.params.iter().any(|param| param.name() == *name);
                    assert!(has_it, "{module:?} has no parameter `{name}`");
                }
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
