//! The progress of a rollout. These types are stored in clusters, so no name in them may change.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::host::{Halt, View};
use crate::kube::api::config_map::ConfigMap;

/// The ConfigMap that exists from a rollout's start to its end.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub version: u32,
    /// Two runs with the same key are the same rollout.
    pub key: String,
    /// The command, for people.
    pub command: String,
    pub operator: String,
    pub started: Timestamp,
    /// Each finished Node is a key of the ConfigMap, so that the nodes of a batch do not overwrite
    /// each other's.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub done: BTreeSet<String>,
}

impl Record {
    pub const VERSION: u32 = 1;
    pub const NAMESPACE: &str = "kube-system";
    pub const NAME: &str = "enlist-rollout";
    /// No Node can have this name.
    pub const KEY: &str = "_rollout";

    pub fn read(host: &View<'_>) -> Result<Option<Self>, Halt> {
        ConfigMap::find(host, Self::NAMESPACE, Self::NAME)?.map(Self::of).transpose()
    }

    fn of(map: ConfigMap) -> Result<Self, Halt> {
        let record = map.yaml::<Self>(Self::KEY)?.filter(|it| it.version <= Self::VERSION);
        let record = record.ok_or_else(|| {
            Halt::Refuse(format!(
                "the ConfigMap {}/{} is not a rollout that this version of enlist knows; finish it with the version that began it",
                Self::NAMESPACE,
                Self::NAME
            ))
        })?;
        Ok(Self { done: map.data.into_keys().filter(|key| key != Self::KEY).collect(), ..record })
    }

    /// Says why a rollout with another key may not start.
    pub fn refusal(&self) -> String {
        format!("another rollout has not finished: {self}")
    }
}

impl fmt::Display for Record {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, operator, started, .. } = self;
        write!(
            out,
            "`enlist {command}`, begun by {operator} at {}",
            started.strftime("%Y-%m-%d %H:%M UTC")
        )
    }
}

/// The annotation that a Node has from just before its drain until its workloads are available again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintenance {
    /// A digest of what is done to the node. A rerun with other work does all of it again.
    pub work: String,
    /// The node was schedulable before, so its cordon is the rollout's to lift.
    pub uncordons: bool,
    /// The boot that the rollout has asked the host to end.
    pub rebooted_from: Option<String>,
    /// The node is proven and back in service, and only the wait for the workloads is left.
    pub is_back: bool,
    pub evicted: Vec<Evicted>,
}

impl Maintenance {
    pub const ANNOTATION: &str = "enlist/maintenance";

    pub fn stored(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// A workload that had pods on the node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evicted {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// How many of its pods were available before the drain. The rollout does not wait for more.
    pub available: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_version_1_stored_is_read() {
        let map = include_str!("../../../tests/formats/rollout-1.json");
        let record = Record::of(serde_json::from_str(map).unwrap()).unwrap();
        assert_eq!(
            record.to_string(),
            "`enlist maintain all --reboot`, begun by ops@desk at 2026-12-31 08:00 UTC"
        );
        assert_eq!(Vec::from_iter(record.done), ["w1"]);
        let newer = map.replace(r#"version\":1"#, r#"version\":2"#);
        assert!(Record::of(serde_json::from_str(&newer).unwrap()).is_err());

        let stored = include_str!("../../../tests/formats/maintenance-1.json");
        let maintenance: Maintenance = serde_json::from_str(stored).unwrap();
        assert_eq!(maintenance.stored(), stored.trim());
    }
}
