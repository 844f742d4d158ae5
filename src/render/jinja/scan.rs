//! A pass over the tokens before parsing, which limits size and depth and preserves literal
//! backslashes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::{JinjaError, Syntax, mutable};
use crate::limits::{self, SYNTAX_DEPTH, TEMPLATE_BYTES};

/// How much an open bracket or block adds to the depth of the syntax tree. An operator or an `elif`
/// adds 1.
const NESTING_COST: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SourceKind {
    /// A string in a playbook or inventory. Inside `{{ }}`, a backslash is an ordinary character.
    Value,
    Condition,
    File,
}

impl From<Syntax> for SourceKind {
    fn from(syntax: Syntax) -> Self {
        match syntax {
            Syntax::Template => Self::Value,
            Syntax::Expression => Self::Condition,
        }
    }
}

pub struct Scanned {
    /// The source with its verbatim strings blanked out. Offsets are those of the source.
    pub text: String,
    pub source_kind: SourceKind,
    pub syntax: SyntaxConfig,
    verbatim: BTreeMap<usize, String>,
    /// Whether it names a method that changes a list or a map in place.
    pub changes_in_place: bool,
    /// Whether it names something that gives a date.
    pub has_dates: bool,
}

pub fn range(span: Span) -> Range<usize> {
    span.start_offset as usize..span.end_offset as usize
}

impl Scanned {
    pub fn new(
        source: &str,
        source_kind: SourceKind,
        syntax: SyntaxConfig,
    ) -> Result<Self, JinjaError> {
        if source.len() > TEMPLATE_BYTES {
            let limit = limits::size(TEMPLATE_BYTES);
            let message = format!("the template is larger than the limit of {limit}");
            return Err(JinjaError::syntax(message, 0..0).with_hint("split it, or `copy` it"));
        }
        let has_verbatim = source_kind == SourceKind::Value && source.contains('\\');
        let lexable =
            if has_verbatim { neutralise_escapes(source).into() } else { Cow::from(source) };
        let mut scanned = Self {
            text: source.into(),
            source_kind,
            syntax: syntax.clone(),
            verbatim: BTreeMap::new(),
            changes_in_place: false,
            has_dates: false,
        };
        let mut depth = Depth::default();
        let mut in_variable = false;
        let (mut follows_dot, mut bare_tuple) = (false, BareTuple::default());
        // The parser reports any error of the lexer.
        let tokens = tokenize(&lexable, source_kind == SourceKind::Condition, syntax);
        for (token, span) in tokens.map_while(Result::ok) {
            if depth.after(&token) > SYNTAX_DEPTH {
                let message =
                    format!("the template is nested deeper than the limit of {SYNTAX_DEPTH}");
                return Err(JinjaError::syntax(message, range(span))
                    .with_hint("move part of it into a variable"));
            }
            if let Some([open, close]) = bare_tuple.after(&token, range(span)) {
                scanned.parenthesise(open, close);
            }
            if let Token::Ident(name) = token {
                scanned.changes_in_place |= follows_dot && mutable::METHODS.contains(&name);
                scanned.has_dates |= ["now", "to_datetime"].contains(&name);
            }
            follows_dot = matches!(token, Token::Dot);
            match token {
                Token::VariableStart => in_variable = true,
                Token::VariableEnd => in_variable = false,
                Token::Str(_) | Token::String(_) if has_verbatim && in_variable => {
                    let inside = range(span).start + 1..range(span).end - 1;
                    if let Some(content) = source.get(inside.clone()) {
                        scanned.verbatim.insert(inside.start, content.to_owned());
                        scanned.text.replace_range(inside, &" ".repeat(content.len()));
                    }
                }
                _ => {}
            }
        }
        Ok(scanned)
    }

    /// Puts brackets in place of the spaces at these offsets, so that no token moves.
    fn parenthesise(&mut self, open: usize, close: usize) {
        let is_space =
            |at: usize| self.text.as_bytes().get(at).is_some_and(u8::is_ascii_whitespace);
        if is_space(open) && is_space(close) {
            self.text.replace_range(open..=open, "(");
            self.text.replace_range(close..=close, ")");
        }
    }

    /// Returns the text of the adjacent string literals at `span`, if they were blanked out.
    pub fn verbatim(&self, span: Span) -> Option<String> {
        let mut parts = self.verbatim.range(range(span)).map(|(_, part)| part.as_str()).peekable();
        parts.peek().is_some().then(|| parts.collect())
    }
}

