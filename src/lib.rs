//! The internals of the `enlist` binary. This library is no public interface.

pub mod inventory;
pub mod source;
