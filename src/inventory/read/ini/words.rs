//! Splits a host's line into words, by the rules of Python's `shlex`.

use std::ops::Range;

use crate::source::{InputError, Span};

/// A word without its quotes, and the location of each part of it in the source.
pub struct Word {
    pub text: String,
    /// For each byte of `text`, its offset in the source.
    offsets: Vec<usize>,
    written: Span,
}

impl Word {
    pub fn verbatim(span: &Span) -> Self {
        Self { text: span.text().into(), offsets: span.range().collect(), written: span.clone() }
    }

    pub fn span(&self, range: Range<usize>) -> Span {
        let end = self.written.range().end;
        self.written.source().span(match self.offsets.get(range).unwrap_or_default() {
            [] => end..end,
            [only] => *only..only + 1,
            [first, .., last] => *first..last + 1,
        })
    }

    pub fn whole(&self) -> Span {
        self.span(0..self.text.len())
    }

    pub fn split_at_sign(&self) -> Option<(Self, Self)> {
        let sign = self.text.find('=').filter(|sign| *sign > 0)?;
        let part = |range: Range<usize>| Self {
            text: self.text[range.clone()].into(),
            offsets: self.offsets[range].into(),
            written: self.written.clone(),
        };
        Some((part(0..sign), part(sign + 1..self.text.len())))
    }
}

pub fn split(line: &Span) -> Result<Vec<Word>, InputError> {
    let span_of = |at: usize, letter: char| line.source().span(at..at + letter.len_utf8());
    let Range { start, end } = line.range();
    let mut letters = line.text().char_indices().map(|(at, it)| (start + at, it)).peekable();
    let mut words = Vec::new();
    loop {
        while letters.next_if(|(_, letter)| matches!(letter, ' ' | '\t')).is_some() {}
        let Some(&(first, _)) = letters.peek().filter(|(_, letter)| *letter != '#') else {
            return Ok(words);
        };
        let (mut text, mut offsets, mut quote) = (String::new(), Vec::new(), None);
        while let Some((at, letter)) =
            letters.next_if(|(_, letter)| quote.is_some() || !matches!(letter, ' ' | '\t' | '#'))
        {
            let (at, letter) = match (quote, letter) {
                (None, '\'' | '"') => {
                    quote = Some((at, letter));
                    continue;
                }
                (Some((_, open)), _) if open == letter => {
                    quote = None;
                    continue;
                }
                (None, '\\') => letters.next().ok_or_else(|| {
                    let error =
                        span_of(at, letter).error("a line cannot be continued with a backslash");
                    error.hint("remove the backslash, and keep a host on one line")
                })?,
                (Some((_, '"')), '\\') => {
                    letters.next_if(|(_, next)| matches!(next, '"' | '\\')).unwrap_or((at, letter))
                }
                (None, _) if letter.is_whitespace() => {
                    let code = u32::from(letter);
                    let message =
                        format!("this is a no-break space or a similar character (U+{code:04X})");
                    return Err(span_of(at, letter)
                        .error(message)
                        .hint("replace it with a plain space"));
                }
                _ => (at, letter),
            };
            text.push(letter);
            offsets.extend(at..at + letter.len_utf8());
        }
        if let Some((at, open)) = quote {
            return Err(span_of(at, open)
                .error("this quote is never closed")
                .hint("add the closing quote"));
        }
        let written = line.source().span(first..letters.peek().map_or(end, |(at, _)| *at));
        words.push(Word { text, offsets, written });
    }
}
