//! A diff as a report holds it, and as lines, each with what it stands for.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::modules::Diff;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ShownDiff {
    Text { subject: String, unified: Arc<str> },
    Value { subject: String, before: String, after: String },
    Hidden { subject: String, hidden: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Line {
    Heading,
    Kept,
    Removed,
    Added,
    Setting,
}

impl ShownDiff {
    pub fn of(diff: &Diff) -> Self {
        match diff.clone() {
            Diff::Value { subject, before, after } => Self::Value { subject, before, after },
            Diff::Hidden { subject, why } => Self::Hidden { subject, hidden: why.to_owned() },
            Diff::Text { subject, before, after } => {
                // A line break in a name would pass for a line of the diff.
                let name = subject.replace('\n', "\\n");
                let name = |side: &Option<_>| if side.is_some() { &name } else { "/dev/null" };
                let mut unified = format!("--- {}\n+++ {}\n", name(&before), name(&after));
                let [before, after] = [&before, &after].map(|it| it.as_deref().unwrap_or_default());
                // `diff_lines` would also break at a lone carriage return.
                let [before, after] =
                    [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
                let diff = TextDiff::configure()
                    .timeout(Duration::from_secs(2))
                    .diff_slices(&before, &after);
                for hunk in diff.unified_diff().iter_hunks() {
                    unified += &format!("{}\n", hunk.header());
                    for change in hunk.iter_changes() {
                        unified += &format!("{}{}", change.tag(), change.value());
                        if !change.value().ends_with('\n') {
                            unified += "\n\\ No newline at end of file\n";
                        }
                    }
                }
                Self::Text { subject, unified: unified.into() }
            }
        }
    }

    pub fn lines(&self) -> Vec<(Line, String)> {
        match self {
            Self::Value { subject, before, after } => {
                vec![(Line::Setting, format!("{subject}: {before} → {after}"))]
            }
            Self::Hidden { subject, hidden } => {
                vec![(Line::Heading, format!("{subject}: the content is not shown, as {hidden}"))]
            }
            Self::Text { unified, .. } => {
                let kind = |(at, line): (usize, &str)| match line.chars().next() {
                    Some('-') if at > 1 => (Line::Removed, line.to_owned()),
                    Some('+') if at > 1 => (Line::Added, line.to_owned()),
                    Some(' ') => (Line::Kept, line.to_owned()),
                    _ => (Line::Heading, line.to_owned()),
                };
                unified.split_terminator('\n').enumerate().map(kind).collect()
            }
        }
    }
}
