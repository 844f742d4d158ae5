//! Whether a Node's Ready condition is true of the host as it is now.
//!
//! The condition stays true for most of a minute after a reboot, and after the kubelet or the
//! runtime has stopped. So it counts only if the present kubelet of the present boot has confirmed
//! it. A kubelet stamps its reports with its own host's clock, so no two clocks are compared.

use super::heartbeat::{Heartbeat, KubeletReply, Liveness, LivenessCheck, ask_kubelet};
use super::processes::{Lifetime, Processes};
use crate::host::{Halt, View};
use crate::kube::api::lease::Lease;
use crate::kube::api::node::Node;
use crate::kube::distribution::Distribution;

/// A running kubelet posts a change in its status within this many seconds. It asks the runtime
/// every 5 seconds, and compares its status every 10.
const TIME_TO_REPORT: i64 = 20;
/// It takes longer to report a runtime that does not answer, since it first waits for 30 seconds.
const TIME_TO_REPORT_SILENCE: i64 = 45;

/// Each method returns the reason why the node is not Ready, or `None` if it is.
#[derive(Default)]
pub struct Readiness(LivenessCheck);

impl Readiness {
    /// Asks for what [`Self::on_host`] needs of a Ready node, so that it shares a batch with the
    /// Node. A task that has had to wait does not, since its node may still not be Ready.
    pub fn ask_ahead(host: &View<'_>, name: &str) {
        if host.round.waited.is_zero() && !host.round.planning {
            let _ = (Processes::read(host), Lease::of_node(host, name));
        }
    }

    pub fn on_host(
        &self,
        host: &View<'_>,
        name: &str,
        node: &Node,
    ) -> Result<Option<String>, Halt> {
        if node.not_ready.is_some() {
            return Ok(node.not_ready.clone());
        }
        let (processes, heartbeat) = (Processes::read(host), Heartbeat::read(host, name, node));
        let (processes, heartbeat) = (processes?, heartbeat?);
        if !node.machine.is_in_boot(&processes.boot_id) {
            if node.machine.has_id(&processes.machine_id) {
                return Ok(Some("the kubelet has not reported since the host booted".into()));
            }
            // A task that is delegated to the control plane means another machine's Node.
            if Distribution::host_runs_control_plane(host)? {
                return self.in_cluster(host, name, node);
            }
            return Ok(Some(format!("the Node {name} is another machine than this host")));
        }
        if !processes.has_kubelet_unit() {
            return self.in_cluster(host, name, node);
        }
        let runtime = || node.machine.runtime.iter().flat_map(|name| processes.runtime(name));
        if let Some((unit, _)) = runtime().find(|(_, lifetime)| lifetime.is_none()) {
            return Ok(Some(format!("its container runtime, {unit}, is not running")));
        }
        let Some(kubelet) = processes.kubelet() else {
            return Ok(Some("the kubelet is not running".into()));
        };
        if let Some(why) = outdated_report(kubelet, node, heartbeat) {
            return Ok(Some(why));
        }
        // A kubelet checks the runtime as it starts, but is slow to notice a later restart.
        for (unit, lifetime) in runtime() {
            let Some(Lifetime { age, .. }) = lifetime else { continue };
            let is_checked = age >= kubelet.age.min(TIME_TO_REPORT_SILENCE)
                || age >= TIME_TO_REPORT && ask_kubelet(host, name)? == KubeletReply::Pods;
            if !is_checked {
                return Ok(Some(format!("the kubelet has not confirmed {unit} since its restart")));
            }
        }
        Ok(None)
    }

    /// Checks a Node whose host cannot be read. Its kubelet has to answer, or to send a new heartbeat.
    pub fn in_cluster(
        &self,
        host: &View<'_>,
        name: &str,
        node: &Node,
    ) -> Result<Option<String>, Halt> {
        if node.not_ready.is_some() {
            return Ok(node.not_ready.clone());
        }
        let (answer, liveness) = (ask_kubelet(host, name), self.0.liveness(host, name, node));
        Ok(match (answer?, liveness?) {
            (KubeletReply::RuntimeError, _) => Some("its container runtime does not answer".into()),
            (_, Liveness::Alive) => None,
            _ => Some("its kubelet does not answer, and has sent no new report".into()),
        })
    }
}

fn outdated_report(kubelet: Lifetime, node: &Node, heartbeat: Option<Heartbeat>) -> Option<String> {
    let has_posted = node.heartbeat.is_some_and(|time| kubelet.covers(time.as_second()));
    // A restarted kubelet need not post a status that has not changed. It has then confirmed the
    // old one if it renews its Lease and has had the time to object.
    let has_confirmed = kubelet.age >= TIME_TO_REPORT
        && heartbeat.is_some_and(|heartbeat| kubelet.covers(heartbeat.sent.as_second()));
    if !has_posted && !has_confirmed {
        return Some("the kubelet has not reported since it started".into());
    }
    let is_overdue = |heartbeat: &Heartbeat| {
        let silence = kubelet.seconds_since(heartbeat.sent.as_second()).min(kubelet.age);
        silence > 2 * heartbeat.interval
    };
    heartbeat.filter(is_overdue).map(|_| "the kubelet has stopped reporting to the cluster".into())
}
