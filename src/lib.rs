//! The internals of the `enlist` binary. This library is no public interface.

#![cfg_attr(not(test), warn(unused_crate_dependencies))]

pub mod cli;
mod engine;
mod facts;
#[cfg(test)]
mod fuzz;
mod graph;
mod host;
mod inventory;
mod kube;
pub mod limits;
pub mod modules;
pub mod playbook;
pub mod project;
mod registry;
mod remote;
mod render;
mod report;
mod review;
mod scaffold;
pub mod schema;
mod script;
mod secrets;
pub mod settings;
pub mod source;
mod step;
mod types;
