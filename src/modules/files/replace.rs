//! `replace` replaces every match of a pattern in a file, or in a part of it.

use fancy_regex::Regex;

use super::{Writer, lines};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja::{python_regex, python_substitute};

pub const REPLACE: Module = Module {
    names: &["replace"],
    about: "Replace every match of a pattern in a file",
    params: with_writer![
        Param::required(&["path", "dest", "destfile", "name"], Type::Path).about("A UTF-8 file."),
        Param::required(&["regexp"], Type::Text).about("`^` and `$` match at each line."),
        Param::optional(&["replace"], Type::Text)
            .depends_on_others()
            .by_default("empty")
            .about("The replacement, which may contain `\\1` and `\\g<name>`."),
        Param::optional(&["after"], Type::Text).about("Work only on what follows this pattern."),
        Param::optional(&["before"], Type::Text).about("Work only on what precedes this pattern."),
    ],
    kind: ModuleKind::FileEdit { text: &["regexp", "replace", "after", "before"] },
    shown: Shown::all_but(&["backup", "validate"]),
    build,
};

struct Replace {
    path: RemotePath,
    writer: Writer,
    pattern: Regex,
    replacement: String,
    /// A pattern whose `section` group is the part of the file to work on.
    section: Option<Regex>,
}

fn build(args: &Args<'_>) -> Built {
    let compile = |name, text: String| python_regex(&text).map_err(|why| args.error(name, why));
    let pattern = compile("regexp", format!("(?m){}", args.need("regexp", Args::text)?))?;
    let replacement = args.string("replace").unwrap_or_default();
    python_substitute(&pattern, &replacement, "", 0).map_err(|why| args.error("replace", why))?;
    lines::regex_argument(args, "before")?;
    let section = match ["after", "before"].map(|name| args.text(name).unwrap_or_default()) {
        ["", ""] => None,
        [after, before] => {
            let shortest = if after.is_empty() || before.is_empty() { "" } else { "?" };
            Some(compile("after", format!("(?s){after}(?P<section>.*{shortest}){before}"))?)
        }
    };
    let (path, writer) = (args.need("path", Args::path)?, Writer::from_args(args)?);
    Work::on_host(Replace { path, writer, pattern, replacement, section })
}

impl Resource for Replace {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut message = String::new();
        let decision = self.writer.edit(host, &self.path, |text| {
            let text = text.ok_or_else(|| Halt::Fail(format!("{} does not exist", self.path)))?;
            let range = match &self.section {
                None => Some(0..text.len()),
                Some(section) => (section.captures(text).map_err(lines::backtrack_limit_error)?)
                    .and_then(|groups| Some(groups.name("section")?.range())),
            };
            let Some(range) = range else { return Ok(None) };
            let old = &text[range.clone()];
            let (new, count) = python_substitute(&self.pattern, &self.replacement, old, 0)
                .map_err(Halt::Refuse)?;
            if new != old {
                message = format!("{count} replacements made");
            }
            Ok(Some([&text[..range.start], &new, &text[range.end..]].concat()))
        })?;
        Ok(decision.result("msg", message).result("rc", 0))
    }
}
