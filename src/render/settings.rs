//! Reads a declared setting for one host: its value in its type's one form, or else its default.

use std::sync::Arc;

use serde_json::Value;

use super::context::Context;
use super::jinja::{self, Syntax};
use super::precedence::Definition;
use super::{RenderError, Renderer};
use crate::settings::{Fallback, Setting};
use crate::source::{InputError, Node, Source, Span};
use crate::types::Type;

/// A value that the inventory, `-e` or a playbook gives a setting.
pub struct GivenSetting {
    pub value: Value,
    /// Where it is written. A value that a task has set has no place.
    pub span: Option<Span>,
}

impl Renderer {
    /// Those that the run reads through their declarations. A template that replaces a shipped one
    /// may read a variable of the same name directly, and give it another form.
    pub fn settings_in_use(&self) -> &[&'static Setting] {
        self.variables.settings_in_use.get().map_or(&[], Vec::as_slice)
    }

    /// `None` if the setting is not set and declares no default.
    pub fn setting(&self, setting: &Setting) -> Result<Option<Value>, RenderError> {
        let given = self.given_setting(setting)?;
        match given.filter(|given| !jinja::is_omit(&given.value)) {
            Some(given) if !given.value.is_null() => Ok(Some(self.typed_setting(setting, given)?)),
            Some(_) if setting.null_is.is_some() => Ok(setting.null_is.map(|it| setting.parse(it))),
            _ => self.default_of(setting),
        }
    }

    /// The value as it is rendered, before it is checked. A template's own names do not hide it.
    pub fn given_setting(&self, setting: &Setting) -> Result<Option<GivenSetting>, RenderError> {
        let context = Context::new(self.outside_templates());
        let Some(definition) = context.present_definition(setting.name) else { return Ok(None) };
        let span = match &definition {
            Definition::Written(written) => Some(written.node.span.clone()),
            _ => None,
        };
        self.reads().number = None;
        let value = context.value_of(setting.name, definition)?;
        Ok(Some(GivenSetting { value: jinja::to_json(&value).unwrap_or_default(), span }))
    }

    /// Brings a value that was just read to the setting's type.
    pub fn typed_setting(
        &self,
        setting: &Setting,
        GivenSetting { value, span }: GivenSetting,
    ) -> Result<Value, InputError> {
        // A guess has a wildcard for each part that is not known yet.
        if self.is_guessing {
            return Ok(value);
        }
        let kind = if setting.or_list && value.is_array() { Type::Items } else { setting.kind };
        let place = span.clone().unwrap_or_else(|| Source::new(setting.name, "").whole());
        let node = Node::from_text("", place);
        let number = self.reads().number.clone();
        let checked = kind.check(setting.name, value, &node, number.as_ref());
        // Without a place of its own, the error gets that of the template which reads the setting.
        checked.map_err(|error| InputError { span, ..error })
    }

    fn default_of(&self, setting: &Setting) -> Result<Option<Value>, RenderError> {
        match setting.default {
            Fallback::Value(literal) => Ok(Some(setting.parse(literal))),
            Fallback::Undefined(_) => Ok(None),
            Fallback::Expression { jinja, .. } => {
                let span = default_node(setting, jinja).span;
                let nested = self.outside_templates().deeper(setting.name, &span)?;
                nested.evaluate(jinja, Syntax::Expression, &span).map(Some)
            }
        }
    }

    pub(super) fn outside_templates(&self) -> Self {
        let mut outside = self.in_scope(self.scope.outside.as_ref().unwrap_or(&self.scope));
        outside.locals = Arc::default();
        outside
    }
}

/// The Jinja expression of a default, with a place for its errors.
pub(super) fn default_node(setting: &Setting, jinja: &str) -> Node {
    let source = Source::new(format!("(shipped) the default of {}", setting.name), jinja);
    Node::from_text(jinja, source.whole())
}
