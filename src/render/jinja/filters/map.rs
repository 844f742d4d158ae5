//! Filters over maps.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use minijinja::Value;

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::meter::{self, ITEM_BYTES};
use super::super::{missing, runtime, value};
use super::list::flatten;

const FIELDS: &[&str] = &["key_name", "value_name"];

pub const TABLE: &[Entry] = &[
    Entry::engine("items").wrapping(),
    Entry::with_state("dictsort", &["case_sensitive", "by", "reverse"], |state, c| {
        state.apply_filter("dictsort", &[c.input.clone(), c.as_keywords()])
    })
    .wrapping(),
    Entry::new("combine", &["*", "recursive", "list_merge"], combine),
    Entry::new("dict2items", FIELDS, dict2items).wrapping(),
    Entry::new("items2dict", FIELDS, items2dict),
    Entry::new("rekey_on_member", &["key", "duplicates"], rekey).wrapping(),
    Entry::new("dict", &[], |c| Ok(Value::from_pairs(runtime::pairs_in(c.input)?))).wrapping(),
    Entry::new("dict_kv", &["key"], |c| Ok(Value::from_pairs([(c.required("key")?, c.input)])))
        .wrapping(),
    Entry::new("attr", &["name"], |c| missing::item(c.input, c.required("name")?)),
];

type List = Vec<Value>;

struct Merge {
    recursive: bool,
    /// Merges two lists, given the old list, the new list, and the items that are only in the old
    /// one.
    lists: fn(List, List, List) -> [List; 2],
}

fn combine(call: &Call) -> Result<Value> {
    let merge = Merge {
        recursive: call.flag("recursive", false),
        lists: match call.text_or("list_merge", "replace")?.as_str() {
            "replace" => |_, new, _| [new, Vec::new()],
            "keep" => |old, _, _| [old, Vec::new()],
            "append" => |old, new, _| [old, new],
            "prepend" => |old, new, _| [new, old],
            "append_rp" => |_, new, only_old| [only_old, new],
            "prepend_rp" => |_, new, only_old| [new, only_old],
            _ => {
                return Err(invalid(
                    "`list_merge` must be replace, keep, append, prepend, append_rp or prepend_rp",
                ));
            }
        },
    };
    let terms: Value = std::iter::once(call.input).chain(call.rest()).collect();
    let empty = Value::from_pairs(Vec::<(Value, Value)>::new());
    flatten(&terms, 1, true)?.iter().try_fold(empty, |old, new| merge.maps(&old, new, 0))
}

impl Merge {
    fn maps(&self, old: &Value, new: &Value, depth: usize) -> Result<Value> {
        value::check_nesting(depth)?;
        let mut merged = IndexMap::<_, _>::from_iter(value::pairs(old)?);
        for (key, new) in value::pairs(new)? {
            let item = match merged.get(&key) {
                Some(old) if self.recursive && value::is_map(old) && value::is_map(&new) => {
                    self.maps(old, &new, depth + 1)?
                }
                Some(old) if value::is_list(old) && value::is_list(&new) => {
                    let (old, new) = (value::items(old)?, value::items(&new)?);
                    let in_new = BTreeSet::from_iter(&new);
                    let only_old = old.iter().filter(|i| !in_new.contains(i)).cloned().collect();
                    let merged = (self.lists)(old, new, only_old).concat();
                    meter::build(merged.len() * ITEM_BYTES)?;
                    merged.into()
                }
                _ => new,
            };
            merged.insert(key, item);
        }
        // minijinja already counts the outermost map.
        meter::build(if depth == 0 { 0 } else { merged.len() * 2 * ITEM_BYTES })?;
        Ok(Value::from_pairs(merged))
    }
}

fn fields(call: &Call) -> Result<[Value; 2]> {
    Ok([call.text_or("key_name", "key")?.into(), call.text_or("value_name", "value")?.into()])
}

fn dict2items(call: &Call) -> Result<Value> {
    let fields = fields(call)?;
    let entry = |(key, item)| Value::from_pairs(fields.iter().zip([key, item]));
    let pairs = value::pairs(call.input)?;
    meter::build(pairs.len() * 4 * ITEM_BYTES)?;
    Ok(pairs.into_iter().map(entry).collect())
}

fn items2dict(call: &Call) -> Result<Value> {
    let [key, item] = fields(call)?;
    let field = |entry: &Value, name| {
        Some(missing::item(entry, name)?).filter(|found| !missing::is_undefined(found)).ok_or_else(
            || invalid("each item must be a map with both the key field and the value field"),
        )
    };
    let entries = call.input_items()?;
    let pairs = entries.iter().map(|entry| Ok((field(entry, &key)?, field(entry, &item)?)));
    pairs.collect::<Result<Vec<_>>>().map(Value::from_pairs)
}

fn rekey(call: &Call) -> Result<Value> {
    let overwrites = match call.text_or("duplicates", "error")?.as_str() {
        "error" => false,
        "overwrite" => true,
        _ => return Err(invalid("`duplicates` must be error or overwrite")),
    };
    let mut rekeyed = IndexMap::new();
    for member in value::members(call.input)? {
        let key = missing::item(&member, call.required("key")?)?;
        if missing::is_undefined(&key) {
            return Err(invalid("each item must be a map that has the key"));
        } else if rekeyed.insert(key, member).is_some() && !overwrites {
            return Err(invalid("two items have the same value under the key"));
        }
    }
    Ok(Value::from_pairs(rekeyed))
}
