//! Reads TOML into the document tree.

use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Entry, InputError, Node, NodeKind, Source};
use crate::limits::TOML_NESTING;

pub fn parse(source: &Arc<Source>) -> Result<Node, InputError> {
    source.check_values(b"=,[{.")?;
    let table = DeTable::parse(source.text()).map_err(|error| {
        let span = source.span(error.span().unwrap_or(0..0));
        if error.message().contains("recurs") {
            let message = format!("lists and tables are nested more than {TOML_NESTING} deep");
            return span.error(message).hint("move the inner ones into a variable");
        }
        let line = source.text().lines().nth(span.line() - 1).unwrap_or_default();
        let hint = if line.contains('\r') {
            "this file ends its lines with a bare carriage return; save it with LF or CRLF"
        } else if line.contains(['\u{a0}', '\u{200b}', '“', '”', '‘', '’']) {
            "this line has a no-break space or a curly quote, which often comes from pasted text"
        } else {
            "write `name = value`; text needs quotes, and so does a key with a dot in it"
        };
        span.error(format!("this is not valid TOML: {}", error.message())).hint(hint)
    })?;
    Ok(Node { span: source.span(0..0), kind: map(source, table.get_ref())? })
}

fn map(source: &Arc<Source>, table: &DeTable<'_>) -> Result<NodeKind, InputError> {
    let entries = table.iter().map(|(key, value)| {
        Ok(Entry {
            key: key.get_ref().to_string(),
            key_span: source.span(key.span()),
            value: node(source, value)?,
        })
    });
    Ok(NodeKind::of_entries(entries.collect::<Result<_, _>>()?))
}

fn node(source: &Arc<Source>, value: &Spanned<DeValue<'_>>) -> Result<Node, InputError> {
    let span = source.span(value.span());
    let out_of_range = || span.error("this number is out of range").hint("put it in quotes");
    let kind = match value.get_ref() {
        DeValue::String(text) => NodeKind::Text(text.as_ref().into()),
        DeValue::Boolean(flag) => NodeKind::Bool(*flag),
        DeValue::Datetime(_) => NodeKind::Text(span.text().into()),
        DeValue::Integer(number) => NodeKind::Int(
            i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?,
        ),
        DeValue::Float(number) => {
            NodeKind::Float(number.as_str().parse().map_err(|_| out_of_range())?)
        }
        DeValue::Array(items) => {
            NodeKind::List(items.iter().map(|item| node(source, item)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(table) => map(source, table)?,
    };
    Ok(Node { span, kind })
}
