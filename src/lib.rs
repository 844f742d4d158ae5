//! The internals of the `enlist` binary. This library is no public interface.

pub mod facts;
pub mod host;
pub mod inventory;
pub mod modules;
pub mod playbook;
pub mod remote;
pub mod render;
pub mod source;
pub mod step;
