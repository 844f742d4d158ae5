//! Everything that a run needs, checked as far as it can be without running.

pub(super) mod prepare;
pub(super) mod target;

use std::sync::Arc;

use indexmap::IndexSet;

use crate::engine::approval::reach::Reach;
use crate::engine::{Review, Settings};
use crate::graph::{Filter, Graph, Selection};
use crate::host::journal::Origin;
use crate::inventory::{ExtraVars, HostId, Inventory};
use crate::playbook::{Numbers, Play, Playbook, Rollout, before_any_task, hosts_of};
use crate::render::Variables;
use crate::secrets::Known;
use crate::source::InputErrors;
use crate::step::StepId;

pub struct Job {
    pub inventory: Arc<Inventory>,
    pub playbook: Playbook,
    pub settings: Settings,
    pub review: Review,
    /// What the journal says of its changes, so that `clear` can tell whose they are.
    pub origin: Origin,
    /// Those that an offline run has met. A real one may end before the tasks that read them.
    pub secrets: Known,
    pub numbers: Numbers,
    /// By play.
    pub reaches: Vec<Option<Reach>>,
    /// By play.
    pub rollouts: Vec<Rollout>,
    pub extra: Arc<ExtraVars>,
    pub(crate) graph: Graph,
    pub selection: Selection,
}

impl Job {
    pub fn new(
        inventory: Arc<Inventory>,
        extra: Arc<ExtraVars>,
        playbook: Playbook,
        filter: &Filter,
        settings: Settings,
    ) -> Result<Self, InputErrors> {
        let graph = Graph::build(&playbook)?;
        let variables = Variables::new(
            Arc::clone(&inventory),
            Arc::clone(&extra),
            Default::default(),
            Arc::clone(&playbook.files),
        );
        let mut errors = InputErrors::default();
        let play_hosts = playbook.plays.iter().map(|play| {
            errors.keep(hosts_of(&play.hosts, &play.scope, &variables)).unwrap_or_default()
        });
        let selection = Selection::new(&playbook, &graph, play_hosts.collect(), filter);
        let reach = |(at, play): (usize, &Play)| {
            let (node, host) = (play.reach.as_ref()?, selection.hosts(at).first().copied());
            let value = before_any_task(node, "reach", &play.scope, host, &variables);
            errors.keep(value.and_then(|value| Reach::read(&value, &node.span, &inventory)))
        };
        let reaches = playbook.plays.iter().enumerate().map(reach).collect();
        let rollout = |(at, play)| errors.keep(Rollout::of(play, selection.hosts(at), &variables));
        let rollouts: Vec<Rollout> =
            playbook.plays.iter().enumerate().filter_map(rollout).collect();
        if rollouts.len() == playbook.plays.len() {
            errors.keep(graph.check_batches(&playbook, &rollouts));
        }
        let (review, numbers) = (Review::None, Numbers::of(&playbook));
        errors.or(Self {
            inventory,
            playbook,
            settings,
            review,
            origin: Origin::User,
            secrets: Known::default(),
            numbers,
            reaches,
            rollouts,
            extra,
            graph,
            selection,
        })
    }

    /// Every host that goes through some play, in the order of the plays.
    pub fn hosts(&self) -> Vec<HostId> {
        let plays = 0..self.playbook.plays.len();
        let hosts: IndexSet<HostId> =
            plays.flat_map(|play| self.selection.hosts(play)).copied().collect();
        hosts.into_iter().collect()
    }

    /// That of the step's play.
    pub fn rollout(&self, step: StepId) -> &Rollout {
        &self.rollouts[self.playbook.step(step).play]
    }

    pub(crate) fn new_variables(&self) -> Arc<Variables> {
        let variables = Variables::new(
            Arc::clone(&self.inventory),
            Arc::clone(&self.extra),
            self.playbook.set_by_tasks.clone(),
            Arc::clone(&self.playbook.files),
        );
        for (play, rollout) in self.rollouts.iter().enumerate() {
            variables.set_play_hosts(play, Arc::clone(&rollout.batches));
        }
        variables
    }
}
