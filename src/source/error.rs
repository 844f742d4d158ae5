//! Errors in the user's input.

use super::Span;
use crate::limits::{NAME_BYTES, REPORTED_ERRORS};

/// The text that is shown instead of a secret.
pub const HIDDEN: &str = "(secret)";

/// An error that says what is wrong, where it is, and what to do about it.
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

    /// Hides any text that the message or the hint quotes from a secret file.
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

    /// Whether the hint suggests a similar name.
    pub fn is_near_miss(&self) -> bool {
        self.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean"))
    }

    /// Suggests the choice that is closest to an unknown name, or else lists the choices.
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
    // Computing an edit distance takes time proportional to the product of the two lengths.
    if given.len() > NAME_BYTES {
        return None;
    }
    let tolerated = (given.chars().count() / 3).clamp(1, 3);
    choices
        .into_iter()
        // `uncordoned` is close to `cordoned`, and means the opposite.
        .filter(|choice| {
            given.strip_prefix("un") != Some(choice) && choice.strip_prefix("un") != Some(given)
        })
        .filter(|choice| choice.len().abs_diff(given.len()) <= 4 * tolerated)
        .map(|choice| (strsim::osa_distance(given, choice), choice))
        .filter(|(distance, _)| *distance <= tolerated)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

/// All the errors that one pass found, so that the user can fix them together.
#[derive(Debug, Clone, Default)]
pub struct InputErrors(Vec<InputError>);

impl InputErrors {
    /// Adds an error unless it is a duplicate, since many hosts can fail on the same line.
    pub fn push(&mut self, error: InputError) {
        let repeated = |known: &InputError| match (&known.span, &error.span) {
            (None, _) => known.message == error.message,
            // A template is read again for each call, so its spans are compared by name and range.
            (Some(span), Some(other)) if known.message == error.message => {
                span.range() == other.range() && span.source().name() == other.source().name()
            }
            (span, other) => span == other,
        };
        // A shipped template meets a wrong setting again after it was reported at its own line.
        let is_shipped =
            |it: &InputError| it.span.as_ref().is_some_and(|span| span.source().is_shipped());
        let explains = |known: &InputError| {
            is_shipped(&error) && !is_shipped(known) && known.message.ends_with(&error.message)
        };
        if !self.is_full() && !self.0.iter().any(|known| repeated(known) || explains(known)) {
            self.0.push(error);
        }
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= REPORTED_ERRORS
    }

    /// Records the error, if any, so that the caller can go on to find more.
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
