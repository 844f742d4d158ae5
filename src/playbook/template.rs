//! The typed parameters of a task template, bound to the values of one call.

use std::sync::Arc;

use serde_json::Value;

use super::keywords;
use crate::modules::Type;
use crate::render::{RenderError, Renderer, Scoped, is_literal, jinja};
use crate::source::{Entry, InputError, Node, NodeKind};

const TYPES: [(&str, Type); 7] = [
    ("string", Type::Text),
    ("path", Type::Path),
    ("bool", Type::Bool),
    ("int", Type::Int),
    ("list", Type::Items),
    ("map", Type::Map),
    ("any", Type::Any),
];

struct Parameter {
    name: String,
    kind: Type,
    /// With none, the parameter is required.
    default: Option<Node>,
    choices: Vec<Value>,
}

/// `call` is the task with `use` and `with`.
pub fn bind(
    template: &Node,
    call: &Node,
    name: &Node,
) -> Result<Vec<(String, Scoped)>, InputError> {
    keywords::allow_only(
        template,
        "a task template",
        &[&["description", "params", "exports", "vars", "tasks", "handlers"]],
    )?;
    let declared = template.get("params").map_or(Ok(&[][..]), |params| params.map("`params`"))?;
    let given = keywords::value(call, "with")?;
    let given = given.as_ref().map_or(Ok(&[][..]), |given| given.map("`with`"))?;
    let template_name = name.text("`use`")?;
    if let Some(stray) =
        given.iter().find(|entry| declared.iter().all(|param| param.key != entry.key))
    {
        let error =
            stray.key_span.error(format!("`{template_name}` has no parameter `{}`", stray.key));
        return Err(error
            .hint("it takes none")
            .suggest(&stray.key, declared.iter().map(|param| param.key.as_str())));
    }
    let bind_one = |declaration: &Entry| {
        let parameter = Parameter::read(declaration)?;
        let key = parameter.name.clone();
        let value = given.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let node = value.or(parameter.default.as_ref()).cloned().ok_or_else(|| {
            let error = name.span.error(format!("`{template_name}` needs the parameter `{key}`"));
            error.hint(format!("add `with: {{ {key}: … }}`"))
        })?;
        if is_literal(&node) {
            parameter.check(
                parameter.kind.check(&key, node.to_value(), &node, Some(&node.span))?,
                &node,
            )?;
        }
        Ok((
            key,
            Scoped::Parameter(
                node,
                Arc::new(move |node, renderer| parameter.render(node, renderer)),
            ),
        ))
    };
    declared.iter().map(bind_one).collect()
}

impl Parameter {
    fn read(Entry { key, value, .. }: &Entry) -> Result<Self, InputError> {
        keywords::allow_only(
            value,
            "a parameter",
            &[&["type", "default", "required", "choices", "description"]],
        )?;
        let kind = value.get("type").map_or(Ok(Type::Any), |kind| {
            let text = kind.text("`type`")?;
            let known = TYPES.iter().find(|(name, _)| *name == text).map(|(_, kind)| *kind);
            known.ok_or_else(|| {
                kind.span
                    .error(format!("there is no type `{text}`"))
                    .suggest(text, TYPES.map(|(name, _)| name))
            })
        })?;
        let empty = || Node { span: value.span.clone(), kind: NodeKind::Null };
        let is_optional = keywords::fixed_flag(value, "required")? == Some(false)
            || value.get("default").is_some();
        let choices =
            value.get("choices").map_or(Ok(&[][..]), |choices| choices.list("`choices`"))?;
        Ok(Self {
            name: key.clone(),
            kind,
            default: keywords::value(value, "default")?.or_else(|| is_optional.then(empty)),
            choices: choices.iter().map(Node::to_value).collect(),
        })
    }

    /// An empty value or `omit` asks for the default.
    fn render(&self, node: &Node, renderer: &Renderer) -> Result<Value, RenderError> {
        let is_default = self.default.as_ref().is_some_and(|default| default.span == node.span);
        let written_in = if is_default { renderer } else { &renderer.at_call() };
        match (self.kind.render(&self.name, node, written_in)?, &self.default) {
            (Some(value), _) => Ok(self.check(value, node)?),
            (None, Some(default)) => {
                Ok(self.kind.render(&self.name, default, renderer)?.unwrap_or_default())
            }
            (None, None) => Err(node.span.error(format!("`{}` needs a value", self.name)).into()),
        }
    }

    fn check(&self, value: Value, node: &Node) -> Result<Value, InputError> {
        let choices: Vec<String> = self.choices.iter().map(jinja::to_text).collect();
        if choices.is_empty() || choices.contains(&jinja::to_text(&value)) {
            return Ok(value);
        }
        let error =
            node.span.error(format!("`{}` must be one of {}", self.name, choices.join(", ")));
        Err(error.suggest(&jinja::to_text(&value), choices.iter().map(String::as_str)))
    }
}