/// Whether `matches` accepts the name of any attribute or filter, or any string, in the source.
pub fn mentions(source: &str, syntax: Syntax, matches: impl Fn(&str) -> bool) -> bool {
    let (lexable, mut follows_dot_or_pipe) = (neutralise_escapes(source), false);
    let tokens = tokenize(&lexable, syntax == Syntax::Expression, SyntaxConfig::default());
    tokens.map_while(Result::ok).any(|(token, _)| {
        let is_dot_or_pipe = matches!(token, Token::Dot | Token::Pipe);
        match (std::mem::replace(&mut follows_dot_or_pipe, is_dot_or_pipe), token) {
            (true, Token::Ident(name)) | (_, Token::Str(name)) => matches(name),
            _ => false,
        }
    })
}

/// Hides escapes that the lexer may refuse, as in `'C:\users'`, without moving any token.
pub(super) fn neutralise_escapes(source: &str) -> String {
    let mut defused = String::with_capacity(source.len());
    let mut escaped = false;
    for character in source.chars() {
        defused.push(if escaped && character.is_ascii_alphanumeric() { '_' } else { character });
        escaped = !escaped && character == '\\';
    }
    defused
}

/// Returns the source with `change` applied to the text outside its tags.
pub fn map_plain_text(source: &str, change: impl Fn(&str) -> String) -> String {
    let (lexable, mut mapped, mut copied) = (neutralise_escapes(source), String::new(), 0);
    for (token, span) in tokenize(&lexable, false, SyntaxConfig::default()).map_while(Result::ok) {
        if let (Token::TemplateData(_), Some(before), Some(text)) =
            (token, source.get(copied..range(span).start), source.get(range(span)))
        {
            mapped.extend([before, &change(text)]);
            copied = range(span).end;
        }
    }
    mapped + &source[copied..]
}

/// Finds the items in `{% for x in a, b %}`, which minijinja reads only inside brackets.
#[derive(Default)]
struct BareTuple {
    is_in_for: bool,
    /// The offset just after `in`.
    start: Option<usize>,
    brackets: usize,
    has_comma: bool,
    last_end: usize,
}

impl BareTuple {
    /// At the end of such items, returns the offsets before and after them.
    fn after(&mut self, token: &Token, at: Range<usize>) -> Option<[usize; 2]> {
        let last_end = std::mem::replace(&mut self.last_end, at.end);
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => self.brackets += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                self.brackets = self.brackets.saturating_sub(1);
            }
            _ if self.brackets > 0 => {}
            Token::Ident("for") => self.is_in_for = true,
            Token::Ident("in") if self.is_in_for => _ = self.start.get_or_insert(at.end),
            Token::Comma => self.has_comma |= self.start.is_some(),
            Token::BlockEnd | Token::VariableEnd | Token::Ident("if" | "recursive") => {
                let Self { start, has_comma, .. } = std::mem::take(self);
                return start.filter(|_| has_comma).map(|start| [start, last_end]);
            }
            _ => {}
        }
        None
    }
}

/// An upper bound on how deep the syntax tree is at the current token.
#[derive(Default)]
struct Depth {
    current: usize,
    /// The depth just inside each open block, tag and bracket.
    open: Vec<usize>,
    at_keyword: bool,
}

impl Depth {
    fn after(&mut self, token: &Token) -> usize {
        let at_keyword =
            std::mem::replace(&mut self.at_keyword, matches!(token, Token::BlockStart));
        match token {
            Token::Ident(keyword) if at_keyword => {
                match *keyword {
                    "if" | "for" | "block" => self.enter(),
                    "endif" | "endfor" | "endblock" => self.leave(),
                    "elif" => self.current += 1,
                    _ => {}
                }
                self.enter();
            }
            Token::VariableStart | Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.enter();
            }
            Token::VariableEnd | Token::BlockEnd => self.leave(),
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                self.leave();
                self.current += 1;
            }
            Token::Comma => self.current = self.open.last().copied().unwrap_or(0),
            Token::Ident("and" | "or" | "not" | "if" | "is" | "in") => self.current += 1,
            Token::Ident(_) | Token::Str(_) | Token::String(_) | Token::Int(_) => {}
            Token::TemplateData(_) | Token::BlockStart => {}
            _ => self.current += 1,
        }
        self.current
    }

    fn enter(&mut self) {
        self.current += NESTING_COST;
        self.open.push(self.current);
    }

    fn leave(&mut self) {
        self.current = self.open.pop().map_or(self.current, |inside| inside - NESTING_COST);
    }
}
