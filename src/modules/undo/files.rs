//! Files go back to what they were, unless someone else has edited them since.

use std::collections::BTreeSet;

use super::listed;
use crate::host::files::{
    Attributes, FileOp, Follow, Found, Kind, RealPath, RemotePath, WriteOptions,
};
use crate::host::journal::{self, FileHistory, Ledger, Original};
use crate::host::undo::UndoAction;
use crate::host::{Action, Halt, View};
use crate::modules::{Decision, Diff};

/// `keep` holds parts of paths. `also` names folders whose files go if they are newer than the journal.
pub fn restore(
    host: &View<'_>,
    ledger: &Ledger,
    keep: &[String],
    also: &[RemotePath],
) -> Result<Decision, Halt> {
    let (kept, files): (Vec<_>, Vec<_>) = ledger
        .files
        .iter()
        .partition(|(path, _)| keep.iter().any(|part| format!("{path}/").contains(part)));
    let was_directory = |path: &RealPath| {
        ledger.files.get(path).is_some_and(
            |it| matches!(&it.original, Original::Was(was) if was.kind == Kind::Directory),
        )
    };
    let parts = files.into_iter().map(|(path, history)| {
        let found = host.find(&path.into(), Follow::No)?;
        // A link that now lies on the way leads to somebody else's file.
        if found.path != *path || !found.missing_parents.iter().all(was_directory) {
            return Ok(Decision::default());
        }
        restore_one(host, &found, history)
    });
    let (parts, newer) =
        (Halt::all(parts), Halt::all(also.iter().map(|folder| newer_files(host, ledger, folder))));
    let mut all = parts?.into_iter().chain(newer?).fold(Decision::default(), Decision::and);
    all.warnings.extend(kept.iter().map(|(path, _)| format!("{path} is kept as it is")));
    Ok(Decision {
        diffs: all.diffs,
        warnings: all.warnings,
        ..listed(all.actions, "every file is as it was")
    })
}

fn restore_one(host: &View<'_>, found: &Found, history: &FileHistory) -> Result<Decision, Halt> {
    let path = &found.path;
    let change = |op| Decision::change("", vec![found.action(op)]);
    let left = |why: &str| Ok(Decision::default().warn(format!("{path} {why}")));
    let copy = RemotePath::parse(&format!(
        "{}/{}",
        journal::folder(host.identity()),
        journal::copy_of(path)
    ))
    .map_err(Halt::Refuse)?;
    let now = if found.kind() == Some(&Kind::File) {
        host.digest(&path.into()).map(|it| it.1)
    } else {
        Ok(None)
    };
    let ((copy, old), now) = (host.digest(&copy)?, now?);
    let is_foreign =
        now.as_ref().zip(history.written.as_ref()).is_some_and(|(now, ours)| !ours.contains(now));
    let (kind, attributes) = match &history.original {
        Original::Absent => (None, found.attributes_for(&Kind::File)),
        Original::Was(entry) => (Some(&entry.kind), entry.attributes.clone()),
        Original::Content => (Some(&Kind::File), found.attributes_for(&Kind::File)),
    };
    // With no copy, the content was never replaced.
    if found.kind() == kind && (kind != Some(&Kind::File) || old.is_none() || old == now) {
        return Ok(
            match found.entry.as_ref().filter(|entry| !is_same(&entry.attributes, &attributes)) {
                Some(_) => change(FileOp::SetAttributes(attributes)),
                None => Decision::default(),
            },
        );
    }
    match kind {
        _ if is_foreign => left("was edited after enlist wrote it, and is left as it is"),
        _ if found.kind() == Some(&Kind::Directory) => {
            left("is a directory now, and is left as it is")
        }
        None => Ok(change(FileOp::Remove)),
        Some(Kind::File) if old.is_some() => {
            let size = copy.entry.as_ref().map_or(0, |entry| entry.size);
            let diff = content_diff(host, found, &copy, size, attributes.mode)?;
            Ok(change(FileOp::Copy {
                from: copy.path,
                size,
                attributes,
                options: WriteOptions::default(),
            })
            .diff(diff))
        }
        Some(Kind::Link(target)) => Ok(change(FileOp::Link { target: target.clone(), attributes })),
        Some(Kind::Directory) if found.entry.is_none() => {
            Ok(change(FileOp::MakeDirectory(attributes))
                .warn(format!("what {path} held was not kept")))
        }
        Some(kind) => left(&format!("was {kind}, which cannot be put back")),
    }
}

fn is_same(now: &Attributes, was: &Attributes) -> bool {
    (now.mode, &now.owner.name, &now.group.name) == (was.mode, &was.owner.name, &was.group.name)
}

fn content_diff(
    host: &View<'_>,
    found: &Found,
    copy: &Found,
    size: u64,
    mode: u32,
) -> Result<Diff, Halt> {
    if let Some(hidden) = Diff::hidden(found, size, mode) {
        return Ok(hidden);
    }
    let now = if found.kind() == Some(&Kind::File) {
        host.read(&(&found.path).into()).map(|it| it.1)
    } else {
        Ok(None)
    };
    let old = host.read(&(&copy.path).into())?.1.unwrap_or_default();
    Ok(Diff::content(found, now?.as_deref(), &old, mode))
}

/// Pods write the network's settings to the host, and no journal hears of that.
fn newer_files(host: &View<'_>, ledger: &Ledger, folder: &RemotePath) -> Result<Decision, Halt> {
    let Some(since) = ledger.since else { return Ok(Decision::default()) };
    let mut files = host.list(&host.find(folder, Follow::Yes)?)?;
    files.retain(|file| {
        let measured = file
            .entry
            .as_ref()
            .filter(|entry| entry.kind == Kind::File)
            .and_then(|entry| entry.measured);
        measured.is_some_and(|it| it.modified > since) && !ledger.files.contains_key(&file.path)
    });
    Ok(Decision::change("", files.iter().map(|file| file.action(FileOp::Remove)).collect()))
}

/// After the packages have gone, since they may have files in these.
pub fn prune(host: &View<'_>, ledger: &Ledger) -> Result<Decision, Halt> {
    let found =
        Halt::all(ledger.new_directories.iter().map(|path| host.find(&path.into(), Follow::No)))?;
    let paths: BTreeSet<RealPath> = (found.into_iter())
        .filter(|it| {
            it.kind() == Some(&Kind::Directory) && ledger.new_directories.contains(&it.path)
        })
        .map(|it| it.path)
        .collect();
    let action = (!paths.is_empty())
        .then(|| Action::Undo(UndoAction::Prune(paths.into_iter().rev().collect())));
    Ok(listed(Vec::from_iter(action), "no directory is left to remove"))
}
