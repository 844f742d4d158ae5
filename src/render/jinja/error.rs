//! Errors that point into a template and never contain the value of a variable.

use std::borrow::Cow;
use std::error::Error as _;
use std::ops::Range;

use minijinja::ErrorKind as Engine;

use super::missing::Origin;
use crate::limits::{self, CALL_DEPTH, RANGE_ITEMS, STEPS, VALUE_BYTES};
use crate::source::did_you_mean;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct JinjaError {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    /// The byte range in the source.
    pub range: Option<Range<usize>>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum ErrorKind {
    Syntax,
    /// `name` is the path as written, up to its first undefined part, such as `foo` or `foo.bar`.
    Undefined {
        name: Option<String>,
    },
    Other,
}

/// The messages of minijinja that may quote part of a value, each with its replacement.
const REWORDED: [(&str, &str); 3] = [
    ("unable to calculate", "division by zero, or a number out of range"),
    (" at offset ", "the format string is malformed or does not match its arguments"),
    ("unknown keyword argument", "a keyword argument is unknown"),
];

pub(super) type Result<T, E = minijinja::Error> = std::result::Result<T, E>;

/// Creates an error for a running template. The message must not quote a value.
pub(super) fn invalid(message: impl Into<Cow<'static, str>>) -> minijinja::Error {
    minijinja::Error::new(Engine::InvalidOperation, message)
}

/// Adds the limit to an error about one, since minijinja's own messages leave it out.
fn limit_exceeded(kind: Engine, detail: &str) -> Option<String> {
    let (what, limit) = match detail {
        _ if kind == Engine::OutOfFuel => (
            "the template takes too many steps or builds too large a value",
            format!("{} steps", limits::count(STEPS)),
        ),
        "range has too many elements" => (detail, limits::count(RANGE_ITEMS)),
        "recursion limit exceeded" => ("the recursion is too deep", limits::count(CALL_DEPTH)),
        _ if detail.starts_with("repeated ") => (detail, limits::size(VALUE_BYTES)),
        _ => return detail.contains("the limit of ").then(|| detail.to_owned()),
    };
    Some(format!("{what}: the limit is {limit}"))
}

impl JinjaError {
    pub(super) fn syntax(message: impl Into<String>, range: Range<usize>) -> Self {
        Self { kind: ErrorKind::Syntax, message: message.into(), hint: None, range: Some(range) }
    }

    pub(super) fn unknown<'a>(
        what: &str,
        name: &str,
        choices: impl IntoIterator<Item = &'a str>,
        range: Range<usize>,
    ) -> Self {
        Self::syntax(format!("unknown {what} `{name}`"), range).with_hint(
            match did_you_mean(name, choices) {
                Some(choice) => format!("did you mean `{choice}`?"),
                None => "docs/reference/jinja.md lists what is supported".to_owned(),
            },
        )
    }

    pub(super) fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub(super) fn shifted(self, by: usize) -> Self {
        Self { range: self.range.map(|range| range.start + by..range.end + by), ..self }
    }

    pub(super) fn from_engine(error: &minijinja::Error, source: &str) -> Self {
        let range = error.range().filter(|range| source.get(range.clone()).is_some());
        if error.kind() == Engine::UndefinedError {
            let origin = error.source().and_then(|cause| cause.downcast_ref::<Origin>());
            return Self::undefined(origin, range, source);
        }
        let detail = error.detail().map_or_else(|| error.kind().to_string(), str::to_owned);
        if let Some(message) = limit_exceeded(error.kind(), &detail) {
            let hint = "look for nested loops, a large repetition, or a value that doubles itself; \
                docs/reference/limits.md lists the limits";
            return Self { kind: ErrorKind::Other, message, hint: Some(hint.into()), range };
        }
        let reworded = REWORDED.iter().find(|(sign, _)| detail.contains(sign));
        let detail = reworded.map_or(detail, |(_, message)| (*message).to_owned());
        let (kind, message, hint) = match error.kind() {
            Engine::SyntaxError | Engine::BadEscape => (ErrorKind::Syntax, detail, None),
            Engine::UnknownMethod => {
                (ErrorKind::Other, detail, Some("docs/reference/jinja.md lists the methods"))
            }
            _ => (ErrorKind::Other, detail, None),
        };
        Self { kind, message, hint: hint.map(str::to_owned), range }
    }

    fn undefined(origin: Option<&Origin>, fallback: Option<Range<usize>>, source: &str) -> Self {
        let (name, range) = match origin {
            Some(Origin::Path(range)) => (source.get(range.clone()), Some(range.clone())),
            Some(Origin::Result(range)) => (None, Some(range.clone())),
            Some(Origin::Unknown) | None => (None, fallback),
        };
        let message = match name {
            Some(name) => format!("`{name}` is undefined"),
            None => "this reads an item or attribute that does not exist".to_owned(),
        };
        Self {
            kind: ErrorKind::Undefined { name: name.map(str::to_owned) },
            message,
            hint: Some("define it, or guard it with `| default(...)` or `is defined`".to_owned()),
            range,
        }
    }
}
