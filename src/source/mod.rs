//! Input files, locations in them, and the errors that point at those locations.

mod error;
#[cfg(test)]
mod fuzz;
pub mod ini;
pub mod inputs;
mod large_file;
mod name_pattern;
mod node;
pub mod privacy;
pub mod program;
mod scalar;
mod span;
pub mod toml;
pub mod vault;
pub mod yaml;

pub use error::{HIDDEN, InputError, InputErrors, did_you_mean};
pub use large_file::{LargeFile, sha256, sha256_of};
pub use name_pattern::NamePattern;
pub use node::{Entry, Node, NodeKind, VAULTED_KEY, VERBATIM_KEY};
pub use scalar::{as_bool, is_template, spelled_bool};
pub use span::{Source, Span};
