//! Carries out a `meta` task.

use super::task_run::TaskRun;
use crate::engine::job::target::Target;
use crate::inventory::HostId;
use crate::modules::Meta;
use crate::render::{Binding, Ending};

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

/// If the task ends a play, a batch, a host or a role, makes the hosts leave out the rest of it.
pub fn end(task: &TaskRun<'_>, certainty: &Binding) {
    let (by, batches) = (task.position, &task.job.rollout(task.position).batches);
    let (play, own) = (&task.job.play_of(by).steps, std::slice::from_ref(&task.host));
    let role = if let Some(Meta::EndRole(steps)) = task.definition.meta {
        steps.map(|it| it.0)
    } else {
        None
    };
    let end = |hosts: &[HostId], steps: std::ops::Range<usize>| {
        let ending = Ending { by, role, is_outsider: false, steps, certainty: certainty.clone() };
        hosts.iter().for_each(|host| task.context.variables.end(*host, ending.clone()));
    };
    // A handler also ends the flush that runs it.
    let next = by.0 + usize::from(task.due.is_none());
    match task.definition.meta {
        Some(Meta::EndHost) => end(own, next..play.end),
        Some(Meta::EndRole(Some((_, until)))) => end(own, next..until),
        Some(meta @ (Meta::EndBatch | Meta::EndPlay)) => {
            // Each host has a flush of its own, which the others may not have reached.
            end(batch(task), by.0 + 1..play.end);
            end(own, next..play.end);
            let later = task.job.stage(task.host, by).batch + 1..batches.count();
            later
                .filter(|_| meta == Meta::EndPlay)
                .for_each(|it| end(batches.hosts(it), play.start + 1..play.end));
        }
        _ => {}
    }
}
