//! Whether a Node's kubelet is running now, as far as the cluster alone can tell.
//!
//! The cluster lists a Node as Ready for most of a minute after its machine has died. Only an
//! answer from the kubelet, or a heartbeat that arrives during the check, shows that it still runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use jiff::Timestamp;

use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api;
use crate::kube::api::lease::Lease;
use crate::kube::api::node::Node;
use crate::sh;

/// A kubelet's latest heartbeat: the renewal of its Lease, or before 1.14 its posted status.
#[derive(Debug, Clone, Copy)]
pub struct Heartbeat {
    /// This is on the kubelet's clock.
    pub sent: Timestamp,
    /// This is on the API server's clock, if the server records it.
    received: Timestamp,
    /// This is the number of seconds between two heartbeats.
    pub interval: i64,
}

impl Heartbeat {
    /// Returns `None` if no kubelet has reported, or if the cluster has stopped waiting for it.
    pub fn read(host: &View<'_>, name: &str, node: &Node) -> Result<Option<Self>, Halt> {
        const USUAL_INTERVAL: i64 = 10;
        let Some(posted) = node.heartbeat else { return Ok(None) };
        let lease = Lease::of_node(host, name)?;
        let lease = lease.as_ref();
        let sent = lease.and_then(|lease| lease.spec.renew_time).unwrap_or(posted);
        // A kubelet renews its Lease four times in the Lease's duration.
        let duration = lease.and_then(|lease| lease.spec.lease_duration_seconds);
        let interval = duration.map_or(USUAL_INTERVAL, |it| i64::from(it / 4).max(USUAL_INTERVAL));
        Ok(Some(Self {
            sent,
            received: lease.and_then(Lease::written_at).unwrap_or(sent),
            interval,
        }))
    }
}

/// What a kubelet replies when the API server asks it for the pods that its runtime has.
#[derive(Debug, PartialEq)]
pub enum KubeletReply {
    Pods,
    RuntimeError,
    /// The kubelet is down, or the API server has no route to it.
    Nothing,
}

pub fn ask_kubelet(host: &View<'_>, name: &str) -> Result<KubeletReply, Halt> {
    let path = format!("/api/v1/nodes/{name}/proxy/runningpods/");
    let get = kubectl(["get", "--raw", &path, "--request-timeout=3s"]);
    let reply = host.query_at(Site::Gateway, sh!(get, " 2>&1 >/dev/null"))?;
    Ok(match reply.succeeded() {
        true => KubeletReply::Pods,
        false if reply.text().contains("rpc error") => KubeletReply::RuntimeError,
        false => KubeletReply::Nothing,
    })
}

#[derive(Debug, PartialEq)]
pub enum Liveness {
    Alive,
    /// The next heartbeat is not overdue yet.
    Unknown,
    Silent,
}

/// Remembers the first heartbeat that a task has seen of each kubelet, so that it can recognise a
/// new one without comparing the clocks of two machines.
#[derive(Default)]
pub struct LivenessCheck(RefCell<HashMap<String, (Timestamp, Instant)>>);

impl LivenessCheck {
    pub fn liveness(&self, host: &View<'_>, name: &str, node: &Node) -> Result<Liveness, Halt> {
        let Some(latest) = Heartbeat::read(host, name, node)? else { return Ok(Liveness::Silent) };
        let (reply, now) = (ask_kubelet(host, name), api::now(host));
        let (reply, now) = (reply?, now?);
        let mut seen = self.0.borrow_mut();
        let (first, since) = *seen.entry(name.to_owned()).or_insert((latest.sent, Instant::now()));
        if reply != KubeletReply::Nothing || latest.sent != first {
            return Ok(Liveness::Alive);
        }
        let watched = since.elapsed().as_secs().try_into().unwrap_or(i64::MAX);
        let silence = now.saturating_sub(latest.received.as_second()).max(watched);
        Ok(if silence > latest.interval * 3 / 2 { Liveness::Silent } else { Liveness::Unknown })
    }
}
