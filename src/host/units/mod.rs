//! systemd's units: their state, and the `systemctl` calls that change it.

mod action;
mod state;

pub use action::{UnitAction, Verb};
pub(super) use state::request;
pub use state::{Unit, UnitName};
