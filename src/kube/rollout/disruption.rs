//! What the drains of a whole rollout will disturb, worked out before the first of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::fit::{Misfit, Room};
use crate::host::{Halt, View};
use crate::kube::api::budget::Budget;
use crate::kube::api::node::Node;
use crate::kube::api::pod::{Pod, names};

/// So many nodes' pods are fetched at once, which keeps each request within its time limit.
const NODES_AT_ONCE: usize = 100;

/// Kubernetes sets these taints on a node that is cordoned or down.
const OF_AN_OUTAGE: [&str; 3] = [
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
];

/// The losses that the operator has accepted.
#[derive(Clone, Copy)]
pub struct Consent {
    pub to_unmanaged_pods: bool,
    pub to_local_data: bool,
}

#[derive(Default)]
pub struct Disruption {
    pub refusals: IndexSet<String>,
    pub warnings: IndexSet<String>,
    /// The workloads whose pods lose an `emptyDir`. A later drain may evict their replacements.
    pub losing_data: BTreeSet<String>,
}

impl Disruption {
    pub fn of(host: &View<'_>, batches: &[Vec<String>], consent: Consent) -> Result<Self, Halt> {
        let (nodes, budgets) = (Node::list(host), Budget::list(host));
        let mut pods: HashMap<&str, Vec<Pod>> = HashMap::new();
        for names in Vec::from_iter(batches.iter().flatten()).chunks(NODES_AT_ONCE) {
            let listed = Halt::all(names.iter().map(|name| Pod::selected_on(host, name, "")))?;
            pods.extend(names.iter().map(|name| name.as_str()).zip(listed));
        }
        pods.values_mut()
            .for_each(|pods| pods.retain(|pod| pod.is_live() && !pod.belongs_to_its_node()));
        let (mut nodes, (budgets, unreadable)) = (nodes?.readable(), budgets?.with_warnings());
        // A node that is out of service goes first, so the others find it as its own turn leaves it.
        for (_, node) in nodes.iter_mut().filter(|(name, _)| pods.contains_key(name.as_str())) {
            let is_lifted = node.maintenance.as_ref().is_some_and(|it| it.uncordons && !it.is_back);
            (node.is_cordoned, node.not_ready) = (node.is_cordoned && !is_lifted, None);
            node.taints.retain(|taint| !OF_AN_OUTAGE.contains(&taint.key.as_str()));
        }
        let cordoned: HashSet<&String> =
            nodes.iter().filter(|(_, node)| node.is_cordoned).map(|(name, _)| name).collect();
        let room = Room::read(host, &nodes, &Vec::from_iter(pods.values().flatten()))?;

        let mut found = Self { warnings: unreadable.into_iter().collect(), ..Self::default() };
        for batch in batches {
            let evicted =
                Vec::from_iter(batch.iter().filter_map(|name| pods.get(name.as_str())).flatten());
            let place = batch.join(", ");
            found.note_losses(&place, &evicted, consent);
            found.note_budgets(&place, &evicted, &budgets);
            let replaced =
                Vec::from_iter(evicted.iter().copied().filter(|pod| !pod.is_unmanaged()));
            let misfits = room.misfits(batch, &replaced);
            found.note_exhausted_budgets(&place, &misfits, &budgets);
            let stays_cordoned =
                |pod: &Pod| batch.iter().find(|name| pod.is_on(name) && cordoned.contains(name));
            let mut by_reason: IndexMap<_, Vec<&Pod>> = IndexMap::new();
            for (pod, misfit) in misfits {
                by_reason.entry((misfit, stays_cordoned(pod))).or_default().push(pod);
            }
            for ((misfit, cordoned), pods) in by_reason {
                found.note_misfit(&place, &names(pods), &misfit, cordoned);
            }
        }
        Ok(found)
    }

