//! Finds the values that a text assigns to secrets' names, in common configuration formats and
//! command lines. It makes one pass, and does not fully parse any format.

use std::ops::Range;

use super::names::{NameKind, ends_as_a_secret, is_compound_secret};
use super::{HIDDEN, is_switch};
use crate::limits::NAME_BYTES;

/// How likely a value is to be a secret. Every such value is masked, but only a likely one makes
/// its file private, since that can stop a service from reading its configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likelihood {
    /// It may be a comment, a sentence, or a setting about secrets.
    Possible,
    /// It is a secret in a configuration file, but in a program it may be an expression.
    InSettings,
    Anywhere,
}

/// Returns the ranges of such values, in order.
pub(super) fn secret_values(text: &str) -> Vec<(Range<usize>, Likelihood)> {
    let mut scan = Scan { text, found: Vec::new(), done: 0, block: None, in_section: false };
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        scan.line(start..start + line.trim_end().len());
        start += line.len();
    }
    scan.found
}

struct Scan<'a> {
    text: &'a str,
    found: Vec<(Range<usize>, Likelihood)>,
    /// The end of the last value, which may be on a later line.
    done: usize,
    block: Option<Block>,
    /// Whether the last section header, such as `[db_passwords]`, has a secret's name.
    in_section: bool,
}

/// The indented lines below a YAML key with a secret's name.
#[derive(Clone, Copy)]
struct Block {
    indent: usize,
    /// Whether the lines follow `|` or `>`, and so contain no keys.
    is_text: bool,
    likelihood: Likelihood,
}

/// The syntax between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Separator {
    /// `NAME=value`, after which more settings may follow in the line.
    Tight,
    /// `name = value` or `name: value`.
    Spaced,
    /// `--name value`.
    Flag,
    /// `name value`.
    Blank,
    /// `<name>value</name>`.
    Element,
}

const QUOTES: [char; 2] = ['"', '\''];
const BLANKS: [char; 2] = [' ', '\t'];

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_-.".contains(letter)
}

