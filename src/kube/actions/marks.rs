//! The syntax of labels and taints, and the action that changes them on a Node.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kubectl;
use crate::host::journal::Record;
use crate::host::{Effect, Footprint, Plugin, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// Reads `key=value:Effect`, or a map with those three.
    pub fn parse(given: &Value) -> Result<Self, String> {
        const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
        let [key, value, effect] = match given.as_str() {
            Some(text) => {
                let (pair, effect) = text.rsplit_once(':').unwrap_or((text, ""));
                let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
                [key, value, effect].map(str::to_owned)
            }
            None => ["key", "value", "effect"].map(|field| match &given[field] {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            }),
        };
        check_label(&key, &value)?;
        if !EFFECTS.contains(&effect.as_str()) {
            return Err(format!(
                "the taint `{key}` needs an effect, as in `{key}={value}:NoSchedule`; choose from {}",
                EFFECTS.join(", ")
            ));
        }
        Ok(Self { key, value, effect })
    }

    /// Returns the argument with which `kubectl taint` sets it. A client up to 1.15, such as
    /// OKD 3.11's, needs the `=` even where there is no value.
    pub fn addition(&self) -> String {
        format!("{}={}:{}", self.key, self.value, self.effect)
    }

    /// Returns the argument with which `kubectl taint` removes it.
    pub fn removal(&self) -> String {
        format!("{}:{}-", self.key, self.effect)
    }

    /// A node has one taint for each key and effect.
    pub fn has_key_and_effect_of(&self, other: &Self) -> bool {
        (&self.key, &self.effect) == (&other.key, &other.effect)
    }
}

/// This is for people. A program gets [`Taint::addition`].
impl fmt::Display for Taint {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(out, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let is_word = |word: &str, longest: usize, punctuation: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        let ends_are_plain = word.starts_with(is_plain) && word.ends_with(is_plain);
        word.len() <= longest
            && ends_are_plain
            && word.chars().all(|c| is_plain(c) || punctuation.contains(c))
    };
    let (prefix, name) =
        key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    let prefix_is_domain =
        prefix.is_none_or(|prefix| is_word(prefix, 253, "-.") && prefix == prefix.to_lowercase());
    const RULE: &str =
        "up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end";
    if !prefix_is_domain || !is_word(name, 63, "-_.") {
        return Err(format!(
            "`{key}` is not a valid key: after an optional `domain/`, it may have {RULE}"
        ));
    }
    if !value.is_empty() && !is_word(value, 63, "-_.") {
        return Err(format!("`{value}` is not a valid value for `{key}`: it may have {RULE}"));
    }
    Ok(())
}

/// Each word is in `kubectl`'s syntax: `key=value` sets, and a final `-` removes.
#[derive(Debug, Clone)]
pub enum NodeEdit {
    Label { node: String, words: Vec<String> },
    Taint { node: String, words: Vec<String> },
    Annotate { node: String, words: Vec<String> },
    Cordon { node: String },
    Uncordon { node: String },
}

impl NodeEdit {
    fn arguments(&self) -> Vec<&str> {
        let (verb, node, words) = match self {
            Self::Label { node, words } => ("label", node, words),
            Self::Taint { node, words } => ("taint", node, words),
            Self::Annotate { node, words } => ("annotate", node, words),
            Self::Cordon { node } => return vec!["cordon", node],
            Self::Uncordon { node } => return vec!["uncordon", node],
        };
        [verb, "node", node, "--overwrite"]
            .into_iter()
            .chain(words.iter().map(String::as_str))
            .collect()
    }
}

impl Plugin for NodeEdit {
    fn kind(&self) -> &'static str {
        "node_edit"
    }
}

impl Effect for NodeEdit {
    fn describe(&self) -> String {
        format!("kubectl {}", self.arguments().join(" "))
    }

    /// The controllers edit a new node's taints too, and may cause a conflict, so this tries twice.
    fn script(&self) -> Script {
        let edit = kubectl(self.arguments());
        sh!(edit, " 2>/dev/null || { sleep 1; ", edit, "; }")
    }

    /// It changes the cluster, and a journal is about its own host.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn site(&self) -> Site {
        Site::Gateway
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_taint_is_text_or_a_map() {
        let taint = Taint::parse(&json!({"key": "a.test/gpu", "effect": "NoSchedule"})).unwrap();
        assert_eq!(Taint::parse(&json!("a.test/gpu:NoSchedule")), Ok(taint));
        assert!(Taint::parse(&json!("gpu=yes")).unwrap_err().contains("needs an effect"));
    }

    #[test]
    fn a_taint_with_no_value_is_sent_with_its_equals_sign() {
        let taint = Taint::parse(&json!("gpu:NoSchedule")).unwrap();
        assert_eq!(taint.addition(), "gpu=:NoSchedule");
        assert_eq!(Taint::parse(&json!(taint.addition())), Ok(taint));
    }

    #[test]
    fn what_the_api_would_refuse_is_refused_first() {
        assert_eq!(check_label("node-role.kubernetes.io/infra", ""), Ok(()));
        for (key, value) in
            [("--all", "x"), ("a b", "x"), ("a/b/c", "x"), ("zone", "eu west"), ("zone", "b-")]
        {
            assert!(check_label(key, value).is_err(), "{key}={value}");
        }
    }
}
