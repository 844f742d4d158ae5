//! JSON merge patches: the smallest one that gives an object what is wanted, and what it changes.

use serde_json::{Map, Value};

#[derive(Debug, Clone, Default)]
pub struct Merging {
    /// If this is set, a list gains the wanted items that it lacks, instead of being replaced.
    pub extends_lists: bool,
    /// A map under a key of one of these names loses the keys that are not wanted.
    pub exact: Vec<String>,
}

impl Merging {
    /// Returns `None` if `live` already has all that is wanted.
    pub fn patch(&self, live: &Value, wanted: &Value) -> Option<Value> {
        self.patch_under("", live, wanted)
    }

    fn patch_under(&self, key: &str, live: &Value, wanted: &Value) -> Option<Value> {
        match (live, wanted) {
            (Value::Object(had), Value::Object(entries)) => {
                let changed = entries.iter().filter_map(|(key, wanted)| {
                    Some((key.clone(), self.patch_under(key, &live[key], wanted)?))
                });
                let is_exact = self.exact.iter().any(|name| name == key);
                let unwanted = had.keys().filter(|key| is_exact && !entries.contains_key(*key));
                let patch: Map<_, _> =
                    changed.chain(unwanted.map(|key| (key.clone(), Value::Null))).collect();
                (!patch.is_empty()).then_some(patch.into())
            }
            // The server drops an empty map, so one that would only remove keys asks for nothing.
            (Value::Null, Value::Object(entries)) if !entries.is_empty() => {
                self.patch_under(key, &Map::new().into(), wanted)
            }
            (Value::Array(had), Value::Array(items)) if self.extends_lists => {
                let mut missing =
                    items.iter().filter(|item| !had.iter().any(|it| covers(it, item))).peekable();
                missing.peek().is_some().then(|| had.iter().chain(missing).cloned().collect())
            }
            _ => (live != wanted).then(|| wanted.clone()),
        }
    }
}

/// Whether `live` is `wanted` but for the fields that a server may have added.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(entries)) => {
            entries.iter().all(|(key, wanted)| covers(&live[key], wanted))
        }
        (Value::Array(had), Value::Array(items)) => {
            had.len() == items.len() && had.iter().zip(items).all(|(had, item)| covers(had, item))
        }
        _ => live == wanted,
    }
}

/// Applies a merge patch, as RFC 7386 defines it.
pub fn applied(object: &Value, patch: &Value) -> Value {
    let Value::Object(entries) = patch else { return patch.clone() };
    let mut merged = object.as_object().cloned().unwrap_or_default();
    for (key, value) in entries {
        match value {
            Value::Null => merged.shift_remove(key),
            _ => merged.insert(key.clone(), applied(&object[key], value)),
        };
    }
    merged.into()
}

/// One field that differs. A null is a field that is not there.
#[derive(Debug, PartialEq)]
pub struct Change<'a> {
    pub path: String,
    pub before: &'a Value,
    pub after: &'a Value,
}

pub fn field(parent: &str, key: &str) -> String {
    let is_word = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    match (is_word, parent) {
        (true, "") => key.into(),
        (true, _) => format!("{parent}.{key}"),
        (false, _) => format!("{parent}[{}]", Value::from(key)),
    }
}

pub fn changes<'a>(path: &str, before: &'a Value, after: &'a Value) -> Vec<Change<'a>> {
    let keys = |value: &'a Value| value.as_object().into_iter().flat_map(Map::keys);
    let length = |value: &Value| value.as_array().map_or(0, Vec::len);
    let inside: Vec<_> = match (before, after) {
        _ if before == after => return Vec::new(),
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) => keys(after)
            .chain(keys(before).filter(|key| after.get(key).is_none()))
            .flat_map(|key| changes(&field(path, key), &before[key], &after[key]))
            .collect(),
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => (0..length(before)
            .max(length(after)))
            .flat_map(|at| changes(&format!("{path}[{at}]"), &before[at], &after[at]))
            .collect(),
        _ => Vec::new(),
    };
    if inside.is_empty() { vec![Change { path: path.into(), before, after }] } else { inside }
}

/// Returns only the changes in the fields that `patch` names, since controllers keep changing the
/// rest of an object.
pub fn changes_by<'a>(
    patch: &Value,
    path: &str,
    before: &'a Value,
    after: &'a Value,
) -> Vec<Change<'a>> {
    match patch.as_object().filter(|entries| !entries.is_empty()) {
        None => changes(path, before, after),
        Some(entries) => (entries.iter())
            .flat_map(|(key, part)| changes_by(part, &field(path, key), &before[key], &after[key]))
            .collect(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_differs() {
        let live = json!({ "a": 1, "selector": { "old": "" }, "list": [{ "k": 1, "added": 0 }] });
        let wanted = json!({ "a": 1, "gone": null, "none": { "x": null }, "selector": { "new": "" }, "list": [{ "k": 1 }] });
        assert_eq!(
            Merging::default().patch(&live, &wanted),
            Some(json!({ "selector": { "new": "" }, "list": [{ "k": 1 }] }))
        );
        let merging = Merging { extends_lists: true, exact: vec!["selector".into()] };
        assert_eq!(
            merging.patch(&live, &wanted),
            Some(json!({ "selector": { "new": "", "old": null } }))
        );
        assert_eq!(
            merging.patch(&live, &json!({ "list": [{ "k": 2 }] })),
            Some(json!({ "list": [{ "k": 1, "added": 0 }, { "k": 2 }] }))
        );
    }

    #[test]
    fn a_change_is_named_down_to_its_field() {
        let (before, after) =
            (json!({ "a": [{ "b": 1 }], "c": 1 }), json!({ "a": [{ "b": 2 }], "x/y": {} }));
        let paths: Vec<_> = changes("", &before, &after).into_iter().map(|it| it.path).collect();
        assert_eq!(paths, ["a[0].b", "[\"x/y\"]", "c"]);
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(Value::Null), (0..3).prop_map(Value::from)];
        leaf.prop_recursive(3, 12, 3, |inner| {
            prop_oneof![
                prop::collection::vec((0..3).prop_map(Value::from), 0..3).prop_map(Value::from),
                prop::collection::btree_map("[abc]", inner, 0..3).prop_map(|map| json!(map)),
            ]
        })
    }

    proptest! {
        #[test]
        fn once_a_patch_is_applied_none_is_left(live in values(), wanted in values(), extends_lists: bool) {
            let merging = Merging { extends_lists, exact: vec!["b".into()] };
            let (live, wanted) = (applied(&Value::Null, &json!({ "a": live })), json!({ "a": wanted }));
            if let Some(patch) = merging.patch(&live, &wanted) {
                prop_assert_eq!(merging.patch(&applied(&live, &patch), &wanted), None);
            }
        }
    }
}
