//! The typed parameters of a task template, bound to the values of one call.

use std::sync::Arc;

use serde_json::Value;

use super::keywords;
use crate::modules::Type;
use crate::render::{RenderError, Renderer, Scoped, is_literal, jinja};
use crate::source::{Entry, InputError, Node, NodeKind};

pub const KEYWORDS: &[&str] = &["description", "params", "exports", "vars", "tasks", "handlers"];
pub const PARAMETER_KEYWORDS: &[&str] = &["type", "default", "required", "choices", "description"];
pub const TYPES: [(&str, Type); 7] = [
    ("string", Type::Text),
    ("path", Type::Path),
    ("bool", Type::Bool),
    ("int", Type::Int),
    ("list", Type::Items),
    ("map", Type::Map),
    ("any", Type::Any),
];

/// The description and parameters of a template.
pub struct Signature {
    pub description: String,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    pub name: String,
    pub kind: Type,
    pub description: String,
    /// A parameter without a default is required.
    pub default: Option<Node>,
    /// The allowed values. For a list, they apply to each item.
    pub choices: Vec<Value>,
}

/// The inventory variable that sets a parameter.
#[derive(Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    /// The expression that applies when the variable is not set.
    pub otherwise: String,
}

/// Returns the signature of each shipped template, by name.
pub fn shipped() -> Result<Vec<(String, Signature)>, InputError> {
    let library = super::Library::default();
    let read = |name: String| {
        let file = library.look_up(&name)?.1.open(&name)?;
        Ok((name, Signature::read(&crate::source::yaml::parse(&file.source)?)?))
    };
    library.names()?.into_iter().map(read).collect()
}

/// Binds the template's parameters to the values in `call`, which is the task with `use` and
/// `with`.
pub fn bind(
    template: &Node,
    call: &Node,
    name: &Node,
) -> Result<Vec<(String, Scoped)>, InputError> {
    let declared = Signature::read(template)?.parameters;
    let given = keywords::value(call, "with")?;
    let given = given.as_ref().map_or(Ok(&[][..]), |given| given.map("`with`"))?;
    let template_name = name.text("`use`")?;
    if let Some(unknown) =
        given.iter().find(|entry| declared.iter().all(|param| param.name != entry.key))
    {
        let error =
            unknown.key_span.error(format!("`{template_name}` has no parameter `{}`", unknown.key));
        let hint = match declared.len() {
            0 => "it takes no parameters".to_owned(),
            _ => format!("run `enlist templates show {template_name}` to see its parameters"),
        };
        return Err(error
            .hint(hint)
            .suggest(&unknown.key, declared.iter().map(|param| param.name.as_str())));
    }
    let bind_one = |parameter: Parameter| {
        let key = parameter.name.clone();
        let value = given.iter().find(|entry| entry.key == key).map(|entry| &entry.value);
        let value = value.filter(|value| !value.is_null() || parameter.kind == Type::Any);
        let node = value.or(parameter.default.as_ref()).cloned().ok_or_else(|| {
            let error =
                name.span.error(format!("`{template_name}` requires the parameter `{key}`"));
            error.hint(format!("add `with: {{ {key}: … }}`"))
        })?;
        parameter.check_literal(&node)?;
        Ok((
            key,
            Scoped::Parameter(
                node,
                Arc::new(move |node, renderer| parameter.render(node, renderer)),
            ),
        ))
    };
    declared.into_iter().map(bind_one).collect()
}

impl Signature {
    pub fn read(template: &Node) -> Result<Self, InputError> {
        keywords::allow_only(template, "a task template", &[KEYWORDS])?;
        let declared =
            template.get("params").map_or(Ok(&[][..]), |params| params.map("`params`"))?;
        let variable =
            |param: &Entry| Some((template.get("vars")?.get(&param.key)?, param.key.clone()));
        if let Some((variable, name)) = declared.iter().find_map(variable) {
            let error = variable
                .span
                .error(format!("`{name}` is also a parameter, and this variable would hide it"));
            return Err(
                error.hint("rename one of them, or make this value the parameter's `default`")
            );
        }
        Ok(Self {
            description: description(template)?,
            parameters: declared.iter().map(Parameter::read).collect::<Result<_, _>>()?,
        })
    }
}

