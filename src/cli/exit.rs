//! Exit statuses.

use std::process::ExitCode;

use crate::engine::{Outcome, Record, Status};

/// When several apply, the one listed last is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    ChangesPending,
    Unreachable,
    Failed,
    BadInput,
    Interrupted,
}

impl Exit {
    pub fn of(outcome: &Outcome) -> Self {
        let conditions = [
            (Self::Interrupted, outcome.interrupted),
            // Status 2 promises that nothing was changed.
            (Self::BadInput, !outcome.acted && outcome.input_errors().next().is_some()),
            (Self::Failed, outcome.has(Status::Failed)),
            (Self::Unreachable, outcome.has(Status::Unreachable)),
            // A fatal task may be rescued where it failed, and still stop a host with no `rescue`.
            (Self::Failed, outcome.records.iter().any(Record::is_stop)),
        ];
        Self::first_of(conditions)
    }

    /// For a plan, under `--detailed-exitcode`.
    pub fn or_pending(self, plan: &Outcome, is_asked: bool) -> Self {
        let is_pending = plan.has(Status::Changed) || plan.has(Status::Unknown);
        if is_asked && is_pending { self.max(Self::ChangesPending) } else { self }
    }

    pub fn first_of(conditions: impl IntoIterator<Item = (Self, bool)>) -> Self {
        conditions.into_iter().find(|(_, applies)| *applies).map_or(Self::Done, |(exit, _)| exit)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::BadInput => 2,
            Exit::ChangesPending => 3,
            Exit::Unreachable => 4,
            Exit::Interrupted => 130,
        })
    }
}
