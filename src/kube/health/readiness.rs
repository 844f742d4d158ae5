//! Whether a Node's Ready condition speaks for the host as it is now.
//!
//! The condition stays true for most of a minute after a reboot, and after the kubelet or the
//! runtime has stopped. So it counts only if the present kubelet of the present boot stands behind
//! it. A kubelet stamps its reports with its own host's clock, so no two clocks are compared.

use super::processes::{Lifetime, Processes};
use super::pulse::{Answer, Liveness, Pulse, Watch, ask_kubelet};
use crate::host::{Halt, View};
use crate::kube::api::node::Node;
use crate::kube::standing::Standing;

/// The seconds within which a running kubelet posts a change in its status. It asks the runtime
/// every 5 seconds, and compares its status every 10.
const TIME_TO_REPORT: i64 = 20;
/// The same for a runtime that does not answer, which a kubelet puts up with for 30 seconds.
const TIME_TO_REPORT_SILENCE: i64 = 45;

/// Each method gives the reason why the node is not Ready, or `None` if it is.
#[derive(Default)]
pub struct Readiness(Watch);

impl Readiness {
    pub fn on_host(
        &self,
        host: &View<'_>,
        name: &str,
        node: &Node,
    ) -> Result<Option<String>, Halt> {
        if node.not_ready.is_some() {
            return Ok(node.not_ready.clone());
        }
        let (processes, pulse) = (Processes::read(host), Pulse::read(host, name, node));
        let (processes, pulse) = (processes?, pulse?);
        if node.machine.boot_id != processes.boot_id {
            if node.machine.id == processes.machine_id {
                return Ok(Some("the kubelet has not reported since the host booted".into()));
            }
            // A task that is delegated to the control plane means another machine's Node.
            if Standing::runs_control_plane(host)? {
                return self.in_cluster(host, name, node);
            }
            return Ok(Some(format!("the Node {name} is another machine than this host")));
        }
        if !processes.has_kubelet_unit() {
            return self.in_cluster(host, name, node);
        }
        let mut runtime = processes.runtime(&node.machine.runtime);
        if let Some((unit, _)) = runtime.find(|(_, lifetime)| lifetime.is_none()) {
            return Ok(Some(format!("its container runtime, {unit}, is not running")));
        }
        let Some(kubelet) = processes.kubelet() else {
            return Ok(Some("the kubelet is not running".into()));
        };
        if let Some(why) = outdated_report(kubelet, node, pulse) {
            return Ok(Some(why));
        }
        // A kubelet checks the runtime as it starts, but is slow to notice a later restart.
        for (unit, lifetime) in processes.runtime(&node.machine.runtime) {
            let Some(Lifetime { age, .. }) = lifetime else { continue };
            let is_checked = age >= kubelet.age.min(TIME_TO_REPORT_SILENCE)
                || age >= TIME_TO_REPORT && ask_kubelet(host, name)? == Answer::Pods;
            if !is_checked {
                return Ok(Some(format!("the kubelet has not confirmed {unit} since its restart")));
            }
        }
        Ok(None)
    }

    /// For a Node whose host cannot be read. Its kubelet has to answer, or to report anew.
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
            (Answer::RuntimeError, _) => Some("its container runtime does not answer".into()),
            (_, Liveness::Alive) => None,
            _ => Some("its kubelet does not answer, and has sent no new report".into()),
        })
    }
}

fn outdated_report(kubelet: Lifetime, node: &Node, pulse: Option<Pulse>) -> Option<String> {
    let has_posted = node.heartbeat.is_some_and(|time| kubelet.covers(time.as_second()));
    // A restarted kubelet need not post a status that has not changed. It has then confirmed the
    // old one if it renews its Lease and has had the time to object.
    let has_confirmed = kubelet.age >= TIME_TO_REPORT
        && pulse.is_some_and(|pulse| kubelet.covers(pulse.sent.as_second()));
    if !has_posted && !has_confirmed {
        return Some("the kubelet has not reported since it started".into());
    }
    let is_overdue = |pulse: &Pulse| {
        let silence = kubelet.seconds_since(pulse.sent.as_second()).min(kubelet.age);
        silence > 2 * pulse.interval
    };
    pulse.filter(is_overdue).map(|_| "the kubelet has stopped reporting to the cluster".into())
}
