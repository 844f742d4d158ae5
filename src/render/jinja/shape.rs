//! Bounds a value that a template wraps in a list or a map.
//!
//! Items are shared, so `[a, a]`, done forty times over, costs nothing to build and for ever to
//! compare or print. And a value that is wrapped without end overflows the stack as it is dropped.

use indexmap::IndexMap;
use minijinja::Value;

use super::error::{Result, invalid};
use super::meter::{self, ITEM_BYTES};
use super::{missing, value};

/// The value's size with every item written out.
pub fn check(value: &Value) -> Result<usize> {
    Walk { bytes: 0, is_stored: false }.over(value)
}

/// For what a namespace is to hold. That can change later, so it may hold nothing that can.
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
        } else if value::is_list(value) {
            value::items(value)?.iter().try_for_each(|item| self.enter(item, nesting + 1))
        } else if self.is_stored
            && ["::Namespace", "::Loop", "::Macro"]
                .iter()
                .any(|it| object.type_name().ends_with(it))
        {
            Err(invalid("a namespace cannot hold a namespace, a loop or a macro; use a map"))
        } else {
            Ok(())
        }
    }
}
