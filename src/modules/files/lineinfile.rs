//! `lineinfile` adds or replaces one line in a file, or removes the lines that match.

use fancy_regex::Regex;

use super::Writer;
use super::lines::{self, Anchor};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja::expand_python_replacement;

pub const LINEINFILE: Module = Module {
    names: &["lineinfile"],
    about: "Add, replace or remove a line of a file",
    params: with_writer![
        Param::required(&["path", "dest", "destfile", "name"], Type::Path).about("The file."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about("`absent` removes every line that matches."),
        Param::optional(&["line", "value"], Type::Line)
            .about("One line. If it is there already, it is not added again."),
        Param::optional(&["regexp", "regex"], Type::Text)
            .about("The last line that matches is replaced."),
        Param::optional(&["search_string"], Type::Line)
            .about("Plain text to search for instead of `regexp`."),
        Param::optional(&["insertafter"], Type::Text)
            .by_default("`EOF`")
            .about("A new line goes after the last line that matches this."),
        Param::optional(&["insertbefore"], Type::Text).about(
            "A new line goes before the last line that matches this. `BOF` is the start \
                 of the file."
        ),
        Param::optional(&["backrefs"], Type::Bool)
            .by_default("`false`")
            .about("Expand `\\1` and `\\g<name>` in `line`. If nothing matches, change nothing."),
        Param::optional(&["firstmatch"], Type::Bool)
            .by_default("`false`")
            .about("Use the first match instead of the last."),
        Param::optional(&["create"], Type::Bool)
            .by_default("`false`")
            .about("Create the file and its directories."),
    ],
    kind: ModuleKind::FileEdit { text: &["line", "regexp", "search_string"] },
    shown: Shown::all_but(&["backup", "validate"]),
    build,
};

struct LineInFile {
    path: RemotePath,
    writer: Writer,
    search: Search,
    /// `None` removes every line that the search finds.
    present: Option<Present>,
}

enum Search {
    Pattern(Regex),
    Part(String),
    Whole(String),
}

struct Present {
    line: String,
    anchor: Anchor,
    backrefs: bool,
    first: bool,
    create: bool,
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["regexp", "search_string"])?;
    let flag = |name| args.flag(name).unwrap_or(false);
    let search = match (lines::regex_argument(args, "regexp")?, args.string("search_string")) {
        (Some(regex), _) => Search::Pattern(regex),
        _ if flag("backrefs") => {
            return Err(args.error("backrefs", "`backrefs` requires `regexp`").into());
        }
        (_, Some(part)) => Search::Part(part),
        _ => Search::Whole(args.need("line", Args::string)?),
    };
    let present = match args.text("state") {
        Some("absent") => None,
        _ => Some(Present {
            line: args.need("line", Args::string)?,
            anchor: Anchor::from_args(args)?,
            backrefs: flag("backrefs"),
            first: flag("firstmatch"),
            create: flag("create"),
        }),
    };
    let writer = Writer::from_args(args)?.with_parents();
    Work::on_host(LineInFile { path: args.need("path", Args::path)?, writer, search, present })
}

impl Resource for LineInFile {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (mut message, mut removed) = (String::new(), 0);
        let decision = self.writer.edit_bytes(host, &self.path, |before| {
            let old = lines::split(before.unwrap_or_default());
            let Some(present) = &self.present else {
                let mut kept = Vec::new();
                for line in &old {
                    kept.extend((!self.search.finds(line)?).then_some(*line));
                }
                removed = old.len() - kept.len();
                message = format!("{removed} line(s) removed");
                return Ok(before.map(|_| kept.concat()));
            };
            if before.is_none() && !present.create {
                return Err(lines::missing(&self.path));
            }
            Ok(present.edit(&self.search, &old)?.map(|(after, what)| {
                message = what.to_owned();
                after
            }))
        })?;
        let message = if decision.actions.is_empty() { "" } else { &message };
        let backup = decision.result.get("backup_file").cloned().unwrap_or_else(|| "".into());
        Ok(decision.result("msg", message).result("found", removed).result("backup", backup))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)?.adding().map(Decision::needing_new_files)
    }
}

impl Search {
    fn finds(&self, line: &[u8]) -> Result<bool, Halt> {
        match self {
            Self::Pattern(regex) => lines::matches(regex, line),
            Self::Part(part) => Ok(memchr::memmem::find(line, part.as_bytes()).is_some()),
            Self::Whole(text) => Ok(lines::is(line, text)),
        }
    }
}

impl Present {
    fn edit(&self, search: &Search, old: &[&[u8]]) -> Result<Option<(Vec<u8>, &str)>, Halt> {
        let found = lines::position(old, self.first, |line| search.finds(line))?;
        let mut line = match (search, found.and_then(|at| old.get(at))) {
            (Search::Pattern(regex), Some(matched)) if self.backrefs => {
                self.expand(regex, matched)?
            }
            _ if self.backrefs => return Ok(None),
            _ => self.line.clone(),
        };
        // The pattern may match only the old text; the line itself then counts as a match.
        let found = found.or_else(|| old.iter().rposition(|there| lines::is(there, &line)));
        if !line.ends_with('\n') {
            line.push('\n');
        }
        let (replaced, what) = match found {
            Some(at) => (at..at + 1, "line replaced"),
            None => self.anchor.index(old, self.first).map(|at| (at..at, "line added"))?,
        };
        let mut new = old.to_vec();
        new.splice(replaced, [line.as_bytes()]);
        Ok(Some((lines::join(&new), what)))
    }

    fn expand(&self, regex: &Regex, matched: &[u8]) -> Result<String, Halt> {
        let matched = std::str::from_utf8(matched)
            .map_err(|_| Halt::Fail("the matching line is not UTF-8 text".into()))?;
        match regex.captures(matched).map_err(lines::backtrack_limit_error)? {
            Some(groups) => expand_python_replacement(&self.line, &groups).map_err(Halt::Refuse),
            None => Ok(matched.to_owned()),
        }
    }
}
