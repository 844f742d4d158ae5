//! Checks that what a class's representative has found offline also holds for the class's members.
//!
//! A task that has read nothing of the host's own needs no check. Any other is rendered for each
//! member too. A member that comes to another result is set apart, and takes all steps itself when
//! the run is repeated.

use std::cell::RefCell;
use std::collections::HashSet;

use super::attempt::Attempt;
use super::task_run::TaskRun;
use super::{loops, secrets};
use crate::engine::job::context::Context;
use crate::engine::outcome::record::{Record, Status};
use crate::inventory::HostId;
use crate::remote::Destination;
use crate::render::Class;

/// How many members of a class get their own message where its representative has one.
const REPORTED: usize = 20;

#[derive(Default)]
pub struct Members {
    apart: RefCell<HashSet<HostId>>,
    /// The representatives that have an error or a warning.
    with_messages: RefCell<HashSet<HostId>>,
    /// The logins of each representative that have been checked for its members.
    logins: RefCell<HashSet<(HostId, Destination, Option<String>)>>,
}

/// How often a host had read something of its own when a step began.
#[derive(Clone, Copy)]
pub struct OwnReads<'a>(Option<(&'a Class, usize)>);

impl<'a> OwnReads<'a> {
    pub fn of(context: &'a Context<'_>, host: HostId) -> Self {
        Self(context.variables.classes.of(host).map(|class| (class, class.own_reads())))
    }

    /// Returns the members for which the step may have another result.
    pub fn members_in_doubt(self) -> &'a [HostId] {
        let class = self.0.filter(|(class, before)| class.own_reads() > *before);
        class.map_or(&[], |(class, _)| &class.members)
    }
}

impl Members {
    pub fn set_apart(&self, members: &[HostId]) {
        self.apart.borrow_mut().extend(members);
    }

    /// Returns those of the hosts that are still in their class.
    pub fn remaining(&self, members: &[HostId]) -> Vec<HostId> {
        let apart = self.apart.borrow();
        members.iter().copied().filter(|member| !apart.contains(member)).collect()
    }

    /// Gives the members the representative's warnings, so that a report names them all.
    pub fn share(&self, context: &Context<'_>, record: &Record) {
        let Some(class) = context.variables.classes.of(record.host) else { return };
        let has_warning = record.details.iter().any(|detail| !detail.warnings.is_empty());
        if has_warning || record.status > Status::Changed {
            self.with_messages.borrow_mut().insert(record.host);
        }
        for &host in class.members.iter().filter(|_| has_warning) {
            context.recorder.record(Record { host, ..record.clone() });
        }
    }

    /// Returns the members that have to take their own steps. A message names its host, so after a
    /// first run these include the first members of each class that has one.
    pub fn take_apart(&self, context: &Context<'_>, is_first_run: bool) -> HashSet<HostId> {
        let with_messages = self.with_messages.take().into_iter().filter(|_| is_first_run);
        for class in with_messages.filter_map(|host| context.variables.classes.of(host)) {
            self.set_apart(&class.members[..class.members.len().min(REPORTED)]);
        }
        self.apart.take()
    }
}

/// `before` was taken before the task's items ran, and nothing has been registered since.
pub async fn check(task: &TaskRun<'_>, attempts: &[Attempt], before: OwnReads<'_>) {
    let Some((class, _)) = before.0.filter(|_| !task.is_for_all()) else { return };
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
    let (is_local, user) = (own.destination.is_local, own.become_user().map(String::from));
    if task.run.members.logins.borrow_mut().insert((task.host, own.destination, user)) {
        let differs =
            |host: &HostId| target(*host).is_none_or(|it| it.destination.is_local != is_local);
        task.run.members.set_apart(&Vec::from_iter(class.members.iter().copied().filter(differs)));
    }
}
