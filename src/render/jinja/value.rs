//! Conversions between JSON, minijinja's values and the text that Python would print.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::sync::{Arc, LazyLock};

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};
use serde_json::Value as Json;

use super::error::{Result, invalid};
use super::meter::{self, ITEM_BYTES};
use super::{missing, time};
use crate::limits::{self, LIST_ITEMS, VALUE_BYTES, VALUE_NESTING};

#[derive(Debug)]
struct Omit;

impl Object for Omit {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, _: &mut fmt::Formatter) -> fmt::Result {
        Ok(())
    }
}

static OMIT: LazyLock<Value> = LazyLock::new(|| Value::from_object(Omit));
/// The JSON form of `omit`. It is random so that no input can produce it, and a template never sees
/// it.
static OMIT_TEXT: LazyLock<String> = LazyLock::new(|| format!("omit-{:x}", fastrand::u128(..)));

pub fn omit() -> Value {
    OMIT.clone()
}

pub fn is_omit(value: &Json) -> bool {
    value.as_str().is_some_and(is_omit_text)
}

pub fn is_omit_text(text: &str) -> bool {
    text == *OMIT_TEXT
}

pub fn to_jinja(value: &Json) -> Value {
    match value {
        Json::Null => ().into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => {
            let whole = number.as_i64().map(Value::from).or(number.as_u64().map(Value::from));
            whole.unwrap_or_else(|| number.as_f64().into())
        }
        Json::String(text) if is_omit_text(text) => omit(),
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(to_jinja).collect::<Vec<_>>().into(),
        Json::Object(map) => Value::from_pairs(map.iter().map(|(key, item)| (key, to_jinja(item)))),
    }
}

/// Drops omitted entries and items, and fails on undefined ones.
pub fn to_json(value: &Value) -> Result<Json> {
    let mut bytes = 0;
    let json = convert(value, 0, &mut bytes)?;
    meter::visit(bytes).map(|()| json)
}

fn convert(value: &Value, nesting: usize, bytes: &mut usize) -> Result<Json> {
    missing::require(value)?;
    *bytes += ITEM_BYTES + value.as_str().map_or(0, str::len);
    check_size(*bytes)?;
    check_nesting(nesting)?;
    Ok(match value.kind() {
        ValueKind::None => Json::Null,
        ValueKind::Bool => value.is_true().into(),
        ValueKind::String => value.as_str().into(),
        ValueKind::Number => number(value).ok_or_else(|| invalid("a number is out of range"))?,
        ValueKind::Seq | ValueKind::Iterable => {
            let mut list = Vec::new();
            for item in value.try_iter()?.checked() {
                list.extend(Some(convert(&item?, nesting + 1, bytes)?).filter(|i| !is_omit(i)));
            }
            list.into()
        }
        ValueKind::Map => {
            let mut map = serde_json::Map::new();
            for (key, item) in pairs(value)? {
                let item = convert(&item, nesting + 1, bytes)?;
                if !is_omit(&item) {
                    map.insert(to_text(&convert(&key, nesting + 1, bytes)?), item);
                }
            }
            map.into()
        }
        ValueKind::Undefined => return Err(minijinja::ErrorKind::UndefinedError.into()),
        _ if value.downcast_object_ref::<Omit>().is_some() => OMIT_TEXT.as_str().into(),
        _ => time::text(value)
            .ok_or_else(|| invalid("the result is a function or an object, not data"))?
            .into(),
    })
}

fn number(value: &Value) -> Option<Json> {
    let number = if value.is_integer() {
        serde_json::Number::from_i128(value.clone().try_into().ok()?)
    } else {
        serde_json::Number::from_f64(value.clone().try_into().ok()?)
    };
    number.map(Json::Number)
}

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > VALUE_BYTES {
        let limit = limits::size(VALUE_BYTES);
        return Err(invalid(format!("a value is larger than the limit of {limit}")));
    }
    Ok(())
}

pub fn check_nesting(nesting: usize) -> Result<()> {
    if nesting > VALUE_NESTING {
        return Err(invalid(format!("a value is nested deeper than the limit of {VALUE_NESTING}")));
    }
    Ok(())
}

pub fn check_count(count: usize) -> Result<()> {
    if count > LIST_ITEMS {
        let limit = limits::count(LIST_ITEMS);
        return Err(invalid(format!("a list has more than the limit of {limit} items")));
    }
    Ok(())
}

/// Returns a value as it appears within the text of a template, where null and `omit` are empty.
pub fn to_text(value: &Json) -> String {
    match value {
        Json::String(text) if !is_omit_text(text) => text.clone(),
        Json::String(_) | Json::Null => String::new(),
        _ => Repr(value).to_string(),
    }
}

/// Like [`to_text`], for one of minijinja's values.
pub fn printed(value: &Value) -> Result<String> {
    match value.as_str() {
        Some(text) => Ok(text.to_owned()),
        None => to_json(value).map(|json| to_text(&json)),
    }
}

/// Implements Python's `str()`.
pub fn text(value: &Value) -> Result<String> {
    if value.is_none() {
        return Ok("None".to_owned());
    }
    // This also checks the limits, so that the recursion below is bounded.
    let text = printed(value)?;
    if has_tuple(value) { with_tuples(value) } else { Ok(text) }
}

fn has_tuple(value: &Value) -> bool {
    let is_container = is_list(value) || is_map(value);
    value.is_tuple() || is_container && members(value).is_ok_and(|it| it.iter().any(has_tuple))
}

