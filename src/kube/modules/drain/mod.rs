//! `kube_drain`: cordons Nodes, drains them, or makes them schedulable again.

pub(super) mod request;
pub(super) mod rounds;
#[cfg(test)]
mod tests;

use self::request::{Nodes, Purpose, Request, cordon};
use self::rounds::Progress;
use crate::host::{Action, Halt, View};
use crate::kube::actions::Leave;
use crate::kube::api::node::Node;
use crate::kube::api::patiently;
use crate::kube::proof::taint;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_DRAIN: Module = Module {
    names: &["kube_drain"],
    about: "Cordon a Node, drain it, or make it schedulable again",
    params: &[
        super::NAME,
        Param::required(&["state"], Type::Choice(&["cordoned", "drained", "schedulable"])).about(
            "`drained` also cordons. Both register `to_uncordon`, the Nodes that `kube_drain` has cordoned, in this run or an earlier one.",
        ),
        request::TOGETHER_WITH,
        request::POD_SELECTOR,
        request::FORCE,
        request::DELETE_LOCAL_DATA,
        Param::optional(&["losing_data"], Type::List).about(
            "Workloads, as `kube_drain_check` registers them. A plan approves the loss of the `emptyDir` of any pod of theirs, \
             even of one that an earlier drain moves here.",
        ),
        request::GRACE_PERIOD,
        request::TIMEOUT.about("Seconds to wait for the pods to go."),
        request::DEAD,
        request::CONTROL_PLANE,
        Param::optional(&["for_removal"], Type::Bool).by_default("`false`").about(
            "The Node is about to be removed. It may be gone already, and the plan names the data that its reset loses.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["state", "for_removal", "control_plane", "losing_data"]),
    build,
};

const EVICTION_PARAMS: [&str; 6] =
    ["pod_selector", "force", "delete_local_data", "grace_period", "timeout", "dead"];

enum State {
    Cordoned,
    Drained(Progress),
    Schedulable,
}

struct KubeDrain {
    request: Request,
    state: State,
}

fn build(args: &Args<'_>) -> Built {
    let state = match args.text("state") {
        Some("cordoned") => State::Cordoned,
        Some("drained") => State::Drained(Progress::default()),
        _ => State::Schedulable,
    };
    if !matches!(state, State::Drained(_))
        && let Some(name) = EVICTION_PARAMS.into_iter().find(|name| args.value(name).is_some())
    {
        let error = args.error(name, format!("`{name}` applies only to `state: drained`"));
        return Err(error.hint("remove it, since this task evicts no pod").into());
    }
    let purpose = match args.flag("for_removal") {
        Some(true) => Purpose::Removal,
        _ => Purpose::Maintenance,
    };
    Work::on_host(KubeDrain { request: Request::read(args, purpose)?, state })
}

impl Resource for KubeDrain {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match self.request.purpose {
            Purpose::Maintenance if host.round.acted => patiently(host, self.step(host)),
            Purpose::Maintenance | Purpose::Removal => self.step(host),
        }
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    /// A node that hangs can still be drained. A removal goes on to reset the host, so it must not
    /// begin with one that cannot be reached, unless that is dead.
    fn needs_its_host(&self) -> bool {
        self.request.purpose == Purpose::Removal && !self.request.is_dead
    }
}

impl KubeDrain {
    fn step(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let allows_control_plane =
            self.request.allows_control_plane || matches!(self.state, State::Schedulable);
        let decision = self.request.with_nodes(host, allows_control_plane, |nodes| {
            let decision = match &self.state {
                State::Schedulable => return uncordon(nodes),
                State::Cordoned => cordon(nodes, self.request.purpose).rechecked(),
                State::Drained(progress) => self.request.drain(host, nodes, progress)?,
            };
            // The engine registers the result of a drain's first round. The check that follows a
            // cordon must not replace it.
            if host.round.acted {
                return Ok(decision);
            }
            let ours = nodes.iter().filter(|(_, node)| !node.is_cordoned || node.has_our_cordon);
            let names: Vec<&str> = ours.map(|(name, _)| name.as_str()).collect();
            Ok(decision.result("to_uncordon", names))
        })?;
        Ok(decision.unwrap_or_else(|| {
            self.request.nothing_to_do().result("to_uncordon", Vec::<String>::new())
        }))
    }
}

fn uncordon(nodes: &Nodes) -> Result<Decision, Halt> {
    let mut decision = Decision::unchanged(format!("{} schedulable", request::subject(nodes)));
    for (name, node) in nodes {
        if node.is_cordoned && node.taints.iter().any(taint::needs_cordon) {
            return Err(Halt::Refuse(format!(
                "the Node {name} is not proven yet, and only its cordon keeps work off it. Run `enlist scaleup` to prove it"
            )));
        }
        if node.is_unproven() {
            decision = decision.warn(format!(
                "the Node {name} is not proven yet, so the taint {} still keeps work off it",
                taint::KEY
            ));
        }
        if node.is_cordoned {
            let action = Action::plugin(Leave::Uncordon { node: name.clone() });
            let change = Decision::change(format!("uncordon the Node {name}"), vec![action]);
            let leaves = vec![
                Node { is_cordoned: false, has_our_cordon: false, ..node.clone() }.predicted(name),
            ];
            decision = decision.and(Decision { leaves, ..change });
        }
    }
    Ok(decision)
}
