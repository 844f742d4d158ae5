//! Carries out `group_by`, and keeps a host out of a play whose group it has not joined.

use super::attempt::Attempt;
use super::run::Run;
use super::task_run::TaskRun;
use crate::engine::outcome::stop::Stop;
use crate::inventory::HostId;
use crate::modules::Grouping;
use crate::playbook::{PlayHosts, possible_hosts};
use crate::render::{Binding, Ending, Renderer, jinja, texts_in};
use crate::step::StepId;

/// As in Ansible, the task counts as a change if the host gains a group.
pub fn add(
    task: &TaskRun<'_>,
    Grouping { name, parents }: &Grouping,
    attempt: &mut Attempt,
) -> Result<(), Stop> {
    let has_gained =
        task.context.variables.add_to_group(task.host, task.position, name, parents)?;
    attempt.conclude(has_gained, None);
    Ok(())
}

/// Notes the groups of a task that a plan cannot decide.
pub fn assume(task: &TaskRun<'_>, renderer: &Renderer) {
    for node in task.definition.groups() {
        let written = || vec![jinja::to_text(&node.to_value())];
        for name in renderer.node(node).map_or_else(|_| written(), |value| texts_in(&value)) {
            task.context.variables.may_add_to_group(task.host, task.position, &name);
        }
    }
}

/// A play after a `group_by` starts on every host that it may have. Those that it lacks leave here.
pub fn enter_play(run: &Run<'_>, host: HostId, start: StepId) -> Result<(), Stop> {
    let (play, variables) = (run.context.job.play_of(start), &run.context.variables);
    if play.regrouped.is_none() {
        return Ok(());
    }
    let PlayHosts { certain, possible, .. } = possible_hosts(&play.hosts, &play.scope, variables)?;
    let certainty = match variables.undecided_grouping() {
        _ if certain.contains(&host) => return Ok(()),
        Some(step) if possible.contains(&host) => Binding::Unknown(step),
        _ => Binding::taken(None),
    };
    let steps = start.0 + 1..play.steps.end;
    variables.end(host, Ending { by: start, steps, role: None, is_outsider: true, certainty });
    Ok(())
}
