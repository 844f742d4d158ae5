//! The only code that prints. Results go to stdout; progress and diagnostics go to stderr.

pub mod addons;
mod batches;
pub mod diagnostic;
pub mod doctor;
pub mod exec;
pub mod explanation;
pub mod facts;
pub mod graph;
mod html;
mod inquiry;
mod live;
mod markdown;
pub mod output;
pub mod promotion;
pub mod prompt;
mod ranges;
mod refusal;
mod results;
pub mod stale;
pub mod status;
mod summary;
pub mod templates;
mod text;
mod timeline;
pub mod trace;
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
    /// For a comment on a pull request
    Markdown,
    /// One page that needs no other file
    Html,
    /// For `graph`
    Dot,
    /// For `graph`
    Mermaid,
    /// For `graph`
    Svg,
}

impl Format {
    pub const OF_DATA: &[Self] = &[Self::Text, Self::Json];
    pub const OF_A_RUN: &[Self] = &[Self::Text, Self::Json, Self::Markdown, Self::Html];
    pub const OF_A_GRAPH: &[Self] = &[Self::Text, Self::Json, Self::Dot, Self::Mermaid, Self::Svg];
}

pub struct Report {
    pub document: Document,
    pub verbosity: u8,
    /// The operator has just read the plan, so the text does not list its changes again.
    pub follows_plan: bool,
    /// Without it, the text has diffs only under `-v`. Other formats always have them.
    pub shows_diffs: bool,
    /// It was read from a file, so the text also says who ran it, when, and where the time went.
    pub is_stored: bool,
    /// The flags that lead another command to the same hosts, each after a space.
    pub target_flags: String,
}

impl Report {
    pub fn new(document: Document, verbosity: u8) -> Self {
        Self {
            document,
            verbosity,
            follows_plan: false,
            shows_diffs: true,
            is_stored: false,
            target_flags: String::new(),
        }
    }

    pub fn print(&self, format: Format) {
        match format {
            Format::Json => output::json(&self.document),
            Format::Markdown => output::stdout(&markdown::render(self)),
            Format::Html => output::stdout(&html::render(self)),
            _ => output::stdout(&text::render(self, console::colors_enabled())),
        }
    }

    /// For the plan that goes before a question, which must not mix into another format.
    pub fn print_to_stderr(&self) {
        output::stderr(&text::render(self, console::colors_enabled_stderr()));
    }
}
