//! `kube_object` with `state: restarted`: recreates a workload's pods, and waits for the new ones.

use std::time::Duration;

use crate::host::{Action, Halt, View};
use crate::kube::actions::ObjectOp;
use crate::kube::api::object::{Location, Reference};
use crate::kube::api::workload::{Workload, WorkloadKind};
use crate::kube::doctor;
use crate::modules::{Decision, Resource};

pub struct Restart {
    pub reference: Reference,
    pub kind: WorkloadKind,
    pub timeout: Duration,
}

impl Resource for Restart {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let reference = &self.reference;
        let location = Location::of(host, reference)?;
        let live = location.as_ref().map(|location| location.read(host)).transpose()?.flatten();
        let Some((location, live)) = location.zip(live) else {
            host.may_gain_objects();
            return Err(Halt::Fail(format!("the cluster has no {reference}")));
        };
        let workload = Workload::decode(self.kind, live, &reference.to_string())?;
        if host.round.acted {
            return self.wait(host, workload);
        }
        let op = match (workload.replaces_only_deleted_pods(), workload.selector().to_argument()) {
            _ if workload.is_paused() => {
                return Err(Halt::Refuse(format!("{reference} is paused. Resume it first")));
            }
            (true, None) => {
                return Err(Halt::Refuse(format!(
                    "{reference} has no selector by which its pods can be deleted"
                )));
            }
            (true, Some(selector)) => {
                ObjectOp::DeletePods { selector, seconds: self.timeout.as_secs() }
            }
            (false, _) => ObjectOp::Restart,
        };
        let action = Action::plugin(location.action(op));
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