/// JSON has no tuples, so this writes the containers around one itself.
fn with_tuples(value: &Value) -> Result<String> {
    if !is_list(value) && !is_map(value) {
        return Ok(Repr(&to_json(value)?).to_string());
    }
    if is_map(value) {
        let entry = |(key, item): &_| Ok([with_tuples(key)?, with_tuples(item)?].join(": "));
        let entries = pairs(value)?.iter().map(entry).collect::<Result<Vec<_>>>()?;
        return Ok(format!("{{{}}}", entries.join(", ")));
    }
    let items = items(value)?.iter().map(with_tuples).collect::<Result<Vec<_>>>()?;
    Ok(match (value.is_tuple(), items.len(), items.join(", ")) {
        (true, 1, only) => format!("({only},)"),
        (true, _, all) => format!("({all})"),
        (false, _, all) => format!("[{all}]"),
    })
}

pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from_object(minijinja::value::Tuple::from(Vec::from_iter(items)))
}

/// Returns the items of a list, or the values of a map.
pub fn members(value: &Value) -> Result<Vec<Value>> {
    if is_map(value) {
        Ok(pairs(value)?.into_iter().map(|(_, item)| item).collect())
    } else {
        items(value)
    }
}

/// Displays a value as Python's `repr()` does.
pub struct Repr<'a>(pub &'a Json);

impl fmt::Display for Repr<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { ", " };
        match self.0 {
            Json::Null => out.write_str("None"),
            Json::Bool(flag) => out.write_str(if *flag { "True" } else { "False" }),
            Json::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
                Some(float) => write_float(out, float),
                None => write!(out, "{number}"),
            },
            Json::String(text) => write_quoted(out, text),
            Json::Array(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{}", comma(index), Repr(item))?;
                }
                out.write_char(']')
            }
            Json::Object(map) => {
                out.write_char('{')?;
                for (index, (key, item)) in map.iter().enumerate() {
                    out.write_str(comma(index))?;
                    write_quoted(out, key)?;
                    write!(out, ": {}", Repr(item))?;
                }
                out.write_char('}')
            }
        }
    }
}

/// Rust's `Debug` switches to an exponent where Python does, but writes it without sign or padding.
fn write_float(out: &mut fmt::Formatter, float: f64) -> fmt::Result {
    let text = format!("{float:?}");
    match text.split_once('e').and_then(|(digits, e)| Some((digits, e.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => write!(out, "{digits}e{exponent:+03}"),
        None => out.write_str(&text),
    }
}

fn write_quoted(out: &mut fmt::Formatter, text: &str) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.write_char(quote)?;
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\\' => write!(out, "{}", character.escape_default())?,
            _ if character == quote => write!(out, "\\{quote}")?,
            _ if character.is_control() => write!(out, "\\x{:02x}", u32::from(character))?,
            _ => out.write_char(character)?,
        }
    }
    out.write_char(quote)
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

pub fn is_map(value: &Value) -> bool {
    value.kind() == ValueKind::Map
}

pub fn is_iterable(value: &Value) -> bool {
    is_list(value) || is_map(value) || value.kind() == ValueKind::String
}

/// Returns the value if Python could loop over it. Its items may be undefined.
pub fn iterable(value: &Value) -> Result<&Value> {
    let value = missing::open(value)?;
    if !is_iterable(value) {
        return Err(invalid(format!("expected a list, got {}", value.kind())));
    }
    Ok(value)
}

pub fn items(value: &Value) -> Result<Vec<Value>> {
    let items = iterable(value)?.try_iter()?.checked().take(LIST_ITEMS + 1);
    let items = items.collect::<Result<Vec<_>>>()?;
    check_count(items.len())?;
    meter::visit(items.len() * ITEM_BYTES)?;
    Ok(items)
}

pub fn pairs(value: &Value) -> Result<Vec<(Value, Value)>> {
    if !is_map(missing::open(value)?) {
        return Err(invalid(format!("expected a map, got {}", value.kind())));
    }
    items(value)?
        .into_iter()
        .map(|key| missing::item(value, &key).map(|item| (key, item)))
        .collect()
}

/// Checks the size of a split in advance, since minijinja builds all the pieces before it counts
/// them.
pub fn check_pieces(text: &Value, separator: Option<&Value>) -> Result<()> {
    let Some(text) = text.as_str().filter(|text| text.len() > LIST_ITEMS) else { return Ok(()) };
    check_count(match separator.and_then(Value::as_str) {
        Some(separator) => text.split(separator).take(LIST_ITEMS + 1).count(),
        None => text.split_whitespace().take(LIST_ITEMS + 1).count(),
    })
}

/// Converts and charges for the result of a filter or a lookup, whose items minijinja does not
/// count.
pub fn built(json: &Json) -> Result<Value> {
    let bytes = meter::weight(json);
    check_size(bytes)?;
    meter::build(bytes).map(|()| to_jinja(json))
}

/// Orders two values, unless Python would refuse to.
pub fn compare(left: &Value, right: &Value) -> Result<Ordering> {
    let is_numeric = |value: &Value| matches!(value.kind(), ValueKind::Number | ValueKind::Bool);
    let is_text = |value: &Value| value.kind() == ValueKind::String;
    if [is_numeric, is_text, is_list].iter().any(|is| is(left) && is(right)) {
        return Ok(left.cmp(right));
    }
    if let Some(difference) = time::between(left, right) {
        return Ok(difference.signum().cmp(&0));
    }
    let (left, right) = (left.kind(), right.kind());
    Err(invalid(format!("cannot compare {left} with {right}; convert one, as with `| int`")))
}
