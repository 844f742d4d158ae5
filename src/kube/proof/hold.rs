//! The taint that keeps work off a node until it is proven.

use crate::kube::actions::Taint;

pub(crate) const KEY: &str = "enlist/unproven";
const CORDONED: &str = "cordoned";

/// What a node joins with.
pub fn taint() -> Taint {
    Taint { key: KEY.into(), value: String::new(), effect: "NoSchedule".into() }
}

/// Marks a node that a cordon holds instead, which every DaemonSet gets past. The value records
/// whose cordon it is, so that a release leaves the operator's own.
pub fn soft_taint(with_own_cordon: bool) -> Taint {
    let value = if with_own_cordon { CORDONED } else { "" };
    Taint { key: KEY.into(), value: value.into(), effect: "PreferNoSchedule".into() }
}

pub fn is_hold(taint: &Taint) -> bool {
    taint.key == KEY
}

pub fn owns_cordon(taint: &Taint) -> bool {
    is_hold(taint) && taint.value == CORDONED
}
