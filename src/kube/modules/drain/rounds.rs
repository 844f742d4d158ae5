//! A drain as a task: it cordons the Nodes, and then evicts their pods round by round.

use std::cell::{OnceCell, RefCell};
use std::time::{Duration, Instant};

use super::request::{
    Nodes, Purpose, Request, all_pods, cordon, evictable_pods, losses, node_of, not_yet, subject,
};
use crate::host::{Action, Halt, View};
use crate::kube::actions::{Eviction, Leave, PodId};
use crate::kube::api::budget::Budget;
use crate::kube::api::pod::{Pod, names};
use crate::kube::api::volume::LocalVolume;
use crate::kube::api::{self, discovery};
use crate::kube::drain::{Drain, Step, terminating};
use crate::modules::Decision;

/// Evictions that the server has refused are requested again after this long.
const RETRY_DELAY: Duration = Duration::from_secs(5);
const EVICTED: &str = "evicted last";

/// What one drain remembers between its rounds.
#[derive(Default)]
pub struct Progress {
    started: OnceCell<Instant>,
    /// These pods were there when the last node had been cordoned.
    first_pods: OnceCell<Vec<Pod>>,
    last_evictions: RefCell<Option<(Vec<PodId>, Instant)>>,
}

impl Progress {
    /// A pod that tolerates the cordon, or names its node, is put back as often as it is evicted.
    fn has_come_back(&self, pod: &Pod) -> bool {
        !pod.is_unmanaged() && self.first_pods.get().is_some_and(|first| !pod.is_among(first))
    }

    fn may_request(&self, pods: &[PodId]) -> bool {
        let mut last = self.last_evictions.borrow_mut();
        let is_repeat = last.as_ref().is_some_and(|(requested, time)| {
            time.elapsed() < RETRY_DELAY && pods.iter().all(|pod| requested.contains(pod))
        });
        if !is_repeat {
            *last = Some((pods.to_vec(), Instant::now()));
        }
        !is_repeat
    }
}

impl Request {
    pub fn drain(
        &self,
        host: &View<'_>,
        nodes: &Nodes,
        progress: &Progress,
    ) -> Result<Decision, Halt> {
        let (pods, eviction_api) =
            (evictable_pods(host, nodes, &self.selector), discovery::eviction_api(host));
        let (budgets, now) = (Budget::list(host), api::now(host));
        let (pods, budgets, now) = (pods?, budgets?, now?);
        // A budget covers only the pods of its own namespace.
        let has_pod_in =
            |namespace: &String| pods.iter().any(|it| it.metadata.namespace == *namespace);
        let budgets = budgets.requiring(|it| it.namespace.as_ref().is_none_or(has_pod_in))?;
        // No kubelet will confirm that a dead node's pods have stopped, so they get no time for it.
        let grace_period = self.grace_period.or(self.is_dead.then_some(0));
        let eviction = Eviction { api: eviction_api?, grace_period };

        let (returned, pods): (Vec<Pod>, Vec<Pod>) =
            pods.into_iter().partition(|pod| progress.has_come_back(pod));
        let (abandoned, pods): (Vec<Pod>, Vec<Pod>) =
            pods.into_iter().partition(|pod| self.is_abandoned(pod, nodes, now));
        self.check_losses(&pods, "drained")?;
        let node_names: Vec<String> = nodes.keys().cloned().collect();
        let drain = Drain { nodes: &node_names, pods: &pods, budgets: &budgets, eviction };
        let whole = (!host.round.acted).then(|| self.describe(host, nodes, &drain)).transpose()?;
        if host.round.planning {
            return Ok(whole.unwrap_or_default());
        }

        let started = progress.started.get_or_init(Instant::now);
        let time_left = self.timeout.saturating_sub(started.elapsed());
        let mut round = cordon(nodes, self.purpose);
        if round.actions.is_empty() {
            progress.first_pods.get_or_init(|| [&pods[..], &abandoned].concat());
        }
        if round.actions.is_empty() && pods.is_empty() {
            round.warnings = leftovers(&returned, &abandoned);
        } else if time_left.is_zero() {
            return Err(self.failure(host, nodes, &drain)?);
        } else if round.actions.is_empty() {
            round = next_eviction(host, self, &drain, progress, time_left)?;
        }
        // The first round that acts reports the whole drain, as the plan did.
        if let Some(whole) = whole {
            let warnings = [whole.warnings, round.warnings].concat();
            round = Decision { actions: round.actions, warnings, ..whole };
        }
        Ok(Decision { has_more_rounds: true, ..round })
    }

