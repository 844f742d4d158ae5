//! Checks a value's Jinja without evaluating it, and locates Jinja errors in their files.

use super::jinja::{self, JinjaError, Syntax};
use crate::source::{InputError, Node, NodeKind, Span};

/// Checks the syntax of all Jinja in a value.
pub fn check_syntax(node: &Node, syntax: Syntax) -> Result<(), InputError> {
    match &node.kind {
        NodeKind::Text(text) => {
            let syntax =
                if text.trim_start().starts_with("{{") { Syntax::Template } else { syntax };
            if matches!(syntax, Syntax::Template) && !jinja::is_template(text) {
                return Ok(());
            }
            jinja::check(text, syntax).map_err(|error| locate(&error, text, &node.span))
        }
        NodeKind::List(items) => items.iter().try_for_each(|item| check_syntax(item, syntax)),
        NodeKind::Map(entries) => {
            entries.iter().try_for_each(|entry| check_syntax(&entry.value, syntax))
        }
        _ => Ok(()),
    }
}

/// Whether a value has no Jinja, so that its type can be checked without variables.
pub fn is_literal(node: &Node) -> bool {
    match &node.kind {
        NodeKind::Null | NodeKind::Vaulted(_) => false,
        NodeKind::Text(text) => !jinja::is_template(text),
        NodeKind::List(items) => items.iter().all(is_literal),
        NodeKind::Map(entries) => entries.iter().all(|entry| is_literal(&entry.value)),
        _ => true,
    }
}

/// Converts a Jinja error into an error at the matching location in the file.
pub(super) fn locate(error: &JinjaError, text: &str, span: &Span) -> InputError {
    let hint = error
        .hint
        .as_deref()
        .unwrap_or("check this Jinja; docs/reference/jinja.md lists what works");
    locate_span(error, text, span).error(&error.message).hint(hint)
}

pub(super) fn locate_span(error: &JinjaError, text: &str, span: &Span) -> Span {
    let Some(range) = error.range.clone() else { return span.clone() };
    match span.text().find(text) {
        Some(at) => {
            let start = span.range().start + at;
            span.source().span(start + range.start..start + range.end)
        }
        // Line folding or escapes make the value differ from the text in the file.
        None => span.narrow_to(text.get(range).unwrap_or_default()),
    }
}
