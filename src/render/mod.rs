//! Turns a playbook's values into data for one host.
//!
//! Variables are rendered only when they are read, and each render notes what it read. That is how
//! an unknown or secret input is known to reach a result, through any filter or condition.

mod context;
mod guess;
pub mod jinja;
mod local_files;
pub mod lookup;
mod possible_reads;
mod precedence;
mod renderer;
mod scope;
mod secrecy;
mod syntax;
mod variables;

pub use context::VOLATILE_FACTS;
pub use guess::ALTERNATIVE;
pub use local_files::LocalFiles;
pub use possible_reads::{PossibleReads, texts_in};
pub use renderer::{Reads, RenderError, Renderer};
pub use scope::{Condition, Layer, Owner, Rank, Scope, Scoped, TypedRender};
pub use syntax::{check_syntax, is_literal};
pub use variables::{Binding, BranchCondition, Stored, Variables};
