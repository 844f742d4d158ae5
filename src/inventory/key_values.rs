//! Splits Ansible's one-line arguments, as in `a=1 b="x y" c={{ d | default('e f') }}`.

use std::ops::Range;

const JINJA_BLOCKS: [(&str, &str); 3] = [("{{", "}}"), ("{%", "%}"), ("{#", "#}")];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    /// The range of the whole word in the original text.
    pub range: Range<usize>,
    /// The key and the value of `key=value`, with escapes decoded and outer quotes removed.
    pub pair: Option<(String, String)>,
}

/// Spaces and line ends separate words, except inside quotes and Jinja blocks.
pub fn split_key_values(text: &str) -> Result<Vec<Word>, String> {
    let mut nesting = Nesting::default();
    let mut words = Vec::new();
    let mut start = 0;
    for piece in text.split_inclusive([' ', '\n']) {
        nesting.read(piece);
        if nesting.unclosed().is_none() {
            let whole = &text[start..nesting.bytes_read];
            let word = whole.trim_end_matches([' ', '\r', '\n']);
            // A lone backslash continues the line.
            if !matches!(word, "" | "\\") {
                words.push(Word { range: start..start + word.len(), pair: pair(word) });
            }
            start = nesting.bytes_read;
        }
    }
    match nesting.unclosed() {
        Some(opening) => Err(format!("a `{opening}` is never closed")),
        None => Ok(words),
    }
}

#[derive(Default)]
struct Nesting {
    bytes_read: usize,
    quote: Option<char>,
    depths: [usize; JINJA_BLOCKS.len()],
}

impl Nesting {
    fn read(&mut self, piece: &str) {
        self.bytes_read += piece.len();
        let mut escaped = false;
        for letter in piece.chars() {
            match self.quote {
                _ if escaped => {}
                Some(quote) if quote == letter => self.quote = None,
                None if matches!(letter, '"' | '\'') => self.quote = Some(letter),
                _ => {}
            }
            escaped = letter == '\\';
        }
        for (depth, (open, close)) in self.depths.iter_mut().zip(JINJA_BLOCKS) {
            let opened = *depth + piece.matches(open).count();
            *depth = opened.saturating_sub(piece.matches(close).count());
        }
    }

    fn unclosed(&self) -> Option<String> {
        let block = JINJA_BLOCKS.iter().zip(self.depths).find(|(_, depth)| *depth > 0);
        self.quote.map(String::from).or(block.map(|((open, _), _)| (*open).to_owned()))
    }
}

fn pair(word: &str) -> Option<(String, String)> {
    let word = decode_escapes(word);
    let mut signs = word.match_indices('=').map(|(at, _)| (&word[..at], &word[at + 1..]));
    let (key, value) = signs.find(|(key, _)| !key.is_empty() && !key.ends_with('\\'))?;
    Some((key.trim().to_owned(), unquote(value.trim()).to_owned()))
}

fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).filter(|inside| !inside.ends_with('\\')).unwrap_or(value)
}

/// Decodes Python's escapes. Any other backslash is kept, since a regular expression needs it.
fn decode_escapes(mut rest: &str) -> String {
    let mut decoded = String::new();
    while let Some((plain, after)) = rest.split_once('\\') {
        let (letter, remainder) = escape(after).unwrap_or(('\\', after));
        decoded.push_str(plain);
        decoded.push(letter);
        rest = remainder;
    }
    decoded + rest
}

/// Decodes the escape after a backslash, and returns the character and the remaining text.
pub(super) fn escape(text: &str) -> Option<(char, &str)> {
    let (code, rest) = text.split_at_checked(1)?;
    let hexadecimal = |length| {
        let (digits, rest) = rest.split_at_checked(length)?;
        let number = digits.chars().try_fold(0, |sum, digit| Some(sum * 16 + digit.to_digit(16)?));
        Some((char::from_u32(number?)?, rest))
    };
    let letter = match code {
        "x" => return hexadecimal(2),
        "u" => return hexadecimal(4),
        "U" => return hexadecimal(8),
        "\\" => '\\',
        "'" => '\'',
        "\"" => '"',
        "a" => '\x07',
        "b" => '\x08',
        "f" => '\x0c',
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "v" => '\x0b',
        _ => return None,
    };
    Some((letter, rest))
}
