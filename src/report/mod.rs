//! The only code that prints. Results go to stdout; progress and diagnostics go to stderr.

pub mod diagnostic;
mod diff;
pub mod facts;
mod json;
mod live;
pub mod output;
pub mod promotion;
pub mod prompt;
pub mod templates;
mod text;
pub mod trust;

pub use live::Live;

use crate::engine::{Certainty, Job, Outcome};
use crate::playbook::Playbook;
use crate::step::StepId;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Validate,
    Offline,
    Plan,
    Apply,
}

pub struct Report<'a> {
    pub job: &'a Job,
    pub outcome: &'a Outcome,
    pub kind: Kind,
    pub verbosity: u8,
    /// The operator has just read the plan, and need not see its diffs again.
    pub follows_plan: bool,
}

impl Report<'_> {
    pub fn print(&self, format: Format) {
        match format {
            Format::Text => output::stdout(&text::render(self, console::colors_enabled())),
            Format::Json => output::json(&json::document(self)),
        }
    }

    /// For the plan that goes before a question, which must not mix into a JSON document.
    pub fn print_aside(&self) {
        output::stderr(&text::render(self, console::colors_enabled_stderr()));
    }
}

/// The numbers that reports give to tasks: from 1, with the steps that are no task left out.
struct Numbers(Vec<usize>);

impl Numbers {
    fn of(playbook: &Playbook) -> Self {
        let count = |seen: &mut usize, step: &crate::playbook::Step| {
            *seen += usize::from(step.task().is_some());
            Some(*seen)
        };
        Self(playbook.steps.iter().scan(0, count).collect())
    }

    fn get(&self, step: StepId) -> usize {
        self.0[step.0]
    }

    fn cause(&self, certainty: Certainty) -> Option<usize> {
        match certainty {
            Certainty::Definite => None,
            Certainty::Expected(step) | Certainty::Unknown(step) => Some(self.get(step)),
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
