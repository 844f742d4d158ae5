//! The three ways to quote untrusted text in Markdown.

use crate::report::output::{escaped, inert};
use crate::report::words::{clipped, counted};

const MAX_INLINE: usize = 200;
const MAX_LINE: usize = 500;
const MAX_LINES: usize = 300;
/// GitHub's parser stops counting backticks at 80, so no delimiter can be longer than such a run.
const MAX_BACKTICKS: usize = 32;

fn one_line(text: &str, at_most: usize) -> String {
    let run = "`".repeat(MAX_BACKTICKS);
    let text = clipped(&inert(text).replace('\n', "\\n"), at_most);
    text.replace(&run, &format!("{}\\u{{60}}", &run[1..]))
}

fn delimiter(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

/// For a line of Markdown. Not for a table, where a pipe ends even code.
pub fn code(text: &str) -> String {
    let text = one_line(text, MAX_INLINE);
    let ticks = delimiter(&text, 1);
    let pad = if text.is_empty() || text.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// For a line that starts with an HTML block, in which Markdown is not read.
pub fn tag(text: &str) -> String {
    format!("<code>{}</code>", escaped(&one_line(text, MAX_INLINE)))
}

pub fn fenced(language: &str, lines: &[String]) -> String {
    let kept = lines.iter().take(MAX_LINES);
    let mut body: String = kept.map(|line| one_line(line, MAX_LINE) + "\n").collect();
    if let Some(cut @ 1..) = lines.len().checked_sub(MAX_LINES) {
        body += &format!("# … cut: {} more; --format html has all\n", counted(cut, "line"));
    }
    let fence = delimiter(&body, 3);
    format!("{fence}{language}\n{body}{fence}\n")
}
