//! The modules that read a cluster, check a host against it, join it and label its Node.

mod cluster;
mod compare;
mod diagnose;
mod drain;
mod endpoint;
mod handover;
mod helm;
mod host_check;
mod identity;
mod leave;
mod lookalikes;
mod member;
mod node;
mod objects;
mod overview;
mod pod_network;
mod preflight;
mod proof;
mod reset;
mod roles;
mod rollout;
mod script_checks;
mod skew;
mod wipe;

use serde_json::Value;

use crate::kube::actions::{Taint, check_label};
use crate::kube::distribution::Distribution;
use crate::kube::endpoint::is_server_address;
use crate::kube::node_name::normalise;
use crate::kube::version::Version;
use crate::modules::{Args, Module, Param, Type};
use crate::render::jinja::to_text;
use crate::source::InputError;

/// The modules for any distribution. A new one is a file and a line here.
const MODULES: &[&Module] = &[
    &cluster::KUBE_CLUSTER,
    &compare::KUBE_COMPARE,
    &proof::KUBE_DAEMONS,
    &drain::KUBE_DRAIN,
    &endpoint::KUBE_ENDPOINT,
    &handover::KUBE_HANDOVER,
    &proof::KUBE_HOLD,
    &host_check::KUBE_HOST_CHECK,
    &proof::KUBE_RELEASE,
    &leave::KUBE_LEAVE,
    &lookalikes::KUBE_LOOKALIKES,
    &member::KUBE_MEMBER,
    &node::KUBE_NODE,
    &pod_network::KUBE_POD_NETWORK,
    &preflight::KUBE_PREFLIGHT,
    &reset::KUBE_RESET,
    &wipe::KUBE_WIPE,
    &identity::KUBE_IDENTITY,
    &objects::KUBE_OBJECT,
    &objects::KUBE_INFO,
    &objects::KUBE_PODS,
    &helm::HELM_RELEASE,
    &helm::HELM_INFO,
    &roles::KUBE_POOLS,
    &roles::EDGE_PARTITION,
    &roles::EDGE_LINK,
    &roles::GPU_DRIVER,
    &roles::GPU_CAPACITY,
    &diagnose::DIAGNOSE_CLUSTER,
    &diagnose::DIAGNOSE_HOST,
    &overview::KUBE_OVERVIEW,
    &overview::KUBE_HOST_STATUS,
    &skew::KUBE_SKEW,
    &rollout::KUBE_ROLLOUT,
    &rollout::KUBE_DRAIN_CHECK,
    &rollout::KUBE_MAINTENANCE,
    &rollout::KUBE_PATCH,
    &rollout::KUBE_RESTART,
];

/// Returns the modules above, and each distribution's own.
pub(crate) fn all() -> impl Iterator<Item = &'static Module> {
    let own = Distribution::ALL.into_iter().flat_map(|distribution| distribution.modules());
    MODULES.iter().chain(own).copied()
}

pub(super) const NAME: Param =
    Param::required(&["name"], Type::Line).node_name().about("The Node's name.");

pub(super) const VERSION: Param =
    Param::required(&["version"], Type::Line).about("A version of Kubernetes, such as `1.34.3`.");

pub(super) const ENDPOINT: Param = Param::optional(&["endpoint"], Type::Line)
    .checked(|address| match address.as_str().is_none_or(is_server_address) {
        true => Ok(()),
        false => Err("an API server's address has the form `HOST:PORT`".into()),
    })
    .by_default("the one that the cluster publishes")
    .about("The address at which the node reaches the API server, as `HOST:PORT`.");

pub(super) const TAINTS: Param = Param::optional(&["taints"], Type::Items)
    .about("Each is `key=value:Effect`, or a map with those three. The Node keeps its others.")
    .checked(|taints| {
        taints.as_array().into_iter().flatten().try_for_each(|taint| Taint::parse(taint).map(drop))
    });

pub(super) const LABELS: Param = Param::optional(&["labels"], Type::Map)
    .about("A null value removes the label. The Node keeps its others.")
    .checked(|labels| {
        labels.as_object().into_iter().flatten().try_for_each(|(key, value)| match value {
            Value::Object(_) => {
                Err(format!("the label `{key}` holds a map; in TOML, a key with dots needs quotes"))
            }
            // `1.10` would arrive as 1.1.
            Value::Number(number) if number.is_f64() => {
                Err(format!("the value of the label `{key}` needs quotes"))
            }
            _ => check_label(key, &label_text(value).unwrap_or_default()),
        })
    });

/// `None` removes the label.
pub(super) fn label_text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::Bool(flag) => Some(flag.to_string()),
        other => Some(to_text(other)),
    }
}

pub(super) fn node_name(args: &Args<'_>) -> Result<String, InputError> {
    normalise(args.need("name", Args::text)?)
        .map_err(|why| args.error("name", why).hint("set `node_name` for this host"))
}

pub(super) fn version(args: &Args<'_>) -> Result<Version, InputError> {
    Version::parse(args.need("version", Args::text)?)
        .ok_or_else(|| args.error("version", "a version is like 1.34.3"))
}

pub(super) fn taints(args: &Args<'_>, name: &str) -> Vec<Taint> {
    let given = args.value(name).and_then(Value::as_array).into_iter().flatten();
    given.filter_map(|taint| Taint::parse(taint).ok()).collect()
}
