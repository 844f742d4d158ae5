//! Reads Ansible's INI inventory.

mod literal;
mod words;

use std::sync::Arc;

use indexmap::IndexMap;

use self::words::Word;
use crate::inventory::GroupId;
use crate::inventory::builder::Builder;
use crate::limits::{self, GROUPS, INI_LINE_BYTES};
use crate::source::{Entry, InputError, Source, Span};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Variables,
    Children,
}

struct Reader<'a> {
    builder: &'a mut Builder,
    /// This is `None` after an invalid header, whose lines would only cause more errors.
    section: Option<(GroupId, Section)>,
    /// The groups that have been mentioned, but have no `[name]` or `[name:children]` yet.
    undeclared: IndexMap<String, Undeclared>,
}

struct Undeclared {
    mention: Span,
    /// As in Ansible, the child is added to these parents when it is declared, which decides the
    /// order.
    parents: Vec<(GroupId, Span)>,
}

pub fn read(builder: &mut Builder, source: &Arc<Source>) {
    if let Err(error) = source.check_values(b"=,[{(") {
        return builder.report(error);
    }
    let section = Some((GroupId::UNGROUPED, Section::Hosts));
    let mut reader = Reader { builder, section, undeclared: IndexMap::new() };
    let mut start = 0;
    for line in source.text().split(['\n', '\r']) {
        let span = trimmed(&source.span(start..start + line.len()));
        start += line.len() + 1;
        if !span.text().is_empty() && !span.text().starts_with(['#', ';']) {
            let outcome = reader.line(&span);
            reader.builder.keep(outcome);
        }
        if reader.builder.has_enough_errors() {
            return;
        }
    }
    for (name, Undeclared { mention, .. }) in reader.undeclared {
        if !builder.has_enough_errors() {
            builder.report(builder.undeclared_group(&name, &mention));
        }
    }
}

impl Reader<'_> {
    fn line(&mut self, line: &Span) -> Result<(), InputError> {
        if line.text().len() > INI_LINE_BYTES {
            let message =
                format!("this line exceeds the limit of {}", limits::size(INI_LINE_BYTES));
            let start = line.source().span(line.range().start..line.range().start + 1);
            return Err(start.error(message).hint("move its variables to group_vars or host_vars"));
        }
        if is_header(line.text()) {
            self.section = None;
            self.section = Some(self.header(line)?);
            return Ok(());
        }
        match self.section {
            None => Ok(()),
            Some((group, Section::Hosts)) => self.hosts(group, line),
            Some((group, Section::Variables)) => self.variable(group, line),
            Some((group, Section::Children)) => self.child(group, line),
        }
    }

    fn header(&mut self, line: &Span) -> Result<(GroupId, Section), InputError> {
        let Some((title, rest)) = line.text()[1..].split_once(']') else {
            return Err(line.error("this header is never closed").hint("end it with `]`"));
        };
        if !is_comment(rest) {
            let error = line.narrow_to(rest.trim()).error("only a comment may follow a header");
            return Err(error.hint("start it with `#`"));
        }
        if title.contains(char::is_whitespace) {
            let joined: String = title.split_whitespace().collect();
            let error = line.error("a header cannot contain a space");
            return Err(error.hint(format!("write `[{}]`", joined.escape_debug())));
        }
        let (name, kind) = title.split_once(':').unwrap_or((title, "hosts"));
        let section = match kind {
            "hosts" => Section::Hosts,
            "vars" => Section::Variables,
            "children" => Section::Children,
            _ => {
                let error = line.narrow_to(kind).error("this is not a valid section type");
                return Err(error.suggest(kind, ["vars", "children"]));
            }
        };
        let (span, is_new) = (line.narrow_to(name), !self.builder.has_group(name));
        let group = self.builder.declare_group(name, &span)?;
        if section == Section::Variables {
            if is_new {
                self.note_undeclared(name, &span);
            }
        } else if let Some(undeclared) = self.undeclared.swap_remove(name) {
            for (parent, mention) in undeclared.parents {
                self.builder.add_child(parent, name, &mention)?;
            }
        }
        Ok((group, section))
    }

    fn note_undeclared(&mut self, name: &str, mention: &Span) -> &mut Undeclared {
        let new = || Undeclared { mention: mention.clone(), parents: Vec::new() };
        self.undeclared.entry(name.to_owned()).or_insert_with(new)
    }

    fn child(&mut self, parent: GroupId, line: &Span) -> Result<(), InputError> {
        let text = line.text();
        let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        if !is_comment(rest) {
            let error = line
                .narrow_to(rest.trim())
                .error("each line in a `children` section must name one group");
            return Err(error.hint("hosts go under a header without `:children`"));
        }
        let span = line.narrow_to(name);
        if self.builder.has_group(name) || self.undeclared.len() >= GROUPS {
            return self.builder.add_child(parent, name, &span);
        }
        self.note_undeclared(name, &span).parents.push((parent, span));
        Ok(())
    }

    fn variable(&mut self, group: GroupId, line: &Span) -> Result<(), InputError> {
        let (Some(sign), range) = (line.text().find('='), line.range()) else {
            let error = first_word(line).error("this is not a `name=value` pair");
            return Err(error.hint("use `=` rather than `:`, and keep each value on one line"));
        };
        let key_span = trimmed(&line.source().span(range.start..range.start + sign));
        let value = trimmed(&line.source().span(range.start + sign + 1..range.end));
        let value = literal::read(&Word::verbatim(&value))?;
        self.builder.set_variable(group, &Entry { key: key_span.text().into(), key_span, value })
    }

    fn hosts(&mut self, group: GroupId, line: &Span) -> Result<(), InputError> {
        let words = words::split(line)?;
        let Some((host, settings)) = words.split_first() else { return Ok(()) };
        if host.text.contains('=') || settings.first().is_some_and(|word| word.text == "=") {
            let error = first_word(line).error("this is a variable, but it is in a list of hosts");
            return Err(error.hint("put it after a host's name, or under a `[group:vars]` header"));
        }
        let variables = settings.iter().map(|word| {
            let (key, value) = word.split_at_sign().ok_or_else(|| {
                word.whole().error("this is not a `name=value` pair").hint(
                    if word.text.starts_with(';') {
                        "a comment after a host starts with `#`"
                    } else {
                        "remove any spaces around `=`, and quote a value with spaces"
                    },
                )
            })?;
            Ok(Entry { key_span: key.whole(), key: key.text, value: literal::read(&value)? })
        });
        let variables = variables.collect::<Result<Vec<_>, InputError>>()?;
        self.builder.add_hosts(group, &host.text, &host.whole(), &variables)
    }
}

/// A host may also start with a bracket, as in `[1:3].example.test` or `[2001:db8::1]:22`.
fn is_header(line: &str) -> bool {
    let after = line.split_once(']').map(|(_, after)| after);
    let goes_on =
        |after: &str| after.starts_with(|next: char| !next.is_whitespace() && !"#;".contains(next));
    line.starts_with('[') && !after.is_some_and(goes_on)
}

fn is_comment(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn trimmed(span: &Span) -> Span {
    let text = span.text();
    let start = span.range().end - text.trim_start().len();
    span.source().span(start..start + text.trim().len())
}

/// An error points only at the first word, because the rest of an invalid line may be a password.
fn first_word(line: &Span) -> Span {
    line.narrow_to(line.text().split([' ', '\t', '=', ':']).next().unwrap_or_default())
}
