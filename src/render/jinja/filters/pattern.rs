//! Filters and tests that take a regular expression.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use fancy_regex::{Captures, Regex};
use minijinja::Value;

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::meter::{self, ITEM_BYTES};
use super::super::regex::{self, group_index, python_matches, python_regex, python_substitute};
use super::super::value;

const CACHED_PATTERNS: usize = 128;

pub const TABLE: &[Entry] = &[
    Entry::new(
        "regex_replace",
        &["pattern", "replacement", "ignorecase", "multiline", "count", "mandatory_count"],
        replace,
    ),
    Entry::new("regex_search", &["pattern", "*", "ignorecase", "multiline"], search),
    Entry::new("regex_findall", &["pattern", "multiline", "ignorecase"], find_all),
    Entry::new("regex_escape", &["re_type"], escape),
];

thread_local! {
    /// Compiling costs far more than matching, and the same pattern recurs for each host and item.
    static COMPILED: RefCell<HashMap<String, Rc<Regex>>> = RefCell::default();
}

fn compile(call: &Call, before: &str, after: &str) -> Result<Rc<Regex>> {
    let flag = |name, inline| if call.flag(name, false) { inline } else { "" };
    let pattern = value::text(call.required("pattern")?)?;
    let pattern =
        [flag("ignorecase", "(?i)"), flag("multiline", "(?m)"), before, &pattern, after].concat();
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(&pattern) {
            return Ok(regex.clone());
        }
        if compiled.len() >= CACHED_PATTERNS {
            compiled.clear();
        }
        let regex = Rc::new(python_regex(&pattern).map_err(invalid)?);
        compiled.insert(pattern, regex.clone());
        Ok(regex)
    })
}

fn backtrack_limit_error(_: fancy_regex::Error) -> minijinja::Error {
    invalid(regex::backtrack_limit_error())
}

pub fn matches(call: &Call, match_type: &str) -> Result<Value> {
    let regex = match match_type {
        "search" => compile(call, "", "")?,
        "match" => compile(call, r"\A(?:", ")")?,
        "fullmatch" => compile(call, r"\A(?:", r")\Z")?,
        _ => return Err(invalid("`match_type` must be search, match or fullmatch")),
    };
    Ok(regex.is_match(call.input_text()?.as_str()).map_err(backtrack_limit_error)?.into())
}

fn replace(call: &Call) -> Result<Value> {
    let (text, regex) = (call.input_text()?, compile(call, "", "")?);
    let replacement = call.text_or("replacement", "")?;
    let count = call.count("count")?.unwrap_or(0);
    let (out, made) = python_substitute(&regex, &replacement, &text, count).map_err(invalid)?;
    match call.count("mandatory_count")? {
        Some(wanted) if wanted > 0 && wanted != made => Err(invalid(format!(
            "made {made} replacements, which does not match `mandatory_count`"
        ))),
        _ => Ok(out.into()),
    }
}

fn search(call: &Call) -> Result<Value> {
    let (text, regex) = (call.input_text()?, compile(call, "", "")?);
    let Some(captures) = regex.captures(text.as_str()).map_err(backtrack_limit_error)? else {
        return Ok(().into());
    };
    let group = |index| Value::from(captures.get(index).map(|found| found.as_str()));
    let longest = captures.iter().flatten().map(|found| found.as_str().len()).max();
    meter::build(call.rest().len().saturating_mul(longest.unwrap_or(0)))?;
    if call.rest().is_empty() {
        return Ok(group(0));
    }
    let index = |reference: &Value| {
        let reference = reference.as_str()?.strip_prefix('\\')?;
        let name = reference.strip_prefix("g<").and_then(|rest| rest.strip_suffix('>'));
        group_index(&regex, name.unwrap_or(reference))
    };
    let groups: Option<Value> = call.rest().iter().map(|arg| index(arg).map(group)).collect();
    groups.ok_or_else(|| invalid(r"each further argument must name a group, as \1 or \g<name>"))
}

fn find_all(call: &Call) -> Result<Value> {
    let (text, regex) = (call.input_text()?, compile(call, "", "")?);
    let found = |captures: Captures<str>| {
        let group = |index| Value::from(captures.get(index).map_or("", |found| found.as_str()));
        match captures.len() {
            count @ (1 | 2) => group(count - 1),
            count => (1..count).map(group).collect(),
        }
    };
    let (mut all, mut bytes) = (Vec::new(), 0);
    for captures in python_matches(&regex, &text) {
        let captures = captures.map_err(invalid)?;
        let groups = captures.iter().map(|found| found.map_or(0, |found| found.as_str().len()));
        bytes += groups.map(|length| ITEM_BYTES + length).sum::<usize>();
        value::check_size(bytes)?;
        value::check_count(all.len() + 1)?;
        all.push(found(captures));
    }
    meter::build(bytes)?;
    Ok(all.into())
}

fn escape(call: &Call) -> Result<Value> {
    let special = match call.text_or("re_type", "python")?.as_str() {
        "python" => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
        "posix_basic" => "].[^$*\\",
        _ => return Err(invalid("`re_type` must be python or posix_basic")),
    };
    let escaped = |c| special.contains(c).then_some('\\').into_iter().chain([c]);
    Ok(call.input_text()?.chars().flat_map(escaped).collect::<String>().into())
}
