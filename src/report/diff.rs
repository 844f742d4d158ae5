//! A diff as lines, each with what it stands for.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::modules::Diff;

#[derive(Clone, Copy, PartialEq)]
pub enum Line {
    Heading,
    Kept,
    Removed,
    Added,
    Setting,
}

pub fn lines(diff: &Diff) -> Vec<(Line, String)> {
    match diff {
        Diff::Value { subject, before, after } => {
            vec![(Line::Setting, format!("{subject}: {before} → {after}"))]
        }
        Diff::Hidden { subject, why } => {
            vec![(Line::Heading, format!("{subject}: the content is not shown, as {why}"))]
        }
        Diff::Text { subject, before, after } => {
            let name =
                |side: &Option<_>| if side.is_some() { subject.as_str() } else { "/dev/null" };
            let mut lines = vec![
                (Line::Heading, format!("--- {}", name(before))),
                (Line::Heading, format!("+++ {}", name(after))),
            ];
            let (before, after) =
                (before.as_deref().unwrap_or_default(), after.as_deref().unwrap_or_default());
            let diff =
                TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(before, after);
            for hunk in diff.unified_diff().iter_hunks() {
                lines.push((Line::Heading, hunk.header().to_string()));
                for change in hunk.iter_changes() {
                    let kind = match change.tag() {
                        ChangeTag::Equal => Line::Kept,
                        ChangeTag::Delete => Line::Removed,
                        ChangeTag::Insert => Line::Added,
                    };
                    lines.push((
                        kind,
                        format!("{}{}", change.tag(), change.value().trim_end_matches('\n')),
                    ));
                    if change.missing_newline() {
                        lines.push((Line::Heading, "\\ No newline at end of file".into()));
                    }
                }
            }
            lines
        }
    }
}
