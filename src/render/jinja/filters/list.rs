//! Filters over lists. Set operations keep the order in which items first appear.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use minijinja::{State, Value};

use super::super::call::{Call, Entry, Takes};
use super::super::error::{Result, invalid};
use super::super::meter::{self, ITEM_BYTES};
use super::super::{missing, value, version};
use super::select::attribute;

const KEYED: &[&str] = &["case_sensitive", "attribute"];

pub const TABLE: &[Entry] = &[
    Entry::engine("batch").wrapping(),
    Entry::engine("groupby").wrapping(),
    Entry::engine("reverse"),
    Entry::engine("slice").wrapping(),
    Entry::new("list", &[], |c| missing::seal(c.input_items()?.into()))
        .taking(Takes::UndefinedItems),
    Entry::with_state("length", &[], |s, c| on_container(s, c, "length"))
        .taking(Takes::UndefinedItems),
    Entry::with_state("first", &[], |s, c| on_container(s, c, "first"))
        .taking(Takes::UndefinedItems),
    Entry::with_state("last", &[], |s, c| on_container(s, c, "last")).taking(Takes::UndefinedItems),
    Entry::with_state("sort", &["reverse", "case_sensitive", "attribute"], |state, c| {
        state.apply_filter("sort", &[c.input_items()?.into(), c.as_keywords()])
    }),
    Entry::with_state("sum", &["attribute", "start"], sum),
    Entry::new("join", &["d", "attribute"], join),
    Entry::new("min", KEYED, |c| extreme(c, Ordering::Less)),
    Entry::new("max", KEYED, |c| extreme(c, Ordering::Greater)),
    Entry::new("unique", KEYED, unique),
    Entry::new("union", &["b"], |c| combine_sets(c, |_, _| true)),
    Entry::new("intersect", &["b"], |c| combine_sets(c, |left, right| left && right)),
    Entry::new("difference", &["b"], |c| combine_sets(c, |_, right| !right)),
    Entry::new("symmetric_difference", &["b"], |c| combine_sets(c, |left, right| left != right)),
    Entry::new("flatten", &["levels", "skip_nulls"], |c| {
        let levels = c.count("levels")?.unwrap_or(usize::MAX);
        flatten(c.input, levels, c.flag("skip_nulls", true)).map(Value::from)
    }),
    Entry::new("zip", &["*"], |c| zip(c, Iterator::min)).wrapping(),
    Entry::new("zip_longest", &["*", "fillvalue"], |c| zip(c, Iterator::max)).wrapping(),
    Entry::new("product", &["*"], product).wrapping(),
    Entry::new("permutations", &["r"], |c| arrangements(c, |chosen, at| !chosen.contains(&at)))
        .wrapping(),
    Entry::new("combinations", &["r"], |c| arrangements(c, |chosen, at| chosen.last() < Some(&at)))
        .wrapping(),
    Entry::new("subelements", &["subelements", "skip_missing"], subelements).wrapping(),
    Entry::new("version_sort", &["reverse"], |c| {
        let mut versions = c.input_items()?.iter().map(value::text).collect::<Result<Vec<_>>>()?;
        versions.sort_by(|one, other| version::order(one, other));
        if c.flag("reverse", false) {
            versions.reverse();
        }
        Ok(versions.into())
    }),
];

fn on_container(state: &mut State, call: &Call, filter: &str) -> Result<Value> {
    state.apply_filter(filter, std::slice::from_ref(value::iterable(call.input)?))
}

/// Returns the items, or the `attribute` of each.
fn subjects(call: &Call) -> Result<Vec<Value>> {
    let subject = |item| missing::require(&attribute(item, call.optional("attribute"))?).cloned();
    call.input_items()?.iter().map(subject).collect()
}

/// Returns each item's comparison key, and the item.
fn keyed(call: &Call) -> Result<impl Iterator<Item = (Value, Value)>> {
    let fold_case = !call.flag("case_sensitive", false);
    let keys = subjects(call)?.into_iter().map(move |key| match key.as_str() {
        Some(text) if fold_case => text.to_lowercase().into(),
        _ => key,
    });
    Ok(keys.zip(call.input_items()?))
}

fn sum(state: &mut State, call: &Call) -> Result<Value> {
    let terms: Vec<_> =
        call.optional("start").cloned().into_iter().chain(subjects(call)?).collect();
    if call.optional("start").is_some_and(value::is_list) {
        return flatten(&terms.into(), 1, false).map(Value::from);
    }
    state.apply_filter("sum", &[terms.into()])
}

fn join(call: &Call) -> Result<Value> {
    let separator = call.text_or("d", "")?;
    let mut joined = String::new();
    for (index, item) in subjects(call)?.iter().enumerate() {
        joined.push_str(if index == 0 { "" } else { &separator });
        joined.push_str(&value::text(item)?);
        value::check_size(joined.len())?;
    }
    Ok(joined.into())
}

