//! Filters that fit text to a width.

use minijinja::Value;

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::{methods, value};

pub const TABLE: &[Entry] = &[
    Entry::new("center", &["width"], |c| {
        methods::pad(&c.input_text()?, "center", c.count("width")?.unwrap_or(80), ' ')
    }),
    Entry::new("truncate", &["length", "killwords", "end", "leeway"], truncate),
    Entry::new("wordcount", &[], |c| {
        let text = c.input_text()?;
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        Ok(words.filter(|word| !word.is_empty()).count().into())
    }),
    Entry::new("wordwrap", &["width", "break_long_words", "wrapstring", "break_on_hyphens"], wrap),
];

fn truncate(call: &Call) -> Result<Value> {
    let (text, end) = (call.input_text()?, call.text_or("end", "...")?);
    let length = call.count("length")?.unwrap_or(255);
    let room = length.checked_sub(end.chars().count());
    let room = room.ok_or_else(|| invalid("`length` must leave room for `end`"))?;
    if text.chars().count() <= length.saturating_add(call.count("leeway")?.unwrap_or(5)) {
        return Ok(text.into());
    }
    let kept: String = text.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').filter(|_| !call.flag("killwords", false));
    Ok([whole_words.map_or(&*kept, |(words, _)| words), &end].concat().into())
}

fn wrap(call: &Call) -> Result<Value> {
    let width = call.count("width")?.unwrap_or(79).max(1);
    let (breaks_words, breaks_hyphens) =
        (call.flag("break_long_words", true), call.flag("break_on_hyphens", true));
    let mut lines = Vec::new();
    for paragraph in call.input_text()?.lines() {
        let (letters, first): (Vec<char>, _) = (paragraph.chars().collect(), lines.len());
        let mut line: Vec<char> = Vec::new();
        for mut piece in pieces(&letters, breaks_hyphens) {
            while line.len() + piece.len() > width && (breaks_words || !line.is_empty()) {
                if breaks_words && piece.len() > width {
                    let (start, rest) = piece.split_at(width.saturating_sub(line.len()));
                    line.extend(start);
                    piece = rest;
                }
                let full = String::from_iter(line.drain(..));
                lines.extend(Some(full.trim_end().to_owned()).filter(|it| !it.is_empty()));
            }
            if !line.is_empty()
                || lines.len() == first
                || !piece.iter().all(|it| it.is_whitespace())
            {
                line.extend(piece);
            }
        }
        if !line.is_empty() || lines.len() == first {
            lines.push(String::from_iter(line).trim_end().to_owned());
        }
    }
    let separator = call.text_or("wrapstring", "\n")?;
    value::check_size(lines.len().saturating_mul(separator.len()))?;
    Ok(lines.join(&separator).into())
}

/// Splits into words and runs of spaces. A hyphen between two words also ends a piece.
fn pieces(letters: &[char], breaks_hyphens: bool) -> Vec<&[char]> {
    let is_word =
        |part: Option<&[char]>| part.is_some_and(|it| it.iter().all(|it| it.is_alphabetic()));
    let ends_at = |at: usize| {
        let follows_hyphen =
            at > 2 && letters[at - 1] == '-' && is_word(letters.get(at - 3..at - 1));
        at == letters.len()
            || letters[at].is_whitespace() != letters[at - 1].is_whitespace()
            || breaks_hyphens && follows_hyphen && is_word(letters.get(at..at + 2))
    };
    let mut start = 0;
    let ends = (1..=letters.len()).filter(|at| ends_at(*at));
    ends.map(|end| &letters[std::mem::replace(&mut start, end)..end]).collect()
}
