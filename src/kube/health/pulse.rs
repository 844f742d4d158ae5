//! Whether a Node's kubelet is running now, as far as the cluster alone can tell.
//!
//! The cluster lists a Node as Ready for most of a minute after its machine has died. Only an
//! answer from the kubelet, or a report that arrives while we watch, shows that it still runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use jiff::Timestamp;
use serde::Deserialize;

use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::node::Node;
use crate::kube::api::read;
use crate::sh;

/// A kubelet's latest report: the renewal of its Lease, or before 1.14 its posted status.
#[derive(Debug, Clone, Copy)]
pub struct Pulse {
    /// By the kubelet's clock.
    pub sent: Timestamp,
    /// By the API server's clock, where the server records that.
    received: Timestamp,
    /// The seconds between two reports.
    pub interval: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    metadata: LeaseMetadata,
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseMetadata {
    managed_fields: Vec<Write>,
}

#[derive(Deserialize)]
struct Write {
    time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    renew_time: Option<Timestamp>,
    lease_duration_seconds: i32,
}

impl Pulse {
    /// `None` if no kubelet has reported, or if the cluster has given it up.
    pub fn read(host: &View<'_>, name: &str, node: &Node) -> Result<Option<Self>, Halt> {
        const USUAL_INTERVAL: i64 = 10;
        let Some(heartbeat) = node.heartbeat else { return Ok(None) };
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}");
        let Lease { metadata, spec } = read(host, &path)?.unwrap_or_default();
        let sent = spec.renew_time.unwrap_or(heartbeat);
        let written = metadata.managed_fields.iter().filter_map(|write| write.time).max();
        Ok(Some(Self {
            sent,
            received: written.unwrap_or(sent),
            // A kubelet renews its Lease four times in the Lease's duration.
            interval: i64::from(spec.lease_duration_seconds / 4).max(USUAL_INTERVAL),
        }))
    }
}

/// What a kubelet says when the API server asks it for the pods that its runtime has.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Pods,
    RuntimeError,
    /// It is down, or the API server has no way to it.
    Nothing,
}

pub fn ask_kubelet(host: &View<'_>, name: &str) -> Result<Answer, Halt> {
    let path = format!("/api/v1/nodes/{name}/proxy/runningpods/");
    let get = kubectl(["get", "--raw", &path, "--request-timeout=3s"]);
    let reply = host.query_at(Site::Gateway, sh!(get, " 2>&1 >/dev/null"))?;
    Ok(match reply.succeeded() {
        true => Answer::Pods,
        false if reply.text().contains("rpc error") => Answer::RuntimeError,
        false => Answer::Nothing,
    })
}

#[derive(Debug, PartialEq)]
pub enum Liveness {
    Alive,
    /// Its next report is not overdue yet.
    Unknown,
    Silent,
}

/// Remembers each kubelet's first report in one task, so that a new one can be told from it
/// without comparing the clocks of two machines.
#[derive(Default)]
pub struct Watch(RefCell<HashMap<String, (Timestamp, Instant)>>);

impl Watch {
    pub fn liveness(&self, host: &View<'_>, name: &str, node: &Node) -> Result<Liveness, Halt> {
        let Some(pulse) = Pulse::read(host, name, node)? else { return Ok(Liveness::Silent) };
        let (answer, now) = (ask_kubelet(host, name), crate::kube::api::now(host));
        let (answer, now) = (answer?, now?);
        let mut seen = self.0.borrow_mut();
        let (first, since) = *seen.entry(name.to_owned()).or_insert((pulse.sent, Instant::now()));
        if answer != Answer::Nothing || pulse.sent != first {
            return Ok(Liveness::Alive);
        }
        let watched = since.elapsed().as_secs().try_into().unwrap_or(i64::MAX);
        let silence = now.saturating_sub(pulse.received.as_second()).max(watched);
        Ok(if silence > pulse.interval * 3 / 2 { Liveness::Silent } else { Liveness::Unknown })
    }
}
