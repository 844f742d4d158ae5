//! Reads a value as Python's `ast.literal_eval` does. Anything that is not a literal is text.

use indexmap::IndexMap;

use super::words::Word;
use crate::inventory::key_values::escape;
use crate::limits::FILE_NESTING;
use crate::source::{Entry, InputError, Node, NodeKind};

pub fn read(word: &Word) -> Result<Node, InputError> {
    let mut parser = Parser { word, rest: &word.text, depth: 0 };
    let literal = parser.tuple().filter(|_| parser.is_at_end());
    if parser.depth > FILE_NESTING {
        let message = format!("lists and maps are nested more than {FILE_NESTING} deep");
        return Err(word.whole().error(message).hint("move the inner ones into a variable"));
    }
    Ok(literal.unwrap_or_else(|| Node::from_text(&word.text, word.whole())))
}

struct Parser<'a> {
    word: &'a Word,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn skip_spaces(&mut self) -> usize {
        self.rest = self.rest.trim_start_matches([' ', '\t']);
        self.at()
    }

    fn at(&self) -> usize {
        self.word.text.len() - self.rest.len()
    }

    fn is_at_end(&mut self) -> bool {
        self.skip_spaces();
        self.rest.is_empty() || self.rest.starts_with('#')
    }

    fn take(&mut self, token: &str) -> bool {
        self.skip_spaces();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn node(&self, start: usize, kind: NodeKind) -> Node {
        let length = self.word.text[start..self.at()].trim_end().len();
        Node { span: self.word.span(start..start + length), kind }
    }

    /// Parses a value, or several values with commas and no brackets.
    fn tuple(&mut self) -> Option<Node> {
        let start = self.skip_spaces();
        let first = self.value()?;
        let (mut items, mut has_comma) = (vec![first], false);
        while self.take(",") {
            has_comma = true;
            if self.is_at_end() || self.rest.starts_with(')') {
                break;
            }
            items.push(self.value()?);
        }
        if has_comma { Some(self.node(start, NodeKind::List(items.into()))) } else { items.pop() }
    }

    fn value(&mut self) -> Option<Node> {
        let start = self.skip_spaces();
        self.depth += 1;
        let kind = if self.depth > FILE_NESTING {
            return None;
        } else if self.take("[") {
            NodeKind::List(self.until("]", Self::value)?.into())
        } else if self.take("{") {
            self.dict_or_set()?
        } else if self.take("set()") || self.take("()") {
            NodeKind::List([].into())
        } else if self.take("(") {
            let inner = self.tuple().filter(|_| self.take(")"))?;
            self.depth -= 1;
            return Some(inner);
        } else if self.take("True") {
            NodeKind::Bool(true)
        } else if self.take("False") {
            NodeKind::Bool(false)
        } else if self.take("None") {
            NodeKind::Null
        } else if self.opening().is_some() {
            self.strings()?
        } else {
            self.number()?
        };
        self.depth -= 1;
        Some(self.node(start, kind))
    }

    fn until<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(",") {
                return self.take(close).then_some(items);
            }
        }
        Some(items)
    }

    fn dict_or_set(&mut self) -> Option<NodeKind> {
        let pairs = self.until("}", |parser| {
            let key = parser.value()?;
            let name = match &key.kind {
                NodeKind::List(_) | NodeKind::Map(_) => return None,
                NodeKind::Text(text) => text.to_string(),
                _ => key.to_value().to_string(),
            };
            let value = if parser.take(":") { Some(parser.value()?) } else { None };
            Some((name, (key, value)))
        })?;
        let is_set = !pairs.is_empty() && pairs.iter().all(|(_, (_, value))| value.is_none());
        let unique: IndexMap<_, _> = pairs.into_iter().collect();
        if is_set {
            return Some(NodeKind::List(unique.into_values().map(|(item, _)| item).collect()));
        }
        let entry = |(key, (name, value)): (String, (Node, Option<Node>))| {
            Some(Entry { key, key_span: name.span, value: value? })
        };
        unique.into_iter().map(entry).collect::<Option<_>>().map(NodeKind::Map)
    }

    /// If a string starts here, returns whether it is raw, its quote, and the text after the quote.
    fn opening(&self) -> Option<(bool, &'static str, &'a str)> {
        let quoted = self.rest.trim_start_matches(['r', 'R', 'b', 'B', 'u', 'U']);
        let prefix = self.rest[..self.rest.len() - quoted.len()].to_ascii_lowercase();
        let quote = ["'''", "\"\"\"", "'", "\""].into_iter().find(|it| quoted.starts_with(it))?;
        matches!(prefix.as_str(), "" | "r" | "b" | "u" | "br" | "rb")
            .then(|| (prefix.contains('r'), quote, &quoted[quote.len()..]))
    }

    /// Adjacent strings are joined into one.
    fn strings(&mut self) -> Option<NodeKind> {
        let mut text = String::new();
        while let Some((is_raw, quote, mut rest)) = self.opening() {
            while !rest.starts_with(quote) {
                let mut letters = rest.chars();
                let letter = letters.next()?;
                rest = letters.as_str();
                if letter != '\\' {
                    text.push(letter);
                } else if let Some((meant, after)) =
                    octal(rest).or_else(|| escape(rest)).filter(|_| !is_raw)
                {
                    text.push(meant);
                    rest = after;
                } else {
                    let next = letters.next().filter(|next| is_raw || !"xuU".contains(*next))?;
                    text.extend(['\\', next]);
                    rest = letters.as_str();
                }
            }
            self.rest = &rest[quote.len()..];
            self.skip_spaces();
        }
        Some(NodeKind::Text(text.into()))
    }

    fn number(&mut self) -> Option<NodeKind> {
        let sign = if self.take("-") { -1 } else { i64::from(self.take("+")).max(1) };
        self.skip_spaces();
        let end = self.rest.find([' ', '\t', ',', ':', '#', ')', ']', '}']);
        let (token, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        let token = token.to_ascii_lowercase();
        let (radix, body) = match token.split_at_checked(2) {
            Some(("0x", body)) => (16, body.strip_prefix('_').unwrap_or(body)),
            Some(("0o", body)) => (8, body.strip_prefix('_').unwrap_or(body)),
            Some(("0b", body)) => (2, body.strip_prefix('_').unwrap_or(body)),
            _ => (10, token.as_str()),
        };
        let is_digit = |letter: char| letter.is_digit(radix);
        let is_between_digits = |(at, _): (usize, _)| {
            body[..at].ends_with(is_digit) && body[at + 1..].starts_with(is_digit)
        };
        if !body.match_indices('_').all(is_between_digits)
            || !body.starts_with(|first| is_digit(first) || first == '.')
        {
            return None;
        }
        let digits = body.replace('_', "");
        if !digits.chars().all(is_digit) {
            let number = digits.parse().ok().filter(|it: &f64| radix == 10 && it.is_finite())?;
            return Some(NodeKind::Float(sign as f64 * number));
        }
        let number = i64::from_str_radix(&digits, radix).ok()?;
        (radix != 10 || number == 0 || !digits.starts_with('0'))
            .then_some(NodeKind::Int(sign * number))
    }
}

fn octal(text: &str) -> Option<(char, &str)> {
    let length = text.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
    let (digits, rest) = text.split_at(length);
    Some((char::from_u32(u32::from_str_radix(digits, 8).ok()?)?, rest))
}
