//! systemd's units: their state, and the `systemctl` calls that change it.

mod action;
mod command;
mod state;

pub use action::{UnitAction, Verb};
pub use command::{Flag, Prerequisite, ServiceFiles, Word};
pub(super) use state::request;
pub use state::{Unit, UnitName};
