//! Carries the comments of a YAML document over to a rewritten one.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::source::{Node, NodeKind};

/// The keys and list positions that lead to a value.
type Path = Vec<String>;

/// Where a document's keys, list items and scalars are.
#[derive(Default)]
struct Layout {
    /// This has the path at each offset. If a list item starts with a key, the key counts.
    starts: BTreeMap<usize, Path>,
    /// A `#` inside one of these ranges does not start a comment.
    scalars: BTreeMap<usize, usize>,
}

impl Layout {
    fn of(document: &Node) -> Self {
        let (mut layout, mut left) = (Self::default(), vec![(Path::new(), document)]);
        while let Some((path, node)) = left.pop() {
            let below = |step: String| [path.clone(), vec![step]].concat();
            match &node.kind {
                NodeKind::Map(entries) => {
                    for entry in entries.iter() {
                        let Range { start, end } = entry.key_span.range();
                        layout.starts.insert(start, below(entry.key.clone()));
                        layout.scalars.insert(start, end);
                        left.push((below(entry.key.clone()), &entry.value));
                    }
                }
                NodeKind::List(items) => {
                    for (index, item) in items.iter().enumerate() {
                        layout.starts.insert(item.span.range().start, below(index.to_string()));
                        left.push((below(index.to_string()), item));
                    }
                }
                _ => _ = layout.scalars.insert(node.span.range().start, node.span.range().end),
            }
        }
        layout
    }

    /// `start` is the offset of the line.
    fn comment_in<'t>(&self, line: &'t str, start: usize) -> Option<&'t str> {
        let is_in_scalar =
            |at| self.scalars.range(..=at).next_back().is_some_and(|(_, end)| at < *end);
        let mut marks = line.match_indices('#').map(|(at, _)| at);
        let at = marks.find(|at| {
            (*at == 0 || line[..*at].ends_with([' ', '\t'])) && !is_in_scalar(start + at)
        })?;
        Some(line[at..].trim_end())
    }
}

fn lines_with_offsets(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split_inclusive('\n').scan(0, |start, line| {
        *start += line.len();
        Some((*start - line.len()..*start, line))
    })
}

/// Returns the text of `new` with each comment of `old` at the same setting. The comment of a
/// removed setting goes above its nearest parent. `new` must have no scalar of several lines.
pub fn carry_over(old: &Node, new: &Node) -> String {
    let (was, is) = (Layout::of(old), Layout::of(new));
    let offsets: HashMap<&[String], usize> =
        is.starts.iter().map(|(offset, path)| (&path[..], *offset)).collect();
    let text = new.span.source().text();
    // The key is the offset in the new text, and the flag marks a comment at the end of a line.
    let mut comments: BTreeMap<usize, Vec<(&str, bool)>> = BTreeMap::new();
    for (range, line) in lines_with_offsets(old.span.source().text()) {
        let Some(comment) = was.comment_in(line, range.start) else { continue };
        let beside = was.starts.range(range.clone()).next_back();
        let place = beside.or_else(|| was.starts.range(range.end..).next()).map(|(_, path)| {
            let mut around = (1..=path.len()).rev().map(|length| &path[..length]);
            let found = around.find_map(|it| Some((*offsets.get(it)?, it.len() == path.len())));
            found.unwrap_or_default()
        });
        let (offset, is_same_setting) = place.unwrap_or((text.len(), false));
        comments.entry(offset).or_default().push((comment, is_same_setting && beside.is_some()));
    }
    let mut rewritten = String::new();
    for (range, line) in lines_with_offsets(text) {
        let (indent, mut ending) =
            (" ".repeat(line.len() - line.trim_start().len()), String::new());
        for (comment, is_beside) in comments.range(range).flat_map(|(_, all)| all) {
            match is_beside {
                true => ending += &format!(" {comment}"),
                false => rewritten += &format!("{indent}{comment}\n"),
            }
        }
        rewritten += &format!("{}{ending}\n", line.trim_end_matches('\n'));
    }
    let last = comments.remove(&text.len()).unwrap_or_default();
    rewritten.extend(last.iter().map(|(comment, _)| format!("{comment}\n")));
    rewritten
}
