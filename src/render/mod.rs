//! Renders a playbook's values into data for one host.
//!
//! A variable is rendered only when it is read, and each render records what it read. That record
//! tells whether an unknown or secret input affects the result, through any filter or condition.

mod accounts;
mod chance;
mod classes;
mod context;
mod error;
mod groups;
mod guess;
mod invocation;
pub mod jinja;
mod local_files;
pub mod lookup;
mod loop_cache;
mod magic;
mod other_templates;
mod possible_reads;
mod precedence;
mod reads;
mod renderer;
mod scope;
mod secrecy;
mod settings;
mod special;
mod syntax;
mod typed;
mod variables;

pub use chance::Chance;
pub use classes::{Class, Classes};
pub use context::VOLATILE_FACTS;
pub use error::RenderError;
pub use guess::ALTERNATIVE;
pub use invocation::Invocation;
pub use local_files::LocalFiles;
pub use possible_reads::{PossibleReads, texts_in};
pub use reads::OtherHosts;
pub use renderer::{Renderer, Running};
pub use scope::{Condition, Layer, Owner, Rank, Scope, Scoped, TypedRender};
pub use settings::GivenSetting;
pub use syntax::{check_syntax, is_literal};
pub use variables::{Binding, BranchCondition, Ending, LaterFacts, Stored, Variables};