fn description(node: &Node) -> Result<String, InputError> {
    let text = node.get("description").map_or(Ok(""), |text| text.text("`description`"))?;
    Ok(text.trim().to_owned())
}

impl Parameter {
    fn read(Entry { key, key_span, value }: &Entry) -> Result<Self, InputError> {
        keywords::variable_name(&Node::from_text(key, key_span.clone()), "a parameter")?;
        value.map("a parameter").map_err(|error| {
            error.hint(format!("write `{key}: {{ type: string, default: … }}`"))
        })?;
        keywords::allow_only(value, "a parameter", &[PARAMETER_KEYWORDS])?;
        let kind = value.get("type").map_or(Ok(Type::Any), |kind| {
            let text = kind.text("`type`")?;
            let known = TYPES.iter().find(|(name, _)| *name == text).map(|(_, kind)| *kind);
            known.ok_or_else(|| {
                kind.span
                    .error(format!("`{text}` is not a valid parameter type"))
                    .suggest(text, TYPES.map(|(name, _)| name))
            })
        })?;
        let required = keywords::fixed_flag(value, "required")?;
        if let (Some(true), Some(default)) = (required, value.get("default")) {
            let error =
                default.span.error(format!("`{key}` is required, so it cannot have a default"));
            return Err(error.hint("remove one of the two"));
        }
        let empty = || Node { span: value.span.clone(), kind: NodeKind::Null };
        let is_optional = required == Some(false) || value.get("default").is_some();
        let parameter = Self {
            name: key.clone(),
            kind,
            description: description(value)?,
            default: keywords::value(value, "default")?.or_else(|| is_optional.then(empty)),
            choices: value.get("choices").map_or(Ok(Vec::new()), |all| choices(key, kind, all))?,
        };
        parameter.default.iter().try_for_each(|default| parameter.check_literal(default))?;
        Ok(parameter)
    }

    pub fn type_name(&self) -> &'static str {
        TYPES.iter().find(|(_, kind)| *kind == self.kind).map_or("any", |(name, _)| name)
    }

    /// Returns the variable if the default is exactly `{{ NAME | default(…) }}`.
    pub fn variable(&self) -> Option<Variable> {
        let text =
            self.default.as_ref()?.as_text()?.split_whitespace().collect::<Vec<_>>().join(" ");
        let (name, otherwise) =
            text.strip_prefix("{{ ")?.strip_suffix(") }}")?.split_once(" | default(")?;
        let mut depths = otherwise.chars().scan(0, |depth, c| {
            *depth += i32::from(c == '(') - i32::from(c == ')');
            Some(*depth)
        });
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        (is_plain && depths.all(|depth| depth >= 0))
            .then(|| Variable { name: name.into(), otherwise: otherwise.into() })
    }

    /// An empty value or `omit` selects the default.
    fn render(&self, node: &Node, renderer: &Renderer) -> Result<Value, RenderError> {
        let is_default = self.default.as_ref().is_some_and(|default| default.span == node.span);
        let written_in = if is_default { renderer } else { &renderer.at_call() };
        match (self.kind.render(&self.name, node, written_in)?, &self.default) {
            (Some(value), _) => Ok(self.check(value, node)?),
            (None, Some(default)) => {
                let value = self.kind.render(&self.name, default, renderer)?;
                Ok(self.check(value.unwrap_or_default(), default)?)
            }
            (None, None) => {
                Err(node.span.error(format!("`{}` requires a value", self.name)).into())
            }
        }
    }

    /// Checks a value that has no Jinja. Other values are checked when they are rendered.
    fn check_literal(&self, node: &Node) -> Result<(), InputError> {
        if is_literal(node) && !node.is_null() {
            self.check(
                self.kind.check(&self.name, node.to_value(), node, Some(&node.span))?,
                node,
            )?;
        }
        Ok(())
    }

    fn check(&self, value: Value, node: &Node) -> Result<Value, InputError> {
        let choices: Vec<String> = self.choices.iter().map(jinja::to_text).collect();
        let (items, subject) = match &value {
            Value::Null if self.default.is_some() => (&[][..], ""),
            Value::Array(items) if self.kind == Type::Items => (&items[..], "each item of "),
            value => (std::slice::from_ref(value), ""),
        };
        let is_unknown = |item: &String| !choices.is_empty() && !choices.contains(item);
        let Some(unknown) = items.iter().map(jinja::to_text).find(is_unknown) else {
            return Ok(value);
        };
        let message = format!("{subject}`{}` must be one of {}", self.name, choices.join(", "));
        Err(node.span.error(message).suggest(&unknown, choices.iter().map(String::as_str)))
    }
}

