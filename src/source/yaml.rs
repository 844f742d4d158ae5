//! Reads YAML into the document tree, with scalars typed as Ansible types them.
//!
//! This is the only module that knows the YAML crate.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

use super::{Entry, InputError, Node, NodeKind, Source, Span};

pub fn parse(source: &Arc<Source>) -> Result<Node, InputError> {
    let options = serde_saphyr::options! {
        // Otherwise `mode: 0755` arrives as 755.0.
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        with_snippet: false,
        // The ratio refuses honest files that reuse one anchor often. The other budgets stay.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    match serde_saphyr::from_str_with_options::<Spanned<Raw>>(source.text(), options) {
        Ok(document) => node(source, document),
        Err(error) => Err(syntax_error(source, &error)),
    }
}

pub fn to_string(value: &serde_json::Value) -> Result<String, String> {
    serde_saphyr::to_string(value).map_err(|error| error.to_string())
}

fn syntax_error(source: &Arc<Source>, error: &serde_saphyr::Error) -> InputError {
    // A syntax error carries a line and a column, but no byte offset.
    let (row, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
    let mut lines = source.text().split_inclusive('\n');
    let start: usize = lines.by_ref().take(row.saturating_sub(1) as usize).map(str::len).sum();
    let line = lines.next().unwrap_or_default();
    let indent: usize =
        line.chars().take(column.saturating_sub(1) as usize).map(char::len_utf8).sum();
    let span = source.span(start + indent..start + indent + 1);
    let said = error.without_snippet().to_string();
    if said.starts_with("duplicate mapping key") {
        return span
            .error("this key is given twice")
            .hint("keep one, or start a new item with `- `");
    }
    let hint = if line.contains('\u{a0}') {
        "this line has a no-break space, as pasted text often does"
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "YAML is indented with spaces, and this line has a tab"
    } else if line.contains(": {{") || line.contains("- {{") {
        QUOTE_JINJA
    } else {
        "check the indentation, and quote a value that holds `: ` or ` #`"
    };
    span.error(format!("this is not valid YAML: {said}")).hint(hint)
}

const QUOTE_JINJA: &str = "a value that starts with `{{` needs quotes: \"{{ name }}\"";

fn locate(source: &Arc<Source>, location: &Location) -> Span {
    let span = location.span();
    let start = span.byte_offset().unwrap_or(0) as usize;
    source.span(start..start + span.byte_len().unwrap_or(0) as usize)
}

fn node(source: &Arc<Source>, raw: Spanned<Raw>) -> Result<Node, InputError> {
    let span = locate(source, &raw.defined);
    let spelling = span.text();
    let kind = match raw.value {
        // Ansible reads `y`, `n` and `1e3` as text.
        Raw::Scalar(NodeKind::Bool(_)) if spelling.len() == 1 => NodeKind::Text(spelling.into()),
        Raw::Scalar(NodeKind::Float(_)) if !spelling.contains('.') => {
            NodeKind::Text(spelling.into())
        }
        Raw::Scalar(kind) => kind,
        Raw::List(items) => NodeKind::List(
            items.into_iter().map(|item| node(source, item)).collect::<Result<_, _>>()?,
        ),
        Raw::Map(pairs) => NodeKind::Map(
            pairs.into_iter().map(|pair| entry(source, pair)).collect::<Result<_, _>>()?,
        ),
    };
    Ok(Node { span, kind })
}

fn entry(source: &Arc<Source>, (key, value): RawPair) -> Result<Entry, InputError> {
    let key = node(source, key)?;
    let name = key.text("a key").map_err(|error| error.hint(QUOTE_JINJA))?.to_owned();
    let mut value = node(source, value)?;
    if value.span.text().is_empty() {
        value.span = key.span.clone();
    }
    Ok(Entry { key: name, key_span: key.span, value })
}

type RawPair = (Spanned<Raw>, Spanned<Raw>);

enum Raw {
    Scalar(NodeKind),
    List(Vec<Spanned<Raw>>),
    Map(Vec<RawPair>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(NodeKind::Null))
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Scalar(NodeKind::Null))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Raw, E> {
        Ok(Raw::Scalar(NodeKind::Bool(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Raw, E> {
        Ok(Raw::Scalar(NodeKind::Int(number)))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Raw, E> {
        let as_text = |_| NodeKind::Text(number.to_string().into());
        Ok(Raw::Scalar(i64::try_from(number).map_or_else(as_text, NodeKind::Int)))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Raw, E> {
        Ok(Raw::Scalar(NodeKind::Float(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Scalar(NodeKind::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Node, InputError> {
        parse(&Source::new("test.yml", text))
    }

    #[test]
    fn scalars_are_typed_as_in_ansible() {
        let node = read("[yes, Off, y, n, 0755, 12, 1.5, 1e3, '1', ~, \"no\"]").unwrap();
        let expected = json!([true, false, "y", "n", "0755", 12, 1.5, "1e3", "1", null, "no"]);
        assert_eq!(node.to_value(), expected);
    }

    #[test]
    fn values_know_their_place_in_a_file_saved_on_windows() {
        let node = read("\u{feff}# é\r\na: 1\r\nb:\r\n  - 3.10\r\n  - |\r\n    x\r\n").unwrap();
        let items = node.get("b").unwrap().list("b").unwrap();
        assert_eq!((items[0].span.line(), items[0].text("it").unwrap()), (4, "3.10"));
        assert_eq!(items[1].as_text(), Some("x\n"));
    }

    #[test]
    fn anchors_and_merge_keys_are_resolved() {
        let node = read("a: &base {x: 1.10, y: 2}\nb: {<<: *base, y: 3}\nc: *base").unwrap();
        assert_eq!(node.get("b").unwrap().to_value(), json!({"x": 1.1, "y": 3}));
        assert_eq!(node.get("c").unwrap().get("x").unwrap().text("x").unwrap(), "1.10");
    }

    #[test]
    fn an_empty_file_is_null() {
        assert!(read("# nothing\n").unwrap().is_null());
    }

    #[test]
    fn common_mistakes_name_their_cause() {
        for (text, line, hint) in [
            ("a: 1\nb: {{ x }}\n", 2, "needs quotes"),
            ("a: 1\nb: {{ x }}/y\n", 2, "needs quotes"),
            ("a:\n\tb: 1\n", 2, "has a tab"),
        ] {
            let error = read(text).unwrap_err();
            assert_eq!(error.span.as_ref().unwrap().line(), line, "{error:?}");
            assert!(error.hint.as_ref().unwrap().contains(hint), "{error:?}");
        }
    }

    #[test]
    fn a_repeated_key_is_refused() {
        assert!(read("a: 1\na: 2\n").is_err());
    }
}
