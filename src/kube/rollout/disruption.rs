//! What the drains of a whole rollout will disturb, worked out before the first of them.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};

use super::fit::Room;
use crate::host::{Halt, View};
use crate::kube::api::budget::Budget;
use crate::kube::api::node::Node;
use crate::kube::api::pod::{Pod, names};

/// So many nodes' pods are fetched at once, which keeps each request within its time limit.
const NODES_AT_ONCE: usize = 100;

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
        let (nodes, (budgets, unreadable)) = (nodes?.readable(), budgets?.with_warnings());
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
            found.note_misfits(&place, room.misfits(batch, &replaced));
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

    fn note_misfits(&mut self, place: &str, misfits: Vec<(&Pod, String)>) {
        let mut by_reason: IndexMap<String, Vec<&Pod>> = IndexMap::new();
        misfits.into_iter().for_each(|(pod, why)| by_reason.entry(why).or_default().push(pod));
        for (why, pods) in by_reason {
            let pods = names(pods);
            self.warnings.insert(format!(
                "{pods} would fit on no other node, and would be down until {place} is back: {why}"
            ));
        }
    }
}
