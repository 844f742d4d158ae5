//! `ini_file` manages an option or a section of an INI file.

use std::ops::Range;

use super::{Writer, lines};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Names, Param, Resource, Shown, Type, Work,
};

pub const INI_FILE: Module = Module {
    names: &["ini_file"],
    about: "Set or remove an option of an INI file",
    params: with_writer![
        Param::required(&["path", "dest"], Type::Path).about("A UTF-8 file."),
        Param::optional(&["section"], Type::Line)
            .by_default("above the first header")
            .about("The section."),
        Param::optional(&["option"], Type::Line)
            .about("The option. Without it, the task applies to the whole section."),
        Param::optional(&["value"], Type::Line).about("The option's value."),
        Param::optional(&["values"], Type::List)
            .about("Several values, each on a line of its own."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("Whether it should exist."),
        Param::optional(&["exclusive"], Type::Bool)
            .by_default("`true`")
            .about("Remove the option's other lines."),
        Param::optional(&["no_extra_spaces"], Type::Bool)
            .by_default("`false`")
            .about("Write `a=b` instead of `a = b`."),
        Param::optional(&["ignore_spaces"], Type::Bool)
            .by_default("`false`")
            .about("Ignore differences in spacing."),
        Param::optional(&["allow_no_value"], Type::Bool)
            .by_default("`false`")
            .about("Write the option's name without a value."),
        Param::optional(&["modify_inactive_option"], Type::Bool)
            .by_default("`true`")
            .about("Reuse a line that is commented out."),
        Param::optional(&["create"], Type::Bool)
            .by_default("`true`")
            .about("Create the file and its directories."),
        Param::optional(&["follow"], Type::Choice(&["yes"])).about("A link is always followed."),
    ],
    kind: ModuleKind::FileEdit { text: &["value", "values"] },
    shown: Shown::all_but(&["backup", "validate"])
        .only_in_diff(Names::Only(&["section", "option"])),
    build,
};

struct IniFile {
    path: RemotePath,
    writer: Writer,
    /// `None` means the part above the first header.
    section: Option<String>,
    option: Option<String>,
    /// `None` means a line with the option's name and no value.
    values: Vec<Option<String>>,
    is_present: bool,
    exclusive: bool,
    equals: &'static str,
    ignores_spaces: bool,
    reuses_comments: bool,
    create: bool,
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["value", "values"])?;
    let flag = |name, default| args.flag(name).unwrap_or(default);
    let name = |name| args.text(name).map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned);
    let (section, option) = (name("section"), name("option"));
    let is_present = args.text("state") != Some("absent");
    let mut values = Vec::new();
    for value in args.list("values").unwrap_or_default().into_iter().chain(args.string("value")) {
        let value = Some(value.trim().to_owned());
        if !values.contains(&value) {
            values.push(value);
        }
    }
    if option.is_none() && (section.is_none() || !values.is_empty()) {
        return Err(args.error("option", "`ini_file` requires `option` here").into());
    }
    if option.is_some() && is_present && values.is_empty() {
        if !flag("allow_no_value", false) {
            let error = args.error("option", "this option has no `value`");
            return Err(error.hint("add one, or set `allow_no_value: true`").into());
        }
        values.push(None);
    }
    Work::on_host(IniFile {
        path: args.need("path", Args::path)?,
        writer: Writer::from_args(args)?.with_parents(),
        section,
        option,
        values,
        is_present,
        exclusive: flag("exclusive", true),
        equals: if flag("no_extra_spaces", false) { "=" } else { " = " },
        ignores_spaces: flag("ignore_spaces", false),
        reuses_comments: flag("modify_inactive_option", true),
        create: flag("create", true),
    })
}

impl Resource for IniFile {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decision = self.writer.edit(host, &self.path, |text| match text {
            None if !self.is_present => Ok(None),
            None if !self.create => Err(lines::missing(&self.path)),
            _ => Ok(self.edit(text.unwrap_or_default())),
        })?;
        Ok(decision.result("path", self.path.as_str()))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)?.adding().map(Decision::needing_new_files)
    }
}

