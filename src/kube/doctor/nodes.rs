//! Signs from Node objects, their leases and their metrics. None takes a login to a node.

use jiff::Timestamp;
use serde_json::Value;

use super::{Focus, Signs, Source, condition, list, name_of};
use crate::host::{Site, View};
use crate::kube::api::csr::Csr;
use crate::kube::api::pod;

pub const MOST_SKEW: i64 = 30;

pub fn drift(lead: i64) -> String {
    let way = if lead > 0 { "ahead of" } else { "behind" };
    format!("its clock is about {} s {way} the control plane's", lead.unsigned_abs())
}

fn seconds(time: &Value) -> Option<i64> {
    Some(time.as_str()?.parse::<Timestamp>().ok()?.as_second())
}

pub fn signs(host: &View<'_>, focus: &Focus) -> Signs {
    // The leases are read last, next to the clock, since a slow answer would look like drift.
    let nodes = list(host, "/api/v1/nodes");
    let measured = list(host, "/apis/metrics.k8s.io/v1beta1/nodes");
    let nodes = nodes?;
    let leases = list(host, "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases");
    let (now, leases) =
        (host.clock_lead(Site::Gateway)?.saturating_add(Timestamp::now().as_second()), leases?);
    // If metrics are down altogether, their APIService says so.
    let measured: Vec<String> = measured.unwrap_or_default().iter().map(name_of).collect();
    let mut signs = Vec::new();
    for node in nodes.iter().filter(|node| focus.has_node(&name_of(node))) {
        let (name, ready) = (name_of(node), condition(node, "Ready"));
        let subject = format!("node {name}");
        if ready["status"] != "True" {
            signs.push(Source::Node.sign(subject, pod::explain(ready)));
            continue;
        }
        let lease = leases.iter().find(|lease| name_of(lease) == name);
        let lead = lease
            .and_then(|lease| seconds(&lease["spec"]["renewTime"]))
            .map(|it| it.saturating_sub(now));
        let drifted = lead.filter(|lead| has_drifted(*lead)).map(drift);
        let is_new =
            seconds(&node["metadata"]["creationTimestamp"]).is_some_and(|it| now - it < 120);
        if !measured.is_empty() && !measured.contains(&name) && (!is_new || drifted.is_some()) {
            let why = drifted
                .unwrap_or(format!("the metrics API lists {} nodes, and not it", measured.len()));
            signs.push(Source::NodeMetrics.sign(subject, why));
        } else {
            signs.extend(drifted.map(|why| Source::Clock.sign(subject, why)));
        }
    }
    Ok(signs)
}

/// A kubelet stamps its lease by its own clock. One that is still Ready has done so within a minute.
fn has_drifted(lead: i64) -> bool {
    !(-60 - MOST_SKEW..=MOST_SKEW).contains(&lead)
}

pub fn pending_requests(host: &View<'_>, focus: &Focus) -> Signs {
    let is_chosen =
        |csr: &Csr| focus.nodes.is_empty() || csr.node().is_some_and(|it| focus.has_node(&it));
    let sign = |csr: Csr| {
        let node = csr.node().map(|name| format!(", for the node {name}")).unwrap_or_default();
        Source::Csr
            .sign(format!("request {}", csr.name), format!("{} sent it{node}", csr.requester))
    };
    Ok(Csr::pending(host)?.into_iter().filter(is_chosen).map(sign).collect())
}
