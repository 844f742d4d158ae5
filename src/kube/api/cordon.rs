//! Tells a cordon that enlist set from one that a person set.

use serde::Deserialize;

pub const ANNOTATION: &str = "enlist/cordoned";

/// An entry of `managedFields`, which lists the fields that one client was the last to set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Manager {
    #[serde(rename = "fieldsV1")]
    fields: serde_json::Value,
}

/// The annotation outlives a `kubectl uncordon`, so it counts only while the client that set it
/// also owns the cordon. Servers before 1.18 record no owners.
pub(super) fn is_ours(has_annotation: bool, managers: &[Manager]) -> bool {
    let set_both = |Manager { fields }: &Manager| {
        fields["f:metadata"]["f:annotations"].get(format!("f:{ANNOTATION}")).is_some()
            && fields["f:spec"].get("f:unschedulable").is_some()
    };
    has_annotation && (managers.is_empty() || managers.iter().any(set_both))
}
