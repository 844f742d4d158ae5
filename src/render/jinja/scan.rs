//! A pass over the tokens before parsing, which limits size and depth and preserves literal
//! backslashes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use minijinja::machinery::{Span, Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::{JinjaError, Syntax};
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
        };
        let mut depth = Depth::default();
        let mut in_variable = false;
        // The parser reports any error of the lexer.
        let tokens = tokenize(&lexable, source_kind == SourceKind::Condition, syntax);
        for (token, span) in tokens.map_while(Result::ok) {
            if depth.after(&token) > SYNTAX_DEPTH {
                let message =
                    format!("the template is nested deeper than the limit of {SYNTAX_DEPTH}");
                return Err(JinjaError::syntax(message, range(span))
                    .with_hint("move part of it into a variable"));
            }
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
                    "if" | "for" => self.enter(),
                    "endif" | "endfor" => self.leave(),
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