impl Scan<'_> {
    fn line(&mut self, line: Range<usize>) {
        let whole = &self.text[line.clone()];
        let indent = whole.len() - whole.trim_start().len();
        let body = whole.trim_start();
        if body.is_empty() || line.end <= self.done {
            return;
        }
        // A YAML list may have the same indentation as its key.
        self.block = self.block.filter(|block| {
            indent > block.indent || indent == block.indent && body.starts_with("- ")
        });
        if let Some(name) = body.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let name = name.trim_matches(['[', ']']).rsplit('.').next().unwrap_or_default();
            self.in_section = !name.contains([',', ' ']) && NameKind::of(name) == NameKind::Secret;
        }
        let opening = body.trim_start_matches(['-', '#', ';', '"', '\'', ' ', '\t']);
        let first = line.end - opening.strip_prefix("export ").unwrap_or(opening).len();
        if let Some(block) = self.block
            && (block.is_text || !body.starts_with('#') && !has_key(opening))
        {
            let item = body.strip_prefix("- ").unwrap_or(body);
            return self.keep(line.end - item.len()..line.end, block.likelihood);
        }
        let mut at = line.start.max(self.done);
        while let Some(offset) = self.text.get(at..line.end).and_then(|it| it.find(is_in_name)) {
            let rest = &self.text[at + offset..line.end];
            let name = at + offset..line.end - rest.trim_start_matches(is_in_name).len();
            self.setting(name.clone(), name.start == first, indent, line.end);
            at = name.end.max(self.done);
        }
    }

    fn setting(&mut self, range: Range<usize>, opens_line: bool, indent: usize, line_end: usize) {
        let (before, name) = (&self.text[..range.start], &self.text[range.clone()]);
        let Some((separator, value)) = separator(before, name, &self.text[range.end..line_end])
        else {
            return;
        };
        if name.len() > NAME_BYTES || separator == Separator::Blank && !opens_line {
            return;
        }
        let inherits = self.block.is_some() || self.in_section && opens_line;
        let is_secret = match (separator, NameKind::of(name)) {
            // Two words can be a setting, as in `auth_pass abc`, but they can also be a sentence.
            (Separator::Blank, _) => {
                (name == "password" || is_compound_secret(name))
                    && !value.contains("://")
                    && !value.ends_with(';')
                    && quoted(value).unwrap_or_else(|| word(value)) == value.len()
            }
            (_, NameKind::Secret) => true,
            (_, NameKind::Ordinary) => inherits,
            (_, NameKind::AboutASecret) => false,
        };
        if !is_secret {
            return;
        }
        if is_a_path(value) || is_a_count(name, value) {
            return;
        }
        let start = line_end - value.len();
        let likelihood = self.likelihood(range, separator, value);
        let is_text = value.starts_with(['|', '>']) && value.len() <= 3;
        if separator == Separator::Spaced
            && (value.is_empty() || is_text || value.starts_with("!vault"))
        {
            if opens_line && self.block.is_none() && !value.starts_with('!') {
                self.block = Some(Block { indent, is_text, likelihood });
            }
            return;
        }
        let rest = &self.text[start..];
        let length = match separator {
            Separator::Element => value.find('<').unwrap_or(0),
            _ if value.strip_prefix(HIDDEN).is_some_and(|it| it.starts_with([',', ']', '}'])) => {
                HIDDEN.len()
            }
            _ if value.starts_with("{{") => value.find("}}").map_or(value.len(), |end| end + 2),
            _ if value.starts_with(['[', '{']) => bracketed(rest),
            _ if rest.starts_with("\"\"\"") || rest.starts_with("'''") => {
                rest[3..].find(&rest[..3]).map_or(rest.len(), |end| end + 6)
            }
            // `passwd` also starts that program's messages, and a line of nsswitch.conf.
            Separator::Spaced if opens_line && name != "passwd" => {
                quoted(value).unwrap_or(value.len())
            }
            _ if before.ends_with(['?', '&']) => {
                let ends = |letter: char| letter.is_whitespace() || "&\"'".contains(letter);
                value.find(ends).unwrap_or(value.len())
            }
            // In a shell these start another command, which a reviewer must see.
            Separator::Flag => quoted(value).unwrap_or_else(|| {
                let ends =
                    [";", "&&", "|"].into_iter().filter_map(|it| value[..word(value)].find(it));
                ends.min().unwrap_or_else(|| word(value))
            }),
            _ => quoted(value).unwrap_or_else(|| word(value)),
        };
        self.keep(start..start + length, likelihood);
    }

    /// `value` is the rest of the line.
    fn likelihood(&self, name: Range<usize>, separator: Separator, value: &str) -> Likelihood {
        const MAX_LEAD: usize = 200;
        let lead =
            self.text[..name.start].chars().rev().take(MAX_LEAD).take_while(|it| *it != '\n');
        let lead: String = lead.filter(|it| !BLANKS.contains(it)).collect();
        let name = &self.text[name];
        let (lower, literal) = (name.to_lowercase(), quoted(value).map(|end| &value[..end]));
        let shown = literal.unwrap_or(&value[..word(value)]);
        let is_sentence = match literal {
            Some(text) => text.contains(' ') && text.to_lowercase().contains("password"),
            None => {
                separator == Separator::Spaced
                    && value.split(' ').take_while(|it| *it != "#").count() > 2
            }
        };
        if NameKind::of(name) != NameKind::Secret {
            return self.block.map_or(Likelihood::InSettings, |block| block.likelihood);
        }
        // Compose and Kubernetes list the names of secrets under `secrets`.
        if lead.ends_with(['#', ';']) || is_sentence || !ends_as_a_secret(name) || name == "secrets"
        {
            return Likelihood::Possible;
        }
        let is_assignment = separator == Separator::Tight && name == name.to_uppercase();
        let is_literal =
            (literal.is_some() || is_assignment) && !shown.contains(['$', '`', '(', '{']);
        match is_literal && (lower.contains("pass") || lower.contains("secret") || is_assignment) {
            true => Likelihood::Anywhere,
            false => Likelihood::InSettings,
        }
    }

    fn keep(&mut self, range: Range<usize>, likelihood: Likelihood) {
        const NOT_SECRETS: &str = "null none ~ [] {} files compat sss systemd ldap nis winbind";
        self.done = range.end;
        let value = self.text[range.clone()].trim_matches(['"', '\'', ',', ';', '}']);
        let whole = &self.text[range.clone()];
        // Jinja only refers to a secret.
        let is_jinja = value.starts_with("{{") && whole.trim_end_matches(QUOTES).ends_with("}}");
        let is_none =
            NOT_SECRETS.split(' ').any(|it| it.eq_ignore_ascii_case(value) || it == whole);
        if !is_switch(value) && !is_none && !is_jinja && value != HIDDEN {
            self.found.push((range, likelihood));
        }
    }
}

