//! Reads YAML and JSON into the document tree, as Ansible reads them.
//!
//! This is the only module that knows the YAML crate. It uses the parser's events, since serde does
//! not expose tags or the way in which a scalar is quoted.

mod scalar;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{Entry, InputError, Node, NodeKind, Source, Span};
use crate::limits::{ALIASED_VALUES, FILE_NESTING, FILE_VALUES};

/// In an alias, this many bytes of text count as one value.
const BYTES_PER_VALUE: usize = 32;
const QUOTE_JINJA: &str = "a value that starts with `{{` needs quotes: \"{{ name }}\"";
const NO_BREAK_SPACE: &str = "this line has a no-break space, which often comes from pasted text";

pub fn parse(source: &Arc<Source>) -> Result<Node, InputError> {
    let (document, repeats) = parse_with_repeats(source)?;
    repeats.into_iter().next().map_or(Ok(document), Err)
}

/// Uses the last value of a repeated key, and also returns an error for each repeat.
pub fn parse_with_repeats(source: &Arc<Source>) -> Result<(Node, Vec<InputError>), InputError> {
    let mut reader = Reader::new(source);
    let empty = Node { span: source.span(0..0), kind: NodeKind::Null };
    let document = reader.next(Nesting::default())?.map_or(empty, |read| read.node);
    match reader.next(Nesting::default())? {
        Some(second) if !second.node.is_null() => {
            let error = second.node.span.error("a second YAML document starts here");
            Err(error.hint("remove the second `---`"))
        }
        _ => Ok((document, reader.repeats)),
    }
}

/// Reads each document of a stream. The last value of a repeated key is used.
pub fn parse_all(source: &Arc<Source>) -> Result<Vec<Node>, InputError> {
    let mut reader = Reader::new(source);
    let documents = std::iter::from_fn(|| reader.next(Nesting::default()).transpose());
    documents.take(FILE_VALUES).map(|read| Ok(read?.node)).collect()
}

pub fn to_string(value: &serde_json::Value) -> Result<String, String> {
    serde_saphyr::to_string(value).map_err(|error| error.to_string())
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    parser: Parser<'a, StrInput<'a>>,
    is_json: bool,
    anchors: HashMap<usize, Measured>,
    values: usize,
    aliased_values: usize,
    repeats: Vec<InputError>,
}

/// A value, and its size with all aliases expanded.
#[derive(Clone)]
struct Measured {
    node: Node,
    size: Size,
}

#[derive(Clone, Copy)]
struct Size {
    values: usize,
    depth: usize,
}

#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    is_unsafe: bool,
}

impl<'a> Reader<'a> {
    fn new(source: &'a Arc<Source>) -> Self {
        Self {
            source,
            parser: Parser::new_from_str(source.text()),
            is_json: serde_json::from_str::<serde::de::IgnoredAny>(source.text()).is_ok(),
            anchors: HashMap::new(),
            values: 0,
            aliased_values: 0,
            repeats: Vec::new(),
        }
    }

