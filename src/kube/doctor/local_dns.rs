//! Signs that a webhook for node-local DNS passes pods over.

use std::collections::HashSet;

use serde_json::Value;

use super::extensions::configured_webhooks;
use super::{Signs, Source, full_name_of, list, name_of};
use crate::host::View;
use crate::kube::api::rollout::owner_of;
use crate::kube::api::text;

const LABEL: &str = "node-local-dns-injection";
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-public"];

/// Most namespaces rightly lack the label, so that is a sign only for one that was asked about.
pub fn signs(host: &View<'_>, asked_about: Option<&str>, pods: &[Value]) -> Signs {
    let hooks = configured_webhooks(host, "mutating")?;
    if !hooks.iter().any(|hook| hook["namespaceSelector"].to_string().contains(LABEL)) {
        return Ok(Vec::new());
    }
    let labelled = list(host, &format!("/api/v1/namespaces?labelSelector={LABEL}%3Denabled"))?;
    let mut labelled: Vec<String> = labelled.iter().map(name_of).collect();
    let sign = |subject: String, text: String| Source::LocalDns.sign(subject, text);
    let mut signs = Vec::from_iter(match asked_about {
        Some(name) if labelled.iter().any(|it| it == name) => None,
        Some(name) if SYSTEM_NAMESPACES.contains(&name) => None,
        Some(name) => {
            Some(sign(format!("namespace {name}"), format!("it lacks the label {LABEL}=enabled")))
        }
        None if labelled.is_empty() => Some(sign(
            "node-local DNS".into(),
            format!("no namespace has the label {LABEL}=enabled"),
        )),
        None => None,
    });
    for name in labelled.extract_if(.., |name| SYSTEM_NAMESPACES.contains(&name.as_str())) {
        let is_chosen = asked_about.is_none_or(|it| it == name);
        signs.extend(is_chosen.then(|| {
            sign(format!("namespace {name}"), "it has the label, and is a system namespace".into())
        }));
    }
    let mut seen = HashSet::new();
    for pod in pods.iter().filter(|pod| labelled.contains(&text(&pod["metadata"]["namespace"]))) {
        let (policy, is_on_host) =
            (text(&pod["spec"]["dnsPolicy"]), pod["spec"]["hostNetwork"] == true);
        let (fitting, network) = if is_on_host {
            ("ClusterFirstWithHostNet", "host's")
        } else {
            ("ClusterFirst", "pod")
        };
        // Injection leaves `None`, and a pod may opt out.
        let is_settled = policy == "None" || pod["metadata"]["labels"][LABEL] == "disabled";
        let owner =
            (text(&pod["metadata"]["namespace"]), owner_of(pod).map_or(name_of(pod), |it| it.1));
        if policy != fitting && !is_settled && seen.insert(owner) {
            signs.push(sign(
                format!("pod {}", full_name_of(pod)),
                format!("its dnsPolicy is {policy}, on the {network} network"),
            ));
        }
    }
    Ok(signs)
}