fn extreme(call: &Call, better: Ordering) -> Result<Value> {
    let mut items = keyed(call)?;
    let Some(mut best) = items.next() else { return Ok(missing::at(missing::Origin::Unknown)) };
    for item in items {
        if value::compare(&item.0, &best.0)? == better {
            best = item;
        }
    }
    Ok(best.1)
}

fn unique(call: &Call) -> Result<Value> {
    let mut seen = BTreeSet::new();
    Ok(keyed(call)?.filter_map(|(key, item)| seen.insert(key).then_some(item)).collect())
}

/// `keep` is told whether an item is in the input and whether it is in the argument.
fn combine_sets(call: &Call, keep: fn(bool, bool) -> bool) -> Result<Value> {
    let (left, right) = (call.input_items()?, value::items(call.required("b")?)?);
    let (in_left, in_right) = (BTreeSet::from_iter(&left), BTreeSet::from_iter(&right));
    let mut seen = BTreeSet::new();
    let items = left.iter().chain(&right).filter(|item| seen.insert(*item));
    Ok(items.filter(|item| keep(in_left.contains(item), in_right.contains(item))).collect())
}

pub fn flatten(list: &Value, levels: usize, skip_nulls: bool) -> Result<Vec<Value>> {
    let mut flat = Vec::new();
    let mut open = vec![value::items(list)?.into_iter()];
    let mut visited = 0;
    while let Some(innermost) = open.last_mut() {
        let Some(item) = innermost.next() else {
            open.pop();
            continue;
        };
        visited += 1;
        value::check_count(visited)?;
        if value::is_list(&item) && open.len() <= levels {
            open.push(value::items(&item)?.into_iter());
        } else if !(skip_nulls
            && (item.is_none() || matches!(item.as_str(), Some("None" | "null"))))
        {
            flat.push(item);
        }
    }
    Ok(flat)
}

fn operands(call: &Call) -> Result<Vec<Vec<Value>>> {
    let mut count = 0;
    let items = |list| {
        let items = value::items(list)?;
        count += items.len();
        value::check_count(count)?;
        meter::build(items.len() * ITEM_BYTES).map(|()| items)
    };
    std::iter::once(call.input).chain(call.rest()).map(items).collect()
}

fn build_rows(rows: usize, width: usize) -> Result<()> {
    value::check_count(rows.saturating_mul(width))?;
    meter::build(rows * (width + 2) * ITEM_BYTES)
}

fn zip(call: &Call, pick: fn(std::vec::IntoIter<usize>) -> Option<usize>) -> Result<Value> {
    let lists = operands(call)?;
    let length = pick(lists.iter().map(Vec::len).collect::<Vec<_>>().into_iter()).unwrap_or(0);
    build_rows(length, lists.len())?;
    let row = |index: usize| {
        value::tuple(lists.iter().map(|list| list.get(index).or(call.given("fillvalue")).into()))
    };
    Ok((0..length).map(row).collect())
}

fn product(call: &Call) -> Result<Value> {
    let lists = operands(call)?;
    let mut rows = vec![Vec::new()];
    for list in &lists {
        build_rows(rows.len().saturating_mul(list.len()), lists.len())?;
        let extended = |row: Vec<Value>| {
            list.iter().map(move |item| [row.as_slice(), std::slice::from_ref(item)].concat())
        };
        rows = rows.into_iter().flat_map(extended).collect();
    }
    Ok(rows.into_iter().map(value::tuple).collect())
}

/// `may_follow` is told the positions that a row has so far, and the one that would come next.
fn arrangements(call: &Call, may_follow: fn(&[usize], usize) -> bool) -> Result<Value> {
    let items = call.input_items()?;
    let mut rows = vec![Vec::new()];
    for width in 1..=call.count("r")?.unwrap_or(items.len()).min(items.len() + 1) {
        build_rows(rows.len().saturating_mul(items.len()), width)?;
        let extended = |row: &Vec<usize>| {
            let next = (0..items.len()).filter(|at| may_follow(row, *at));
            next.map(|at| [row.as_slice(), &[at]].concat()).collect::<Vec<_>>()
        };
        rows = rows.iter().flat_map(extended).collect();
    }
    Ok(rows.iter().map(|row| value::tuple(row.iter().map(|at| items[*at].clone()))).collect())
}

fn subelements(call: &Call) -> Result<Value> {
    let steps = match call.required("subelements")? {
        path if value::is_list(path) => value::items(path)?,
        path => value::text(path)?.split('.').map(Value::from).collect(),
    };
    let mut pairs = Vec::new();
    for element in value::members(call.input)? {
        let inner = steps.iter().try_fold(element.clone(), |it, step| missing::item(&it, step))?;
        if missing::is_undefined(&inner) && call.flag("skip_missing", false) {
            continue;
        } else if !value::is_list(&inner) {
            return Err(invalid("an element has no list under that key"));
        }
        let inner = value::items(&inner)?;
        build_rows(inner.len(), 2)?;
        pairs.extend(inner.into_iter().map(|item| value::tuple([element.clone(), item])));
    }
    Ok(pairs.into())
}
