//! The document tree that every input format is read into. Each value has its source location.

use std::sync::Arc;

use serde_json::Value;

use super::{InputError, Span};

/// A value from an input file. Cloning one is cheap.
#[derive(Debug, Clone)]
pub struct Node {
    pub span: Span,
    pub kind: NodeKind,
}

#[derive(Debug, Clone)]
pub enum NodeKind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    /// Text under `!unsafe`, which is never rendered.
    Verbatim(Arc<str>),
    /// Text under `!vault`, still encrypted. It is decrypted where it is used.
    Vaulted(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

/// The keys that mark `!vault` and `!unsafe` text in JSON and TOML, which have no tags.
pub const VAULTED_KEY: &str = "__ansible_vault";
pub const VERBATIM_KEY: &str = "__ansible_unsafe";

impl NodeKind {
    /// Returns a map, or the tagged text that it represents.
    pub fn of_entries(entries: Vec<Entry>) -> Self {
        if let [Entry { key, value: Node { kind: Self::Text(text), .. }, .. }] = &entries[..] {
            match key.as_str() {
                VAULTED_KEY => return Self::Vaulted(Arc::clone(text)),
                VERBATIM_KEY => return Self::Verbatim(Arc::clone(text)),
                _ => {}
            }
        }
        Self::Map(entries.into())
    }
}

impl Node {
    pub fn from_text(text: &str, span: Span) -> Self {
        Self { span, kind: NodeKind::Text(text.into()) }
    }

    /// Returns a map whose keys have the same location as the map itself.
    pub fn from_pairs<'a>(pairs: impl IntoIterator<Item = (&'a str, Node)>, span: &Span) -> Self {
        let entry =
            |(key, value): (&str, Node)| Entry { key: key.into(), key_span: span.clone(), value };
        Self { span: span.clone(), kind: NodeKind::Map(pairs.into_iter().map(entry).collect()) }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, NodeKind::Null)
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Text(text) | NodeKind::Verbatim(text) => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let NodeKind::Map(entries) = &self.kind else { return None };
        entries.iter().find(|entry| entry.key == key).map(|entry| &entry.value)
    }

    /// Returns a scalar as text. A number keeps its spelling, so `3.10` does not turn into `3.1`.
    pub fn text(&self, what: &str) -> Result<&str, InputError> {
        match &self.kind {
            NodeKind::Text(text) | NodeKind::Verbatim(text) => Ok(text),
            NodeKind::Int(_) | NodeKind::Float(_) | NodeKind::Bool(_) => Ok(self.span.text()),
            _ => Err(self.expected(what, "text")),
        }
    }

    /// An empty value counts as an empty list.
    pub fn list(&self, what: &str) -> Result<&[Node], InputError> {
        match &self.kind {
            NodeKind::List(items) => Ok(items),
            NodeKind::Null => Ok(&[]),
            _ => Err(self.expected(what, "a list")),
        }
    }

    /// Returns the items of a list, or any other value as a list of one.
    pub fn one_or_many(&self) -> &[Node] {
        self.list("").unwrap_or(std::slice::from_ref(self))
    }

    /// An empty value counts as an empty map.
    pub fn map(&self, what: &str) -> Result<&[Entry], InputError> {
        match &self.kind {
            NodeKind::Map(entries) => Ok(entries),
            NodeKind::Null => Ok(&[]),
            _ => Err(self.expected(what, "a map")),
        }
    }

    pub fn expected(&self, what: &str, wanted: &str) -> InputError {
        let found = match self.kind {
            NodeKind::Null => "empty",
            NodeKind::Bool(_) => "a boolean",
            NodeKind::Int(_) | NodeKind::Float(_) => "a number",
            NodeKind::Text(_) | NodeKind::Verbatim(_) => "text",
            NodeKind::Vaulted(_) => "a vaulted value",
            NodeKind::List(_) => "a list",
            NodeKind::Map(_) => "a map",
        };
        self.span.error(format!("{what} must be {wanted}, but it is {found}"))
    }

    /// YAML reads the mode `0755` as 493 and the ports `22:22` as 1342, which is never intended.
    fn is_number_by_accident(&self) -> bool {
        let spelling = self.span.text();
        matches!(self.kind, NodeKind::Int(_))
            && (matches!(spelling.as_bytes(), [b'0', b'0'..=b'9', ..]) || spelling.contains(':'))
    }

    /// Returns the spelling of a number such as `3.10`, whose trailing zero shows that it is a
    /// version.
    pub fn as_version(&self) -> Option<&str> {
        let spelling = self.span.text();
        let (NodeKind::Float(1.0..), Some((major, minor))) = (&self.kind, spelling.split_once('.'))
        else {
            return None;
        };
        let is_plain = major.chars().chain(minor.chars()).all(|digit| digit.is_ascii_digit());
        (is_plain && minor.ends_with('0') && !minor.starts_with('0')).then_some(spelling)
    }

    /// Returns the plain data, without rendering any Jinja.
    pub fn to_value(&self) -> Value {
        match &self.kind {
            NodeKind::Null => Value::Null,
            NodeKind::Bool(flag) => (*flag).into(),
            NodeKind::Int(_) if self.is_number_by_accident() => self.span.text().into(),
            NodeKind::Int(number) => (*number).into(),
            NodeKind::Float(number) => (*number).into(),
            NodeKind::Text(text) | NodeKind::Verbatim(text) => (**text).into(),
            NodeKind::Vaulted(text) => serde_json::json!({ VAULTED_KEY: **text }),
            NodeKind::List(items) => items.iter().map(Self::to_value).collect(),
            NodeKind::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_value())).collect()
            }
        }
    }
}
