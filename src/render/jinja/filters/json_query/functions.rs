//! The functions of JMESPath.

use std::cmp::Ordering;

use serde_json::Value as Json;

use super::parse::Query;
use super::{is_equal, kept, order, search};
use crate::render::jinja::error::{Result, invalid};
use crate::render::jinja::value;

fn mismatch() -> minijinja::Error {
    invalid("a function of the query is unknown, or has the wrong arguments")
}

/// A whole number is given without a fraction.
fn number(value: f64) -> Json {
    if value.fract() == 0.0 && value.abs() < 1e15 { (value as i64).into() } else { value.into() }
}

pub fn call(name: &str, arguments: &[Query], data: &Json) -> Result<Json> {
    let values = arguments.iter().map(|it| kept(search(it, data)?)).collect::<Result<Vec<_>>>()?;
    let reference = arguments
        .iter()
        .find_map(|it| if let Query::Reference(it) = it { Some(&**it) } else { None });
    let each = |items: &[Json]| -> Result<Vec<Json>> {
        items.iter().map(|item| kept(search(reference.unwrap_or(&Query::Current), item)?)).collect()
    };
    let sum =
        |items: &[Json]| items.iter().map(Json::as_f64).sum::<Option<f64>>().ok_or_else(mismatch);
    let is_by_key = reference.is_some();
    Ok(match (name, &values[..]) {
        ("abs", [Json::Number(it)]) => it.as_f64().map(|it| number(it.abs())).into(),
        ("ceil", [Json::Number(it)]) => it.as_f64().map(|it| number(it.ceil())).into(),
        ("floor", [Json::Number(it)]) => it.as_f64().map(|it| number(it.floor())).into(),
        ("sum", [Json::Array(items)]) => number(sum(items)?),
        ("avg", [Json::Array(items)]) => (sum(items)? / items.len() as f64).into(),
        ("contains", [Json::Array(items), part]) => {
            items.iter().any(|it| is_equal(it, part)).into()
        }
        ("contains", [Json::String(text), Json::String(part)]) => text.contains(part).into(),
        ("starts_with", [Json::String(text), Json::String(part)]) => text.starts_with(part).into(),
        ("ends_with", [Json::String(text), Json::String(part)]) => text.ends_with(part).into(),
        ("join", [Json::String(glue), Json::Array(items)]) => {
            value::check_size(glue.len().saturating_mul(items.len()))?;
            items
                .iter()
                .map(Json::as_str)
                .collect::<Option<Vec<_>>>()
                .ok_or_else(mismatch)?
                .join(glue)
                .into()
        }
        ("keys", [Json::Object(map)]) => map.keys().cloned().collect(),
        ("values", [Json::Object(map)]) => map.values().cloned().collect(),
        ("length", [Json::String(text)]) => text.chars().count().into(),
        ("length", [Json::Array(items)]) => items.len().into(),
        ("length", [Json::Object(map)]) => map.len().into(),
        ("map", [_, Json::Array(items)]) if is_by_key => each(items)?.into(),
        ("merge", maps) => {
            let maps = maps.iter().map(Json::as_object).collect::<Option<Vec<_>>>();
            maps.ok_or_else(mismatch)?.into_iter().flat_map(Clone::clone).collect()
        }
        ("not_null", all) => all.iter().find(|it| !it.is_null()).cloned().into(),
        ("reverse", [Json::String(text)]) => text.chars().rev().collect::<String>().into(),
        ("reverse", [Json::Array(items)]) => items.iter().rev().cloned().collect(),
        ("sort" | "min" | "max", [Json::Array(items)])
        | ("sort_by" | "min_by" | "max_by", [Json::Array(items), _])
            if is_by_key == name.ends_with("_by") =>
        {
            let mut keyed: Vec<(Json, &Json)> = each(items)?.into_iter().zip(items).collect();
            if keyed.iter().any(|(key, _)| order(key, &keyed[0].0).is_none()) {
                return Err(mismatch());
            }
            keyed.sort_by(|(one, _), (other, _)| {
                let order = order(one, other).unwrap_or(Ordering::Equal);
                if name.starts_with("max") { order.reverse() } else { order }
            });
            let mut sorted = keyed.into_iter().map(|(_, item)| item.clone());
            if name.starts_with("sort") { sorted.collect() } else { sorted.next().into() }
        }
        ("to_array", [it]) => {
            if it.is_array() {
                it.clone()
            } else {
                vec![it.clone()].into()
            }
        }
        ("to_string", [it]) => it.as_str().map_or_else(|| it.to_string(), str::to_owned).into(),
        ("to_number", [Json::String(text)]) => text.trim().parse().map_or(Json::Null, Json::Number),
        ("to_number", [it]) => it.as_number().cloned().into(),
        ("type", [it]) => match it {
            Json::Null => "null",
            Json::Bool(_) => "boolean",
            Json::Number(_) => "number",
            Json::String(_) => "string",
            Json::Array(_) => "array",
            Json::Object(_) => "object",
        }
        .into(),
        _ => return Err(mismatch()),
    })
}
