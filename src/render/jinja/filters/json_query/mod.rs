//! `json_query`, which searches a value with JMESPath.

mod functions;
mod parse;

use serde_json::{Map, Value as Json};

use self::parse::{Comparison, Query};
use super::super::call::Entry;
use super::super::error::Result;
use super::super::{meter, value};

pub const TABLE: &[Entry] = &[Entry::new("json_query", &["expr"], |c| {
    let query = parse::parse(&value::text(c.required("expr")?)?)?;
    value::built(&search(&query, &value::to_json(c.input)?)?)
})];

fn is_true(value: &Json) -> bool {
    match value {
        Json::Null => false,
        Json::Bool(flag) => *flag,
        Json::Number(_) => true,
        Json::String(text) => !text.is_empty(),
        Json::Array(items) => !items.is_empty(),
        Json::Object(map) => !map.is_empty(),
    }
}

fn is_equal(left: &Json, right: &Json) -> bool {
    left == right || left.is_number() && left.as_f64() == right.as_f64()
}

fn order(left: &Json, right: &Json) -> Option<std::cmp::Ordering> {
    match (left, right) {
        (Json::String(left), Json::String(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

/// Each step is charged for its result, because `[@, @]` doubles a value.
fn search(query: &Query, data: &Json) -> Result<Json> {
    let on_data = |query: &Query| search(query, data);
    let found = match query {
        Query::Current => data.clone(),
        Query::Literal(value) => value.clone(),
        Query::Field(name) => data.get(name).cloned().unwrap_or_default(),
        Query::Index(index) => {
            let items = data.as_array().map_or(&[][..], Vec::as_slice);
            let at = if *index < 0 { index + items.len() as i64 } else { *index };
            usize::try_from(at).ok().and_then(|at| items.get(at)).cloned().unwrap_or_default()
        }
        Query::Slice(bounds) => data.as_array().map(|items| slice(items, *bounds)).into(),
        Query::Values => data.as_object().map(|map| Vec::from_iter(map.values().cloned())).into(),
        Query::Flatten => {
            let spread =
                |item: &Json| item.as_array().cloned().unwrap_or_else(|| vec![item.clone()]);
            data.as_array().map(|items| Vec::from_iter(items.iter().flat_map(spread))).into()
        }
        Query::Pipe(first, second) => search(second, &on_data(first)?)?,
        Query::Project { list, filter, each } => {
            let (Json::Array(items), mut kept) = (on_data(list)?, Vec::new()) else {
                return Ok(Json::Null);
            };
            let mut bytes = 0;
            for item in items {
                if filter
                    .as_ref()
                    .map_or(Ok(true), |it| search(it, &item).map(|it| is_true(&it)))?
                {
                    let found = search(each, &item)?;
                    bytes += meter::weight(&found);
                    value::check_size(bytes)?;
                    kept.extend(Some(found).filter(|it| !it.is_null()));
                }
            }
            kept.into()
        }
        Query::List(_) | Query::Map(_) if data.is_null() => Json::Null,
        Query::List(items) => {
            items.iter().map(|it| kept(on_data(it)?)).collect::<Result<Json>>()?
        }
        Query::Map(entries) => {
            let entry = |(name, it): &(String, Query)| Ok((name.clone(), kept(on_data(it)?)?));
            entries.iter().map(entry).collect::<Result<Map<_, _>>>()?.into()
        }
        Query::Not(inner) => (!is_true(&on_data(inner)?)).into(),
        Query::Or(left, right) | Query::And(left, right) => {
            let left = on_data(left)?;
            if is_true(&left) == matches!(query, Query::Or(..)) { left } else { on_data(right)? }
        }
        Query::Compare(comparison, left, right) => {
            let (left, right) = (on_data(left)?, on_data(right)?);
            match comparison {
                Comparison::Equal(wanted) => (is_equal(&left, &right) == *wanted).into(),
                Comparison::Order(holds) => order(&left, &right).map(holds).into(),
            }
        }
        Query::Call(name, arguments) => functions::call(name, arguments, data)?,
        Query::Reference(_) => Json::Null,
    };
    meter::visit(meter::weight(&found)).map(|()| found)
}

fn kept(value: Json) -> Result<Json> {
    meter::build(meter::weight(&value)).map(|()| value)
}

/// The step is never 0.
fn slice(items: &[Json], [start, stop, step]: [Option<i64>; 3]) -> Vec<Json> {
    let (length, step) = (items.len() as i64, step.unwrap_or(1));
    let (first, end) = if step > 0 { (0, length) } else { (length - 1, -1) };
    let bound =
        |at: i64| if at < 0 { at + length } else { at }.clamp(first.min(end), first.max(end));
    let (start, stop) = (start.map_or(first, bound), stop.map_or(end, bound));
    let positions = std::iter::successors(Some(start), |at| at.checked_add(step));
    let positions = positions.take_while(|at| if step > 0 { *at < stop } else { *at > stop });
    positions.filter_map(|at| items.get(at as usize).cloned()).collect()
}
