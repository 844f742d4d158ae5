//! `unarchive` extracts a tar archive into a directory.

mod members;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::members::{Member, Shape};
use super::changes::wrong_kind;
use super::copy::at_src;
use crate::host::files::{
    Archive, Compression, Content, Differences, Extract, Follow, Kind, RemotePath,
};
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Built, Decision, Diff, FileParam, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::InputError;

pub const UNARCHIVE: Module = Module {
    names: &["unarchive"],
    about: "Unpack a tar archive on the host",
    params: &[
        Param::required(&["src"], Type::Line)
            .naming(FileParam::Files)
            .about("A tar archive, plain or compressed."),
        Param::required(&["dest"], Type::Path).about("A directory that exists."),
        Param::optional(&["remote_src"], Type::Bool)
            .by_default("`false`")
            .about("`src` is on the host."),
        Param::optional(&["creates"], Type::Path).about("Unpack only if this path is missing."),
        Param::optional(&["extra_opts"], Type::List).about(
            "Options for `tar`. Without `creates`, only `--strip-components=N` and \
             `--no-same-owner`, and with `remote_src` also `--exclude=PATTERN`.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["src", "dest"]),
    build,
};

struct Unarchive {
    src: String,
    source: Source,
    dest: RemotePath,
    creates: Option<RemotePath>,
    options: Vec<String>,
}

enum Source {
    /// The members are not read if `creates` tells whether the work is done.
    Local(Content, Compression, Arc<[Member]>),
    OnHost(RemotePath),
}

fn build(args: &Args<'_>) -> Built {
    let (src, creates) = (args.need("src", Args::string)?, args.path("creates"));
    let options = args.list("extra_opts").unwrap_or_default();
    if src.ends_with(".zip") {
        return Err(args.error("src", "`unarchive` supports only tar archives").into());
    }
    let source = if args.flag("remote_src") == Some(true) {
        if creates.is_none() {
            // A plan passes the options to `tar --compare`, where some would run programs or write
            // files.
            let others = options.iter().filter(|option| !option.starts_with("--exclude="));
            stripped(args, &others.cloned().collect::<Vec<_>>())?;
        }
        let hint = "download an archive with `get_url` first";
        Source::OnHost(RemotePath::parse(&src).map_err(|why| args.error("src", why).hint(hint))?)
    } else {
        let content = args.content(&src).map_err(|error| at_src(args, error))?;
        let unreadable = |error| args.error("src", format!("cannot read this archive: {error}"));
        let compression = Compression::of(&content).map_err(unreadable)?;
        let members = match creates {
            Some(_) => Arc::default(),
            None => {
                members::of(&content, compression, stripped(args, &options)?).map_err(|error| {
                    unreadable(error).hint("set `creates`, so that only the host has to read it")
                })?
            }
        };
        Source::Local(content, compression, members)
    };
    Work::on_host(Unarchive { src, source, dest: args.need("dest", Args::path)?, creates, options })
}

/// Returns how many leading components `tar` strips from each name.
fn stripped(args: &Args<'_>, options: &[String]) -> Result<usize, InputError> {
    options.iter().filter(|option| *option != "--no-same-owner").try_fold(0, |_, option| {
        option.strip_prefix("--strip-components=").and_then(|n| n.parse().ok()).ok_or_else(|| {
            args.error("extra_opts", format!("a plan cannot tell what `{option}` does"))
                .hint("add `creates`, or use only `--strip-components=N` and `--no-same-owner`")
        })
    })
}

impl Resource for Unarchive {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let unchanged = |why| Ok(Decision::unchanged(why).result("dest", self.dest.as_str()));
        let dest = host.find(&self.dest, Follow::Yes);
        if let Some(creates) = &self.creates
            && host.find(creates, Follow::Yes)?.entry.is_some()
        {
            return unchanged(format!("{creates} exists"));
        }
        let dest = dest?;
        let (archive, archive_exists) = match &self.source {
            Source::Local(content, compression, _) => {
                (Archive::Sent(content.clone(), *compression), true)
            }
            Source::OnHost(path) => {
                let found = host.find(path, Follow::Yes)?;
                let archive_exists = found.kind() == Some(&Kind::File);
                if !archive_exists && (found.entry.is_some() || !host.may_gain_files()) {
                    return Err(wrong_kind(&found, "a file"));
                }
                (Archive::OnHost(found.path), archive_exists)
            }
        };
        let has_dest = dest.kind() == Some(&Kind::Directory);
        if !has_dest && (dest.entry.is_some() || !host.may_gain_files()) {
            return Err(wrong_kind(&dest, "a directory"));
        }
        let (options, digests) = (self.options.clone(), Vec::new());
        let mut extract = Extract { archive, into: dest.path, options, digests };
        let mut replaced = BTreeSet::new();
        if self.creates.is_none() && archive_exists && has_dest {
            let differences = self.compare(host, &extract)?;
            if differences.replaced.is_empty() && !differences.has_missing {
                return unchanged(format!(
                    "{} already contains the files of {}",
                    self.dest, self.src
                ));
            }
            replaced = differences.replaced;
        }
        if host.round.is_reviewed {
            extract.digests = self.digests(host, &replaced)?;
        }
        let diff = |path| Diff::value(path, "its present content", "the archive's");
        let diffs = replaced.into_iter().map(diff).collect();
        let summary = format!("unpack {} into {}", self.src, self.dest);
        let decision = Decision::change(summary, vec![Action::Extract(extract)]);
        Ok(Decision { diffs, ..decision }.result("dest", self.dest.as_str()))
    }
}

impl Unarchive {
    /// Returns the digests of the archive and of the files that it replaces. A file that has not
    /// been downloaded yet, or cannot be read, has none.
    fn digests(&self, host: &View<'_>, replaced: &BTreeSet<String>) -> Result<Vec<String>, Halt> {
        let archive = match &self.source {
            Source::OnHost(path) => Some(path.clone()),
            Source::Local(..) => None,
        };
        let replaced = replaced.iter().filter_map(|path| RemotePath::parse(path).ok());
        let digest = |path| match host.digest(&path) {
            Err(Halt::Fail(_)) => Ok(None),
            result => result.map(|(_, digest)| digest),
        };
        let digests = Halt::all(archive.into_iter().chain(replaced).map(digest))?;
        Ok(digests.into_iter().flatten().collect())
    }

    /// Compares contents and links. Modes and owners are left for a later `file` task to change.
    fn compare(&self, host: &View<'_>, extract: &Extract) -> Result<Differences, Halt> {
        let Source::Local(.., members) = &self.source else {
            return extract.compare(host);
        };
        let compare = |member: &Member| {
            let path = self.dest.join(&member.name).map_err(Halt::Refuse)?;
            let found = host.find(&path, Follow::No);
            let is_same = match &member.shape {
                Shape::File(digest) => host.digest(&path)?.1.as_ref() == Some(digest),
                Shape::Link(target) => found.clone()?.kind() == Some(&Kind::Link(target.clone())),
                Shape::Other => true,
            };
            Ok((found?, is_same))
        };
        let mut differences = Differences::default();
        for (found, is_same) in Halt::all(members.iter().map(compare))? {
            match found.entry {
                None => differences.has_missing = true,
                Some(_) if is_same => {}
                Some(_) => _ = differences.replaced.insert(found.path.to_string()),
            }
        }
        Ok(differences)
    }
}
