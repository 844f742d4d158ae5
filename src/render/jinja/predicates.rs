//! Jinja's and Ansible's tests, which are the names that follow `is`.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::path::Path;

use minijinja::Value;

use super::call::{Call, Entry, Family, Takes};
use super::error::{Result, invalid};
use super::filters::pattern;
use super::{missing, value, version};
use crate::secrets::contains_secret;
use crate::source::inputs::{self, PathKind};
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
    Entry::new("exists", &[], |c| Ok(on_controller(c)?.is_some().into())),
    Entry::new("directory", &[], |c| Ok((on_controller(c)? == Some(PathKind::Folder)).into())),
    Entry::new("file", &[], |c| {
        Ok(matches!(on_controller(c)?, Some(PathKind::File | PathKind::Executable)).into())
    }),
    Entry::new("link", &[], |c| Ok(is_link(c)?.into())),
    Entry::new("link_exists", &[], |c| Ok((on_controller(c)?.is_some() || is_link(c)?).into())),
    Entry::new("nan", &[], |c| Ok(f64::try_from(c.input.clone()).is_ok_and(f64::is_nan).into())),
    Entry::new("uri", &["schemes"], |c| Ok(has_scheme(c)?.is_some().into())),
    Entry::new("url", &["schemes"], |c| {
        let is_url = |(scheme, rest): (String, String)| {
            scheme == "file"
                || rest.strip_prefix("//").is_some_and(|it| !it.is_empty() && !it.starts_with('/'))
        };
        Ok(has_scheme(c)?.is_some_and(is_url).into())
    }),
    Entry::new("urn", &[], |c| {
        Ok(has_scheme(c)?.is_some_and(|(scheme, _)| scheme == "urn").into())
    }),
    Entry::new("filter", &[], |c| Ok(Family::Filter.find(&c.input_text()?).is_some().into())),
    Entry::new("test", &[], |c| Ok(Family::Test.find(&c.input_text()?).is_some().into())),
    Entry::new("started", &[], |c| of_a_job(c, "started")),
    Entry::new("finished", &[], |c| of_a_job(c, "finished")),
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
    ("is_abs", "abs"),
    ("is_dir", "directory"),
    ("is_file", "file"),
    ("is_link", "link"),
    ("isnan", "nan"),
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

/// A result that is not that of a background job counts as started and as finished.
fn of_a_job(call: &Call, field: &str) -> Result<Value> {
    Ok((reports(call.input, field)? || call.input.get_attr(field)?.is_undefined()).into())
}

fn on_controller(call: &Call) -> Result<Option<PathKind>> {
    let path = call.input_text()?;
    Ok(inputs::kind(Path::new(&path)).filter(|_| !path.is_empty()))
}

fn is_link(call: &Call) -> Result<bool> {
    Ok(inputs::on_disk(Path::new(&call.input_text()?)).is_symlink())
}

/// Returns a URI's scheme and the rest, unless `schemes` is given and lacks it.
fn has_scheme(call: &Call) -> Result<Option<(String, String)>> {
    let (text, allowed) =
        (call.input_text()?, call.optional("schemes").map(value::items).transpose()?);
    let is_scheme = |(scheme, _): &(String, String)| {
        scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it))
            && allowed.as_ref().is_none_or(|allowed| allowed.contains(&scheme.as_str().into()))
    };
    Ok(text
        .split_once(':')
        .map(|(scheme, rest)| (scheme.to_lowercase(), rest.into()))
        .filter(is_scheme))
}
