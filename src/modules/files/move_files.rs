//! `move_files` moves the files of a directory that match some patterns into a backup folder.

use super::changes::wrong_kind;
use super::{Changes, Wanted};
use crate::host::files::{FileOp, Follow, Found, Kind, RemotePath, WriteOptions, sha256};
use crate::host::{Halt, View};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::{InputError, NamePattern};

pub const MOVE_FILES: Module = Module {
    names: &["move_files"],
    about: "Move the files of a directory that match patterns into a backup folder",
    params: &[
        Param::required(&["path", "src"], Type::Path).about(
            "The directory. Its files and links are looked at, and its subdirectories are \
             not.",
        ),
        Param::required(&["dest"], Type::Path)
            .about("The backup folder, created when there is something to move."),
        Param::required(&["patterns"], Type::List)
            .about("Shell patterns for names: `*`, `?`, `[a-z]`."),
        Param::optional(&["excludes"], Type::List)
            .about("Patterns for the names of files to leave in place."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct MoveFiles {
    path: RemotePath,
    dest: RemotePath,
    patterns: Vec<NamePattern>,
    excludes: Vec<NamePattern>,
}

fn build(args: &Args<'_>) -> Built {
    let globs = |name| -> Result<Vec<NamePattern>, InputError> {
        let compile = |pattern: &String| {
            NamePattern::new(pattern).ok_or_else(|| {
                args.error(name, format!("`{pattern}` is not a valid file name pattern"))
                    .hint("use `*`, `?` and `[a-z]`, and no `/`")
            })
        };
        args.list(name).unwrap_or_default().iter().map(compile).collect()
    };
    Work::on_host(MoveFiles {
        path: args.need("path", Args::path)?,
        dest: args.need("dest", Args::path)?,
        patterns: globs("patterns")?,
        excludes: globs("excludes")?,
    })
}

impl Resource for MoveFiles {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (from, to) = (host.find(&self.path, Follow::Yes), host.find(&self.dest, Follow::Yes));
        let (from, to) = (from?, to?);
        if from.path == to.path {
            return Err(Halt::Refuse(format!("`path` and `dest` are both {}", from.path)));
        }
        if from.kind().is_some_and(|kind| *kind != Kind::Directory) {
            return Err(wrong_kind(&from, "a directory"));
        }
        let mut files = host.list(&from)?;
        files.retain(|file| {
            let any =
                |globs: &[NamePattern]| globs.iter().any(|glob| glob.matches(file.path.name()));
            matches!(file.kind(), Some(Kind::File | Kind::Link(_)))
                && any(&self.patterns)
                && !any(&self.excludes)
        });
        let mut changes = Changes::default();
        if !files.is_empty() {
            changes.directory(host, &to, &Wanted::default())?;
        }
        Halt::all(files.iter().map(|file| self.move_one(&mut changes, host, file)))?;
        let names: Vec<&str> = files.iter().map(|file| file.path.name()).collect();
        let mut decision = changes.decide(format!("no file in {} matches", self.path));
        if !names.is_empty() {
            decision.summary = format!("move {} to {}", names.join(", "), self.dest);
        }
        Ok(decision.result("moved", names))
    }
}

/// Returns a digest that is equal for two files with the same content, or two links with the same
/// target.
fn fingerprint(host: &View<'_>, found: &Found) -> Result<Option<String>, Halt> {
    Ok(match found.kind() {
        Some(Kind::File) => host.digest(&(&found.path).into())?.1,
        other => other.map(|kind| sha256(kind.to_string().as_bytes())),
    })
}

impl MoveFiles {
    /// Copies the file before removing it, so that nothing is lost if the run is interrupted.
    fn move_one(&self, changes: &mut Changes, host: &View<'_>, file: &Found) -> Result<(), Halt> {
        let find = |name: &str| host.find(&self.dest.join(name).map_err(Halt::Refuse)?, Follow::No);
        let (ours, destination) = (fingerprint(host, file), find(file.path.name()));
        let (Some(ours), Some(entry), mut destination) = (ours?, &file.entry, destination?) else {
            return Ok(());
        };
        let is_taken =
            |destination: &Found| Ok(fingerprint(host, destination)?.is_some_and(|it| it != ours));
        if is_taken(&destination)? {
            destination = find(&format!("{}.{ours:.8}", file.path.name()))?;
            if is_taken(&destination)? {
                return Err(Halt::Fail(format!(
                    "a different file already exists at {}",
                    destination.path
                )));
            }
        }
        if destination.entry.is_none() {
            let mut attributes = entry.attributes.clone();
            if file.is_enclosed && !destination.is_enclosed && entry.kind == Kind::File {
                attributes.mode &= !0o077;
            }
            let op = match &entry.kind {
                Kind::Link(target) => FileOp::Link { target: target.clone(), attributes },
                _ => FileOp::Copy {
                    from: file.path.clone(),
                    size: entry.size,
                    attributes,
                    options: WriteOptions {
                        times_of: Some(file.path.clone()),
                        ..Default::default()
                    },
                },
            };
            changes.push(destination.action(op), []);
        }
        let diff = Diff::value("place", file.path.as_str(), destination.path.as_str());
        changes.push(file.action(FileOp::Remove), [diff]);
        Ok(())
    }
}
