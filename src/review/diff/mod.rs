//! A diff as a report holds it, and as lines, each with its kind.

mod shared;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::modules::{Diff, NewLines};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ShownDiff {
    Text(Unified),
    Value { subject: String, before: String, after: String },
    Hidden { subject: String, hidden: String },
}

/// The changes to the lines of a text, in the unified format.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(from = "StoredUnified")]
pub struct Unified {
    subject: String,
    /// The part that is safe to store and share.
    #[serde(rename = "unified")]
    shared: Arc<str>,
    /// With the lines around each change, which only the operator's terminal gets.
    #[serde(skip)]
    whole: Arc<str>,
}

#[derive(Deserialize)]
struct StoredUnified {
    subject: String,
    unified: Arc<str>,
}

impl From<StoredUnified> for Unified {
    /// A plan or a log of version 1 has the whole diff.
    fn from(StoredUnified { subject, unified }: StoredUnified) -> Self {
        let has_context = unified.contains("\n@@ ") && unified.contains("\n ");
        match has_context {
            true => Self::of(subject, unified),
            false => Self { subject, shared: Arc::clone(&unified), whole: unified },
        }
    }
}

impl Unified {
    fn of(subject: String, whole: Arc<str>) -> Self {
        Self { shared: shared::part_of(&subject, &whole).into(), subject, whole }
    }
}

/// A diff that was read back from a file has only one of its two forms.
impl PartialEq for Unified {
    fn eq(&self, other: &Self) -> bool {
        self.subject == other.subject && (self.shared == other.shared || self.whole == other.whole)
    }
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
            Diff::Text { subject, before, after, new_lines } => {
                // A line break in a name would be mistaken for a line of the diff.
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
                Self::Text(match new_lines {
                    NewLines::Project => Unified::of(subject, unified.into()),
                    NewLines::Host => {
                        let shared = shared::counts_of(&unified).into();
                        Unified { subject, shared, whole: unified.into() }
                    }
                })
            }
        }
    }

    pub fn subject(&self) -> &str {
        match self {
            Self::Text(Unified { subject, .. })
            | Self::Value { subject, .. }
            | Self::Hidden { subject, .. } => subject,
        }
    }

    /// The lines that are safe to store and share.
    pub fn lines(&self) -> Vec<(Line, String)> {
        self.lines_of(|text| &text.shared)
    }

    pub fn lines_for_terminal(&self) -> Vec<(Line, String)> {
        self.lines_of(|text| &text.whole)
    }

    fn lines_of(&self, form: fn(&Unified) -> &str) -> Vec<(Line, String)> {
        match self {
            Self::Value { subject, before, after } => {
                vec![(Line::Setting, format!("{subject}: {before} → {after}"))]
            }
            Self::Hidden { subject, hidden } => {
                vec![(Line::Heading, format!("{subject}: the content is not shown, as {hidden}"))]
            }
            Self::Text(text) => {
                let kind = |(at, line): (usize, &str)| match line.chars().next() {
                    Some('-') if at > 1 => (Line::Removed, line.to_owned()),
                    Some('+') if at > 1 => (Line::Added, line.to_owned()),
                    Some(' ') => (Line::Kept, line.to_owned()),
                    _ => (Line::Heading, line.to_owned()),
                };
                form(text).split_terminator('\n').enumerate().map(kind).collect()
            }
        }
    }
}
