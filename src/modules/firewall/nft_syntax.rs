//! Parses the chains and statements of an nftables listing or file, with their positions in the
//! text.

use std::collections::HashMap;
use std::ops::Range;

use super::flow::Hook;

#[derive(Debug, Default)]
pub struct Ruleset<'a> {
    pub chains: Vec<Chain<'a>>,
    pub includes: Vec<&'a str>,
}

/// One block of a chain. A file may open a chain several times, and each block adds to it.
#[derive(Debug)]
pub struct Chain<'a> {
    pub family: &'a str,
    pub table: &'a str,
    pub name: &'a str,
    /// This is `None` unless the chain filters on one of these hooks.
    pub hook: Option<Hook>,
    policy: Option<&'a str>,
    /// Whether a rule that must come first in the chain goes into this block.
    pub is_head: bool,
    pub rules: Vec<Statement<'a>>,
    /// The offset of its closing brace.
    pub end: usize,
}

#[derive(Debug, Default)]
pub struct Statement<'a> {
    pub words: Vec<&'a str>,
    pub span: Range<usize>,
}

/// Returns the words, quoted strings, punctuation and line ends, with their offsets. Comments are
/// skipped.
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
        // The depth of braces within a statement, such as those around a set.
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
        ruleset.join_blocks();
        ruleset
    }

    /// Gives each block its whole chain's hook and policy, and marks the head.
    fn join_blocks(&mut self) {
        let mut chains: HashMap<_, Vec<&mut Chain<'a>>> = HashMap::new();
        for block in &mut self.chains {
            chains.entry((block.family, block.table, block.name)).or_default().push(block);
        }
        for blocks in chains.into_values() {
            let hook = blocks.iter().find_map(|block| block.hook);
            let policy = blocks.iter().rev().find_map(|block| block.policy);
            // An empty block is often there only so that a `flush` after it cannot fail.
            let first_with_rules = blocks.iter().position(|block| !block.rules.is_empty());
            let head = first_with_rules.unwrap_or(blocks.len() - 1);
            for (at, block) in blocks.into_iter().enumerate() {
                (block.hook, block.policy) = (hook, policy);
                block.is_head = at == head;
            }
        }
    }
}

impl<'a> Chain<'a> {
    fn new(family: &'a str, table: &'a str, name: &'a str) -> Self {
        let rules = Vec::new();
        Self { family, table, name, hook: None, policy: None, is_head: true, rules, end: 0 }
    }

    pub fn policy_accepts(&self) -> bool {
        self.policy.is_none_or(|policy| policy == "accept")
    }

    fn add(&mut self, statement: Statement<'a>) {
        match statement.words[..] {
            ["type", "filter", "hook", "input", ..] => self.hook = Some(Hook::Input),
            ["type", "filter", "hook", "forward", ..] => self.hook = Some(Hook::Forward),
            ["type", _, "hook", ..] => self.hook = None,
            ["policy", policy] => self.policy = Some(policy),
            [] | ["comment", _] => {}
            _ => self.rules.push(statement),
        }
    }
}
