//! Symptoms in Node objects, their Leases and their metrics. None needs a login to a node.

use super::{Examination, Source, Symptoms};
use crate::kube::api::csr::Csr;
use crate::kube::api::lease::Lease;
use crate::kube::api::metadata::Named;
use crate::kube::api::node::Node;
use crate::kube::api::{self, list};
use crate::kube::proof::taint;

/// A node's clock may differ from the control plane's by this many seconds.
pub(super) const MAX_SKEW: i64 = 30;
/// A new node may take this many seconds to get its first metrics.
const FIRST_METRICS: i64 = 120;

pub(super) fn describe_drift(lead: i64) -> String {
    let direction = if lead > 0 { "ahead of" } else { "behind" };
    format!("its clock is about {} s {direction} the control plane's", lead.unsigned_abs())
}

pub(super) fn symptoms(exam: &Examination<'_>) -> Symptoms {
    let host = exam.host;
    let (nodes, metrics) =
        (Node::list(host), list::<Named>(host, "/apis/metrics.k8s.io/v1beta1/nodes"));
    let nodes = exam.readable(nodes?);
    // The Leases are read last, with the clock, since a slow reply would look like drift.
    let (leases, now) = (list::<Lease>(host, Lease::OF_NODES), api::now(host));
    let (leases, now) = (exam.readable(leases?), now?);
    // If the metrics API is down altogether, its APIService says so.
    let metrics = exam.readable(metrics.unwrap_or_default());
    let mut symptoms = Vec::new();
    for (name, node) in nodes.into_iter().filter(|(name, _)| exam.scope.includes_node(name)) {
        let subject = format!("node {name}");
        if let Some(why) = node.not_ready {
            symptoms.push(Source::Node.symptom(subject, why));
            continue;
        }
        symptoms.extend(node.is_unproven().then(|| {
            Source::Unproven.symptom(&subject, format!("it has the taint {}", taint::KEY))
        }));
        let renewed = leases.iter().find(|it| it.name() == name).and_then(|it| it.spec.renew_time);
        let lead = renewed.map(|time| time.as_second().saturating_sub(now));
        let drift = lead.filter(|lead| has_drifted(*lead)).map(describe_drift);
        let age = node.created.map(|time| now.saturating_sub(time.as_second()));
        let is_new = age.is_some_and(|age| age < FIRST_METRICS);
        let lacks_metrics =
            !metrics.is_empty() && metrics.iter().all(|it| it.metadata.name != name);
        if lacks_metrics && (!is_new || drift.is_some()) {
            let why = drift.unwrap_or_else(|| {
                format!("the metrics API lists {} nodes, but not this one", metrics.len())
            });
            symptoms.push(Source::NodeMetrics.symptom(subject, why));
        } else {
            symptoms.extend(drift.map(|why| Source::Clock.symptom(subject, why)));
        }
    }
    Ok(symptoms)
}

/// A kubelet stamps its Lease with its own clock, and one that is still Ready has done so within
/// the last minute.
fn has_drifted(lead: i64) -> bool {
    !(-60 - MAX_SKEW..=MAX_SKEW).contains(&lead)
}

pub(super) fn pending_requests(exam: &Examination<'_>) -> Symptoms {
    let scope = exam.scope;
    let is_chosen =
        |csr: &Csr| scope.nodes.is_empty() || csr.node().is_some_and(|it| scope.includes_node(&it));
    let symptom = |csr: Csr| {
        let node = csr.node().map(|name| format!(", for the node {name}")).unwrap_or_default();
        let text = format!("{} sent it{node}", csr.requester());
        Source::Csr.symptom(format!("request {}", csr.name), text)
    };
    let pending = exam.readable(Csr::pending(exam.host)?);
    Ok(pending.into_iter().filter(is_chosen).map(symptom).collect())
}
