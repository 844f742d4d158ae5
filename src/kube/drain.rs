//! The order of a drain, and what stands in its way.
//!
//! Pods that lose nothing go first. The irreplaceable ones follow only when those have gone and
//! nothing is known to stop the rest, so that a drain which fails has destroyed nothing.

use std::time::Duration;

use crate::host::{Halt, Site, View};
use crate::kube::actions::Eviction;
use crate::kube::api::budget::Budget;
use crate::kube::api::metadata::name_finalizers;
use crate::kube::api::node::Node;
use crate::kube::api::pod::{Pod, names};

pub struct Drain<'a> {
    /// These nodes are drained together.
    pub nodes: &'a [String],
    /// These pods still have to leave them.
    pub pods: &'a [Pod],
    pub budgets: &'a [Budget],
    pub eviction: Eviction,
}

pub enum Step<'a> {
    EvictReplaceable(Vec<&'a Pod>),
    EvictIrreplaceable(Vec<&'a Pod>),
    Wait,
}

/// Why some pods cannot leave now.
pub struct Obstacle<'a> {
    pub pods: Vec<&'a Pod>,
    pub cause: String,
    /// Evicting some of them lets the rest follow, once their replacements are ready.
    is_passable: bool,
}

impl<'a> Drain<'a> {
    pub fn next_step(&self, host: &View<'_>, time_left: Duration) -> Result<Step<'a>, Halt> {
        let replaceable = || self.pods.iter().filter(|pod| !pod.is_irreplaceable());
        let step = |pods: Vec<&'a Pod>, evict: fn(Vec<&'a Pod>) -> Step<'a>| match pods.is_empty() {
            true => Step::Wait,
            false => evict(pods),
        };
        if replaceable().next().is_some() {
            let running = replaceable().filter(|pod| !pod.is_terminating());
            return Ok(step(self.within_budgets(running), Step::EvictReplaceable));
        }
        Ok(step(self.next_irreplaceable(host, time_left)?, Step::EvictIrreplaceable))
    }

    /// The pods that are most likely to stall go first, and alone, so that the others are still
    /// there if they do.
    fn next_irreplaceable(
        &self,
        host: &View<'_>,
        time_left: Duration,
    ) -> Result<Vec<&'a Pod>, Halt> {
        let obstacles = self.budget_obstacles(host)?;
        if obstacles.iter().any(|obstacle| !obstacle.is_passable) {
            return Ok(Vec::new());
        }
        // A webhook may refuse an eviction only to start moving the pod, so it is really asked.
        let refused = self.refusals(host, self.pods.iter())?;
        if !refused.is_empty() {
            return Ok(refused.into_iter().flat_map(|obstacle| obstacle.pods).collect());
        }
        if !obstacles.is_empty() {
            let limited = obstacles.into_iter().flat_map(|obstacle| obstacle.pods);
            let returning = Halt::all(limited.map(|pod| Ok((pod, self.can_return(host, pod)?))))?;
            return Ok(self.within_budgets(returning.into_iter().filter(|it| it.1).map(|it| it.0)));
        }
        let risk = |pod: &Pod| {
            let grace_period =
                self.eviction.grace_period.map_or(pod.spec.grace_period(), u64::from);
            (!pod.metadata.finalizers.is_empty(), grace_period > time_left.as_secs())
        };
        let highest = self.pods.iter().map(risk).max();
        Ok(self.pods.iter().filter(|pod| Some(risk(pod)) == highest).collect())
    }

    /// Returns as many of these pods as their budgets allow at once.
    fn within_budgets(&self, pods: impl Iterator<Item = &'a Pod>) -> Vec<&'a Pod> {
        let mut chosen: Vec<&Pod> = Vec::new();
        for pod in pods {
            let has_room = |budget: &Budget| {
                chosen.iter().filter(|pod| budget.counts(pod)).count() < budget.allowed()
            };
            match self.budgets_of(pod)[..] {
                [budget] if budget.counts(pod) && !has_room(budget) => {}
                [] | [_] => chosen.push(pod),
                _ => {}
            }
        }
        chosen
    }

    fn budgets_of(&self, pod: &Pod) -> Vec<&'a Budget> {
        self.budgets.iter().filter(|budget| budget.covers(pod)).collect()
    }

    /// Whether a controller would replace the pod, and a node that stays would take the new one.
    fn can_return(&self, host: &View<'_>, pod: &Pod) -> Result<bool, Halt> {
        let takes_it = |(name, node): &(String, Node)| {
            !self.nodes.contains(name) && pod.spec.can_run_on(name, node)
        };
        Ok(!pod.is_unmanaged() && Node::list(host)?.readable().iter().any(takes_it))
    }

    /// Returns each budget that does not let all its pods go at once.
    pub fn budget_obstacles(&self, host: &View<'_>) -> Result<Vec<Obstacle<'a>>, Halt> {
        let mut obstacles = Vec::new();
        for pod in self.pods {
            let budgets: Vec<String> = self.budgets_of(pod).into_iter().map(Budget::name).collect();
            if budgets.len() > 1 {
                let cause = format!(
                    "the PodDisruptionBudgets {} all cover {}, and the API server evicts no pod that has more than one",
                    budgets.join(", "),
                    pod.name()
                );
                obstacles.push(Obstacle { pods: vec![pod], cause, is_passable: false });
            }
        }
        for budget in self.budgets {
            let pods: Vec<&Pod> = self.pods.iter().filter(|pod| budget.counts(pod)).collect();
            if pods.len() > budget.allowed() {
                obstacles.push(self.exceeded(host, budget, pods)?);
            }
        }
        Ok(obstacles)
    }

    fn exceeded(
        &self,
        host: &View<'_>,
        budget: &Budget,
        pods: Vec<&'a Pod>,
    ) -> Result<Obstacle<'a>, Halt> {
        let (name, allowed, listed) = (budget.name(), budget.allowed(), names(pods.clone()));
        if allowed == 0 {
            let cause = format!(
                "the PodDisruptionBudget {name} allows no disruption, which blocks the eviction of {listed}"
            );
            return Ok(Obstacle { pods, cause, is_passable: false });
        }
        let returns = Halt::all(pods.iter().map(|pod| self.can_return(host, pod)))?;
        let is_passable = returns.iter().filter(|returns| !**returns).count() <= allowed;
        let cause = format!(
            "the PodDisruptionBudget {name} allows only {allowed} of {listed} to be evicted, and {}",
            match is_passable {
                true => "the others have to wait until a replacement is ready",
                false => "blocks the others, since too few can be replaced on another node",
            }
        );
        Ok(Obstacle { pods, cause, is_passable })
    }

    /// Returns the pods whose eviction the server refuses in a dry run, as an admission webhook may.
    fn refusals(
        &self,
        host: &View<'_>,
        pods: impl Iterator<Item = &'a Pod>,
    ) -> Result<Vec<Obstacle<'a>>, Halt> {
        let ask = |pod: &'a Pod| {
            let Some(script) = self.eviction.dry_run(&pod.id()) else { return Ok(None) };
            let reply = host.query_at(Site::Gateway, script)?;
            let cause =
                format!("the API server refuses to evict {}: {}", pod.name(), reply.text().trim());
            Ok((!reply.succeeded()).then(|| Obstacle {
                pods: vec![pod],
                cause,
                is_passable: false,
            }))
        };
        Ok(Halt::all(pods.map(ask))?.into_iter().flatten().collect())
    }

    /// Returns all that keeps the drain from finishing, for the message when its time is up.
    pub fn obstacles(&self, host: &View<'_>) -> Result<Vec<Obstacle<'a>>, Halt> {
        let mut obstacles = self.budget_obstacles(host)?;
        let is_explained = |pod: &Pod| {
            obstacles.iter().flat_map(|it| &it.pods).any(|other| other.id() == pod.id())
        };
        let others = self.pods.iter().filter(|pod| !pod.is_terminating() && !is_explained(pod));
        let refusals = self.refusals(host, others)?;
        obstacles.extend(refusals);
        obstacles.extend(self.pods.iter().filter(|pod| pod.is_terminating()).map(terminating));
        Ok(obstacles)
    }
}

pub fn terminating(pod: &Pod) -> Obstacle<'_> {
    let why = match name_finalizers(&pod.metadata.finalizers) {
        Some(finalizers) => format!("and waits for {finalizers}"),
        None => "since its kubelet has not reported that its containers have stopped".into(),
    };
    let cause = format!("{} is still terminating, {why}", pod.name());
    Obstacle { pods: vec![pod], cause, is_passable: false }
}
