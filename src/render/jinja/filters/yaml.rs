//! YAML filters. Output has PyYAML's layout, so that a file comes out as Ansible would write it.

use std::sync::LazyLock;

use fancy_regex::Regex;
use minijinja::Value;
use serde_json::Value as Json;

use super::super::call::{Call, Entry};
use super::super::error::{Result, invalid};
use super::super::value::{self, Repr};
use super::encoding::document;
use crate::source::{Node, NodeKind, Source, yaml};

const OPTIONS: &[&str] = &["indent", "sort_keys", "default_flow_style", "explicit_start", "width"];

pub const TABLE: &[Entry] = &[
    Entry::new("to_yaml", OPTIONS, |c| dump(c, 2, None)),
    Entry::new("to_nice_yaml", OPTIONS, |c| dump(c, 4, Some(false))),
    Entry::new("from_yaml", &[], parse),
    Entry::new("from_yaml_all", &[], parse_all),
];

/// Text that YAML 1.1 would read as a null, a boolean, a number or a date if it were not quoted.
static OTHER_TYPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x)^( ~ | = | << | null|Null|NULL | true|True|TRUE | false|False|FALSE
        | yes|Yes|YES | no|No|NO | on|On|ON | off|Off|OFF
        | [-+]? ( 0b[01_]+ | 0x[0-9a-fA-F_]+ | 0[0-7_]* | [1-9][0-9_]* (:[0-5]?[0-9])*
                | [0-9][0-9_]* (:[0-5]?[0-9])* \.[0-9_]* ([eE][-+][0-9]+)? | \.(inf|Inf|INF) )
        | \.[0-9][0-9_]* ([eE][-+][0-9]+)? | \.(nan|NaN|NAN)
        | [0-9]{4}-[0-9]{2}-[0-9]{2} | [0-9]{4}-[0-9]{1,2}-[0-9]{1,2} ([Tt]|\s+) [0-9]{1,2}:.* )$",
    )
    .expect("the pattern is valid")
});

fn parse(call: &Call) -> Result<Value> {
    let Some(text) = call.input.as_str() else { return Ok(call.input.clone()) };
    // The parser's message may quote the text.
    let node = yaml::parse(&Source::new("from_yaml", text))
        .map_err(|_| invalid("the text is not a single valid YAML document"))?;
    value::built(&data(&node))
}

fn parse_all(call: &Call) -> Result<Value> {
    let Some(text) = call.input.as_str() else { return Ok(call.input.clone()) };
    let documents = yaml::parse_all(&Source::new("from_yaml_all", text))
        .map_err(|_| invalid("the text is not valid YAML"))?;
    value::built(&documents.iter().map(data).collect())
}

/// In a playbook, `010` stays text so that it can be a mode. In data, it is the number 8.
fn data(node: &Node) -> Json {
    match &node.kind {
        NodeKind::Int(number) => (*number).into(),
        NodeKind::List(items) => items.iter().map(data).collect(),
        NodeKind::Map(entries) => {
            entries.iter().map(|it| (it.key.clone(), data(&it.value))).collect()
        }
        _ => node.to_value(),
    }
}

fn dump(call: &Call, indent: usize, flow: Option<bool>) -> Result<Value> {
    let indent = call.count("indent")?.unwrap_or(indent);
    let mut writer = Writer {
        out: String::new(),
        indent: if (2..10).contains(&indent) { indent } else { 2 },
        flow: call.optional("default_flow_style").map(Value::is_true).or(flow),
    };
    let json = document(call, true)?;
    if call.flag("explicit_start", false) {
        writer.out.push_str(if writer.is_block(&json) { "---\n" } else { "--- " });
    }
    writer.node(&json, 0)?;
    Ok(writer.out.into())
}

/// Writes YAML in block style, with the keys in their original order. A value that exceeds the size
/// limit is written as JSON.
pub fn to_yaml(json: &Json) -> String {
    let mut writer = Writer { out: String::new(), indent: 2, flow: Some(false) };
    writer.node(json, 0).map_or_else(|_| json.to_string(), |()| writer.out)
}

struct Writer {
    out: String,
    indent: usize,
    /// Whether to use flow style. If this is unset, only lists and maps of scalars use it.
    flow: Option<bool>,
}

impl Writer {
    fn is_block(&self, json: &Json) -> bool {
        let children: Vec<_> = match json {
            Json::Array(items) => items.iter().collect(),
            Json::Object(map) => map.values().collect(),
            _ => Vec::new(),
        };
        let is_flat = || !children.iter().any(|child| child.is_array() || child.is_object());
        !children.is_empty() && !self.flow.unwrap_or_else(is_flat)
    }

    /// Writes whole lines. The first is already indented to `column`.
    fn node(&mut self, json: &Json, column: usize) -> Result<()> {
        let margin = |index| " ".repeat(if index == 0 { 0 } else { column });
        match json {
            Json::Array(items) if self.is_block(json) => {
                for (index, item) in items.iter().enumerate() {
                    let width = if self.is_block(item) { self.indent } else { 2 };
                    self.out.push_str(&format!("{}{:width$}", margin(index), "-"));
                    self.node(item, column + self.indent)?;
                }
            }
            Json::Object(map) if self.is_block(json) => {
                for (index, (key, item)) in map.iter().enumerate() {
                    let inner = if item.is_array() { column } else { column + self.indent };
                    let gap =
                        if self.is_block(item) { format!("\n{:inner$}", "") } else { " ".into() };
                    self.out.push_str(&format!("{}{}:{gap}", margin(index), string(key, false)));
                    self.node(item, inner)?;
                }
            }
            _ => self.out.extend([&inline(json, false), "\n"]),
        }
        value::check_size(self.out.len())
    }
}

fn inline(json: &Json, in_flow: bool) -> String {
    match json {
        Json::Array(items) => {
            let items: Vec<_> = items.iter().map(|item| inline(item, true)).collect();
            format!("[{}]", items.join(", "))
        }
        Json::Object(map) => {
            let entry =
                |(key, item): (&String, _)| [string(key, true), inline(item, true)].join(": ");
            format!("{{{}}}", map.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        Json::String(text) => string(text, in_flow),
        Json::Number(_) => match Repr(json).to_string() {
            text if text.contains('.') => text,
            text => text.replace('e', ".0e"),
        },
        Json::Null | Json::Bool(_) => json.to_string(),
    }
}

fn string(text: &str, in_flow: bool) -> String {
    let is_unprintable =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}');
    if text.contains(is_unprintable) {
        let escape = |c: char| match c {
            '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
            _ if is_unprintable(c) => format!("\\u{:04X}", u32::from(c)),
            _ => c.to_string(),
        };
        return format!("\"{}\"", text.chars().map(escape).collect::<String>());
    }
    let needs_quotes = matches!(text, "" | "-" | "?")
        || text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || (in_flow && text.contains(|c| ",?[]{}:".contains(c)))
        || OTHER_TYPE.is_match(text).unwrap_or(true);
    if needs_quotes { format!("'{}'", text.replace('\'', "''")) } else { text.to_owned() }
}
