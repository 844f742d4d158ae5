//! The syntax of Ansible's host patterns, as in `nodes:&zone_b:!node3`.

use std::net::Ipv6Addr;
use std::ops::RangeInclusive;

use fancy_regex::Regex;

use crate::limits::{self, PATTERN_REGEXES, PATTERN_TERMS, REGEX_BYTES};
use crate::source::{InputError, Span};

#[derive(Debug, Clone)]
pub struct Pattern {
    pub(super) terms: Vec<Term>,
}

#[derive(Debug, Clone)]
pub(super) struct Term {
    pub operation: Operation,
    pub matcher: Matcher,
    pub subscript: Option<Subscript>,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Add,
    Intersect,
    Exclude,
}

#[derive(Debug, Clone)]
pub(super) enum Matcher {
    Name(String),
    /// A wildcard or a `~regex`. It must match from the start of a name.
    Regex(Regex),
    /// A name that the inventory is allowed to lack.
    Nothing,
}

#[derive(Debug, Clone)]
pub(super) enum Subscript {
    /// A negative index counts from the end.
    Index(isize),
    Slice(RangeInclusive<usize>),
}

impl Matcher {
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }

    pub fn matches(&self, group: &str) -> bool {
        match self {
            Self::Name(name) => name == group,
            Self::Nothing => false,
            Self::Regex(regex) => {
                regex.find(group).is_ok_and(|it| it.is_some_and(|it| it.start() == 0))
            }
        }
    }
}

impl Pattern {
    pub fn parse(text: &str, span: &Span) -> Result<Self, InputError> {
        let words = split(text.trim()).into_iter().map(str::trim).filter(|word| !word.is_empty());
        let words: Vec<&str> = words.collect();
        let regexes = words.iter().filter(|word| word.contains(['~', '*', '?', '[']));
        if words.len() > PATTERN_TERMS || regexes.count() > PATTERN_REGEXES {
            let [terms, regexes] = [PATTERN_TERMS, PATTERN_REGEXES].map(limits::count);
            let message =
                format!("this pattern exceeds the limit of {terms} terms or {regexes} wildcards");
            return Err(span
                .error(message)
                .hint("put the hosts into a group, and use the group's name"));
        }
        // Each search starts after the previous term, so that a long list of names takes linear
        // time.
        let mut rest = span.clone();
        let parse_term = |word| {
            let term_span = rest.narrow_to(word);
            if term_span == rest {
                return term(word, term_span);
            }
            rest = span.source().span(term_span.range().end..span.range().end);
            term(word, term_span)
        };
        let terms: Vec<Term> = words.into_iter().map(parse_term).collect::<Result<_, _>>()?;
        if terms.is_empty() {
            return Err(span.error("the host pattern is empty").hint("name a group or a host"));
        }
        Ok(Self { terms })
    }
}

/// Colons and spaces separate terms only where there is no comma.
fn split(text: &str) -> Vec<&str> {
    if text.contains(',') || text.trim_start_matches(['&', '!']).parse::<Ipv6Addr>().is_ok() {
        return text.split(',').collect();
    }
    let mut in_brackets = false;
    let separates = |letter: char| {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        !in_brackets && (letter == ':' || letter.is_whitespace())
    };
    text.split(separates).collect()
}

fn term(word: &str, span: Span) -> Result<Term, InputError> {
    let (operation, body) = match word.split_at_checked(1) {
        Some(("&", body)) => (Operation::Intersect, body),
        Some(("!", body)) => (Operation::Exclude, body),
        _ => (Operation::Add, word),
    };
    if body.is_empty() {
        let error = span.error(format!("`{word}` must be directly followed by a group or a host"));
        return Err(error.hint(format!("write it as in nodes:{word}node3")));
    }
    let compile = |expression: &str| {
        if expression.len() > REGEX_BYTES {
            let message = format!("this term exceeds the limit of {}", limits::size(REGEX_BYTES));
            return Err(span
                .error(message)
                .hint("put the hosts into a group, and use the group's name"));
        }
        Regex::new(expression).map(Matcher::Regex).map_err(|error| {
            span.error(format!("this host pattern is not valid: {error}")).hint(
                "check its brackets; a regular expression that contains a colon must be \
                     followed by a comma",
            )
        })
    };
    if let Some(expression) = body.strip_prefix('~') {
        return Ok(Term { operation, matcher: compile(expression)?, subscript: None, span });
    }
    let (name, subscript) = match split_subscript(body) {
        Some((_, Subscript::Slice(range))) if range.is_empty() => {
            let error = span.error("this subscript ends before it starts");
            return Err(error.hint("put the lower position first, as in nodes[0:2]"));
        }
        Some((name, subscript)) => (name, Some(subscript)),
        None => (body, None),
    };
    let matcher = if name.contains(['*', '?', '[']) {
        compile(&wildcard_as_regex(name))?
    } else {
        Matcher::Name(name.to_owned())
    };
    Ok(Term { operation, matcher, subscript, span })
}

fn split_subscript(body: &str) -> Option<(&str, Subscript)> {
    let (name, inside) = body.strip_suffix(']')?.rsplit_once('[')?;
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    let subscript = match inside.parse() {
        Ok(index) => Subscript::Index(index),
        Err(_) => {
            let (first, last) = inside.split_once([':', '-'])?;
            Subscript::Slice(bound(first, 0)?..=bound(last, usize::MAX)?)
        }
    };
    (!name.is_empty()).then_some((name, subscript))
}

/// An unclosed bracket is left unclosed, so that the regular expression fails to compile.
fn wildcard_as_regex(wildcard: &str) -> String {
    let mut regex = String::from("^");
    let mut in_class = false;
    let mut letters = wildcard.chars().peekable();
    while let Some(letter) = letters.next() {
        match (letter, in_class) {
            ('*', false) => regex.push_str(".*"),
            ('?', false) => regex.push('.'),
            ('[', false) => {
                regex.push_str(if letters.next_if_eq(&'!').is_some() { "[^" } else { "[" });
                in_class = true;
            }
            (']' | '-', true) => {
                regex.push(letter);
                in_class = letter == '-';
            }
            _ => regex.push_str(&fancy_regex::escape(letter.encode_utf8(&mut [0; 4]))),
        }
    }
    regex + "$"
}
