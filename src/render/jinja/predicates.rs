//! Jinja's and Ansible's tests, which are the names that follow `is`.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use minijinja::Value;

use super::call::{Call, Entry, Takes};
use super::error::{Result, invalid};
use super::filters::pattern;
use super::{missing, value, version};
use crate::secrets::contains_secret;
use crate::source::spelled_bool;

const PATTERN: &[&str] = &["pattern", "ignorecase", "multiline"];

pub const TABLE: &[Entry] = &[
    Entry::new("defined", &[], |c| Ok((!missing::is_undefined(c.input)).into()))
        .taking(Takes::Undefined),
    Entry::new("undefined", &[], |c| Ok(missing::is_undefined(c.input).into()))
        .taking(Takes::Undefined),
    Entry::engine("boolean"),
    Entry::engine("divisibleby"),
    Entry::engine("eq"),
    Entry::engine("even"),
    Entry::engine("false"),
    Entry::engine("float"),
    Entry::engine("in"),
    Entry::engine("integer"),
    Entry::engine("lower"),
    Entry::engine("mapping"),
    Entry::engine("ne"),
    Entry::engine("none"),
    Entry::engine("number"),
    Entry::engine("odd"),
    Entry::engine("sameas"),
    Entry::engine("string"),
    Entry::engine("true"),
    Entry::engine("upper"),
    Entry::new("iterable", &[], |c| Ok(value::is_iterable(c.input).into())),
    Entry::new("<", &["other"], |c| ordered(c, Ordering::is_lt)),
    Entry::new("<=", &["other"], |c| ordered(c, Ordering::is_le)),
    Entry::new(">", &["other"], |c| ordered(c, Ordering::is_gt)),
    Entry::new(">=", &["other"], |c| ordered(c, Ordering::is_ge)),
    Entry::new("match", PATTERN, |c| pattern::matches(c, "match")),
    Entry::new("search", PATTERN, |c| pattern::matches(c, "search")),
    Entry::new("regex", &["pattern", "ignorecase", "multiline", "match_type"], |c| {
        pattern::matches(c, &c.text_or("match_type", "search")?)
    }),
    Entry::new("version", &["version", "operator", "strict", "version_type"], version::test),
    Entry::with_state("contains", &["value"], |state, c| {
        Ok(state.perform_test("in", &[c.required("value")?.clone(), c.input.clone()])?.into())
    }),
    Entry::new("subset", &["other"], |c| is_subset(c.input, c.required("other")?)),
    Entry::new("superset", &["other"], |c| is_subset(c.required("other")?, c.input)),
    Entry::new("any", &[], |c| Ok(c.input_items()?.iter().any(Value::is_true).into())),
    Entry::new("all", &[], |c| Ok(c.input_items()?.iter().all(Value::is_true).into())),
    Entry::new("truthy", &["convert_bool"], |c| Ok(is_truthy(c).into())),
    Entry::new("falsy", &["convert_bool"], |c| Ok((!is_truthy(c)).into())),
    Entry::new("abs", &[], |c| Ok(c.input_text()?.starts_with('/').into())),
    Entry::new("secret", &[], |c| Ok(contains_secret(&c.input_text()?).into())),
    Entry::new("changed", &[], changed),
    Entry::new("failed", &[], |c| Ok(reports(c.input, "failed")?.into())),
    Entry::new("succeeded", &[], |c| Ok((!reports(c.input, "failed")?).into())),
    Entry::new("skipped", &[], |c| Ok(reports(c.input, "skipped")?.into())),
    Entry::new("unreachable", &[], |c| Ok(reports(c.input, "unreachable")?.into())),
    Entry::new("reachable", &[], |c| Ok((!reports(c.input, "unreachable")?).into())),
];

pub const ALIASES: &[(&str, &str)] = &[
    ("==", "eq"),
    ("equalto", "eq"),
    ("!=", "ne"),
    ("lt", "<"),
    ("lessthan", "<"),
    ("le", "<="),
    ("gt", ">"),
    ("greaterthan", ">"),
    ("ge", ">="),
    ("sequence", "iterable"),
    ("version_compare", "version"),
    ("issubset", "subset"),
    ("issuperset", "superset"),
    ("change", "changed"),
    ("failure", "failed"),
    ("success", "succeeded"),
    ("successful", "succeeded"),
    ("skip", "skipped"),
];

fn ordered(call: &Call, holds: fn(Ordering) -> bool) -> Result<Value> {
    Ok(holds(value::compare(call.input, call.required("other")?)?).into())
}

fn is_subset(part: &Value, whole: &Value) -> Result<Value> {
    let whole = BTreeSet::from_iter(value::items(whole)?);
    Ok(value::items(part)?.iter().all(|item| whole.contains(item)).into())
}

fn is_truthy(call: &Call) -> bool {
    let spelled = call.input.as_str().filter(|_| call.flag("convert_bool", false));
    spelled.and_then(spelled_bool).unwrap_or(call.input.is_true())
}

fn reports(result: &Value, field: &str) -> Result<bool> {
    if !value::is_map(result) {
        return Err(invalid(format!("expected the result of a task, got {}", result.kind())));
    }
    Ok(result.get_attr(field)?.is_true())
}

/// The result of a loop may report a change only in its items.
fn changed(call: &Call) -> Result<Value> {
    let says_so = reports(call.input, "changed")?;
    let results = call.input.get_attr("results")?;
    if !call.input.get_attr("changed")?.is_undefined() || !value::is_list(&results) {
        return Ok(says_so.into());
    }
    let has_changed = |result: &Value| reports(result, "changed").unwrap_or(false);
    Ok(value::items(&results)?.iter().any(has_changed).into())
}
