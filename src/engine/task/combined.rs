//! What has become of the items that an earlier item has sent along with its own changes.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use crate::host::Action;
use crate::host::files::Found;
use crate::inventory::HostId;
use crate::modules::Decision;
use crate::remote::Reply;
use crate::step::StepId;

pub enum Fate {
    Ran(Box<Ran>),
    /// It has to run by itself. `conflict` is the path that another program has changed, with the
    /// actions that were decided before that was known.
    Again {
        conflict: Option<(String, Vec<Action>)>,
        is_partly_done: bool,
    },
}

pub struct Ran {
    pub decision: Decision,
    /// The files whose content the decision has asked for.
    pub opened: Vec<Found>,
    /// The number of the action that failed, with the host's reply.
    pub failure: Option<(usize, Reply)>,
}

/// The step, the number of the item in its loop, and its fate.
pub type Sent = (StepId, usize, Fate);

#[derive(Default)]
pub struct Combined {
    unreported: RefCell<HashMap<HostId, VecDeque<Sent>>>,
    warnings: RefCell<Vec<String>>,
}

impl Combined {
    pub(super) fn expect(&self, host: HostId, items: impl Iterator<Item = Sent>) {
        self.unreported.borrow_mut().entry(host).or_default().extend(items);
    }

    /// Takes the fate of one item of a step, or without a number of any.
    pub(super) fn take(&self, host: HostId, step: StepId, item: Option<usize>) -> Option<Fate> {
        let mut all = self.unreported.borrow_mut();
        let items = all.get_mut(&host)?;
        let at =
            items.iter().position(|it| it.0 == step && item.is_none_or(|item| item == it.1))?;
        items.remove(at).map(|(.., fate)| fate)
    }

    /// Whether the host has changes that are made and not yet reported, which no interrupt may hide.
    pub fn is_ahead(&self, host: HostId) -> bool {
        self.unreported.borrow().get(&host).is_some_and(|items| items.iter().any(has_changed))
    }

    /// Notes that a script with this many later changes got no reply.
    pub(super) fn note_unconfirmed(&self, host_name: &str, count: usize) {
        self.warnings.borrow_mut().extend((count > 0).then(|| {
            format!("on {host_name}, the next {count} changes of files were sent with the one that failed, and may have been made")
        }));
    }

    /// Returns the warnings about changes that no task has reported.
    pub fn take_warnings<'a>(&self, name_of: impl Fn(HostId) -> &'a str) -> Vec<String> {
        let mut warnings = self.warnings.take();
        for (host, items) in self.unreported.take() {
            let count = items.iter().filter(|it| has_changed(it)).count();
            warnings.extend((count > 0).then(|| {
                format!(
                    "on {}, the next {count} changes of files had been made when it stopped",
                    name_of(host)
                )
            }));
        }
        warnings
    }
}

fn has_changed((.., fate): &Sent) -> bool {
    matches!(fate, Fate::Ran(ran) if !ran.decision.actions.is_empty())
}
