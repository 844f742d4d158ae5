//! The lookup `merge_variables`, which joins the variables whose names match a pattern.

use serde_json::Value;

use super::{Found, Request, check_count, gather, invalid};
use crate::render::context::Context;
use crate::render::jinja::{check_weight, python_regex, to_text, weight};
use crate::render::{RenderError, texts_in};

pub const OPTIONS: &[&str] = &["pattern_type", "initial_value", "override", "groups"];

pub fn merge_variables(request: &Request<'_>) -> Found {
    let option = |name| request.options.get(name).filter(|it| !it.is_null());
    let (renderer, groups) = (request.renderer, option("groups").map(texts_in).unwrap_or_default());
    let own = Context::new(renderer.clone());
    let mut contexts = Vec::from_iter(groups.is_empty().then(|| own.clone()));
    for host in renderer.inventory().hosts() {
        let is_member = |group: &String| {
            renderer.inventory().members(group).is_some_and(|it| it.contains(&host))
        };
        contexts.extend(groups.iter().any(is_member).then(|| own.of_host(host)));
    }
    let may_override = option("override").is_some_and(|it| it != "error");
    gather(request.terms.iter().map(|term| {
        let text = to_text(term);
        let pattern = match option("pattern_type").map(to_text).as_deref() {
            None | Some("regex") => text,
            Some("prefix") => format!("^{}", fancy_regex::escape(&text)),
            Some("suffix") => format!("{}$", fancy_regex::escape(&text)),
            Some(_) => return Err(invalid("`pattern_type` must be prefix, suffix or regex")),
        };
        let (regex, mut merged) =
            (python_regex(&pattern).map_err(invalid)?, option("initial_value").cloned());
        for context in &contexts {
            for name in
                context.names().iter().filter(|name| regex.is_match(name.as_str()).unwrap_or(false))
            {
                let value = context.data(name)?;
                if !value.is_array() && !value.is_object()
                    || merged.as_ref().is_some_and(|it| it.is_array() != value.is_array())
                {
                    return Err(invalid(format!(
                        "`{name}` cannot be merged: all must be lists, or all maps"
                    )));
                }
                match &mut merged {
                    Some(merged) => merge(merged, value, may_override)?,
                    None => merged = Some(value),
                }
                check_weight(merged.as_ref().map_or(0, weight))?;
            }
        }
        Ok(merged.unwrap_or_default())
    }))
}

fn merge(into: &mut Value, value: Value, may_override: bool) -> Result<(), RenderError> {
    match (into, value) {
        (Value::Array(items), Value::Array(more)) => {
            items.extend(more);
            check_count("merge_variables", items.len())?;
        }
        (Value::Object(map), Value::Object(more)) => {
            for (key, value) in more {
                match map.get_mut(&key) {
                    Some(earlier) => merge(earlier, value, may_override)?,
                    None => _ = map.insert(key, value),
                }
            }
        }
        (into, value) if may_override || *into == value => *into = value,
        _ => {
            return Err(invalid(
                "two of the merged maps set the same key; pass `override='ignore'` to allow that",
            ));
        }
    }
    Ok(())
}