    /// Returns `None` at the end of a list, a map or the file.
    fn next(&mut self, around: Nesting) -> Result<Option<Measured>, InputError> {
        while let Some(event) = self.parser.next_event() {
            let (event, location) = event.map_err(|error| syntax_error(self.source, &error))?;
            let span = self.source.span(location.byte_range().unwrap_or_default());
            let tag = event.tag().map(|tag| tag_name(tag, &span)).transpose()?;
            let is_unsafe = around.is_unsafe || tag == Some("unsafe");
            let inside = Nesting { depth: around.depth + 1, is_unsafe };
            let mut size = Size { values: 1, depth: 0 };
            let kind = match &event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { anchor_id, .. } => {
                    return self.alias(*anchor_id, around, &span).map(Some);
                }
                Event::Scalar { value, style, .. } => {
                    size.values += value.len() / BYTES_PER_VALUE;
                    match self.scalar(
                        value,
                        matches!(style, ScalarStyle::Plain { .. }),
                        tag,
                        &span,
                    )? {
                        NodeKind::Text(text) if is_unsafe => NodeKind::Verbatim(text),
                        kind => kind,
                    }
                }
                Event::SequenceStart { .. } => {
                    NodeKind::List(self.items(inside, &mut size, &span)?.into())
                }
                Event::MappingStart { .. } => {
                    let items = self.items(inside, &mut size, &span)?;
                    self.map(items)?
                }
                _ => continue,
            };
            let read = Measured { node: Node { span, kind }, size };
            self.anchors.extend(event.anchor_id().map(|anchor| (anchor, read.clone())));
            return Ok(Some(read));
        }
        Ok(None)
    }

    fn alias(&mut self, anchor: usize, around: Nesting, at: &Span) -> Result<Measured, InputError> {
        let read = self.anchors.get(&anchor).ok_or_else(|| {
            at.error("this alias is inside its own anchor")
                .hint("an anchored value must end before its alias")
        })?;
        check_depth(around.depth + read.size.depth, at)?;
        self.aliased_values += read.size.values;
        if self.aliased_values > ALIASED_VALUES {
            let message = format!("the aliases expand to more than {ALIASED_VALUES} values");
            return Err(at.error(message).hint("put the shared data into a variable"));
        }
        Ok(read.clone())
    }

    fn items(
        &mut self,
        inside: Nesting,
        size: &mut Size,
        at: &Span,
    ) -> Result<Vec<Node>, InputError> {
        check_depth(inside.depth, at)?;
        let mut items = Vec::new();
        while let Some(item) = self.next(inside)? {
            self.values += 1;
            if self.values > FILE_VALUES {
                return Err(item.node.span.too_many_values());
            }
            size.values += item.size.values;
            size.depth = size.depth.max(item.size.depth);
            items.push(item.node);
        }
        size.depth += 1;
        Ok(items)
    }

    /// `items` alternates between keys and values.
    fn map(&mut self, items: Vec<Node>) -> Result<NodeKind, InputError> {
        let (mut merged, mut own) = (IndexMap::new(), IndexMap::new());
        let mut items = items.into_iter();
        while let (Some(key), Some(mut value)) = (items.next(), items.next()) {
            if key.span.text() == "<<" {
                for map in value.one_or_many().iter().rev() {
                    let entries = map.map("what `<<` merges")?.iter();
                    merged.extend(entries.map(|entry| (entry.key.clone(), entry.clone())));
                }
                continue;
            }
            let name = match key.kind {
                NodeKind::Null => key.span.text(),
                _ => key.text("a key").map_err(|error| error.hint(QUOTE_JINJA))?,
            };
            if value.span.text().is_empty() {
                value.span = key.span.clone();
            }
            let entry = Entry { key: name.to_owned(), key_span: key.span.clone(), value };
            if own.insert(name.to_owned(), entry).is_some() {
                let error = key.span.error("this key is given more than once");
                self.repeats.push(error.hint("remove all but one, or start a new item with `- `"));
            }
        }
        merged.extend(own);
        Ok(NodeKind::of_entries(merged.into_values().collect()))
    }

    fn scalar(
        &self,
        text: &str,
        is_plain: bool,
        tag: Option<&str>,
        span: &Span,
    ) -> Result<NodeKind, InputError> {
        let as_text = || NodeKind::Text(text.into());
        if is_plain && has_misplaced_no_break_space(text) {
            let error = span.error("this is not valid YAML: only a plain space can be a separator");
            return Err(error.hint(NO_BREAK_SPACE));
        }
        let typed = match tag {
            Some("vault") => Some(NodeKind::Vaulted(text.into())),
            Some("str") => None,
            Some("float") => text.parse().ok().map(NodeKind::Float),
            Some("int" | "bool" | "null") => scalar::typed(text),
            _ if !is_plain => None,
            _ if self.is_json && text.contains(['e', 'E']) => {
                text.parse().ok().map(NodeKind::Float).or_else(|| scalar::typed(text))
            }
            _ => scalar::typed(text),
        };
        Ok(typed.unwrap_or_else(as_text))
    }
}

fn tag_name(tag: &Tag, span: &Span) -> Result<&'static str, InputError> {
    let known: &[&str] = match tag.is_yaml_core_schema() {
        true => &["str", "int", "float", "bool", "null", "seq", "map"],
        false => &["vault", "unsafe"],
    };
    known.iter().copied().find(|name| *name == tag.suffix()).ok_or_else(|| {
        span.error("this value has an unsupported tag")
            .hint("the supported tags are !vault and !unsafe; quote text that starts with `!`")
    })
}

fn check_depth(depth: usize, span: &Span) -> Result<(), InputError> {
    if depth <= FILE_NESTING { Ok(()) } else { Err(too_deep(span)) }
}

fn too_deep(span: &Span) -> InputError {
    let error = span.error(format!("lists and maps are nested more than {FILE_NESTING} deep"));
    error.hint("move the inner ones into a variable")
}

/// YAML treats a no-break space as a letter, so one in the indentation, or after a dash or a key's
/// colon, silently changes the structure.
fn has_misplaced_no_break_space(text: &str) -> bool {
    let Some((before, after)) = text.split_once('\u{a0}') else { return false };
    matches!(before, "" | "-") || after.is_empty() || before.ends_with(':') && !before.contains(' ')
}

fn syntax_error(source: &Arc<Source>, error: &ScanError) -> InputError {
    let (row, column) = (error.marker().line(), error.marker().col());
    let mut lines = source.text().split_inclusive('\n');
    let start: usize = lines.by_ref().take(row.saturating_sub(1)).map(str::len).sum();
    let line = lines.next().unwrap_or_default();
    let indent: usize = line.chars().take(column).map(char::len_utf8).sum();
    let span = source.span(start + indent..start + indent + 1);
    // The scanner reads ahead, and has a higher limit of its own.
    if error.to_string().contains("recursion limit") {
        return too_deep(&span);
    }
    let is_indented_with_tab = |line: &str| line.trim_start_matches(' ').starts_with('\t');
    // The parser points at the start of a scalar that runs on into a tab.
    let below = lines.next().unwrap_or_default();
    let hint = if line.contains('\u{a0}') {
        NO_BREAK_SPACE
    } else if line.contains('\0') {
        "save it as UTF-8; UTF-16 is not supported"
    } else if is_indented_with_tab(line) {
        "YAML is indented with spaces, and this line has a tab"
    } else if is_indented_with_tab(below) {
        "YAML is indented with spaces, and the next line has a tab"
    } else if line.starts_with("```") {
        "this is a Markdown code fence; remove it"
    } else if line.contains(": {{") || line.contains("- {{") {
        QUOTE_JINJA
    } else {
        "check the indentation, and quote any value that contains `: ` or ` #`"
    };
    // The parser's message may quote the text.
    let detail = if source.is_secret() { String::new() } else { format!(": {}", error.info()) };
    span.error(format!("this is not valid YAML{detail}")).hint(hint)
}
