//! The `-e` arguments of a saved plan. One that may be a secret is left out, and is asked for again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::carried::ChangedInput;
use crate::engine::Salt;
use crate::inventory::ExtraVars;
use crate::secrets::{Known, may_hold_a_secret};

#[derive(Serialize, Deserialize)]
pub struct Variables {
    pub arguments: Vec<String>,
    /// The names that `arguments` lack.
    pub withheld: Vec<String>,
    /// Of each variable's value, whichever argument gave it.
    digests: BTreeMap<String, String>,
}

impl Variables {
    pub(super) fn of(typed: &[String], all: &ExtraVars, secrets: &Known, salt: &Salt) -> Self {
        let (mask, mut withheld) = (secrets.mask(), Vec::new());
        let without_secrets = |argument: &String| {
            let inline = Some(argument).filter(|it| !it.starts_with('@'));
            let Some(own) = inline.and_then(|it| ExtraVars::parse(std::slice::from_ref(it)).ok())
            else {
                return argument.clone();
            };
            let mut kept = Map::new();
            for (name, node) in own.names().filter_map(|name| Some((name, own.get(name)?))) {
                let setting = format!("{name}: {}", node.to_value());
                let is_secret = argument.contains("$ANSIBLE_VAULT")
                    || secrets.private_names.contains(name)
                    || may_hold_a_secret(&setting)
                    || mask.finds_a_value_in(setting.as_bytes());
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
        Self { arguments, withheld, digests: digests(all, salt) }
    }

    /// `all` has the plan's arguments, and then those that the operator has given now.
    pub fn changes(&self, all: &ExtraVars, salt: &Salt) -> Vec<ChangedInput> {
        let now = digests(all, salt);
        let added = now.keys().filter(|name| !self.digests.contains_key(*name));
        let change = |name: &String| {
            let problem = match (self.digests.get(name), now.get(name)) {
                (was, is) if was == is => return None,
                (None, _) => "the plan was made without it",
                (_, None) => "it may be a secret, so the plan does not carry it; give it again",
                _ => "the plan was made with another value",
            };
            Some(ChangedInput::new(format!("-e {name}"), problem))
        };
        self.digests.keys().chain(added).filter_map(change).collect()
    }
}

fn digests(all: &ExtraVars, salt: &Salt) -> BTreeMap<String, String> {
    let digest = |name: &str| {
        Some((name.to_owned(), salt.digest([name, &all.get(name)?.to_value().to_string()])))
    };
    all.names().filter_map(digest).collect()
}