fn header(line: &str) -> Option<&str> {
    Some(line.trim_start_matches('\u{feff}').trim().strip_prefix('[')?.split_once(']')?.0.trim())
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

/// Returns the value that a line gives an option, whether or not the line is commented out.
fn value_of<'a>(line: &'a str, option: &str) -> Option<Option<&'a str>> {
    let line = line.trim();
    let rest = line.strip_prefix(['#', ';']).unwrap_or(line).trim_start().strip_prefix(option)?;
    match rest.trim_start() {
        "" => Some(None),
        rest => Some(Some(rest.strip_prefix('=')?.trim_start())),
    }
}

impl IniFile {
    fn edit(&self, text: &str) -> Option<String> {
        // Ansible starts a new file with a blank line.
        let start = if text.is_empty() && self.is_present { "\n" } else { text };
        // Split at `\n` alone, so that other lines keep their `\r`.
        let old: Vec<String> = start.split_terminator('\n').map(str::to_owned).collect();
        let mut lines = old.clone();
        let body = match (self.body(&lines), &self.section) {
            (Some(body), _) => body,
            (None, Some(section)) if self.is_present => {
                lines.push(format!("[{section}]"));
                lines.len()..lines.len()
            }
            _ => return None,
        };
        match &self.option {
            Some(option) => {
                let mut inside: Vec<String> = lines.drain(body.clone()).collect();
                if self.is_present {
                    self.set(&mut inside, option);
                } else {
                    inside.retain(|line| !self.removes(line, option));
                }
                lines.splice(body.start..body.start, inside);
            }
            None if self.is_present => {}
            None => drop(lines.drain(body.start.saturating_sub(1)..body.end)),
        }
        (lines != old).then(|| lines.iter().flat_map(|line| [line, "\n"]).collect())
    }

    /// Returns the lines of the section, without its header.
    fn body(&self, lines: &[String]) -> Option<Range<usize>> {
        let start = match self.section.as_deref() {
            None => 0,
            name => 1 + lines.iter().position(|line| header(line) == name)?,
        };
        let length = lines.iter().skip(start).take_while(|line| header(line).is_none()).count();
        Some(start..start + length)
    }

    fn removes(&self, line: &str, option: &str) -> bool {
        let is_named = |value| self.values.iter().any(|named| named.as_deref() == value);
        !is_comment(line) && value_of(line, option).is_some_and(|it| self.exclusive || is_named(it))
    }

    /// Keeps the lines that have a wanted value, and gives the remaining values to the option's
    /// other lines.
    fn set(&self, lines: &mut Vec<String>, option: &str) {
        let spell = |value: Option<&str>| {
            value.map_or_else(|| option.to_owned(), |it| format!("{option}{}{it}", self.equals))
        };
        let mut left: Vec<Option<&str>> = self.values.iter().map(Option::as_deref).collect();
        let mut others = Vec::new();
        for (at, line) in lines.iter_mut().enumerate() {
            let value =
                value_of(line, option).filter(|_| self.reuses_comments || !is_comment(line));
            let Some(value) = value else { continue };
            match left.iter().position(|wanted| *wanted == value).map(|at| left.remove(at)) {
                Some(_) if self.ignores_spaces && !is_comment(line) => {}
                Some(wanted) => *line = spell(wanted),
                None => others.extend(self.exclusive.then_some(at)),
            }
        }
        let mut left = left.into_iter().map(spell);
        let keep_or_replace =
            |(at, line)| if others.contains(&at) { left.next() } else { Some(line) };
        *lines = lines.drain(..).enumerate().filter_map(keep_or_replace).collect();
        let last = lines.iter().rposition(|line| !line.trim().is_empty() && !is_comment(line));
        let end = last.map_or(0, |at| at + 1);
        lines.splice(end..end, left);
    }
}
