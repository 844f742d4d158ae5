//! The typed parameters of a task template, bound to the values of one call.

use std::sync::Arc;

use serde_json::Value;

use super::keywords;
use crate::render::{RenderError, Renderer, Scoped, is_literal, jinja};
use crate::settings::{self, Fallback, Setting};
use crate::source::{Entry, InputError, Node, NodeKind};
use crate::types::Type;

pub const KEYWORDS: &[&str] = &["description", "params", "exports", "vars", "tasks", "handlers"];
pub const PARAMETER_KEYWORDS: &[&str] =
    &["type", "default", "required", "choices", "pattern", "description", "setting"];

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
    /// A regular expression that its text must match.
    pub pattern: Option<String>,
    /// The setting that gives it its default, and its type and description unless it has its own.
    pub setting: Option<&'static Setting>,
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
        let setting = value.get("setting").map(|name| {
            Setting::named(name.text("`setting`")?).map_err(|error| error.at(&name.span))
        });
        let setting = setting.transpose()?;
        let (inherited_kind, inherited_choices) = match setting {
            Some(Setting { kind: Type::Choice(choices), .. }) => (Type::Text, *choices),
            Some(Setting { kind, or_list: false, .. }) => (*kind, &[][..]),
            _ => (Type::Any, &[][..]),
        };
        let kind = value.get("type").map_or(Ok(inherited_kind), |kind| {
            let text = kind.text("`type`")?;
            let known = Type::NAMED.iter().find(|(name, _)| *name == text).map(|(_, kind)| *kind);
            known.ok_or_else(|| {
                kind.span
                    .error(format!("`{text}` is not a valid parameter type"))
                    .suggest(text, Type::NAMED.map(|(name, _)| name))
            })
        })?;
        let required = keywords::fixed_flag(value, "required")?;
        if let (Some(true), Some(default)) =
            (required, value.get("default").or(value.get("setting")))
        {
            let error =
                default.span.error(format!("`{key}` is required, so it cannot have a default"));
            return Err(error.hint("remove one of the two"));
        }
        let empty = || Node { span: value.span.clone(), kind: NodeKind::Null };
        let is_optional = required == Some(false) || value.get("default").is_some();
        let own_default = keywords::value(value, "default")?;
        let default = match setting.zip(value.get("setting")) {
            Some((setting, name)) => Some(default_from(setting, name, own_default.as_ref())?),
            None => own_default.or_else(|| is_optional.then(empty)),
        };
        let parameter = Self {
            name: key.clone(),
            kind,
            description: match (description(value)?, setting) {
                (own, Some(setting)) if own.is_empty() => setting.about.to_owned(),
                (own, _) => own,
            },
            default,
            choices: match value.get("choices") {
                Some(all) => choices(key, kind, all)?,
                None => inherited_choices.iter().copied().map(Value::from).collect(),
            },
            pattern: value.get("pattern").map(pattern).transpose()?,
            setting,
        };
        parameter.default.iter().try_for_each(|default| parameter.check_literal(default))?;
        Ok(parameter)
    }

    pub fn type_name(&self) -> &'static str {
        self.kind.name()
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
        if let Some(pattern) = &self.pattern {
            let regex = jinja::python_regex(pattern).map_err(InputError::new)?;
            if !items.iter().all(|item| regex.is_match(&jinja::to_text(item)).unwrap_or(false)) {
                let error =
                    node.span.error(format!("{subject}`{}` must match `{pattern}`", self.name));
                return Err(error.hint("`enlist templates show` describes the parameter"));
            }
        }
        let is_unknown = |item: &String| !choices.is_empty() && !choices.contains(item);
        let Some(unknown) = items.iter().map(jinja::to_text).find(is_unknown) else {
            return Ok(value);
        };
        let message = format!("{subject}`{}` must be one of {}", self.name, choices.join(", "));
        Err(node.span.error(message).suggest(&unknown, choices.iter().map(String::as_str)))
    }
}

/// The default of a parameter that is bound to a setting, with the place of the setting's `name`.
fn default_from(setting: &Setting, name: &Node, own: Option<&Node>) -> Result<Node, InputError> {
    let otherwise = match (setting.default, own) {
        (Fallback::Undefined(_), None) => " | default(omit)".into(),
        (Fallback::Undefined(_), Some(own)) if is_literal(own) => {
            format!(" | default({})", own.to_value())
        }
        (_, None) => String::new(),
        (_, Some(own)) => {
            let error = own.span.error(format!("this cannot be the default of `{}`", setting.name));
            return Err(error.hint(
                "beside `setting`, a default must be a plain value, and the setting must have none",
            ));
        }
    };
    let jinja = format!("{{{{ {}.{}{otherwise} }}}}", settings::VARIABLE, setting.name);
    Ok(Node::from_text(&jinja, name.span.clone()))
}

fn pattern(node: &Node) -> Result<String, InputError> {
    let pattern = node.text("`pattern`")?;
    jinja::python_regex(pattern).map_err(|why| node.span.error(why))?;
    Ok(pattern.to_owned())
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
            ("p: {setting: node_lables}", "there is no setting `node_lables`"),
            ("p: {setting: time_sync, default: no}", "this cannot be the default of `time_sync`"),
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
            ("p: {setting: time_sync}", "p: maybe", "caller:2: `p` must be true or false"),
            ("p: {pattern: '^a+$'}", "p: ab", "caller:2: `p` must match `^a+$`"),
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
