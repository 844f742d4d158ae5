//! Carries out a `meta` task.

use super::task_run::TaskRun;
use crate::engine::job::target::Target;
use crate::inventory::HostId;
use crate::modules::Meta;
use crate::render::{Binding, Ending};
use crate::step::StepId;

pub async fn act(task: &TaskRun<'_>, target: &Target) {
    let (variables, schedule) = (&task.context.variables, &task.run.schedule);
    let (play, batches) =
        (&task.job.play_of(task.position).steps, &task.job.rollout(task.position).batches);
    let sessions = task.run.sessions.filter(|_| task.run.mode.permit().is_some());
    match task.definition.meta {
        Some(Meta::ClearFacts) => batch(task).iter().for_each(|host| variables.clear_facts(*host)),
        Some(Meta::ResetConnection) => {
            if let Some(sessions) = sessions {
                sessions.fleet.log_out(target).await;
            }
        }
        // As in Ansible, such a host takes part again from the next play on.
        Some(Meta::ClearHostErrors) => {
            schedule.failures.forget_failed_hosts(task.job.stage(task.host, task.position));
            for &host in batches.all() {
                variables.clear_stopped(host);
                schedule.hosts[host].resume(play.end..);
                if schedule.hosts[host].clear_unreachable(play.clone())
                    && let (Some(sessions), Ok(target)) =
                        (sessions, task.context.targets().outside_a_task(host, false))
                {
                    sessions.fleet.log_out(&target).await;
                }
            }
        }
        _ => end(task, &Binding::taken(None)),
    }
}

fn batch<'a>(task: &TaskRun<'a>) -> &'a [HostId] {
    task.job.rollout(task.position).batches.hosts(task.job.stage(task.host, task.position).batch)
}

/// Makes a plan allow for a task of which it cannot tell whether it runs. If only an earlier `meta`
/// can keep a host from it, the host is out of the play afterwards either way.
pub fn assume(task: &TaskRun<'_>, waits_for: StepId) {
    let (variables, settings) = (&task.context.variables, &task.definition.settings);
    let Some(meta) = task.definition.meta else { return };
    let ends_for_sure = |host: &HostId| {
        let renderer = task.context.renderer_at(*host, task.position, settings);
        let mut conditions =
            settings.when.iter().map(|(scope, when)| renderer.in_scope(scope).first_false(when));
        conditions.all(|it| matches!(it, Ok(None)))
            && settings
                .branch_conditions
                .iter()
                .all(|it| matches!(renderer.takes_branch(*it), Ok(true)))
            && !variables.may_have_left_role(*host, task.position)
    };
    let is_certain = task.due.is_none()
        && match meta {
            Meta::EndHost => ends_for_sure(&task.host),
            // An earlier `end_host` or `end_batch` may leave nobody here to end the later batches.
            Meta::EndPlay if task.job.rollout(task.position).batches.count() > 1 => false,
            Meta::EndPlay | Meta::EndBatch => batch(task).iter().all(ends_for_sure),
            _ => false,
        };
    end(task, &if is_certain { Binding::taken(None) } else { Binding::Unknown(waits_for) });
}

/// If the task ends a play, a batch, a host or a role, makes the hosts leave out the rest of it.
fn end(task: &TaskRun<'_>, certainty: &Binding) {
    let Some(meta @ (Meta::EndHost | Meta::EndRole(_) | Meta::EndBatch | Meta::EndPlay)) =
        task.definition.meta
    else {
        return;
    };
    let (playbook, batches) = (&task.job.playbook, &task.job.rollout(task.position).batches);
    let end = |hosts: &[HostId], by, role, steps| {
        let ending = Ending { by, role, is_outsider: false, steps, certainty: certainty.clone() };
        hosts.iter().for_each(|host| task.context.variables.end(*host, ending.clone()));
    };
    // In a deferred file, the task also ends the rest of each file around it.
    for at in playbook.outwards(task.position) {
        // A handler also ends the flush that runs it.
        let next = at.0 + usize::from(task.due.is_none() || at != task.position);
        let Meta::EndRole(own) = meta else {
            end(&[task.host], at, None, next..playbook.end_of_steps_with(at));
            continue;
        };
        match playbook.step(at).include().map_or(own, |include| include.role_steps) {
            Some((first, until)) => return end(&[task.host], at, Some(first), next..until),
            None => end(&[task.host], at, Some(at.0), next..playbook.end_of_steps_with(at)),
        }
    }
    if matches!(meta, Meta::EndBatch | Meta::EndPlay) {
        let (stage, play) =
            (task.job.stage(task.host, task.position), &task.job.play_of(task.position).steps);
        // Each host has a flush of its own, which the others may not have reached.
        end(batch(task), stage.step, None, stage.step.0 + 1..play.end);
        for later in (stage.batch + 1..batches.count()).filter(|_| meta == Meta::EndPlay) {
            end(batches.hosts(later), stage.step, None, play.start + 1..play.end);
        }
    }
}
