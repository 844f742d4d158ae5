//! Filters over text, paths and URLs.

use minijinja::Value;

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::{meter, value};
use super::path::path;

const COMMENT: &[&str] = &[
    "style",
    "decoration",
    "beginning",
    "end",
    "prefix",
    "prefix_count",
    "postfix",
    "postfix_count",
];

pub const TABLE: &[Entry] = &[
    Entry::engine("capitalize"),
    Entry::engine("escape"),
    Entry::engine("format"),
    Entry::new("indent", &["width", "first", "blank"], indent),
    Entry::engine("lower"),
    Entry::engine("replace"),
    Entry::engine("title"),
    Entry::engine("trim"),
    Entry::engine("upper"),
    Entry::engine("urlencode"),
    Entry::new("urldecode", &[], |c| {
        let text = c.input_text()?.replace('+', " ");
        Ok(percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned().into())
    }),
    Entry::with_state("split", &["sep", "maxsplit"], |state, c| {
        value::check_pieces(c.input, c.given("sep"))?;
        let args = [Some(c.input), c.given("sep"), c.given("maxsplit")].map(Value::from);
        meter::build(c.input.as_str().map_or(0, str::len))?;
        Ok(value::items(&state.apply_filter("split", &args)?)?.into())
    }),
    Entry::new("safe", &[], |c| Ok(c.input_text()?.into())),
    Entry::new("string", &[], |c| Ok(c.input_text()?.into())),
    Entry::new("quote", &[], quote),
    Entry::new("comment", COMMENT, comment),
    Entry::new("basename", &[], |c| Ok(split_path(path(c.input)?).1.into())),
    Entry::new("dirname", &[], dirname),
    Entry::new("splitext", &[], splitext),
    Entry::new("path_join", &[], path_join),
    Entry::new("urlsplit", &["query"], urlsplit),
];

/// Matches Python's `shlex.quote` exactly, because the result may be written to a file.
fn quote(call: &Call) -> Result<Value> {
    let text = value::printed(call.input)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return Ok(text.into());
    }
    Ok(format!("'{}'", text.replace('\'', r#"'"'"'"#)).into())
}

fn indent(call: &Call) -> Result<Value> {
    let margin = match call.optional("width").and_then(Value::as_str) {
        Some(margin) => margin.to_owned(),
        None => {
            let width = call.count("width")?.unwrap_or(4);
            value::check_size(width)?;
            " ".repeat(width)
        }
    };
    let (first, blank) = (call.flag("first", false), call.flag("blank", false));
    let mut out = String::new();
    for (index, line) in (call.input_text()? + "\n").lines().enumerate() {
        let is_indented = if index == 0 { first } else { blank || !line.is_empty() };
        out.extend([if is_indented { &margin } else { "" }, line, "\n"]);
        value::check_size(out.len())?;
    }
    out.pop();
    Ok(out.into())
}

fn comment(call: &Call) -> Result<Value> {
    let (beginning, decoration, end) = match call.text_or("style", "plain")?.as_str() {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*", " * ", " */"),
        "xml" => ("<!--", " - ", "-->"),
        _ => return Err(invalid("the style must be plain, erlang, c, cblock or xml")),
    };
    let (beginning, end) = (call.text_or("beginning", beginning)?, call.text_or("end", end)?);
    let decoration = call.text_or("decoration", decoration)?;
    let bare = decoration.trim_end();
    let (prefix, postfix) = (call.text_or("prefix", bare)?, call.text_or("postfix", bare)?);
    let before = if prefix.is_empty() { 0 } else { call.count("prefix_count")?.unwrap_or(1) };
    let after = call.count("postfix_count")?.unwrap_or(1);

    let mut out = String::new();
    let mut line = |lead: &str, text: &str| {
        out.extend([lead, text, "\n"]);
        value::check_size(out.len())
    };
    if !beginning.is_empty() {
        line(&beginning, "")?;
    }
    (0..before).try_for_each(|_| line(if prefix == "\n" { "" } else { &prefix }, ""))?;
    let text = call.input_text()?;
    let mut rows = text.split('\n').peekable();
    while let Some(row) = rows.next() {
        line(if row.is_empty() && rows.peek().is_some() { bare } else { &decoration }, row)?;
    }
    (0..after).try_for_each(|_| line(&postfix, ""))?;
    if !end.is_empty() {
        line(&end, "")?;
    }
    out.pop();
    Ok(out.into())
}

/// Splits a path after its last slash.
fn split_path(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

fn dirname(call: &Call) -> Result<Value> {
    let (head, _) = split_path(path(call.input)?);
    let trimmed = head.trim_end_matches('/');
    Ok(if trimmed.is_empty() { head } else { trimmed }.into())
}

fn splitext(call: &Call) -> Result<Value> {
    let path = path(call.input)?;
    let name = split_path(path).1.trim_start_matches('.');
    let extension = name.rfind('.').map_or(0, |dot| name.len() - dot);
    Ok(<[&str; 2]>::from(path.split_at(path.len() - extension)).into_iter().collect())
}

fn path_join(call: &Call) -> Result<Value> {
    if call.input.as_str().is_some() {
        return Ok(call.input.clone());
    }
    let mut joined = String::new();
    for part in call.input_items()? {
        let part = path(&part)?;
        if part.starts_with('/') {
            joined.clear();
        } else if !joined.is_empty() && !joined.ends_with('/') {
            joined.push('/');
        }
        joined.push_str(part);
        value::check_size(joined.len())?;
    }
    Ok(joined.into())
}

fn urlsplit(call: &Call) -> Result<Value> {
    let url = call.input_text()?;
    let (rest, fragment) = url.split_once('#').unwrap_or((&url, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let (scheme, rest) = rest.split_once(':').filter(|(s, _)| is_scheme(s)).unwrap_or(("", rest));
    let (netloc, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (login, address) = netloc.rsplit_once('@').map_or((None, netloc), |(l, a)| (Some(l), a));
    let (host, port) = match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, after)) => (host, after.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    };
    let port = (!port.is_empty()).then(|| port.parse::<u16>()).transpose();
    let parts = Value::from_pairs([
        ("fragment", Value::from(fragment)),
        ("hostname", (!host.is_empty()).then(|| host.to_lowercase()).into()),
        ("netloc", netloc.into()),
        ("password", login.and_then(|login| Some(login.split_once(':')?.1)).into()),
        ("path", path.into()),
        ("port", port.map_err(|_| invalid("the port must be from 0 to 65535"))?.into()),
        ("query", query.into()),
        ("scheme", scheme.to_lowercase().into()),
        ("username", login.and_then(|login| login.split(':').next()).into()),
    ]);
    match call.text_or("query", "")?.as_str() {
        "" => Ok(parts),
        name => Some(parts.get_attr(name)?)
            .filter(|part| !part.is_undefined())
            .ok_or_else(|| invalid("the argument must name a part of a URL, such as hostname")),
    }
}
