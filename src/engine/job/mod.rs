//! Everything that a run needs, checked as far as it can be without running.

pub(super) mod classes;
pub(super) mod context;
pub(super) mod gateway;
pub(super) mod interrupt;
pub(super) mod keywords;
pub(super) mod prepare;
pub(super) mod settings;
pub(super) mod target;

use std::sync::Arc;

use indexmap::IndexSet;

use self::settings::Settings;
use self::target::Targets;
use crate::engine::approval::reach::Reach;
use crate::engine::approval::salt::Salt;
use crate::engine::approval::{Approval, Review};
use crate::engine::outcome::Outcome;
use crate::graph::{Filter, Graph, Selection, Stage};
use crate::host::journal::Origin;
use crate::inventory::{ExtraVars, HostId, Inventory};
use crate::playbook::{Numbers, Play, Playbook, Rollout, before_any_task, possible_hosts};
use crate::remote::Destination;
use crate::render::{Classes, RenderError, Variables};
use crate::secrets::KnownSecrets;
use crate::source::{InputError, InputErrors};
use crate::step::StepId;

pub struct Job {
    pub inventory: Arc<Inventory>,
    pub playbook: Playbook,
    pub settings: Settings,
    pub review: Review,
    /// What the journal says of this job's changes, so that `clear` can tell whose they are.
    pub origin: Origin,
    /// Once a host has failed, the rest of its batch finishes the play, and nothing else starts.
    pub stops_after_a_failure: bool,
    /// The secrets that an offline run has met. A real run may end before the tasks that read them.
    pub secrets: KnownSecrets,
    /// The groups that plays name and the inventory lacks.
    pub warnings: Vec<InputError>,
    pub numbers: Numbers,
    /// Each play's `reach`.
    pub reaches: Vec<Option<Reach>>,
    /// Each play's batches and limits.
    pub rollouts: Vec<Rollout>,
    pub extra: Arc<ExtraVars>,
    pub(super) graph: Graph,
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
        variables.set_invocation(&playbook.invocation, playbook.uses_templates());
        let mut errors = InputErrors::default();
        let mut absent = Vec::new();
        let play_hosts = Vec::from_iter(playbook.plays.iter().map(|play| {
            let listed = || errors.keep(possible_hosts(&play.hosts, &play.scope, &variables));
            let hosts = play.regrouped.clone().or_else(listed).unwrap_or_default();
            absent.extend(hosts.absent);
            hosts.possible
        }));
        // A run that would do nothing at all must not pass for a success.
        if play_hosts.iter().flatten().all(|host| Some(*host) == inventory.controller()) {
            absent.drain(..).for_each(|error| errors.push(error));
        }
        let warnings = absent
            .into_iter()
            .map(|it| it.hint("it matches no host; add an empty group to silence this"))
            .collect();
        let selection = Selection::new(&playbook, &graph, play_hosts, filter);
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
            stops_after_a_failure: false,
            secrets: KnownSecrets::default(),
            warnings,
            numbers,
            reaches,
            rollouts,
            extra,
            graph,
            selection,
        })
    }

    /// Returns every host that goes through some play, in the order of the plays.
    pub fn hosts(&self) -> Vec<HostId> {
        let plays = 0..self.playbook.plays.len();
        let hosts: IndexSet<HostId> =
            plays.flat_map(|play| self.selection.hosts(play)).copied().collect();
        hosts.into_iter().collect()
    }

    /// Returns where each host is reached, going by the inventory and the flags alone.
    pub fn destinations(&self) -> Result<Vec<(HostId, Destination)>, InputError> {
        let variables = self.new_variables(Classes::default());
        let targets = self.targets(&variables);
        let destination = |host| match targets.outside_a_task(host, false) {
            Ok(target) => Ok((host, target.destination)),
            Err(RenderError::Invalid(error) | RenderError::Undefined(error)) => Err(error),
            Err(RenderError::Unknown(_)) => {
                Err(InputError::new("a host's address depends on the result of a task"))
            }
        };
        let mut all: Vec<_> =
            self.hosts().into_iter().map(destination).collect::<Result<_, _>>()?;
        all.retain(|(_, destination)| !destination.is_local);
        Ok(all)
    }

    /// Returns the approval that allows exactly what `plan`, a plan of this job, would do.
    pub fn approval(&self, plan: &Outcome, salt: Salt) -> Approval {
        Approval::of(plan, &self.inventory, |step| self.number(step), salt)
    }

    /// Returns a task's number in reports. One that is loaded during the run has that of its include.
    pub fn number(&self, step: StepId) -> usize {
        self.numbers.get(self.playbook.anchor(step))
    }

    pub(super) fn runs(&self, step: StepId) -> bool {
        self.selection.runs_any(&self.playbook, step)
    }

    /// Returns the rollout of the step's play.
    pub fn rollout(&self, step: StepId) -> &Rollout {
        &self.rollouts[self.playbook.step(step).play]
    }

    pub(super) fn play_of(&self, step: StepId) -> &Play {
        &self.playbook.plays[self.playbook.step(step).play]
    }

    /// Returns the step of the graph, together with the batch in which this host takes it.
    pub(super) fn stage(&self, host: HostId, step: StepId) -> Stage {
        let step = self.playbook.anchor(step);
        Stage { step, batch: self.rollout(step).batches.number_of(host).unwrap_or(0) }
    }

    fn targets<'a>(&'a self, variables: &'a Arc<Variables>) -> Targets<'a> {
        Targets {
            inventory: &self.inventory,
            flags: &self.settings,
            variables,
            elevates_locally: false,
        }
    }

    fn new_variables(&self, classes: Classes) -> Arc<Variables> {
        let variables = Variables::in_classes(
            Arc::clone(&self.inventory),
            Arc::clone(&self.extra),
            self.playbook.set_by_tasks.clone(),
            Arc::clone(&self.playbook.files),
            classes,
        );
        variables.set_invocation(&self.playbook.invocation, self.playbook.uses_templates());
        variables.add_group_keys(self.playbook.group_keys());
        variables.set_settings_in_use(self.playbook.settings_in_use());
        for (play, rollout) in self.rollouts.iter().enumerate() {
            variables.set_play_hosts(play, Arc::clone(&rollout.batches));
        }
        variables
    }
}