/// A path says where a secret is. Base64 may start with a slash too, but has capitals.
fn is_a_path(value: &str) -> bool {
    let value = value.trim_start_matches(QUOTES);
    let rest =
        value.trim_start_matches(|it| matches!(it, 'a'..='z' | '0'..='9' | '.' | '_' | '-' | '/'));
    let path = &value[..value.len() - rest.len()];
    path.strip_prefix('/').is_some_and(|below| below.contains('/'))
        && (rest.is_empty() || rest.starts_with([',', ' ', '\t', '"', '\'']))
}

/// Recognises a number such as corosync's `token: 3000`. Only tokens count, since a password may
/// well be a short number.
fn is_a_count(name: &str, value: &str) -> bool {
    let number = value[..word(value)].trim_end_matches(',');
    name.to_lowercase().contains("token")
        && (1..=5).contains(&number.len())
        && number.bytes().all(|byte| byte.is_ascii_digit())
}

fn has_key(line: &str) -> bool {
    let rest = line.trim_start_matches(is_in_name).trim_start_matches(QUOTES);
    rest == ":" || rest.starts_with(": ")
}

/// Returns the separator that follows a name, and the rest of the line after it.
fn separator<'a>(before: &str, name: &str, after: &'a str) -> Option<(Separator, &'a str)> {
    if let Some(value) = after.strip_prefix('>') {
        return before.ends_with('<').then_some((Separator::Element, value));
    }
    // JSON inside a JSON string has a backslash before each quote.
    let unquoted = after.strip_prefix("\\\"").or(after.strip_prefix(QUOTES)).unwrap_or(after);
    let (is_quoted, mark) = (unquoted.len() < after.len(), unquoted.trim_start_matches(BLANKS));
    if let Some(rest) = ["=>", ":=", "="].into_iter().find_map(|it| mark.strip_prefix(it)) {
        let is_spaced = mark.len() < unquoted.len();
        let value = rest.trim_start_matches(BLANKS);
        return match is_spaced {
            _ if rest.starts_with('=') => None,
            true => Some((Separator::Spaced, value)),
            // In `A= B=1`, the value of `A` is empty.
            false if value.len() < rest.len() && value[..word(value)].contains('=') => None,
            false => Some((Separator::Tight, value)),
        };
    }
    if let Some(rest) = mark.strip_prefix(':') {
        // A path before a colon starts a message, as in `/etc/passwd: no such file`.
        let is_key = is_quoted || !before.ends_with('/');
        let is_set_off = is_quoted || rest.is_empty() || rest.starts_with([' ', '\t', '"', '\'']);
        return (is_key && is_set_off)
            .then(|| (Separator::Spaced, rest.trim_start_matches(BLANKS)));
    }
    let value = if is_quoted { mark.trim_start_matches([',', ' ']) } else { mark };
    if value.len() == unquoted.len() || value.trim_start_matches(QUOTES).starts_with('-') {
        return None;
    }
    Some((if name.starts_with('-') { Separator::Flag } else { Separator::Blank }, value))
}

fn word(text: &str) -> usize {
    text.find(char::is_whitespace).unwrap_or(text.len())
}

/// Returns the length of the quoted string at the start of the line, or of the whole line if the
/// string is never closed.
fn quoted(line: &str) -> Option<usize> {
    let quote = line.chars().next().filter(|it| QUOTES.contains(it))?;
    let mut letters = line.char_indices().skip(1).peekable();
    while let Some((at, letter)) = letters.next() {
        // YAML and SQL double a single quote inside single quotes.
        let is_doubled = letter == '\'' && letters.peek().is_some_and(|it| it.1 == '\'');
        if letter == '\\' && quote == '"' || is_doubled && quote == '\'' {
            letters.next();
        } else if letter == quote {
            return Some(at + 1);
        } else if letter == '\n' {
            return Some(at);
        }
    }
    Some(line.len())
}

/// Returns the length of the list or map at the start of the text, including any word that is
/// joined to its end. If it is never closed, this is the length of the whole text.
fn bracketed(text: &str) -> usize {
    let (mut depth, mut at) = (0usize, 0);
    while let Some(letter) = text[at..].chars().next() {
        match letter {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at += quoted(&text[at..]).unwrap_or(letter.len_utf8());
        if depth == 0 {
            let is_joined = text[at..].starts_with(|it: char| !",]}\"'".contains(it));
            return at + if is_joined { word(&text[at..]) } else { 0 };
        }
    }
    text.len()
}
