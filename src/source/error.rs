//! Mistakes in the operator's input.

use super::Span;
use crate::limits::{NAME_BYTES, REPORTED_ERRORS};

/// What is shown in place of a secret.
pub const HIDDEN: &str = "(secret)";

/// One mistake: what is wrong, where, and what to do about it.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct InputError {
    pub message: String,
    pub span: Option<Span>,
    pub hint: Option<String>,
}

impl InputError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), span: None, hint: None }
    }

    pub fn at(mut self, span: &Span) -> Self {
        self.span = Some(span.clone());
        self.concealed()
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self.concealed()
    }

    /// Takes out what the message and the hint quote of a place in a vaulted file.
    fn concealed(mut self) -> Self {
        let Some(span) = self.span.as_ref().filter(|span| span.source().is_secret()) else {
            return self;
        };
        for text in self.hint.iter_mut().chain([&mut self.message]) {
            let is_quoted = |at: usize, piece: &str| {
                at % 2 == 1 && (span.text().contains(piece) || piece.contains(span.text()))
            };
            let pieces = text.split('`').enumerate();
            let shown = pieces.map(|(at, piece)| if is_quoted(at, piece) { HIDDEN } else { piece });
            *text = shown.collect::<Vec<_>>().join("`");
        }
        self
    }

    /// Whether the hint names what was probably meant.
    pub fn is_near_miss(&self) -> bool {
        self.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean"))
    }

    /// Hints at the choice closest to a name that matched none, or else lists the choices.
    pub fn suggest<'a>(self, given: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        const MAX_LISTED: usize = 30;
        let choices: Vec<&str> = choices.into_iter().collect();
        match did_you_mean(given, choices.iter().copied()) {
            Some(close) => self.hint(format!("did you mean `{close}`?")),
            None if choices.is_empty() || choices.len() > MAX_LISTED => self,
            None => self.hint(format!("choose from: {}", choices.join(", "))),
        }
    }
}

pub fn did_you_mean<'a>(
    given: &str,
    choices: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    // A distance takes the product of two lengths.
    if given.len() > NAME_BYTES {
        return None;
    }
    let tolerated = (given.chars().count() / 3).clamp(1, 3);
    choices
        .into_iter()
        .filter(|choice| choice.len().abs_diff(given.len()) <= 4 * tolerated)
        .map(|choice| (strsim::osa_distance(given, choice), choice))
        .filter(|(distance, _)| *distance <= tolerated)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

/// Every mistake that one pass found, so that the operator can mend them together.
#[derive(Debug, Clone, Default)]
pub struct InputErrors(Vec<InputError>);

impl InputErrors {
    /// Many hosts trip over the same line; it is reported once.
    pub fn push(&mut self, error: InputError) {
        let repeated = |known: &InputError| match (&known.span, &error.span) {
            (None, _) => known.message == error.message,
            // A template is read anew for each call.
            (Some(place), Some(other)) if known.message == error.message => {
                place.range() == other.range() && place.source().name() == other.source().name()
            }
            (place, other) => place == other,
        };
        if !self.is_full() && !self.0.iter().any(repeated) {
            self.0.push(error);
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= REPORTED_ERRORS
    }

    /// Keeps the error, if any, and lets the caller go on to find more.
    pub fn keep<T>(&mut self, result: Result<T, InputError>) -> Option<T> {
        result.map_err(|error| self.push(error)).ok()
    }

    pub fn or<T>(self, value: T) -> Result<T, Self> {
        if self.0.is_empty() { Ok(value) } else { Err(self) }
    }

    pub fn all(&self) -> &[InputError] {
        &self.0
    }
}

impl From<InputError> for InputErrors {
    fn from(error: InputError) -> Self {
        Self(vec![error])
    }
}
