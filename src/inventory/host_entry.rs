//! Parses one entry of a host list, which is a name with optional ranges and a port, as in
//! `n[01:03]:2222`.

use std::num::NonZeroU16;

use crate::limits::{HOSTS, NAME_BYTES};
use crate::source::{InputError, Span};

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
const RANGE_HINT: &str = "write a range as [1:5], [01:20], [a:f] or, with a step, [0:10:2]";

pub struct HostEntry {
    pub names: Vec<String>,
    pub port: Option<NonZeroU16>,
}

impl HostEntry {
    pub fn parse(entry: &str, span: &Span) -> Result<Self, InputError> {
        check_name("host", entry, span)?;
        let (name, port) = split_port(entry, span)?;
        check_host_name(name, span)?;
        Ok(Self { names: expand(name, span)?, port })
    }
}

pub fn check_host_name(name: &str, span: &Span) -> Result<(), InputError> {
    check_name("host", name, span)?;
    if name.starts_with('-') {
        let error = span.error("a host name cannot start with `-`");
        return Err(error.hint("ssh would read it as an option"));
    }
    if name.contains(',') {
        let error = span.error("a host name cannot contain a comma");
        return Err(error.hint("give each host an entry of its own"));
    }
    Ok(())
}

/// Checks the name of a host, group or variable. A name that passes is safe to quote in a message.
pub fn check_name(kind: &str, name: &str, span: &Span) -> Result<(), InputError> {
    let is_invisible = |letter: &char| {
        letter.is_whitespace()
            || letter.is_control()
            || matches!(letter, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    let (problem, hint) = if name.is_empty() {
        ("be empty".to_owned(), "give it a name, or remove it")
    } else if name.contains('\0') {
        (
            "contain a NUL character (U+0000)".to_owned(),
            "save the file as UTF-8; UTF-16 is not supported",
        )
    } else if name.len() > NAME_BYTES {
        (format!("be longer than {NAME_BYTES} bytes"), "shorten it")
    } else if let Some(letter) = name.chars().find(is_invisible) {
        let code = u32::from(letter);
        (
            format!("contain a space or an invisible character (U+{code:04X})"),
            "remove it; each entry must be a single name",
        )
    } else {
        return Ok(());
    };
    Err(span.error(format!("a {kind} name cannot {problem}")).hint(hint))
}

/// One colon outside brackets starts a port. A name with more colons is an IPv6 address.
fn split_port<'a>(
    entry: &'a str,
    span: &Span,
) -> Result<(&'a str, Option<NonZeroU16>), InputError> {
    let mut depth = 0_usize;
    let outside_brackets = |letter: char| {
        match letter {
            '[' => depth += 1,
            ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        letter == ':' && depth == 0
    };
    let parts: Vec<&str> = entry.split(outside_brackets).collect();
    let [name, port] = parts[..] else { return Ok((entry, None)) };
    let port = port.parse().map_err(|_| {
        span.error(format!("`{port}` is not a valid port"))
            .hint("a colon after a host name must be followed by a number from 1 to 65535")
    })?;
    // A range has one or two colons, and never two in a row.
    let is_address =
        |inner: &&str| inner.contains("::") || matches!(inner.matches(':').count(), 0 | 7..);
    let bracketed = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    Ok((bracketed.filter(is_address).unwrap_or(name), Some(port)))
}

fn expand(name: &str, span: &Span) -> Result<Vec<String>, InputError> {
    let unpaired = || span.error("this host name has an unmatched bracket").hint(RANGE_HINT);
    let mut pieces = name.split('[');
    let head = pieces.next().filter(|head| !head.contains(']')).ok_or_else(unpaired)?;
    let mut ranges = Vec::new();
    for piece in pieces {
        let split = piece.split_once(']').filter(|(_, tail)| !tail.contains(']'));
        let (bounds, tail) = split.ok_or_else(unpaired)?;
        let range = Range::parse(bounds).map_err(|problem| {
            let written = format!("[{bounds}]");
            let message = format!("the range `{written}` {problem}");
            span.narrow_to(&written).error(message).hint(RANGE_HINT)
        })?;
        ranges.push((range, tail));
    }
    let count = ranges.iter().fold(1_u64, |count, (range, _)| count.saturating_mul(range.count()));
    if count > HOSTS as u64 {
        let message = format!("`{name}` expands to more than the limit of {HOSTS} hosts");
        return Err(span.error(message).hint("check the ends of the range"));
    }
    Ok(ranges.iter().fold(vec![head.to_owned()], |heads, (range, tail)| {
        let complete = |head| range.items().map(move |item| format!("{head}{item}{tail}"));
        heads.iter().flat_map(complete).collect()
    }))
}

struct Range {
    first: usize,
    last: usize,
    step: usize,
    spelling: Spelling,
}

enum Spelling {
    Digits { width: usize },
    Letters,
}

impl Range {
    /// The error completes the sentence "the range …".
    fn parse(bounds: &str) -> Result<Self, &'static str> {
        let (first, last, step) = match bounds.split(':').collect::<Vec<_>>()[..] {
            [first, last] => (first, last, "1"),
            [first, last, step] => (first, last, step),
            _ => return Err("needs a start and an end with a colon between them"),
        };
        let step = step.parse().ok().filter(|step| *step > 0).ok_or("needs a step of 1 or more")?;
        let first = if first.is_empty() { "0" } else { first };
        let letter = |bound: &str| LETTERS.find(bound).filter(|_| bound.len() == 1);
        let (first, last, spelling) = if let (Some(from), Some(to)) = (letter(first), letter(last))
        {
            (from, to, Spelling::Letters)
        } else if let (Ok(from), Ok(to)) = (first.parse(), last.parse()) {
            let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
            if width > 0 && last.len() != width {
                return Err("has leading zeros, so both ends need the same number of digits");
            }
            (from, to, Spelling::Digits { width })
        } else {
            return Err("needs two numbers of up to 19 digits, or two single letters");
        };
        if first > last {
            return Err("ends before it starts");
        }
        Ok(Self { first, last, step, spelling })
    }

    fn count(&self) -> u64 {
        (((self.last - self.first) / self.step) as u64).saturating_add(1)
    }

    fn items(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).step_by(self.step).map(|at| match self.spelling {
            Spelling::Digits { width } => format!("{at:0width$}"),
            Spelling::Letters => LETTERS[at..=at].to_owned(),
        })
    }
}
