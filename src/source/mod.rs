//! Input files, places in them, and the errors that point at those places.

mod error;
#[cfg(test)]
mod fuzz;
pub mod inputs;
mod node;
pub mod program;
mod span;
pub mod toml;
pub mod vault;
pub mod yaml;

pub use error::{InputError, InputErrors, did_you_mean};
pub use node::{Entry, Node, NodeKind, VAULTED_KEY, VERBATIM_KEY};
pub use span::{Source, Span};
