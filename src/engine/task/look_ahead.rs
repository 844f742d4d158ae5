//! Finds the probes that a play's later tasks are known to need, so that they cost no round trip of
//! their own.

use std::collections::BTreeSet;

use super::decide::checked_decision;
use super::task_run::{TaskRun, TaskSession};
use super::trace;
use super::upcoming::{Upcoming, UpcomingItem};
use crate::engine::job::prepare::Prepared;
use crate::host::{Action, Probe, Round, View};
use crate::modules::{Resource, Work};

/// How many items a task looks ahead at most.
const FARTHEST: usize = 500;
/// How many it looks ahead after an action has discarded all observations, as the next may too.
pub const NEAREST: usize = 8;

pub fn is_possible(resource: &dyn Resource) -> bool {
    resource.looks_ahead() && resource.needs_its_host()
}

/// What the rest of the play is known to ask of the same user on the same machine.
pub struct LookAhead<'a, 'run> {
    task: &'a TaskRun<'run>,
    upcoming: Upcoming<'a, 'run>,
    resources: Vec<Box<dyn Resource>>,
    limit: usize,
    /// Whether the log must hide their probes.
    pub has_secret: bool,
}

impl<'a, 'run> LookAhead<'a, 'run> {
    pub fn new(task: &'a TaskRun<'run>, session: &TaskSession<'_>) -> Self {
        let narrowed = &session.access.machine.look_ahead;
        let limit = narrowed.get().unwrap_or(FARTHEST);
        narrowed.set(Some(4 * limit).filter(|wider| *wider < FARTHEST));
        let upcoming =
            Upcoming::after(task, &|_| true, |it| !it.module.is_local() && !it.settings.run_once);
        Self { task, upcoming, resources: Vec::new(), limit, has_secret: false }
    }

    pub fn probes(&mut self, session: &TaskSession<'_>, planning: bool) -> BTreeSet<Probe> {
        session.access.with_state(|state| {
            let round = Round { is_looking_ahead: true, ..self.task.first_round(planning) };
            let view = View::new(state, round);
            for at in 0..self.limit {
                if at == self.resources.len() && self.add_next(session).is_none() {
                    break;
                }
                let decision = checked_decision(self.resources[at].as_ref(), &view);
                let actions = decision.map(|it| it.actions).unwrap_or_default();
                // An apply discards its observations at that point, so looking further is wasted.
                if !planning && actions.iter().any(|action| !matches!(action, Action::File(_))) {
                    break;
                }
            }
            let mut wanted = view.into_wanted();
            // One action is mostly followed by another, which only what was seen at paths may outlast.
            if session.access.machine.has_just_acted.get() {
                wanted.retain(|probe| probe.path().is_some());
            }
            wanted
        })
    }

    fn add_next(&mut self, session: &TaskSession<'_>) -> Option<()> {
        for UpcomingItem { task, prepared, .. } in &mut self.upcoming {
            if let Ok(Prepared::Ready(ready)) = prepared
                && ready.target.is_same_login(&session.ready.target)
                && let Work::Resource(resource) = ready.work
                && is_possible(resource.as_ref())
            {
                self.has_secret |=
                    trace::is_on() && trace::must_hide(task.definition, &task.renderer);
                self.resources.push(resource);
                return Some(());
            }
        }
        None
    }
}
