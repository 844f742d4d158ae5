//! The internals of the `enlist` binary. This library is no public interface.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

pub mod cli;
pub mod engine;
mod facts;
#[cfg(test)]
mod fuzz;
pub mod graph;
pub mod host;
mod inventory;
pub mod kube;
pub mod limits;
pub mod modules;
pub mod playbook;
pub mod project;
mod registry;
pub mod remote;
mod render;
pub mod report;
pub mod review;
pub mod scaffold;
pub mod schema;
pub mod script;
mod secrets;
pub mod settings;
pub mod source;
pub mod step;
pub mod types;
