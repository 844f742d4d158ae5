//! The sections of yum's configuration files, edited so that every other line stays as it is.

use std::ops::Range;

/// Returns the range from the section's header to its last setting. Comments after that belong to
/// the next section.
pub fn section(text: &str, name: &str) -> Option<Range<usize>> {
    let header = format!("[{name}]");
    let mut lines = lines(text, 0..text.len()).skip_while(|(_, line)| line.trim_end() != header);
    let (first, _) = lines.next()?;
    let body = lines.take_while(|(_, line)| !line.starts_with('['));
    let last =
        body.filter(|(_, line)| !line.trim().is_empty() && !line.starts_with(['#', ';'])).last();
    Some(first.start..last.map_or(first.end, |(range, _)| range.end))
}

pub fn section_names(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.trim_end().strip_prefix('[')?.strip_suffix(']'))
}

/// Returns the range of a setting, including any indented continuation lines, and its value.
pub fn setting<'a>(
    text: &'a str,
    section: Range<usize>,
    key: &str,
) -> Option<(Range<usize>, &'a str)> {
    let has_key = |line: &str| line.split_once('=').is_some_and(|(name, _)| name.trim_end() == key);
    let mut lines = lines(text, section).skip_while(|(_, line)| !has_key(line));
    let (first, _) = lines.next()?;
    let last = lines.take_while(|(_, line)| line.starts_with([' ', '\t'])).last();
    let range = first.start..last.map_or(first.end, |(range, _)| range.end);
    Some((range.clone(), text[range].split_once('=')?.1))
}

/// Replaces `range` with whole lines.
pub fn splice(text: &str, range: Range<usize>, lines: &str) -> String {
    let (head, tail) = (&text[..range.start], &text[range.end..]);
    let line_break = if head.is_empty() || head.ends_with('\n') { "" } else { "\n" };
    format!("{head}{line_break}{lines}{tail}")
}

fn lines(text: &str, within: Range<usize>) -> impl Iterator<Item = (Range<usize>, &str)> {
    text[within.clone()].split_inclusive('\n').scan(within.start, |at, line| {
        let start = std::mem::replace(at, *at + line.len());
        Some((start..*at, line))
    })
}
