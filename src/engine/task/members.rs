//! Checks that what a class's representative has found offline also holds for the class's members.
//!
//! A task that has read nothing of the host's own needs no check. Any other is rendered for each
//! member too. A member that comes to another result is set apart, and takes all steps itself when
//! the run is repeated.

use super::attempt::Attempt;
use super::task_run::TaskRun;
use super::{loops, secrets};
use crate::engine::outcome::record::Status;
use crate::engine::schedule::members::OwnReads;
use crate::inventory::HostId;
use crate::render::Class;

/// `before` was taken before the task's items ran, and nothing has been registered since.
pub async fn check(task: &TaskRun<'_>, attempts: &[Attempt], before: OwnReads<'_>) {
    let Some(class) = before.class().filter(|_| !task.is_for_all()) else { return };
    let (members, in_doubt) = (&task.run.members, before.members_in_doubt());
    // These have already changed what the members would read.
    let changes_state = task.definition.module.is_local()
        && (task.definition.meta.is_some()
            || task.definition.module.name() == "group_by"
            || task.definition.sets().next().is_some()
                && attempts.iter().any(|attempt| attempt.detail.status != Status::Unknown));
    if changes_state {
        members.set_apart(in_doubt);
    }
    if !in_doubt.is_empty() {
        let (host, name) =
            (task.context.host_name(task.host), &task.job.playbook.step(task.step).name);
        tracing::debug!(host, "`{name}` is checked for {} more hosts", in_doubt.len());
    }
    for host in members.remaining(in_doubt) {
        let own = task.for_member(host);
        let theirs = loops::run_items(&own).await;
        let is_alike = theirs.len() == attempts.len()
            && own.notifies() == task.notifies()
            && theirs.iter().zip(attempts).all(|(one, other)| are_alike(task, one, other));
        secrets::remember(&own, &theirs);
        if !is_alike {
            members.set_apart(&[host]);
        }
    }
    check_logins(task, class);
}

fn are_alike(task: &TaskRun<'_>, one: &Attempt, other: &Attempt) -> bool {
    (one.detail.status, one.waits_for) == (other.detail.status, other.waits_for)
        && one.detail.warnings.len() == other.detail.warnings.len()
        && (task.definition.register.is_none() || one.result == other.result)
}

/// Every task reads the host's address, so that is checked only once for each way to log in.
fn check_logins(task: &TaskRun<'_>, class: &Class) {
    let (context, settings) = (task.context, &task.definition.settings);
    let target = |host| {
        let renderer = context.renderer_at(host, task.position, settings);
        context.targets().on_host(host, settings, &renderer).ok()
    };
    let Some(own) = target(task.host) else { return };
    let is_local = own.destination.is_local;
    if task.run.members.note_login(own) {
        let differs =
            |host: &HostId| target(*host).is_none_or(|it| it.destination.is_local != is_local);
        task.run.members.set_apart(&Vec::from_iter(class.members.iter().copied().filter(differs)));
    }
}