    /// Whether the pod is deleted, and only waits for a kubelet that is not going to answer.
    fn is_abandoned(&self, pod: &Pod, nodes: &Nodes, now: i64) -> bool {
        let is_down = nodes.iter().any(|(name, node)| pod.is_on(name) && node.not_ready.is_some());
        let is_overdue = |end: jiff::Timestamp| self.is_dead || is_down && end.as_second() < now;
        pod.metadata.finalizers.is_empty()
            && pod.metadata.deletion_timestamp.is_some_and(is_overdue)
    }

    /// Describes the whole drain, as a plan shows it. What it loses is in the actions, the diffs and
    /// the pins, which an apply must match. Replaceable pods and budgets change from one minute to
    /// the next, so they are only in the summary and the warnings.
    fn describe(
        &self,
        host: &View<'_>,
        nodes: &Nodes,
        drain: &Drain<'_>,
    ) -> Result<Decision, Halt> {
        let host_names =
            nodes.values().filter_map(|node| node.labels.get("kubernetes.io/hostname"));
        let all_names: Vec<&str> = nodes.keys().chain(host_names).map(String::as_str).collect();
        let (all, volumes) = (all_pods(host, nodes, ""), LocalVolume::tied_to(host, &all_names));
        let (obstacles, selected) =
            (drain.budget_obstacles(host), evictable_pods(host, nodes, &self.selector));
        let (all, volumes, obstacles, selected) = (all?, volumes?, obstacles?, selected?);
        let (lost, replaceable): (Vec<&Pod>, _) =
            drain.pods.iter().partition(|pod| pod.is_irreplaceable());
        let (node_pods, unselected): (Vec<&Pod>, Vec<&Pod>) = (all.iter())
            .filter(|pod| !pod.is_among(&selected))
            .partition(|pod| pod.belongs_to_its_node());

        let mut decision = cordon(nodes, self.purpose);
        if decision.actions.is_empty() && drain.pods.is_empty() {
            decision.summary = format!("{} cordoned, and there is no pod to evict", subject(nodes));
        } else {
            let verb = if decision.actions.is_empty() { "drain" } else { "cordon and drain" };
            decision.summary = format!("{verb} {}", drain.nodes.join(", "));
            // Pods can arrive until the cordon, so this is planned even if there is none now.
            decision.actions.push(evict_replaceable(drain, &replaceable));
        }
        for pod in replaceable.iter().filter(|pod| !pod.is_terminating()) {
            decision.summary += &format!("\nevict the pod {} from {}", pod.name(), node_of(pod));
        }
        decision.actions.extend((!lost.is_empty()).then(|| evict_irreplaceable(drain, &lost)));
        decision.diffs.extend(lost.iter().flat_map(|pod| losses(pod, EVICTED)));
        decision.pins.extend(lost.iter().map(|pod| pod.metadata.uid.clone()));
        decision.pins.extend(volumes.iter().map(LocalVolume::to_string));

        let stuck = drain.pods.iter().filter(|pod| pod.is_terminating()).map(terminating);
        decision.warnings.extend(obstacles.into_iter().chain(stuck).map(|it| it.cause));
        decision.warnings.extend(self.data_warnings(drain.pods, &node_pods, &volumes));
        decision.warnings.extend(
            (unselected.iter())
                .map(|pod| format!("{} is not selected, and is not evicted", pod.name())),
        );
        for name in drain.nodes {
            let staying =
                unselected.iter().chain(&node_pods).copied().filter(|pod| pod.is_on(name));
            let staying: Vec<&Pod> = staying.collect();
            decision.leaves.push(Pod::predict_selected(name, "", &staying));
            if !self.selector.is_empty() {
                decision.leaves.push(Pod::predict_selected(name, &self.selector, &[]));
            }
        }
        Ok(Decision { is_volatile: true, ..decision })
    }

