//! `find` lists the entries of directories that pass some tests.

use std::collections::HashSet;

use fancy_regex::Regex;
use serde_json::{Map, Value};

use super::attributes::mode_argument;
use super::{lines, stat};
use crate::host::files::{Algorithm, Follow, Found, Kind, RealPath, RemotePath};
use crate::host::{Halt, View};
use crate::limits::TREE_ENTRIES;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::render::jinja::{python_regex, to_text};
use crate::sh;
use crate::source::InputError;

pub const FIND: Module = Module {
    names: &["find"],
    about: "List the files in directories",
    params: &[
        Param::required(&["paths", "name", "path"], Type::List).about("The directories."),
        Param::optional(&["patterns", "pattern"], Type::Any).by_default("any name").about(
            "A list of shell patterns, one of which a name must match. Empty text matches no name.",
        ),
        Param::optional(&["excludes", "exclude"], Type::List)
            .about("Patterns that a name must not match."),
        Param::switch(&["use_regex"], false)
            .about("The patterns are regular expressions, matched from the start."),
        Param::optional(&["file_type"], Type::Choice(&["file", "directory", "link", "any"]))
            .by_default("`file`")
            .about("The kind of entry."),
        Param::switch(&["recurse"], false).about("Look in subdirectories too."),
        Param::optional(&["depth"], Type::Int).about("With `recurse`, how many levels to list."),
        Param::switch(&["follow"], false).about("With `recurse`, enter links to directories."),
        Param::switch(&["hidden"], false).about("List names that start with a dot."),
        Param::optional(&["contains"], Type::Text)
            .about("A regular expression that must match at the start of a line of the file."),
        Param::switch(&["read_whole_file"], false)
            .about("`contains` may match anywhere in the file."),
        Param::optional(&["encoding"], Type::Choice(&["utf-8", "utf8", "UTF-8", "ascii"]))
            .about("Files are always read as UTF-8."),
        Param::optional(&["age"], Type::Line)
            .about("At least this old, or with `-` at most. The units are s, m, h, d and w."),
        Param::optional(&["age_stamp"], Type::Choice(&["mtime", "atime", "ctime"]))
            .by_default("`mtime`")
            .about("The time that `age` counts from."),
        Param::optional(&["size"], Type::Line)
            .about("At least this large, or with `-` at most. The units are b, k, m, g and t."),
        Param::optional(&["mode"], Type::Mode).about("The mode that an entry must have."),
        Param::optional(&["exact_mode"], Type::Bool)
            .by_default("`true`")
            .about("With `false`, one of the bits of `mode` is enough."),
        Param::optional(&["limit"], Type::Int).about("List at most this many."),
        Param::switch(&["get_checksum"], false).about("Register each file's checksum."),
        Param::optional(
            &["checksum_algorithm", "checksum_algo", "checksum"],
            Type::Choice(Algorithm::NAMES),
        )
        .by_default("`sha1`")
        .about("Which checksum."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

enum Pattern {
    Shell(glob::Pattern),
    Regex(Regex),
}

struct Find {
    folders: Vec<RemotePath>,
    patterns: Vec<Pattern>,
    excludes: Vec<Pattern>,
    file_type: String,
    levels: usize,
    follows_links: bool,
    lists_hidden: bool,
    contains: Option<Regex>,
    reads_whole_file: bool,
    age: Option<i64>,
    age_stamp: String,
    size: Option<i64>,
    mode: Option<u32>,
    is_mode_exact: bool,
    limit: usize,
    algorithm: Option<Algorithm>,
}

/// Reads a number with an optional unit, such as `-2d`.
fn quantity(
    args: &Args<'_>,
    name: &str,
    units: [(char, i64); 5],
) -> Result<Option<i64>, InputError> {
    let Some(text) = args.text(name).map(str::to_lowercase) else { return Ok(None) };
    let unit = units.iter().find_map(|(unit, factor)| Some((text.strip_suffix(*unit)?, *factor)));
    let (number, factor) = unit.unwrap_or((&text, 1));
    let value = number.parse::<i64>().ok().and_then(|number| number.checked_mul(factor));
    value.map(Some).ok_or_else(|| {
        let units = units.map(|(unit, _)| unit.to_string()).join(", ");
        args.error(name, format!("`{text}` is not a valid {name}"))
            .hint(format!("write a whole number, which may be followed by one of {units}"))
    })
}

fn patterns(args: &Args<'_>, name: &str) -> Result<Vec<Pattern>, InputError> {
    let parse = |mut text: String| {
        if args.flag("use_regex") == Some(true) {
            return python_regex(&text).map(Pattern::Regex).map_err(|why| args.error(name, why));
        }
        // In a name, `**` means no more than `*`.
        while text.contains("**") {
            text = text.replace("**", "*");
        }
        let pattern = glob::Pattern::new(&text).map(Pattern::Shell);
        pattern.map_err(|_| args.error(name, format!("`{text}` is not a valid pattern")))
    };
    let Some(value) = args.value(name) else { return Ok(Vec::new()) };
    let list = Type::List.coerce(value.clone(), None);
    let list =
        list.map_err(|_| args.error(name, format!("`{name}` must be a list of patterns")))?;
    let mut texts = Vec::from_iter(list.as_array().into_iter().flatten().map(to_text));
    // An empty variable must match nothing, since the next task may delete what is found.
    if texts.is_empty() && !value.is_array() {
        texts.push(String::new());
    }
    texts.into_iter().map(parse).collect()
}

fn build(args: &Args<'_>) -> Built {
    let is_set = |name| args.flag(name) == Some(true);
    let folders = args.need("paths", Args::list)?;
    let folders: Result<_, _> = folders.iter().map(|path| RemotePath::parse(path)).collect();
    let depth = args.number::<usize>("depth")?.filter(|depth| *depth > 0);
    if args.number::<usize>("limit")? == Some(0) {
        return Err(args.error("limit", "`limit` must be 1 or more").into());
    }
    let algorithm = Algorithm::named(args.text("checksum_algorithm").unwrap_or("sha1"));
    let seconds = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
    let bytes = [('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)];
    Work::on_host(Find {
        folders: folders.map_err(|why| args.error("paths", why))?,
        patterns: patterns(args, "patterns")?,
        excludes: patterns(args, "excludes")?,
        file_type: args.text("file_type").unwrap_or("file").to_owned(),
        levels: if is_set("recurse") { depth.unwrap_or(usize::MAX) } else { 1 },
        follows_links: is_set("follow"),
        lists_hidden: is_set("hidden"),
        contains: lines::regex_argument(args, "contains")?,
        reads_whole_file: is_set("read_whole_file"),
        age: quantity(args, "age", seconds)?,
        age_stamp: args.text("age_stamp").unwrap_or("mtime").to_owned(),
        size: quantity(args, "size", bytes)?,
        mode: mode_argument(args, "mode")?.map(|mode| mode.apply(0, false, 0)),
        is_mode_exact: args.flag("exact_mode").unwrap_or(true),
        limit: args.number("limit")?.unwrap_or(usize::MAX),
        algorithm: algorithm.filter(|_| is_set("get_checksum")),
    })
}

fn matches_at_start(regex: &Regex, text: &str) -> Result<bool, Halt> {
    Ok(regex.find(text).map_err(lines::backtrack_limit_error)?.is_some_and(|it| it.start() == 0))
}

fn any_matches(patterns: &[Pattern], name: &str) -> Result<bool, Halt> {
    let results = patterns.iter().map(|pattern| match pattern {
        Pattern::Shell(pattern) => Ok(pattern.matches(name)),
        Pattern::Regex(regex) => matches_at_start(regex, name),
    });
    Ok(Halt::all(results)?.contains(&true))
}

/// A negative bound is an upper one.
fn is_within(value: i64, bound: Option<i64>) -> bool {
    bound.is_none_or(
        |bound| if bound < 0 { value <= bound.saturating_neg() } else { value >= bound },
    )
}

/// What a walk has met. Each entry has its path as the task spells it, which may go through links.
#[derive(Default)]
struct Walk {
    entries: Vec<(String, Found)>,
    skipped: Map<String, Value>,
}

impl Find {
    /// Lists a level at a time, so that each level costs the same few round trips.
    fn walk(&self, host: &View<'_>, folder: &RemotePath) -> Result<Walk, Halt> {
        let (top, mut walk) = (host.expand(folder)?, Walk::default());
        let found = host.find(folder, Follow::Yes)?;
        if found.kind() != Some(&Kind::Directory) {
            walk.skipped.insert(top.clone(), format!("'{top}' is not a directory").into());
            return Ok(walk);
        }
        let mut entered: HashSet<RealPath> = HashSet::from([found.path.clone()]);
        let mut level = vec![(top, found)];
        for depth in 1..=self.levels {
            let listings: Vec<_> = level.iter().map(|(_, found)| host.list(found)).collect();
            let start = walk.entries.len();
            for ((path, _), listing) in level.iter().zip(listings) {
                let child =
                    |it: Found| (format!("{}/{}", path.trim_end_matches('/'), it.path.name()), it);
                match listing {
                    // Skipping a directory for one odd name in it would hide all the others.
                    Err(Halt::Fail(why)) if !why.contains("line break") => {
                        _ = walk.skipped.insert(path.clone(), why.into())
                    }
                    listing => walk.entries.extend(listing?.into_iter().map(child)),
                }
            }
            if walk.entries.len() > TREE_ENTRIES {
                return Err(Halt::Refuse(format!(
                    "{folder} contains more than the limit of {TREE_ENTRIES} entries; set `depth`, \
                     or use a `command`"
                )));
            }
            if depth == self.levels || start == walk.entries.len() {
                break;
            }
            let next = walk.entries[start..].iter().map(|(path, found)| {
                if !self.follows_links || !matches!(found.kind(), Some(Kind::Link(_))) {
                    return Ok((path.clone(), found.clone(), false));
                }
                match host.find(&(&found.path).into(), Follow::Yes) {
                    Err(Halt::Fail(_)) => Ok((path.clone(), found.clone(), false)),
                    target => Ok((path.clone(), target?, true)),
                }
            });
            level.clear();
            for (path, found, is_link) in Halt::all(next)? {
                // A link to a directory of an earlier level could lead in a circle.
                let is_cycle = is_link && entered.contains(&found.path);
                if found.kind() == Some(&Kind::Directory) && !is_cycle {
                    level.push((path, found));
                }
            }
            entered.extend(level.iter().map(|(_, found)| found.path.clone()));
        }
        Ok(walk)
    }

    fn has_content(&self, host: &View<'_>, file: &Found) -> Result<bool, Halt> {
        let Some(regex) = self.contains.as_ref().filter(|_| self.file_type == "file") else {
            return Ok(true);
        };
        let bytes = host.read(&(&file.path).into())?.1.unwrap_or_default();
        if self.reads_whole_file {
            return lines::matches(regex, &bytes);
        }
        let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        Ok(Halt::all(text.split_inclusive('\n').map(|it| matches_at_start(regex, it)))?
            .contains(&true))
    }

    /// Returns what is registered for an entry that passes every test.
    fn describe(&self, host: &View<'_>, path: &str, found: &Found) -> Result<Option<Value>, Halt> {
        let (Some(entry), name) = (&found.entry, found.path.name()) else { return Ok(None) };
        let is_file = entry.kind == Kind::File;
        let has_type = match self.file_type.as_str() {
            "file" => is_file,
            "directory" => entry.kind == Kind::Directory,
            "link" => matches!(entry.kind, Kind::Link(_)),
            _ => true,
        };
        let mode = entry.attributes.mode;
        let has_mode = |bits| if self.is_mode_exact { mode == bits } else { mode & bits != 0 };
        let passes = has_type
            && (self.lists_hidden || !name.starts_with('.'))
            && (self.patterns.is_empty() || any_matches(&self.patterns, name)?)
            && !any_matches(&self.excludes, name)?
            && (!is_file || is_within(entry.size.try_into().unwrap_or(i64::MAX), self.size))
            && self.mode.is_none_or(has_mode)
            && self.has_content(host, found)?;
        if !passes {
            return Ok(None);
        }
        let mut fields = stat::fields(entry);
        fields.shift_remove("exists");
        fields.insert("path".into(), path.into());
        fields.extend(stat::measured_fields(host, found)?);
        if self.age.is_some() {
            let now = host.query(sh!("exec date +%s"))?.text().trim().parse::<i64>().unwrap_or(0);
            let stamp = fields.get(&self.age_stamp).and_then(Value::as_i64).unwrap_or(now);
            if !is_within(now.saturating_sub(stamp).max(0), self.age) {
                return Ok(None);
            }
        }
        if let Some(algorithm) = self.algorithm.filter(|_| is_file) {
            fields.insert("checksum".into(), host.checksum(found, algorithm)?.into());
        }
        Ok(Some(fields.into()))
    }
}

impl Resource for Find {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let walks = Halt::all(self.folders.iter().map(|folder| self.walk(host, folder)))?;
        let entries = || walks.iter().flat_map(|walk| &walk.entries);
        let files = Halt::all(entries().map(|(path, found)| self.describe(host, path, found)))?;
        let files: Vec<Value> = files.into_iter().flatten().take(self.limit).collect();
        let skipped: Map<_, _> = walks.iter().flat_map(|walk| walk.skipped.clone()).collect();
        let warnings = skipped
            .iter()
            .map(|(path, why)| {
                format!("{path} cannot be listed: {}", why.as_str().unwrap_or_default())
            })
            .collect();
        Ok(Decision { warnings, ..Decision::unchanged(format!("found {}", files.len())) }
            .result("matched", files.len())
            .result("examined", entries().count())
            .result("files", files)
            .result("skipped_paths", skipped))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn reads_live_state(&self) -> bool {
        true
    }
}
