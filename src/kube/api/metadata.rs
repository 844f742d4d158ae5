//! The parts that the API's objects have in common.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub type Labels = BTreeMap<String, String>;

/// The metadata of an object that a server has stored in a namespace.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    #[serde(default)]
    pub generation: i64,
    #[serde(default)]
    pub labels: Labels,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
    #[serde(default)]
    pub finalizers: Vec<String>,
    #[serde(default)]
    pub owner_references: Vec<Owner>,
    pub deletion_timestamp: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    #[serde(default)]
    pub controller: bool,
}

impl Metadata {
    /// Returns the name with its namespace, as in `default/web`.
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

/// The metadata that any object has, even one that a plan only predicts.
#[derive(Debug, Clone, Deserialize)]
pub struct BasicMetadata {
    pub name: String,
    pub namespace: Option<String>,
    #[serde(default)]
    pub labels: Labels,
}

/// An object of any kind, of which only the name matters.
#[derive(Debug, Deserialize)]
pub struct Named {
    pub metadata: BasicMetadata,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Conditions(Vec<Condition>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    pub status: ConditionStatus,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_heartbeat_time: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Conditions {
    pub fn find(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    pub fn is_true(&self, kind: &str) -> bool {
        self.find(kind).is_some_and(|condition| condition.status == ConditionStatus::True)
    }
}

/// Joins a reason such as `ErrImagePull` and its message, of which either may be missing.
pub(super) fn explanation(reason: Option<&str>, message: Option<&str>) -> Option<String> {
    let parts = [reason, message].into_iter().flatten().map(str::trim);
    let parts: Vec<&str> = parts.filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}

/// Names an object's finalizers, as in "the finalizers a, b", if it has any.
pub fn name_finalizers(finalizers: &[String]) -> Option<String> {
    match finalizers {
        [] => None,
        [one] => Some(format!("the finalizer {one}")),
        many => Some(format!("the finalizers {}", many.join(", "))),
    }
}
