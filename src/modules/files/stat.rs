//! `stat` and `slurp` read what is at a path, for later tasks to use.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::changes::wrong_kind;
use crate::host::files::{Algorithm, Entry, Follow, Found, Kind, RemotePath};
use crate::host::{Halt, View};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::sh;

pub const STAT: Module = Module {
    names: &["stat"],
    about: "Read what is at a path",
    params: &[
        Param::required(&["path", "dest", "name"], Type::Path).about("The path."),
        Param::optional(&["follow"], Type::Bool)
            .by_default("`false`")
            .about("Describe a link's target."),
        Param::optional(&["get_checksum"], Type::Bool)
            .by_default("`true`")
            .about("Register a file's checksum."),
        Param::optional(
            &["checksum_algorithm", "checksum_algo", "checksum"],
            Type::Choice(Algorithm::NAMES),
        )
        .by_default("`sha1`")
        .about("Which checksum."),
        Param::optional(&["get_mime", "mime", "mime_type", "mime-type"], Type::Choice(&["no"]))
            .about("It can only be turned off."),
        Param::optional(&["get_attributes", "attr", "attributes"], Type::Choice(&["no"]))
            .about("It can only be turned off."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        let algorithm = Algorithm::named(args.text("checksum_algorithm").unwrap_or("sha1"));
        Work::on_host(Stat {
            path: args.need("path", Args::path)?,
            follow: if args.flag("follow") == Some(true) { Follow::Yes } else { Follow::No },
            algorithm: algorithm.filter(|_| args.flag("get_checksum") != Some(false)),
        })
    },
};

pub const SLURP: Module = Module {
    names: &["slurp"],
    about: "Read a file of the host, as base64",
    params: &[Param::required(&["src", "path"], Type::Path).about("The file.")],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| Work::on_host(Slurp(args.need("src", Args::path)?)),
};

struct Slurp(RemotePath);

impl Resource for Slurp {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (found, bytes) = host.read(&self.0)?;
        let bytes = bytes.ok_or_else(|| wrong_kind(&found, "a file"))?;
        let decision = Decision::unchanged(format!("read {}", self.0));
        Ok(if found.is_private() { decision.result("private", true) } else { decision }
            .result("content", BASE64_STANDARD.encode(bytes))
            .result("encoding", "base64")
            .result("source", self.0.as_str()))
    }
}

struct Stat {
    path: RemotePath,
    follow: Follow,
    algorithm: Option<Algorithm>,
}

impl Resource for Stat {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let found = host.find(&self.path, self.follow)?;
        let Some(entry) = &found.entry else {
            let decision = Decision::unchanged(format!("{} is absent", self.path));
            return Ok(decision.result("stat", json!({ "exists": false })));
        };
        let target = match host.find(&self.path, Follow::Yes) {
            // A link that is part of a cycle still exists.
            Err(Halt::Fail(_)) => None,
            target => Some(target?),
        };
        let [readable, writeable, executable] =
            target.as_ref().map_or(Ok([false; 3]), |it| access(host, it))?;
        let mut stat = fields(entry);
        let mut set = |name: &str, value: Value| stat.insert(name.to_owned(), value);
        set("path", host.expand(&self.path)?.into());
        set("readable", readable.into());
        set("writeable", writeable.into());
        set("executable", executable.into());
        if let Kind::Link(link_target) = &entry.kind {
            set("lnk_target", link_target.as_str().into());
            set("lnk_source", target.as_ref().unwrap_or(&found).path.as_str().into());
        }
        if let Some(algorithm) = self.algorithm.filter(|_| readable && entry.kind == Kind::File) {
            set("checksum", host.checksum(&found, algorithm)?.into());
        }
        stat.extend(measured_fields(host, &found)?);
        Ok(Decision::unchanged(format!("{} is {}", self.path, entry.kind)).result("stat", stat))
    }
}

pub(super) fn measured_fields(host: &View<'_>, found: &Found) -> Result<Map<String, Value>, Halt> {
    let fields = host.measure(found)?.into_iter().flat_map(|it| -> [(_, Value); 6] {
        [
            ("dev", it.device.into()),
            ("inode", it.inode.into()),
            ("nlink", it.links.into()),
            ("atime", it.accessed.into()),
            ("mtime", it.modified.into()),
            ("ctime", it.changed.into()),
        ]
    });
    Ok(fields.map(|(name, value)| (name.to_owned(), value)).collect())
}

pub(super) fn fields(entry: &Entry) -> Map<String, Value> {
    let (kind, attributes) = (&entry.kind, &entry.attributes);
    let kinds = [
        ("exists", true),
        ("isreg", *kind == Kind::File),
        ("isdir", *kind == Kind::Directory),
        ("islnk", matches!(kind, Kind::Link(_))),
        ("issock", *kind == Kind::Socket),
        ("isfifo", *kind == Kind::Fifo),
        ("isblk", *kind == Kind::BlockDevice),
        ("ischr", *kind == Kind::CharacterDevice),
    ];
    let bits = ["xoth", "woth", "roth", "xgrp", "wgrp", "rgrp", "xusr", "wusr", "rusr"];
    let bits = bits.into_iter().zip(0..).chain([("isgid", 10), ("isuid", 11)]);
    let flags =
        kinds.into_iter().chain(bits.map(|(name, bit)| (name, attributes.mode >> bit & 1 == 1)));
    let values: [(_, Value); 6] = [
        ("mode", format!("{:04o}", attributes.mode).into()),
        ("uid", attributes.owner.id.into()),
        ("gid", attributes.group.id.into()),
        ("pw_name", attributes.owner.name.as_str().into()),
        ("gr_name", attributes.group.name.as_str().into()),
        ("size", entry.size.into()),
    ];
    let all = flags.map(|(name, flag)| (name, flag.into())).chain(values);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Returns whether this user may read, write and execute. The host is asked if groups or ACLs
/// decide.
fn access(host: &View<'_>, found: &Found) -> Result<[bool; 3], Halt> {
    let Some(Entry { kind, attributes, .. }) = &found.entry else { return Ok([false; 3]) };
    let uid = host.identity().uid;
    if uid == 0 {
        return Ok([true, true, *kind == Kind::Directory || attributes.mode & 0o111 != 0]);
    }
    if attributes.owner.id == Some(uid) {
        return Ok([0o400, 0o200, 0o100].map(|bit| attributes.mode & bit != 0));
    }
    let path = found.path.as_str();
    let reply = host.query(sh!("for may in r w x; do [ -$may ", path, " ] && echo $may; done"))?;
    Ok([b'r', b'w', b'x'].map(|may| reply.stdout.contains(&may)))
}
