//! The taint that keeps work off a node until it is proven.

use crate::kube::actions::Taint;

pub const KEY: &str = "enlist/unproven";
/// A kubelet with an external cloud provider registers with this taint.
pub const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const CORDONED: &str = "cordoned";
const SOFT_EFFECT: &str = "PreferNoSchedule";

/// Returns the taint that a node joins with.
pub fn unproven() -> Taint {
    Taint { key: KEY.into(), value: String::new(), effect: "NoSchedule".into() }
}

/// Returns the taint that marks an unproven node which is cordoned instead, because every DaemonSet
/// tolerates a cordon. The value records whether enlist set the cordon, so that an operator's
/// cordon stays when the node is released.
pub fn beside_cordon(is_own_cordon: bool) -> Taint {
    let value = if is_own_cordon { CORDONED } else { "" };
    Taint { key: KEY.into(), value: value.into(), effect: SOFT_EFFECT.into() }
}

pub fn is_unproven(taint: &Taint) -> bool {
    taint.key == KEY
}

/// Whether only a cordon keeps work off the node that has this taint.
pub fn needs_cordon(taint: &Taint) -> bool {
    is_unproven(taint) && taint.effect == SOFT_EFFECT
}

pub fn owns_cordon(taint: &Taint) -> bool {
    is_unproven(taint) && taint.value == CORDONED
}
