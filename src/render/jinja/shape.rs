//! Limits the size and depth of a value that a template wraps in a list or a map.
//!
//! Items are shared, so nesting `[a, a]` forty times costs nothing to build, but would never finish
//! comparing or printing. A value that is nested too deeply also overflows the stack when it is
//! dropped.

use indexmap::IndexMap;
use minijinja::Value;

use super::error::{Result, invalid};
use super::meter::{self, ITEM_BYTES};
use super::mutable::Mutable;
use super::{missing, value};

/// Checks the limits, and returns the value's size with every shared item counted separately.
pub fn check(value: &Value) -> Result<usize> {
    Walk { bytes: 0, is_stored: false }.over(value)
}

/// Like `check`, for a value that is stored in a namespace. A namespace is mutable, so it may not
/// contain anything else that is.
pub fn check_stored(value: &Value) -> Result<usize> {
    Walk { bytes: 0, is_stored: true }.over(value)
}

struct Walk {
    bytes: usize,
    is_stored: bool,
}

impl Walk {
    fn over(mut self, value: &Value) -> Result<usize> {
        self.enter(value, 0)?;
        Ok(self.bytes)
    }

    /// Maps of the context are not entered, since they may be lazy.
    fn enter(&mut self, value: &Value, nesting: usize) -> Result<()> {
        self.bytes += ITEM_BYTES + value.as_str().map_or(0, str::len);
        value::check_size(self.bytes)?;
        let value = missing::container(value);
        let Some(object) = value.as_object() else { return Ok(()) };
        value::check_nesting(nesting)?;
        if let Some(map) = value.downcast_object_ref::<IndexMap<Value, Value>>() {
            meter::visit(map.len() * ITEM_BYTES)?;
            let mut children = map.iter().flat_map(|(key, item)| [key, item]);
            children.try_for_each(|child| self.enter(child, nesting + 1))
        } else if value::is_list(value) || value.downcast_object_ref::<Mutable>().is_some() {
            value::members(value)?.iter().try_for_each(|item| self.enter(item, nesting + 1))
        } else if self.is_stored
            && ["::Namespace", "::Loop", "::Macro"]
                .iter()
                .any(|it| object.type_name().ends_with(it))
        {
            Err(invalid(
                "a value that can change cannot contain a namespace, a loop or a macro; use a map",
            ))
        } else {
            Ok(())
        }
    }
}
