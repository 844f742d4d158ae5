//! `kube_object` with `state: restarted`: recreates a workload's pods, and waits for the new ones.

use std::time::Duration;

use crate::host::{Action, Halt, View};
use crate::kube::actions::ObjectOp;
use crate::kube::api::object::{Reference, Served};
use crate::kube::api::rollout::Workload;
use crate::kube::doctor;
use crate::modules::{Decision, Resource};

pub struct Restart {
    pub reference: Reference,
    pub timeout: Duration,
}

impl Resource for Restart {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let reference = &self.reference;
        let kind = Served::find(host, &reference.api_version, &reference.kind)?;
        let address = kind.map(|kind| kind.object(reference.namespace.as_deref(), &reference.name));
        let live = address.as_ref().map(|address| address.read(host)).transpose()?.flatten();
        let Some((address, live)) = address.zip(live) else {
            host.may_gain_objects();
            return Err(Halt::Fail(format!("the cluster has no {reference}")));
        };
        let workload = Workload::new(&reference.kind, live);
        if host.round.acted {
            return self.wait(host, workload);
        }
        let op = match (workload.replaces_only_deleted_pods(), workload.selector()) {
            _ if workload.is_paused() => {
                return Err(Halt::Refuse(format!("{reference} is paused; resume it first")));
            }
            // An empty selector would take every pod of the namespace.
            (true, selector) if selector.is_empty() => {
                return Err(Halt::Refuse(format!("{reference} has no selector")));
            }
            (true, selector) => ObjectOp::DeletePods { selector, seconds: self.timeout.as_secs() },
            (false, _) => ObjectOp::Restart,
        };
        let action = Action::plugin(address.action(op));
        Ok(Decision::change(format!("recreate the pods of {reference}"), vec![action]).rechecked())
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Restart {
    fn wait(&self, host: &View<'_>, workload: Workload) -> Result<Decision, Halt> {
        match (workload.is_rolled_out(), host.round.overdue) {
            (true, _) => Ok(Decision::default()),
            (false, true) => {
                let causes = doctor::explain_workloads(host, &[workload])?;
                Err(Halt::Fail(format!(
                    "the new pods of {} are not all ready{causes}",
                    self.reference
                )))
            }
            (false, false) => Err(Halt::NotYet {
                waiting_for: format!("the new pods of {}", self.reference),
                interval: Duration::from_secs(1),
                timeout: self.timeout,
            }),
        }
    }
}
