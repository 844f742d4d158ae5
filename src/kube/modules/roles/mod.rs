//! The modules for nodes with a role: infrastructure pools, edge partitions and GPUs.

mod gpu;
mod link;
mod partition;
mod pools;

pub use gpu::{GPU_CAPACITY, GPU_DRIVER};
pub use link::EDGE_LINK;
pub use partition::EDGE_PARTITION;
pub use pools::KUBE_POOLS;

use serde_json::{Map, Value};

use crate::modules::Args;
use crate::source::InputError;

/// Returns an error that points to where `variable` is set, or else to the argument that passed it.
fn error_at(args: &Args<'_>, variable: &str, argument: &str, message: String) -> InputError {
    match args.renderer.variable(variable) {
        Ok(Some((_, Some(span)))) => span.error(message),
        _ => args.error(argument, message),
    }
}

/// Returns the settings of one pool or partition, and fails on an unknown one.
fn settings<'a>(
    what: &str,
    value: &'a Value,
    known: &[&str],
) -> Result<&'a Map<String, Value>, String> {
    let takes = format!("it takes {}", known.join(", "));
    let settings = value.as_object().ok_or_else(|| format!("{what} must be a map: {takes}"))?;
    match settings.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(format!("{what} has no setting `{key}`: {takes}")),
        None => Ok(settings),
    }
}

fn list(what: &str, settings: &Map<String, Value>, key: &str) -> Result<Vec<String>, String> {
    let given = settings.get(key).cloned().unwrap_or(Value::Array(Vec::new()));
    let items = crate::modules::Type::List
        .coerce(given, None)
        .map_err(|_| format!("`{key}` of {what} must be a list"))?;
    Ok(items.as_array().into_iter().flatten().map(crate::render::jinja::to_text).collect())
}
