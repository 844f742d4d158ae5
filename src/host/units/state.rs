//! The state of all the units that tasks ask about, from one `systemctl show`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::host::{Halt, Observation, Probe, Request, View};
use crate::remote::Script;
use crate::sh;

/// A full name, such as `dnsmasq.service`, that identifies exactly one unit to `systemctl`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UnitName(String);

impl UnitName {
    pub fn parse(text: &str) -> Result<Self, String> {
        const MAX_LENGTH: usize = 255;
        const KINDS: [&str; 11] = [
            "service",
            "socket",
            "target",
            "timer",
            "mount",
            "automount",
            "swap",
            "path",
            "slice",
            "scope",
            "device",
        ];
        let (stem, kind) = (text.rsplit_once('.').filter(|(_, kind)| KINDS.contains(kind)))
            .unwrap_or((text, "service"));
        let name = format!("{stem}.{kind}");
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c);
        if stem.ends_with('@') {
            Err(format!("`{text}` is a template; name an instance after the `@`"))
        } else if stem.is_empty()
            || stem.starts_with('@')
            || name.len() > MAX_LENGTH
            || !stem.chars().all(is_allowed)
        {
            Err(format!("`{text}` is not a valid unit name"))
        } else {
            Ok(Self(name))
        }
    }

    /// Creates a name from a constant, without checking it.
    pub fn fixed(name: &'static str) -> Self {
        Self(name.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the names that the unit's file may have, which are its own and, for an instance, its
    /// template's.
    pub fn file_names(&self) -> impl Iterator<Item = String> {
        let parts = self.0.split_once('@').zip(self.0.rsplit_once('.'));
        let template = parts.map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
        std::iter::once(self.0.clone()).chain(template)
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.strip_suffix(".service").unwrap_or(&self.0))
    }
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
pub struct Unit(BTreeMap<String, String>);

impl Unit {
    pub fn missing() -> Self {
        parse("LoadState=not-found")
    }

    /// Returns an empty string if systemd does not report the property.
    pub fn get(&self, property: &str) -> &str {
        self.0.get(property).map_or("", String::as_str)
    }

    pub(super) fn set(&mut self, property: &str, value: &str) {
        self.0.insert(property.to_owned(), value.to_owned());
    }

    pub fn exists(&self) -> bool {
        self.get("LoadState") != "not-found"
    }

    pub fn is_enabled(&self) -> bool {
        self.get("UnitFileState") == "enabled"
    }

    pub fn is_masked(&self) -> bool {
        self.get("LoadState") == "masked"
    }

    /// This includes a unit that is starting, or waiting to be restarted after a crash.
    pub fn is_running(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "activating" | "reloading")
    }

    pub fn is_between_crashes(&self) -> bool {
        self.get("SubState").starts_with("auto-restart")
    }
}

impl View<'_> {
    pub fn unit(&self, name: &UnitName) -> Result<&Unit, Halt> {
        match self.observation(Probe::Unit(name.clone()))? {
            Observation::Unit(unit) => Ok(unit),
            _ => Err(Halt::Unobserved),
        }
    }
}

/// The answers come in the order of the names, with an empty line between them.
pub fn request(names: Vec<UnitName>) -> Request {
    let script = sh!("exec systemctl show -- ", Script::words(names.iter().map(UnitName::as_str)));
    Request::new(script, move |reply| {
        let text = reply.text();
        let blocks: Vec<&str> = text.split("\n\n").filter(|block| block.contains('=')).collect();
        let is_complete = blocks.len() == names.len();
        let answer = |(index, name): (usize, UnitName)| {
            let observation = match blocks.get(index).filter(|_| is_complete) {
                Some(block) => Observation::Unit(parse(block)),
                None => {
                    let stderr = reply.error_text();
                    Observation::Failed(format!("systemd does not answer: {}", stderr.trim()))
                }
            };
            (Probe::Unit(name), observation)
        };
        names.iter().cloned().enumerate().map(answer).collect()
    })
}

fn parse(block: &str) -> Unit {
    let pairs = block.lines().filter_map(|line| line.split_once('='));
    Unit(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}