    fn note_losses(&mut self, place: &str, pods: &[&Pod], consent: Consent) {
        let mut note = |lost: Vec<&Pod>, what: &str, is_accepted: bool, flag: &str| {
            let text = format!("these pods of {place} {what}: {}", names(lost.iter().copied()));
            match (lost.is_empty(), is_accepted) {
                (true, _) => false,
                (false, true) => self.warnings.insert(text),
                (false, false) => {
                    self.refusals.insert(format!("{text}. Pass {flag} to evict them anyway"))
                }
            }
        };
        let with =
            |test: fn(&Pod) -> bool| Vec::from_iter(pods.iter().copied().filter(|pod| test(pod)));
        let with_data = with(|pod| pod.empty_dirs().next().is_some());
        note(
            with(Pod::is_unmanaged),
            "have no controller, and would not come back",
            consent.to_unmanaged_pods,
            "--force",
        );
        note(
            with_data.clone(),
            "would lose the data in an emptyDir",
            consent.to_local_data,
            "--delete-local-data",
        );
        self.losing_data.extend(with_data.iter().filter_map(|pod| pod.workload_name()));
    }

    fn note_budgets(&mut self, place: &str, pods: &[&Pod], budgets: &[Budget]) {
        for pod in pods {
            let covering =
                Vec::from_iter(budgets.iter().filter(|it| it.covers(pod)).map(Budget::name));
            if covering.len() > 1 {
                self.refusals.insert(format!(
                    "the PodDisruptionBudgets {} all cover {} on {place}, and the API server evicts no pod that has more than one",
                    covering.join(", "),
                    pod.name()
                ));
            }
        }
        for budget in budgets.iter().filter(|budget| budget.allowed() == 0) {
            let blocked = Vec::from_iter(pods.iter().copied().filter(|pod| budget.counts(pod)));
            if blocked.is_empty() {
                continue;
            }
            // An operator such as Longhorn's or Rook's lifts its own budget once the node is cordoned.
            let is_plain = |pod: &&Pod| {
                pod.workload().is_none_or(|(kind, _)| {
                    ["Deployment", "ReplicaSet", "StatefulSet"].contains(&kind)
                })
            };
            let blocks = format!(
                "the PodDisruptionBudget {} blocks the eviction of {} from {place}",
                budget.name(),
                names(blocked.iter().copied())
            );
            if budget.never_allows() && blocked.iter().any(is_plain) {
                self.refusals.insert(format!("{blocks}, although all its pods are healthy. Add a replica, or loosen the budget"));
            } else {
                self.warnings.insert(format!("{blocks} for now, so that drain may time out"));
            }
        }
    }

    /// A pod that comes back nowhere uses up its budget for the rest of the drain.
    fn note_exhausted_budgets(
        &mut self,
        place: &str,
        misfits: &[(&Pod, Misfit)],
        budgets: &[Budget],
    ) {
        for budget in budgets.iter().filter(|budget| budget.allowed() > 0) {
            let stuck = Vec::from_iter(misfits.iter().filter(|(pod, _)| budget.counts(pod)));
            if stuck.len() <= budget.allowed() {
                continue;
            }
            let certain = stuck.iter().filter(|(_, misfit)| misfit.is_certain).count();
            let list =
                if certain > budget.allowed() { &mut self.refusals } else { &mut self.warnings };
            list.insert(format!(
                "the PodDisruptionBudget {} lets only {} of {} leave {place}, since no other node would take them. Make room for them elsewhere",
                budget.name(),
                budget.allowed(),
                names(stuck.iter().map(|(pod, _)| *pod))
            ));
        }
    }

    /// `cordoned` is the pods' node, if someone else has cordoned it.
    fn note_misfit(&mut self, place: &str, pods: &str, misfit: &Misfit, cordoned: Option<&String>) {
        let Misfit { why, is_certain } = misfit;
        let Some(node) = cordoned else {
            self.warnings.insert(format!(
                "{pods} would fit on no other node, and would be down until {place} is back: {why}"
            ));
            return;
        };
        let list = if *is_certain { &mut self.refusals } else { &mut self.warnings };
        list.insert(format!(
            "{pods} would stay down, since {node} was cordoned before the rollout and {why}. Uncordon it, or leave it out with --limit"
        ));
    }
}
