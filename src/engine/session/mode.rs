//! How far a run may go.

use super::fleet::Fleet;
use crate::host::blank::System;

/// Only `Apply` carries the permit that running an action takes.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// The run makes no connection, so facts and results are unknown.
    Offline,
    Plan(&'a Fleet),
    Apply(&'a Fleet, Permit),
    /// The gateway is queried, and the hosts are taken to be blank machines of this system.
    Script(&'a Fleet, System),
}

/// The operator's consent to change hosts.
#[derive(Clone, Copy)]
pub struct Permit;

impl<'a> Mode<'a> {
    pub(crate) fn fleet(self) -> Option<&'a Fleet> {
        match self {
            Self::Offline => None,
            Self::Plan(fleet) | Self::Apply(fleet, _) | Self::Script(fleet, _) => Some(fleet),
        }
    }

    pub(crate) fn permit(self) -> Option<Permit> {
        match self {
            Self::Apply(_, permit) => Some(permit),
            Self::Offline | Self::Plan(_) | Self::Script(..) => None,
        }
    }

    pub(crate) fn is_offline(self) -> bool {
        matches!(self, Self::Offline)
    }

    pub(crate) fn is_plan(self) -> bool {
        matches!(self, Self::Plan(_))
    }
}
