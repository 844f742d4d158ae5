//! The only code that prints. Results go to stdout; progress and diagnostics go to stderr.

pub mod diagnostic;
pub mod explanation;
pub mod facts;
mod live;
pub mod output;
pub mod promotion;
pub mod prompt;
pub mod stale;
pub mod templates;
mod text;
pub mod trust;
mod words;

pub use live::Live;
use words::counted;

use crate::review::Document;
pub use crate::review::Kind;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub struct Report {
    pub document: Document,
    pub verbosity: u8,
    /// The operator has just read the plan, and need not see its diffs again.
    pub follows_plan: bool,
}

impl Report {
    pub fn new(document: Document, verbosity: u8) -> Self {
        Self { document, verbosity, follows_plan: false }
    }

    pub fn print(&self, format: Format) {
        match format {
            Format::Text => output::stdout(&text::render(self, console::colors_enabled())),
            Format::Json => output::json(&self.document),
        }
    }

    /// For the plan that goes before a question, which must not mix into another format.
    pub fn print_aside(&self) {
        output::stderr(&text::render(self, console::colors_enabled_stderr()));
    }
}
