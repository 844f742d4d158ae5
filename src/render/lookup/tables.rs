//! The lookups that read one value from an INI or a CSV file on the controller.

use serde_json::{Map, Value};

use super::{Found, Request, files, gather, invalid, is_true, with_inline_options};
use crate::render::RenderError;
use crate::render::jinja::{python_regex, to_text};

pub const INI_OPTIONS: &[&str] =
    &["file", "section", "type", "re", "default", "case_sensitive", "allow_no_value"];
pub const CSV_OPTIONS: &[&str] = &["file", "delimiter", "col", "keycol", "default"];

fn text_or(options: &Map<String, Value>, name: &str, default: &str) -> String {
    options.get(name).map_or(default.to_owned(), to_text)
}

pub fn ini(request: &Request<'_>) -> Found {
    let mut found = Vec::new();
    for term in &request.terms {
        let (key, options) = with_inline_options(request, term, INI_OPTIONS)?;
        let flag = |name| is_true(options.get(name)) == Some(true);
        let text = files::read(request, &text_or(&options, "file", "ansible.ini"))?;
        let (text, section) = match &*text_or(&options, "type", "ini") {
            "properties" => (format!("[properties]\n{text}"), "properties".into()),
            _ => (text, text_or(&options, "section", "global")),
        };
        let sections =
            crate::source::ini::parse(&text, flag("case_sensitive"), flag("allow_no_value"))
                .ok_or_else(|| invalid("`ini` cannot read this file as INI"))?;
        let values = sections.get(&section).and_then(Value::as_object);
        let values =
            values.ok_or_else(|| invalid(format!("the file has no section `{section}`")))?;
        if flag("re") {
            let regex = python_regex(&format!(r"\A(?:{key})")).map_err(invalid)?;
            let matching =
                values.iter().filter(|(name, _)| regex.is_match(name.as_str()).unwrap_or(false));
            found.extend(matching.map(|(_, value)| value.clone()));
        } else {
            let key = if flag("case_sensitive") { key } else { key.to_lowercase() };
            found.push(values.get(&key).or(options.get("default")).cloned().unwrap_or("".into()));
        }
    }
    gather(found.into_iter().map(Ok))
}

pub fn csv(request: &Request<'_>) -> Found {
    let look_up = |term| -> Result<Option<Value>, RenderError> {
        let (key, options) = with_inline_options(request, term, CSV_OPTIONS)?;
        let column = |name, default| {
            let number = text_or(&options, name, default).parse::<usize>();
            number.map_err(|_| invalid(format!("`{name}` must be a whole number, 0 or more")))
        };
        let (wanted, key_column) = (column("col", "1")?, column("keycol", "0")?);
        let delimiter = match &*text_or(&options, "delimiter", "TAB") {
            "TAB" => '\t',
            other => {
                other.parse().map_err(|_| invalid("`delimiter` must be one character, or TAB"))?
            }
        };
        let rows =
            rows(&files::read(request, &text_or(&options, "file", "ansible.csv"))?, delimiter);
        let Some(row) = rows.iter().find(|row| row.get(key_column) == Some(&key)) else {
            return Ok(options.get("default").cloned());
        };
        Ok(Some(
            row.get(wanted).ok_or_else(|| invalid("the row has no such column"))?.clone().into(),
        ))
    };
    gather(request.terms.iter().filter_map(|term| look_up(term).transpose()))
}

/// A field in double quotes may contain the delimiter, a line break or a doubled quote.
fn rows(text: &str, delimiter: char) -> Vec<Vec<String>> {
    let (mut rows, mut row, mut field) = (Vec::new(), Vec::new(), String::new());
    let (mut letters, mut is_quoted) = (text.chars().chain(['\n']).peekable(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '"' if is_quoted && letters.next_if_eq(&'"').is_some() => field.push('"'),
            '"' if is_quoted || field.is_empty() => is_quoted = !is_quoted,
            _ if is_quoted => field.push(letter),
            '\r' => {}
            _ if letter == delimiter || letter == '\n' => {
                row.push(std::mem::take(&mut field));
                rows.extend((letter == '\n').then(|| std::mem::take(&mut row)));
            }
            _ => field.push(letter),
        }
    }
    rows
}
