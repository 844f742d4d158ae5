//! What can be observed on a host and what can be done to it, as plain data.
//!
//! Nothing here connects. A [`Probe`] or an [`Action`] renders itself to `sh`, and the engine
//! runs that. Modules read a [`View`], which cannot change anything.

pub mod accounts;
mod action;
pub mod ansible;
pub mod authorities;
pub mod background;
pub mod blank;
mod clock;
pub mod command;
pub mod config_files;
mod credential;
pub mod dns;
pub mod files;
pub mod firewall;
pub mod fstab;
#[cfg(test)]
mod fuzz;
pub mod guard;
pub mod images;
mod intent;
pub mod journal;
pub mod kernel;
mod mounts;
mod obstacles;
pub mod packages;
mod plugin;
mod probe;
pub mod program;
pub mod proxy;
pub mod reboot;
pub mod resolver;
pub mod settings;
mod state;
pub mod tcp;
mod throughput;
pub mod undo;
pub mod units;
mod view;
pub mod wipe;
mod writable;

pub use action::{Action, CleanUp, Confirmation, Effect, Footprint, Input, Site};
pub use credential::{Credential, CredentialKind};
pub use intent::{Concern, Intent};
pub use plugin::Plugin;
pub use probe::{Observation, Probe, Request, requests};
pub use state::State;
pub use view::{Halt, Round, View};
