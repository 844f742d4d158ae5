//! Tells a cordon that enlist set from one that a person set.

use serde::Deserialize;
use serde::de::IgnoredAny;

pub const ANNOTATION: &str = "enlist/cordoned";

/// The parts of a Node's metadata that show who cordoned it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Annotations {
    #[serde(rename = "enlist/cordoned")]
    cordoned: Option<IgnoredAny>,
}

/// An entry of `managedFields`, which lists the fields that one client was the last to set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manager {
    #[serde(rename = "fieldsV1")]
    fields: serde_json::Value,
}

/// The annotation outlives a `kubectl uncordon`, so it counts only while the client that set it
/// also owns the cordon. Servers before 1.18 record no owners.
pub(super) fn is_ours(annotations: &Annotations, managers: &[Manager]) -> bool {
    let set_both = |Manager { fields }: &Manager| {
        fields["f:metadata"]["f:annotations"].get(format!("f:{ANNOTATION}")).is_some()
            && fields["f:spec"].get("f:unschedulable").is_some()
    };
    annotations.cordoned.is_some() && (managers.is_empty() || managers.iter().any(set_both))
}
