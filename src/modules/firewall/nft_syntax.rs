//! The chains and statements of an nftables listing or file, each with its place in the text.

use std::ops::Range;

#[derive(Debug, Default)]
pub struct Ruleset<'a> {
    pub chains: Vec<Chain<'a>>,
    pub includes: Vec<&'a str>,
}

#[derive(Debug)]
pub struct Chain<'a> {
    pub family: &'a str,
    pub table: &'a str,
    pub name: &'a str,
    pub is_input_filter: bool,
    pub policy_accepts: bool,
    pub rules: Vec<Statement<'a>>,
    /// The offset of its closing brace.
    pub end: usize,
}

#[derive(Debug, Default)]
pub struct Statement<'a> {
    pub words: Vec<&'a str>,
    pub span: Range<usize>,
}

/// Words, quoted strings, punctuation and line ends, with their offsets. Comments are left out.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches([' ', '\t', '\r']);
            let length = match rest.chars().next()? {
                '\\' if rest.starts_with("\\\n") => 2,
                '#' => rest.find('\n').unwrap_or(rest.len()),
                '"' => rest[1..].find('"').map_or(rest.len(), |close| close + 2),
                '{' | '}' | ';' | ',' | '\n' => 1,
                _ => rest.find(|c| " \t\r\n{};,#\"".contains(c)).unwrap_or(rest.len()),
            };
            let (offset, (token, after)) = (text.len() - rest.len(), rest.split_at(length));
            rest = after;
            if !token.starts_with(['#', '\\']) {
                return Some((offset, token));
            }
        }
    })
}

impl<'a> Ruleset<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (mut ruleset, mut statement) = (Self::default(), Statement::default());
        let (mut table, mut chain): (Option<(&str, &str)>, Option<Chain<'a>>) = (None, None);
        // Braces within a statement, as around a set.
        let mut depth = 0_usize;
        for (offset, token) in tokens(text).chain([(text.len(), "\n")]) {
            match (token, depth, &statement.words[..], table) {
                ("{", 0, ["table", name], None) => table = Some(("ip", name)),
                ("{", 0, ["table", family, name], None) => table = Some((family, name)),
                ("{", 0, ["chain", name], Some((family, table))) => {
                    chain = Some(Chain::new(family, table, name));
                }
                ("\n" | ";" | "}", 0, words, _) => {
                    match (&mut chain, words) {
                        (_, ["include", path]) => ruleset.includes.push(path.trim_matches('"')),
                        (Some(chain), _) => chain.add(std::mem::take(&mut statement)),
                        (None, _) => {}
                    }
                    if token == "}" {
                        match chain.take() {
                            Some(chain) => ruleset.chains.push(Chain { end: offset, ..chain }),
                            None => table = None,
                        }
                    }
                }
                ("\n", ..) => continue,
                _ => {
                    depth = depth + usize::from(token == "{") - usize::from(token == "}");
                    let start =
                        if statement.words.is_empty() { offset } else { statement.span.start };
                    statement.span = start..offset + token.len();
                    statement.words.push(token);
                    continue;
                }
            }
            statement = Statement::default();
        }
        ruleset
    }
}

impl<'a> Chain<'a> {
    fn new(family: &'a str, table: &'a str, name: &'a str) -> Self {
        let rules = Vec::new();
        Self { family, table, name, is_input_filter: false, policy_accepts: true, rules, end: 0 }
    }

    fn add(&mut self, statement: Statement<'a>) {
        match statement.words[..] {
            ["type", kind, "hook", hook, ..] => {
                self.is_input_filter = (kind, hook) == ("filter", "input");
            }
            ["policy", policy] => self.policy_accepts = policy == "accept",
            [] | ["comment", _] => {}
            _ => self.rules.push(statement),
        }
    }
}
