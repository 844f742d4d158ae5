//! Updates the values in a TOML document, and keeps its comments and layout.

use serde_json::Value;
use toml_edit::{DocumentMut, Item, TableLike};

use super::Table;

/// An error gives the line's number and not its text, which may be secret.
pub fn parse(text: &str) -> Result<Table, String> {
    toml::from_str(text).map_err(|error| {
        let start = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        format!("{} at line {line}", error.message())
    })
}

pub fn can_represent(value: &Value) -> bool {
    to_toml(value).is_some()
}

/// `before` must be the parsed content of `text`.
pub fn rewrite(text: &str, before: &Table, after: &Table) -> Result<String, String> {
    let mut document: DocumentMut =
        text.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
    let comments = document.trailing().as_str().unwrap_or_default().to_owned();
    let mut end = End { comments, position: text.len() as isize };
    update(document.as_table_mut(), before, after, Some(&mut end));
    document.set_trailing(end.comments);
    let new = document.to_string();
    if parse(&new).as_ref() != Ok(after) {
        return Err("these settings cannot be added without changing its layout".into());
    }
    Ok(new)
}

/// The end of the document, where new tables go.
struct End {
    /// The trailing comments. They stay above a new header, or else a line that is later
    /// uncommented would end up under it.
    comments: String,
    position: isize,
}

impl End {
    fn table_for(&mut self, values: &Table) -> Item {
        let mut table = toml_edit::Table::new();
        self.position += 1;
        table.set_position(Some(self.position));
        if values.is_empty() || !values.values().all(Value::is_object) {
            let comments = std::mem::take(&mut self.comments);
            if !comments.trim().is_empty() {
                table.decor_mut().set_prefix(format!("{}\n\n", comments.trim_end()));
            }
        } else {
            table.set_implicit(true);
        }
        Item::Table(table)
    }
}

/// `end` is `None` inside an inline table, where there can be no header.
fn update(table: &mut dyn TableLike, before: &Table, after: &Table, mut end: Option<&mut End>) {
    let nothing = Table::new();
    for key in before.keys().filter(|key| !after.contains_key(*key)) {
        table.remove(key);
    }
    for (key, new) in after.iter().filter(|(key, new)| before.get(*key) != Some(new)) {
        let old = before.get(key);
        if let Some(new) = new.as_object().filter(|_| as_datetime(new).is_none()) {
            if !table.get(key).is_some_and(Item::is_table_like) {
                let inline = || toml_edit::value(toml_edit::InlineTable::new());
                table.remove(key);
                table.insert(key, end.as_mut().map_or_else(inline, |end| end.table_for(new)));
            }
            let Some(item) = table.get_mut(key) else { continue };
            let end = end.as_deref_mut().filter(|_| item.is_table());
            if let Some(inner) = item.as_table_like_mut() {
                update(inner, old.and_then(Value::as_object).unwrap_or(&nothing), new, end);
            }
            // The space before the closing brace would otherwise end up before a comma.
            if let Some(inline) = item.as_inline_table_mut() {
                for (_, value) in inline.iter_mut() {
                    if value.decor().suffix().and_then(|suffix| suffix.as_str()) == Some(" ") {
                        value.decor_mut().clear();
                    }
                }
            }
        } else if let Some(mut value) = to_toml(new) {
            match table.get_mut(key).and_then(Item::as_value_mut) {
                Some(there) => {
                    if !drop_items(there, old, new) {
                        *value.decor_mut() = there.decor().clone();
                        *there = value;
                    }
                }
                None => {
                    table.remove(key);
                    table.insert(key, Item::Value(value));
                }
            }
        }
    }
}

/// If the new list only lacks some items of the old one, removes those and leaves the rest as
/// written.
fn drop_items(there: &mut toml_edit::Value, old: Option<&Value>, new: &Value) -> bool {
    let (Some(array), Some(Value::Array(old)), Value::Array(new)) =
        (there.as_array_mut(), old, new)
    else {
        return false;
    };
    let is_shorter = old.iter().filter(|item| new.contains(item)).eq(new);
    if is_shorter {
        let opening = array.get(0).and_then(|first| first.decor().prefix().cloned());
        let mut stays = old.iter().map(|item| new.contains(item));
        array.retain(|_| stays.next().unwrap_or(true));
        if let Some(first) = array.get_mut(0)
            && first.decor().prefix().and_then(|prefix| prefix.as_str()) == Some(" ")
        {
            first.decor_mut().set_prefix(opening.unwrap_or_default());
        }
    }
    is_shorter
}

/// The parser gives a date or a time as a map with one key of its own.
fn as_datetime(value: &Value) -> Option<toml_edit::Datetime> {
    let (_, text) = value.as_object().filter(|map| map.len() == 1)?.iter().next()?;
    let parsed =
        parse(&format!("it = {}", text.as_str()?.parse::<toml_edit::Datetime>().ok()?)).ok()?;
    text.as_str()?.parse().ok().filter(|_| parsed.get("it") == Some(value))
}

fn to_toml(value: &Value) -> Option<toml_edit::Value> {
    if let Some(datetime) = as_datetime(value) {
        return Some(datetime.into());
    }
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) if number.is_f64() => number.as_f64()?.into(),
        Value::Number(number) => number.as_i64()?.into(),
        Value::String(text) => text.into(),
        Value::Array(items) => {
            items.iter().map(to_toml).collect::<Option<toml_edit::Array>>()?.into()
        }
        Value::Object(table) => (table.iter().map(|(key, value)| Some((key, to_toml(value)?))))
            .collect::<Option<toml_edit::InlineTable>>()?
            .into(),
    })
}
