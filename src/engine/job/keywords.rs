//! Renders a task's keywords, such as `timeout` and `environment`.

use serde_json::Value;

use crate::modules::Type;
use crate::remote::Script;
use crate::render::{RenderError, Renderer, jinja};
use crate::sh;
use crate::source::Node;

pub fn value(
    kind: Type,
    name: &str,
    node: Option<&Node>,
    renderer: &Renderer,
) -> Result<Option<Value>, RenderError> {
    Ok(node.map(|node| kind.render(name, node, renderer)).transpose()?.flatten())
}

/// Returns `None` if the keyword is absent, or cannot be rendered.
pub fn flag(name: &str, node: Option<&Node>, renderer: &Renderer) -> Option<bool> {
    value(Type::Bool, name, node, renderer).ok()??.as_bool()
}

pub fn whole_number(
    name: &str,
    node: Option<&Node>,
    renderer: &Renderer,
) -> Result<Option<u64>, RenderError> {
    let (Some(node), Some(number)) = (node, value(Type::Int, name, node, renderer)?) else {
        return Ok(None);
    };
    Ok(Some(
        number.as_u64().ok_or_else(|| node.span.error(format!("`{name}` cannot be negative")))?,
    ))
}

/// Returns the script that exports the variables of one `environment` keyword.
pub fn exports(node: &Node, renderer: &Renderer) -> Result<Script, RenderError> {
    let mut script = Script::default();
    if let Some(Value::Object(variables)) = Type::Map.render("environment", node, renderer)? {
        for (name, value) in variables {
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if !is_name || !name.starts_with(|c: char| !c.is_ascii_digit()) {
                let message = format!("`{name}` is not a valid name for an environment variable");
                return Err(node.span.error(message).hint("use letters, digits and `_`").into());
            }
            let value = Type::Text.check(&name, jinja::to_text(&value).into(), node, None)?;
            script.line(sh!("export ", format!("{name}={}", jinja::to_text(&value))));
        }
    }
    Ok(script)
}