    /// Returns a warning for each piece of data that does not follow the pods to another node.
    fn data_warnings(
        &self,
        evicted: &[Pod],
        node_pods: &[&Pod],
        volumes: &[LocalVolume],
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        for pod in evicted {
            let warning = |path| format!("the hostPath {path} of {} stays behind", pod.name());
            warnings.extend(pod.host_paths().map(warning));
        }
        for pod in node_pods.iter().filter(|_| self.purpose == Purpose::Removal) {
            warnings.extend(pod.empty_dirs().map(|volume| {
                let name = pod.name();
                format!(
                    "{name} is not evicted, and a reset of its node deletes its emptyDir {volume}"
                )
            }));
        }
        warnings.extend(volumes.iter().map(|volume| match self.purpose {
            Purpose::Removal => {
                format!("a local volume stays behind, where no pod can reach it: {volume}")
            }
            Purpose::Maintenance => {
                format!("no new pod can use a local volume while its node is cordoned: {volume}")
            }
        }));
        warnings
    }

    fn failure(&self, host: &View<'_>, nodes: &Nodes, drain: &Drain<'_>) -> Result<Halt, Halt> {
        let obstacles = drain.obstacles(host)?;
        let is_blocking = |pod: &&Pod| {
            !pod.is_irreplaceable()
                || obstacles.iter().flat_map(|it| &it.pods).any(|other| other.id() == pod.id())
        };
        let (blocking, spared): (Vec<&Pod>, Vec<&Pod>) = drain.pods.iter().partition(is_blocking);
        let mut lines =
            vec![format!("the drain did not finish within {} s.", self.timeout.as_secs())];
        if !blocking.is_empty() {
            lines.push(format!("These pods block the drain: {}", names(blocking)));
        }
        lines.extend(obstacles.iter().map(|obstacle| format!("- {}", obstacle.cause)));
        if !spared.is_empty() {
            lines.push(format!(
                "These pods cannot come back, and were not evicted: {}",
                names(spared)
            ));
        }
        lines.push(format!(
            "Fix the cause and run this again. Until then {} still cordoned, unless you run `kubectl uncordon {}`.",
            subject(nodes),
            drain.nodes.join(" ")
        ));
        Ok(Halt::Fail(lines.join("\n")))
    }
}

fn next_eviction(
    host: &View<'_>,
    request: &Request,
    drain: &Drain<'_>,
    progress: &Progress,
    time_left: Duration,
) -> Result<Decision, Halt> {
    let change = |action: Action| Decision::change(action.describe(), vec![action]);
    let obstacles = drain.budget_obstacles(host)?;
    match drain.next_step(host, time_left)? {
        Step::EvictReplaceable(pods) if progress.may_request(&ids(&pods)) => {
            Ok(change(evict_replaceable(drain, &pods)))
        }
        Step::EvictIrreplaceable(pods) if progress.may_request(&ids(&pods)) => {
            let diffs = pods.iter().flat_map(|pod| losses(pod, EVICTED)).collect();
            let (approved, named): (Vec<&Pod>, Vec<&Pod>) =
                pods.iter().partition(|pod| request.is_loss_approved(pod));
            let action = if named.is_empty() {
                evict_replaceable(drain, &approved)
            } else {
                evict_irreplaceable(drain, &named)
            };
            Ok(Decision { diffs, ..change(action) })
        }
        _ => {
            let causes: String = obstacles.iter().map(|it| format!("; {}", it.cause)).collect();
            Err(not_yet(host, format!("the pods of {} to leave{causes}", drain.nodes.join(", "))))
        }
    }
}

fn ids(pods: &[&Pod]) -> Vec<PodId> {
    pods.iter().map(|pod| pod.id()).collect()
}

fn evict_replaceable(drain: &Drain<'_>, pods: &[&Pod]) -> Action {
    let (nodes, eviction) = (drain.nodes.to_vec(), drain.eviction);
    Action::plugin(Leave::EvictReplaceable { nodes, pods: ids(pods), eviction })
}

fn evict_irreplaceable(drain: &Drain<'_>, pods: &[&Pod]) -> Action {
    Action::plugin(Leave::EvictIrreplaceable { pods: ids(pods), eviction: drain.eviction })
}

/// Returns a warning for each pod that a finished drain leaves on its nodes.
fn leftovers(returned: &[Pod], abandoned: &[Pod]) -> Vec<String> {
    let returned = returned.iter().map(|pod| {
        format!("a controller has put {} on {} in spite of the cordon", pod.name(), node_of(pod))
    });
    let abandoned = abandoned.iter().map(|pod| {
        format!("{} is deleted, but no kubelet has confirmed that it has stopped", pod.name())
    });
    returned.chain(abandoned).collect()
}
