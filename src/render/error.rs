//! Why a render failed, and where to tell the user to look.

use std::sync::Arc;

use super::context::Context;
use super::{Renderer, jinja};
use crate::inventory::connection;
use crate::source::{InputError, Node, Span, did_you_mean};
use crate::step::StepId;

const NO_FIELD: &str = "has no such attribute";
const NO_FACTS: &str = "no facts have been gathered for this host; set `gather_facts: true` in the play, or run `setup` first";
const NOT_GATHERED: &str =
    "no such fact was gathered; docs/reference/facts.md lists the facts and their subsets";

#[derive(Debug, Clone)]
pub enum RenderError {
    Invalid(InputError),
    Undefined(InputError),
    /// The value depends on the result of this step, which a plan does not run.
    Unknown(StepId),
}

impl RenderError {
    /// Sets the error's location, unless it already has one.
    pub fn or_at(self, span: &Span) -> Self {
        match self {
            Self::Invalid(error) if error.span.is_none() => Self::Invalid(error.at(span)),
            Self::Undefined(error) if error.span.is_none() => Self::Undefined(error.at(span)),
            placed => placed,
        }
    }
}

impl From<InputError> for RenderError {
    fn from(error: InputError) -> Self {
        Self::Invalid(error)
    }
}

impl Renderer {
    /// Runs a check of `node`'s value. If the value comes from exactly one of the user's settings,
    /// an error points at that setting instead of the template that passes it on.
    pub fn blaming_setting<T>(
        &self,
        node: &Node,
        check: impl FnOnce() -> Result<T, RenderError>,
    ) -> Result<T, RenderError> {
        let before = self.reads().settings.0;
        check().map_err(|error| match (error, &self.reads().settings) {
            (RenderError::Invalid(error), (count, Some(setting)))
                if *count == before + 1
                    && error.span.as_ref() == Some(&node.span)
                    && !adds_own_text(node) =>
            {
                error.at(setting).into()
            }
            (error, _) => error,
        })
    }

    /// Whether an error is about a part of a variable that is itself defined.
    pub fn is_of_a_missing_field(error: &InputError) -> bool {
        error.hint.as_deref().is_some_and(|hint| hint.contains(NO_FIELD))
    }

    /// Whether an error is in the same file as the last setting that was read.
    pub fn is_in_a_setting(&self, error: &InputError) -> bool {
        let spans = error.span.as_ref().zip(self.reads().settings.1.clone());
        spans.is_some_and(|(error, setting)| Arc::ptr_eq(error.source(), setting.source()))
    }

    pub(super) fn undefined(&self, context: &Context, name: &str, span: &Span) -> InputError {
        let host = self.variables.inventory.name(self.host);
        let root = name.split(['.', '[']).next().unwrap_or(name);
        let error = span.narrow_to(name).error(format!("`{name}` is undefined for {host}"));
        let is_fact = root == "ansible_facts"
            || root.starts_with("ansible_") && !connection::is_setting(root);
        let has_facts = !self.variables.of(self.host).facts.is_empty();
        if root == "ansible_facts" && !has_facts && context.is_without_pending_facts() {
            return error.hint(NO_FACTS);
        }
        if context.defines(root) {
            return error
                .hint(format!("`{root}` {NO_FIELD}; add `| default(…)` to give it a fallback"));
        }
        let names = context.names();
        error.hint(match did_you_mean(root, names.iter().map(String::as_str)) {
            Some(close) => format!("did you mean `{close}`?"),
            None if self.variables.is_set_by_tasks(root) => {
                "a task sets it, but either not on this host before this point, or inside a \
                 task template that does not list it in `exports`"
                    .into()
            }
            None if is_fact && !has_facts && context.is_without_pending_facts() => NO_FACTS.into(),
            None if is_fact => NOT_GATHERED.into(),
            None => format!("set it in the inventory or with `-e {root}=…`, or add `| default(…)`"),
        })
    }
}

/// Whether a user's task puts text around a variable, so that the mistake may be in that text.
fn adds_own_text(node: &Node) -> bool {
    let is_own = |text: &str| jinja::map_plain_text(text.trim(), |_| String::new()) != text.trim();
    !node.span.source().is_shipped() && node.as_text().is_some_and(is_own)
}
