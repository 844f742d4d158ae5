//! The `-e` arguments of a saved plan. One that may be a secret is left out, and is asked for again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::plan_inputs::ChangedInput;
use crate::engine::Salt;
use crate::inventory::ExtraVars;
use crate::secrets::{KnownSecrets, may_contain_secret};
use crate::source::Node;

#[derive(Serialize, Deserialize)]
pub struct Variables {
    pub arguments: Vec<String>,
    /// The names that `arguments` lack.
    pub withheld: Vec<String>,
    /// Of each variable's value, whichever argument gave it.
    digests: BTreeMap<String, String>,
}

impl Variables {
    pub(super) fn of(
        typed: &[String],
        all: &ExtraVars,
        secrets: &KnownSecrets,
        salt: &Salt,
    ) -> Self {
        let (mask, mut withheld) = (secrets.mask(), Vec::new());
        let is_secret = |name: &str, node: &Node| {
            let setting = format!("{name}: {}", node.to_value());
            node.span.source().is_secret()
                || secrets.private_names.contains(name)
                || may_contain_secret(&setting)
                || mask.finds_a_value_in(setting.as_bytes())
        };
        let without_secrets = |argument: &String| {
            let inline = Some(argument).filter(|it| !it.starts_with('@'));
            let Some(own) = inline.and_then(|it| ExtraVars::parse(std::slice::from_ref(it)).ok())
            else {
                return argument.clone();
            };
            let mut kept = Map::new();
            for (name, node) in own.names().filter_map(|name| Some((name, own.get(name)?))) {
                let is_secret = argument.contains("$ANSIBLE_VAULT") || is_secret(name, node);
                match all.get(name) {
                    _ if !is_secret => kept.extend([(name.to_owned(), node.to_value())]),
                    Some(last) if last.to_value() == node.to_value() => {
                        withheld.push(name.to_owned())
                    }
                    _ => {}
                }
            }
            if kept.len() == own.names().count() {
                argument.clone()
            } else {
                Value::from(kept).to_string()
            }
        };
        let arguments = typed.iter().map(without_secrets).collect();
        let digest = |name: &str| {
            let parts = setting(all, name)?;
            // A value from `-e @FILE` can be a secret too, and is not among the withheld names.
            let is_slow = withheld.iter().any(|it| it == name) || is_secret(name, all.get(name)?);
            Some((
                name.to_owned(),
                if is_slow { salt.slow_digest(parts) } else { salt.digest(parts) },
            ))
        };
        let digests = all.names().filter_map(digest).collect();
        Self { arguments, withheld, digests }
    }

    pub(super) fn secrets(&self, all: &ExtraVars) -> impl Iterator<Item = Vec<u8>> {
        self.withheld.iter().filter_map(|name| Some(setting(all, name)?.concat().into_bytes()))
    }

    /// `all` has the plan's arguments, and then those that the operator has given now.
    pub fn changes(&self, all: &ExtraVars, salt: &Salt) -> Vec<ChangedInput> {
        let added = all.names().filter(|name| !self.digests.contains_key(*name));
        let change = |name: &str| {
            let problem = match (self.digests.get(name), setting(all, name)) {
                (Some(was), Some(is)) if salt.matches(was, &is) => return None,
                (None, _) => "the plan was made without it",
                (_, None) => "it may be a secret, so the plan does not include it; give it again",
                _ => "the plan was made with another value",
            };
            Some(ChangedInput::new(format!("-e {name}"), problem))
        };
        self.digests.keys().map(String::as_str).chain(added).filter_map(change).collect()
    }
}

fn setting(all: &ExtraVars, name: &str) -> Option<[String; 2]> {
    Some([name.to_owned(), all.get(name)?.to_value().to_string()])
}
