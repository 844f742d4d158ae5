//! The internals of the `enlist` binary. This library is no public interface.

pub mod inventory;
pub mod render;
pub mod source;
