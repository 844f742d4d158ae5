//! Which hosts of an offline run can no longer leave their steps to their class's representative.

use std::cell::RefCell;
use std::collections::HashSet;

use crate::engine::job::context::Context;
use crate::engine::job::target::Target;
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

    /// Returns the class that the host represents, if any.
    pub fn class(self) -> Option<&'a Class> {
        self.0.map(|(class, _)| class)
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

    /// Returns whether this is the first time that the representative logs in in this way.
    pub fn note_login(&self, target: Target) -> bool {
        let user = target.become_user().map(String::from);
        self.logins.borrow_mut().insert((target.host, target.destination, user))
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