/// Reads `choices`, and converts each one to the parameter's type.
fn choices(name: &str, kind: Type, all: &Node) -> Result<Vec<Value>, InputError> {
    let choices = all.list("`choices`")?;
    if choices.is_empty() || !is_literal(all) {
        let error = all.span.error("`choices` must list plain values, with no Jinja");
        return Err(error.hint("list one or more, or remove `choices`"));
    }
    let kind = if kind == Type::Items { Type::Any } else { kind };
    choices.iter().map(|it| kind.check(name, it.to_value(), it, Some(&it.span))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{Source, yaml};

    /// Returns the location and the message of the error, if there is one.
    fn error_of(params: &str, with: &str) -> Option<String> {
        let parse = |name, text: String| yaml::parse(&Source::new(name, &text)).unwrap();
        let template = parse("template", format!("params: {{{params}}}\nvars: {{v: 1}}"));
        let call = parse("caller", format!("use: t\nwith: {{{with}}}"));
        let error = bind(&template, &call, call.get("use").unwrap()).err()?;
        Some(format!("{}: {}", error.span.unwrap(), error.message))
    }

    #[test]
    fn a_wrong_declaration_is_the_templates_mistake_whatever_the_caller_gives() {
        for (params, message) in [
            ("p: {type: int, default: many}", "`p` must be a whole number"),
            ("p: {default: 3, choices: [1, 2]}", "`p` must be one of 1, 2"),
            ("p: {type: int, choices: [1, two]}", "`p` must be a whole number"),
            ("p: {choices: []}", "`choices` must list plain values, with no Jinja"),
            ("p: {choices: ['{{ x }}']}", "`choices` must list plain values, with no Jinja"),
            ("p: {required: true, default: 1}", "`p` is required, so it cannot have a default"),
            ("p: {description: [a]}", "`description` must be text, but it is a list"),
            ("p: int", "a parameter must be a map, but it is text"),
            ("p: {}, my-p: {}", "`my-p` is not a valid variable name"),
        ] {
            assert_eq!(error_of(params, "p: 1"), Some(format!("template:1: {message}")));
        }
        assert!(
            error_of("v: {}", "v: 1").unwrap().starts_with("template:2: `v` is also a parameter")
        );
    }

    #[test]
    fn a_wrong_value_is_the_callers_mistake() {
        for (params, with, message) in [
            ("p: {type: bool}", "p: maybe", "caller:2: `p` must be true or false"),
            ("p: {type: int}", "p: ", "caller:1: `t` requires the parameter `p`"),
            (
                "p: {type: list, choices: [a, b]}",
                "p: [a, c]",
                "caller:2: each item of `p` must be one of a, b",
            ),
        ] {
            assert_eq!(error_of(params, with).as_deref(), Some(message));
        }
    }

    #[test]
    fn an_empty_value_asks_for_the_default_and_choices_go_by_the_type() {
        for (params, with) in [
            ("p: {type: string, required: false, choices: [a]}", ""),
            ("p: {type: int, default: 2}", "p: "),
            ("p: {type: list, choices: [a, b]}", "p: [b, a]"),
            ("p: {type: string, choices: [3.10]}", "p: '3.10'"),
            ("p: {type: bool, choices: ['yes']}", "p: true"),
        ] {
            assert_eq!(error_of(params, with), None, "{params}");
        }
    }
}
