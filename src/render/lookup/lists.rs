//! The lookups that only rearrange their terms.

use serde_json::{Value, json};

use super::{Found, Request, check_count, gather, invalid, is_true};

/// Flattens one level.
pub fn spread(terms: &[Value]) -> Vec<Value> {
    terms.iter().flat_map(as_list).cloned().collect()
}

fn as_list(term: &Value) -> &[Value] {
    term.as_array().map_or(std::slice::from_ref(term), Vec::as_slice)
}

pub fn flattened(request: &Request<'_>) -> Found {
    let (mut flat, mut left): (_, Vec<&Value>) = (Vec::new(), request.terms.iter().rev().collect());
    while let Some(term) = left.pop() {
        match term {
            Value::Array(inner) => left.extend(inner.iter().rev()),
            Value::Null => {}
            _ => flat.push(term.clone()),
        }
    }
    Ok(flat)
}

pub fn indexed_items(request: &Request<'_>) -> Found {
    Ok(spread(&request.terms).into_iter().enumerate().map(|pair| json!(pair)).collect())
}

pub fn dict(request: &Request<'_>) -> Found {
    let mut items = Vec::new();
    for term in &request.terms {
        let map = term.as_object().ok_or_else(|| invalid("`dict` takes maps"))?;
        items.extend(map.iter().map(|(key, value)| json!({ "key": key, "value": value })));
    }
    Ok(items)
}

pub fn nested(request: &Request<'_>) -> Found {
    if request.terms.is_empty() {
        return Err(invalid("`nested` requires at least one list"));
    }
    let lists: Vec<&[Value]> = request.terms.iter().map(as_list).collect();
    let count = lists.iter().fold(1_usize, |count, list| count.saturating_mul(list.len()));
    check_count("nested", count)?;
    let row = |number: usize| {
        // The number of consecutive rows that share an item of this list.
        let mut run = count;
        let items = lists.iter().flat_map(|list| {
            run /= list.len();
            as_list(&list[number / run % list.len()])
        });
        Ok(items.cloned().collect())
    };
    gather((0..count).map(row))
}

pub fn together(request: &Request<'_>) -> Found {
    let lists: Vec<&[Value]> = request.terms.iter().map(as_list).collect();
    let longest = lists.iter().map(|list| list.len()).max();
    let row = |at: usize| {
        let row: Vec<_> =
            lists.iter().map(|list| list.get(at).cloned().unwrap_or_default()).collect();
        Ok(spread(&row).into())
    };
    gather((0..longest.ok_or_else(|| invalid("`together` requires at least one list"))?).map(row))
}

pub fn subelements(request: &Request<'_>) -> Found {
    let (elements, key, flags): (Vec<&Value>, _, _) = match &request.terms[..] {
        [Value::Array(list), Value::String(key), flags @ ..] => (list.iter().collect(), key, flags),
        [Value::Object(map), Value::String(key), flags @ ..] => {
            (map.values().collect(), key, flags)
        }
        _ => return Err(invalid("`subelements` takes a list and the name of a key")),
    };
    let skips = is_true(flags.first().and_then(|flags| flags.get("skip_missing"))) == Some(true);
    let mut found = Vec::new();
    for element in elements.into_iter().filter(|element| element["skipped"] != true) {
        // As in Ansible, the list is removed from the element that is paired with its items.
        let mut element = element.clone();
        let mut path = key.split('.');
        let last = path.next_back().unwrap_or_default();
        let holder = path.try_fold(&mut element, |value, part| value.get_mut(part));
        match holder.and_then(|holder| holder.as_object_mut()?.shift_remove(last)) {
            Some(Value::Array(list)) => found.push((element, list)),
            None if skips => {}
            _ => return Err(invalid(format!("an element has no list under `{key}`"))),
        }
    }
    let pairs = found.iter().flat_map(|(element, list)| list.iter().map(move |it| (element, it)));
    gather(pairs.map(|pair| Ok(json!(pair))))
}
