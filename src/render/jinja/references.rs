//! Finds the names and the lookups in a template, in all of its branches.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::Syntax;
use super::scan::{neutralise_escapes, range};

#[derive(Debug, Default, PartialEq)]
pub struct References<'s> {
    /// Every word that may be a variable's name. Attributes and strings count too, since
    /// `hostvars[host].name` and `lookup('vars', 'name')` read variables.
    pub names: Vec<&'s str>,
    pub lookups: Vec<LookupCall<'s>>,
}

#[derive(Debug, PartialEq)]
pub struct LookupCall<'s> {
    pub name: &'s str,
    /// For each term, the source of the operands that `~` or `+` joins.
    pub terms: Vec<Vec<&'s str>>,
}

/// `functions` are the names under which a lookup is called.
pub fn references<'s>(source: &'s str, syntax: Syntax, functions: &[&str]) -> References<'s> {
    let lexable = neutralise_escapes(source);
    let tokens = tokenize(&lexable, syntax == Syntax::Expression, SyntaxConfig::default());
    let mut found = References::default();
    // Tracking the open calls lets one pass find lookups inside the terms of other lookups.
    let (mut open, mut depth): (Vec<OpenCall>, usize) = Default::default();
    let mut follows_function = false;
    let mut follows_include = false;
    for (token, span) in tokens.map_while(Result::ok) {
        let (token_range, text) = (range(span), source.get(range(span)).unwrap_or_default());
        let is_function = matches!(token, Token::Ident(name) if functions.contains(&name));
        let starts_call = std::mem::replace(&mut follows_function, is_function);
        let is_include = matches!(token, Token::Ident("include" | "import" | "from" | "extends"));
        if std::mem::replace(&mut follows_include, is_include) && matches!(token, Token::Str(_)) {
            found.lookups.push(LookupCall { name: "template", terms: vec![vec![text]] });
        }
        let call = open.last_mut().filter(|call| call.depth == depth);
        match (token, call) {
            (Token::Ident(_), _) => found.names.push(text),
            (Token::Str(_), _) => found.names.push(unquoted(text)),
            (Token::ParenOpen | Token::BracketOpen | Token::BraceOpen, _) => {
                depth += 1;
                open.extend(starts_call.then(|| OpenCall::new(depth, token_range.end)));
            }
            (Token::ParenClose | Token::BracketClose | Token::BraceClose, call) => {
                if let Some(call) = call {
                    call.end_term(source, &token_range);
                    found.lookups.extend(open.pop().and_then(OpenCall::close));
                }
                depth = depth.saturating_sub(1);
            }
            (Token::Comma, Some(call)) => call.end_term(source, &token_range),
            (Token::Tilde | Token::Plus, Some(call)) => call.end_operand(source, &token_range),
            // The text before `=` is the name of an option.
            (Token::Assign, Some(call)) => call.operand_start = token_range.end,
            _ => {}
        }
    }
    found
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['\'', '"'])
}

struct OpenCall<'s> {
    depth: usize,
    operand_start: usize,
    operands: Vec<&'s str>,
    terms: Vec<Vec<&'s str>>,
}

impl<'s> OpenCall<'s> {
    fn new(depth: usize, operand_start: usize) -> Self {
        Self { depth, operand_start, operands: Vec::new(), terms: Vec::new() }
    }

    fn end_operand(&mut self, source: &'s str, separator: &std::ops::Range<usize>) {
        self.operands.extend(source.get(self.operand_start..separator.start).map(str::trim));
        self.operand_start = separator.end;
    }

    fn end_term(&mut self, source: &'s str, separator: &std::ops::Range<usize>) {
        self.end_operand(source, separator);
        self.terms.push(std::mem::take(&mut self.operands));
    }

    fn close(self) -> Option<LookupCall<'s>> {
        let mut terms = self.terms.into_iter();
        Some(LookupCall { name: unquoted(terms.next()?.first()?), terms: terms.collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lookups_are_found_in_any_branch_and_inside_each_other() {
        let source =
            "text {% if a %}{{ lookup('file', 'k/' ~ q('env', 'N')[0], x | f(1, 2)) }}{% endif %}";
        let found = references(source, Syntax::Template, &["lookup", "q"]);
        let call = |name, terms| LookupCall { name, terms };
        assert_eq!(
            found.lookups,
            [
                call("env", vec![vec!["'N'"]]),
                call("file", vec![vec!["'k/'", "q('env', 'N')[0]"], vec!["x | f(1, 2)"]]),
            ]
        );
        assert!(found.names.contains(&"a") && !found.names.contains(&"text"));
    }
}
