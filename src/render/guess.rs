//! Renders unknown values as `*`, so that `{{ ansible_os_family }}.yml` becomes a pattern for the
//! files that it may name.

use serde_json::Value;

use super::jinja::{Syntax, to_text};
use super::{RenderError, Renderer};
use crate::source::Span;

/// Separates the files in a guess that names several.
pub const ALTERNATIVE: &str = "\n";

impl Renderer {
    pub fn guessing(&self) -> Self {
        let mut guessing = self.clone();
        guessing.is_guessing = true;
        guessing
    }

    pub(super) fn guess(&self, text: &str, span: &Span) -> Result<Value, RenderError> {
        let mut exact = self.clone();
        exact.is_guessing = false;
        match exact.evaluate(text, Syntax::Template, span) {
            Err(RenderError::Unknown(_)) if text.contains("{%") => return Ok("*".into()),
            Err(RenderError::Unknown(_)) => {}
            settled => return settled,
        }
        let (mut pieces, mut rest): (Vec<Value>, _) = (Vec::new(), text);
        while let Some((before, (inside, after))) =
            rest.split_once("{{").and_then(|(before, open)| Some((before, open.split_once("}}")?)))
        {
            let piece = format!("{{{{{inside}}}}}");
            // A `*` would select one branch of the expression and hide the other.
            let branches = [" if ", "ternary", "=="].iter().any(|word| inside.contains(word));
            let renderer = if branches { &exact } else { self };
            pieces.extend(Some(before.into()).filter(|_| !before.is_empty()));
            pieces.push(renderer.evaluate(&piece, Syntax::Template, span).unwrap_or("*".into()));
            rest = after;
        }
        Ok(match &pieces[..] {
            [whole] if rest.trim().is_empty() => whole.clone(),
            _ => (pieces.iter().map(to_text).collect::<String>() + rest).into(),
        })
    }
}
