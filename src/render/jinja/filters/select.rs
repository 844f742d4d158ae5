//! Filters that run another filter or test over a list, or read an attribute of each item.

use minijinja::{State, Value};

use super::super::call::{Call, Entry, Family, Takes};
use super::super::error::{Result, invalid};
use super::super::{missing, value};

/// Bounds the recursion of `map('map', 'map', ...)`.
const MAX_FORWARDED: usize = 32;
const BY_ITEM: &[&str] = &["test", "*", "**"];
const BY_ATTRIBUTE: &[&str] = &["attribute", "test", "*", "**"];

pub const TABLE: &[Entry] = &[
    Entry::with_state("map", &["filter", "*", "**"], map).taking(Takes::UndefinedItems),
    Entry::with_state("select", BY_ITEM, |s, c| select(s, c, true)).taking(Takes::UndefinedItems),
    Entry::with_state("reject", BY_ITEM, |s, c| select(s, c, false)).taking(Takes::UndefinedItems),
    Entry::with_state("selectattr", BY_ATTRIBUTE, |s, c| select(s, c, true))
        .taking(Takes::UndefinedItems),
    Entry::with_state("rejectattr", BY_ATTRIBUTE, |s, c| select(s, c, false))
        .taking(Takes::UndefinedItems),
    Entry::new("extract", &["container", "morekeys"], extract),
];

/// Follows a path such as `a.b.0`, or returns the item itself if there is no path.
pub fn attribute(item: &Value, path: Option<&Value>) -> Result<Value> {
    let Some(path) = path else { return Ok(item.clone()) };
    value::text(path)?.split('.').try_fold(item.clone(), |value, step| {
        missing::item(&value, &step.parse::<i64>().map_or_else(|_| step.into(), Value::from))
    })
}

fn map(state: &mut State, call: &Call) -> Result<Value> {
    if call.rest().len() > MAX_FORWARDED {
        return Err(invalid(format!("takes at most {MAX_FORWARDED} arguments for its filter")));
    }
    let filter = call.optional("filter").map(value::text).transpose()?;
    let mut results = Vec::new();
    for item in call.input_items()? {
        let result = match &filter {
            Some(name) => Family::Filter.apply(state, name, &item, call.forwarded())?,
            None => {
                let found = attribute(&item, Some(call.required("attribute")?))?;
                let default = call.optional("default").filter(|_| missing::is_undefined(&found));
                default.cloned().unwrap_or(found)
            }
        };
        // minijinja counts only the length of the list, and not the cost of building its items.
        let size = if value::is_map(&result) { None } else { result.len() };
        let per_step = if value::is_list(&result) && filter.is_some() { 2 } else { 16 };
        state.consume_fuel(1 + size.unwrap_or(0) as u64 / per_step)?;
        results.push(result);
    }
    missing::seal(results.into())
}

fn select(state: &mut State, call: &Call, wanted: bool) -> Result<Value> {
    let test = call.text_or("test", "truthy")?;
    let mut kept = Vec::new();
    for item in call.input_items()? {
        state.consume_fuel(1)?;
        let subject = attribute(&item, call.optional("attribute"))?;
        let verdict = Family::Test.apply(state, &test, &subject, call.forwarded())?;
        if missing::is_undefined(&verdict) {
            return Ok(verdict);
        }
        if verdict.is_true() == wanted {
            kept.push(item);
        }
    }
    missing::seal(kept.into())
}

fn extract(call: &Call) -> Result<Value> {
    let more = match call.optional("morekeys") {
        Some(keys) if value::is_list(keys) => value::items(keys)?,
        key => key.into_iter().cloned().collect(),
    };
    let first = missing::item(call.required("container")?, call.input)?;
    more.iter().try_fold(first, |value, key| missing::item(&value, key))
}
