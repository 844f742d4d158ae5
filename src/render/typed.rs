//! Renders a value that must have a type, and says where it is wrong if it does not.

use serde_json::Value;

use super::{RenderError, Renderer, is_literal, jinja};
use crate::source::{InputError, Node, Span, did_you_mean};
use crate::types::Type;

impl Type {
    /// Renders a value that must be of this type. `None` if it is empty or `omit`.
    pub fn render(
        self,
        name: &str,
        node: &Node,
        renderer: &Renderer,
    ) -> Result<Option<Value>, RenderError> {
        renderer.reads().number = None;
        let value = renderer.node(node)?;
        if jinja::is_omit(&value) || (value.is_null() && self != Self::Any) {
            return Ok(None);
        }
        let number = renderer.reads().number.take();
        Ok(Some(self.check(name, value, node, number.as_ref())?))
    }

    /// Converts a value to this type. If it is a number, `number` is where it is written.
    pub fn check(
        self,
        name: &str,
        value: Value,
        node: &Node,
        number: Option<&Span>,
    ) -> Result<Value, InputError> {
        let close = match (self, value.as_str()) {
            (Self::Choice(choices), Some(given)) if !choices.contains(&given) => {
                did_you_mean(given, choices.iter().copied())
            }
            _ => None,
        };
        self.coerce(value, number.map(Span::text)).map_err(|mismatch| {
            let error = node.span.error(format!("`{name}` must be {}", mismatch.wanted));
            let hint = close.map(|close| format!("did you mean `{close}`?")).or(mismatch.hint);
            error.hint(hint.unwrap_or_else(|| match self {
                Self::Int => "write digits only, with no unit".into(),
                Self::Map => "write `{ name: value }`".into(),
                _ if !is_literal(node) => "use `debug` to see what the Jinja evaluates to".into(),
                _ => format!("change it to {}", mismatch.wanted),
            }))
        })
    }
}
