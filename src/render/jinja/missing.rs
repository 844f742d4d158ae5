//! The marker that represents an undefined value.
//!
//! As in Ansible, it passes through attributes, methods, filters and tests until a guard such as
//! `default` handles it or something needs a real value. It records where it came from.

use std::ops::Range;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::error::Result;

/// The expression that produced an undefined value.
#[derive(Debug, Clone, thiserror::Error)]
#[error("undefined value")]
pub enum Origin {
    /// A variable and the attributes after it.
    Path(Range<usize>),
    /// Any other expression.
    Result(Range<usize>),
    /// Inside a filter, which does not know where it was called.
    Unknown,
}

#[derive(Debug)]
struct Missing {
    origin: Origin,
    /// This is set for a list or map that is defined but contains an undefined value, as `[a, b]`
    /// may before `select('defined')`. Wrapping it avoids searching every container for markers.
    container: Option<Value>,
}

impl Object for Missing {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match &self.container {
            Some(container) => container.get_item(key).ok(),
            None => Some(Value::from_dyn_object(self.clone())),
        }
    }

    fn call_method(self: &Arc<Self>, _: &mut State, _: &str, _: &[Value]) -> Result<Value> {
        Ok(at(self.origin.clone()))
    }
}

pub fn at(origin: Origin) -> Value {
    Value::from_object(Missing { origin, container: None })
}

fn marker(value: &Value) -> Option<&Missing> {
    value.downcast_object_ref()
}

pub fn is_undefined(value: &Value) -> bool {
    marker(value).map_or(value.is_undefined(), |missing| missing.container.is_none())
}

/// Returns a marker if `value` is undefined or contains an undefined value.
pub fn within(value: &Value) -> Option<Value> {
    marker(value).map(|missing| at(missing.origin.clone()))
}

pub fn require(value: &Value) -> Result<&Value> {
    match marker(value) {
        Some(missing) => {
            Err(Error::from(ErrorKind::UndefinedError).with_source(missing.origin.clone()))
        }
        None => Ok(value),
    }
}

/// Returns the list or map itself, even if some of its items are undefined.
pub fn open(value: &Value) -> Result<&Value> {
    require(container(value))
}

/// Returns the container that a marker wraps, or else the value.
pub fn container(value: &Value) -> &Value {
    marker(value).and_then(|missing| missing.container.as_ref()).unwrap_or(value)
}

/// Gives an undefined value the origin of the marker `here`, unless it already has one.
pub fn locate(value: &Value, here: &Value) -> Value {
    match (marker(value), marker(here)) {
        (Some(Missing { origin: Origin::Unknown, container }), Some(Missing { origin, .. })) => {
            let container = container.as_ref().map(|list| match list.try_iter() {
                Ok(items) if list.kind() == ValueKind::Seq => {
                    items.map(|item| locate(&item, here)).collect()
                }
                _ => list.clone(),
            });
            Value::from_object(Missing { origin: origin.clone(), container })
        }
        _ if value.is_undefined() => here.clone(),
        _ => value.clone(),
    }
}

/// Wraps a new list or map if one of its items is undefined.
pub fn seal(container: Value) -> Result<Value> {
    let is_map = container.kind() == ValueKind::Map;
    for key in container.try_iter()? {
        let item = if is_map { container.get_item(require(&key)?)? } else { key };
        if let Some(Missing { origin, .. }) = marker(&item) {
            let origin = origin.clone();
            return Ok(Value::from_object(Missing { origin, container: Some(container) }));
        }
    }
    Ok(container)
}

/// Returns `value[key]`, or a marker.
pub fn item(value: &Value, key: &Value) -> Result<Value> {
    let found = value.get_item(key)?;
    // A lazy map reports a failure as an invalid value, which only a checked iterator unpacks.
    if found.kind() == ValueKind::Invalid {
        Value::from(vec![found.clone()]).try_iter()?.checked().next().transpose()?;
    }
    Ok(if found.is_undefined() { at(Origin::Unknown) } else { found })
}
