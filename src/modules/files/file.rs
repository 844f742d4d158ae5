//! `file` manages directories, links and attributes, and removes paths.

use super::changes::{becomes, with_file_fields, wrong_kind};
use super::times::Times;
use super::{Changes, Parents, Wanted, Writer};
use crate::host::files::{Entry, FileOp, Follow, Found, Kind, RemotePath};
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const FILE: Module = Module {
    names: &["file"],
    about: "Make a directory or a link, set attributes, or remove a path",
    params: with_attributes![
        Param::required(&["path", "dest", "name"], Type::Path).about("The path."),
        Param::optional(
            &["state"],
            Type::Choice(&["absent", "directory", "file", "hard", "link", "touch"])
        )
        .by_default("what is there")
        .about("`file` only sets attributes."),
        Param::optional(&["src"], Type::Line).about("The target of a link."),
        Param::optional(&["recurse"], Type::Bool)
            .by_default("`false`")
            .about("Set the attributes of everything in a directory."),
        Param::optional(&["force"], Type::Bool).by_default("`false`").about(
            "Create a link even if its target does not exist, or if a file or an empty \
                 directory is in the way."
        ),
        Param::optional(&["follow"], Type::Bool)
            .by_default("`true`")
            .about("Set the attributes of a link's target."),
        Param::optional(&["modification_time"], Type::Line)
            .by_default("`now` with `touch`, or else `preserve`")
            .about("`now`, `preserve`, or a time in the host's zone."),
        Param::optional(&["access_time"], Type::Line)
            .by_default("`now` with `touch`, or else `preserve`")
            .about("The same, for the time of the last read."),
        Param::optional(&["modification_time_format"], Type::Line)
            .by_default("`%Y%m%d%H%M.%S`")
            .about("How that time is written."),
        Param::optional(&["access_time_format"], Type::Line)
            .by_default("`%Y%m%d%H%M.%S`")
            .about("How that time is written."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct File {
    path: RemotePath,
    state: State,
    times: Times,
    wanted: Wanted,
    follow: Follow,
    force: bool,
}

enum State {
    /// The path must exist, but may be of any kind.
    Existing,
    File,
    Directory {
        recurse: bool,
    },
    Link(String),
    Hard(RemotePath),
    Touch,
    Absent,
}

fn build(args: &Args<'_>) -> Built {
    let recurse = args.flag("recurse").unwrap_or(false);
    let source = || args.need("src", |args, name| args.text(name).filter(|src| !src.is_empty()));
    let state = match args.text("state") {
        Some("absent") => State::Absent,
        Some("file") => State::File,
        Some("link") => State::Link(source()?.to_owned()),
        Some("hard") => {
            State::Hard(RemotePath::parse(source()?).map_err(|why| args.error("src", why))?)
        }
        Some("touch") => State::Touch,
        None if !recurse => State::Existing,
        _ => State::Directory { recurse },
    };
    for (name, applies, needs) in [
        ("recurse", !recurse || matches!(state, State::Directory { .. }), "`state: directory`"),
        ("src", matches!(state, State::Link(_) | State::Hard(_)), "`state: link` or `hard`"),
    ] {
        if !applies && args.value(name).is_some() {
            return Err(args.error(name, format!("`{name}` requires {needs}")).into());
        }
    }
    let times = Times::from_args(args, matches!(state, State::Touch))?;
    if recurse && !times.are_preserved() {
        return Err(args
            .error("recurse", "`recurse` sets no times")
            .hint("use `find` and a loop")
            .into());
    }
    Work::on_host(File {
        path: args.need("path", Args::path)?,
        state,
        times,
        wanted: Wanted::from_args(args)?,
        follow: if args.flag("follow").unwrap_or(true) { Follow::Yes } else { Follow::No },
        force: args.flag("force").unwrap_or(false),
    })
}

impl Resource for File {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let follow = match self.state {
            State::Absent | State::Link(_) | State::Hard(_) => Follow::No,
            _ => self.follow,
        };
        let (path, mut changes) = (&self.path, Changes::default());
        // This is requested before the first `?`, so that it joins the same batch.
        let source = self.source(host);
        let (found, source) = (host.find(path, follow)?, source?);
        let kind = match (&self.state, found.kind(), &source) {
            (State::Absent, ..) => {
                if found.path.parent() == found.path {
                    return Err(Halt::Refuse(format!("{path} is the root directory")));
                }
                changes.remove(&found);
                let decision = changes.decide(format!("{path} is absent")).deleting();
                return Ok(decision.result("path", path.as_str()).result("state", "absent"));
            }
            (State::Directory { recurse }, ..) => {
                changes.directory(host, &found, &self.wanted)?;
                changes.attributes(host, &found, &self.wanted)?;
                if *recurse && self.wanted != Wanted::default() {
                    let below = host.descendants(&found)?;
                    Halt::all(below.iter().map(|it| changes.attributes(host, it, &self.wanted)))?;
                }
                Kind::Directory
            }
            (State::Link(target), _, Some(source)) => {
                let target = expand(target, host);
                self.link(&mut changes, host, &found, &target, source)?;
                Kind::Link(target)
            }
            (State::Hard(_), _, Some(source)) => {
                self.hard_link(&mut changes, host, &found, source)?;
                Kind::File
            }
            (State::Touch, None, _) => {
                let writer = Writer { wanted: self.wanted.clone(), ..Writer::default() };
                writer.put_into(&mut changes, host, path, String::new().into())?;
                Kind::File
            }
            (State::File, Some(kind @ (Kind::Directory | Kind::Link(_))), _) => {
                return Err(Halt::Fail(format!("{path} is {kind}, not a file")));
            }
            (_, Some(kind), _) => {
                changes.attributes(host, &found, &self.wanted)?;
                kind.clone()
            }
            (_, None, _) => {
                return Err(Halt::Fail(format!(
                    "{path} does not exist; use `state: touch` to create it"
                )));
            }
        };
        let timed = match (&self.state, &source) {
            (State::Link(_), Some(source)) if self.follow == Follow::Yes => source,
            _ => &found,
        };
        if let Some(action) = self.times.action(host, timed)? {
            changes.push(action, []);
        }
        let state = match (&self.state, &kind) {
            (State::Hard(_), _) => "hard",
            (_, Kind::Directory) => "directory",
            (_, Kind::Link(_)) => "link",
            _ => "file",
        };
        let decision = changes.decide(format!("{path} is {kind}"));
        let decision = match &self.state {
            State::Link(target) => decision.result("src", expand(target, host)),
            State::Hard(target) => decision.result("src", target.as_str()),
            _ => decision,
        };
        Ok(with_file_fields(decision, &self.wanted.resolve(host, &found, &kind)?)
            .result("path", path.as_str())
            .result("dest", path.as_str())
            .result("state", state))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match self.state {
            State::Directory { recurse: false } | State::Link(_) => self.decide(host),
            _ => Err(Halt::Fail(
                "in a script, this module can only create a directory or a link".into(),
            )),
        }
    }
}

fn expand(target: &str, host: &View<'_>) -> String {
    let expanded = RemotePath::parse(target).ok().and_then(|path| host.expand(&path).ok());
    expanded.unwrap_or_else(|| target.to_owned())
}

fn is_same_file(one: &Entry, other: &Entry) -> bool {
    let identity = |entry: &Entry| entry.measured.map(|it| (it.device, it.inode));
    identity(one).is_some() && identity(one) == identity(other)
}

impl File {
    /// Finds the target of the link.
    fn source(&self, host: &View<'_>) -> Result<Option<Found>, Halt> {
        let path = match &self.state {
            State::Hard(source) => source.clone(),
            State::Link(target) => RemotePath::parse(target)
                .or_else(|_| self.path.sibling(target))
                .map_err(Halt::Refuse)?,
            _ => return Ok(None),
        };
        host.find(&path, Follow::Yes).map(Some)
    }

    fn may_replace(&self, found: &Found) -> Result<(), Halt> {
        match found.kind() {
            None | Some(Kind::Link(_)) => Ok(()),
            Some(_) if self.force => Ok(()),
            Some(kind) => Err(Halt::Fail(format!(
                "{} is {kind}; set `force: true` to replace it",
                found.path
            ))),
        }
    }

    fn link(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        found: &Found,
        target: &str,
        source: &Found,
    ) -> Result<(), Halt> {
        if source.path == found.path {
            return Err(Halt::Refuse(format!("{} would be a link to itself", found.path)));
        }
        if source.entry.is_none() && !self.force && !host.may_gain_files() {
            let missing = &source.path;
            return Err(Halt::Fail(format!(
                "{missing} does not exist; set `force: true` to create the link anyway"
            )));
        }
        self.may_replace(found)?;
        changes.parents(host, found, &Parents::MustExist)?;
        match self.follow {
            Follow::No => changes.link(host, found, target, &self.wanted),
            Follow::Yes => {
                changes.link(host, found, target, &Wanted::default())?;
                changes.attributes(host, source, &self.wanted)
            }
        }
    }

    fn hard_link(
        &self,
        changes: &mut Changes,
        host: &View<'_>,
        found: &Found,
        source: &Found,
    ) -> Result<(), Halt> {
        let Some(entry) = source.entry.as_ref().filter(|entry| entry.kind == Kind::File) else {
            return Err(wrong_kind(source, "a file"));
        };
        if found.kind() == Some(&Kind::Directory) {
            return Err(wrong_kind(found, "a file"));
        }
        let is_linked = found.entry.as_ref().is_some_and(|there| is_same_file(there, entry));
        let mut linked = found.clone();
        if !is_linked && found.path != source.path {
            self.may_replace(found)?;
            changes.parents(host, found, &Parents::MustExist)?;
            // The run must know when a private file gets a name outside its directory.
            host.opened.borrow_mut().extend(source.is_enclosed.then(|| source.clone()));
            let op = FileOp::HardLink { from: source.path.clone(), entry: entry.clone() };
            changes.push(found.action(op), [becomes(found, format!("the file {}", source.path))]);
            linked.entry = Some(entry.clone());
        }
        changes.attributes(host, &linked, &self.wanted)
    }
}
