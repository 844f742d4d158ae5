//! Restores files to their earlier state, as far as that loses nothing that someone else did.

use std::collections::HashMap;
use std::iter::repeat;

use super::history::{is_same, matches_record, rewind};
use super::{aliases, is_kept, listed};
use crate::host::authorities::{RebuildTrust, TrustStore};
use crate::host::files::{FileOp, Follow, Found, Kind, RealPath, RemotePath, WriteOptions};
use crate::host::journal::{self, Changes, FileChange, FileState, KnownContent, copies};
use crate::host::{Action, Halt, View};
use crate::modules::{Decision, Diff};

/// A path that contains a string in `keep` is kept. `also` names files that pods write, which no
/// journal records.
pub fn restore(
    host: &View<'_>,
    (changes, others): (&Changes, &Changes),
    keep: &[String],
    also: &[RemotePath],
) -> Result<Decision, Halt> {
    let was_directory = |path: &RealPath| {
        let first = changes.files.get(path).and_then(|history| history.first()?.before.as_ref());
        first.is_some_and(|was| was.kind == Kind::Directory)
    };
    let found = Halt::all(changes.files.keys().map(|path| {
        let found = host.find(&path.into(), Follow::No)?;
        // If the path now goes through a link, it leads to someone else's file.
        let is_elsewhere = found.path != *path || !found.missing_parents.iter().all(was_directory);
        // A directory that enlist created is removed in a later step.
        let is_directory = found.kind() == Some(&Kind::Directory) || was_directory(path);
        let is_passed = is_elsewhere || is_directory && changes.new_directories.contains(path);
        Ok((!is_passed).then_some(found))
    }));
    let (written, found) = (written_by_pods(host, (changes, others), keep, also), found?);
    let restored = found.iter().flatten().filter(|it| !is_kept(it.path.as_str(), keep));
    let histories = aliases::histories(changes, restored);
    let mut parts = Halt::all(found.iter().map(|found| {
        let Some(found @ Found { path, .. }) = found else { return Ok(Decision::default()) };
        if is_kept(path.as_str(), keep) {
            return Ok(Decision::default().warn(format!("{path} is kept, as a path to keep")));
        }
        histories.get(path).map_or(Ok(Decision::default()), |it| restore_one(host, found, it))
    }))?;
    keep_last_copies(changes, &mut parts);
    keep_keys(host, changes, &mut parts)?;
    let mut all = parts.into_iter().chain([written?]).fold(Decision::default(), Decision::and);
    // Without a rebuild, the bundle that programs read would still trust a removed authority.
    for store in [TrustStore::Debian, TrustStore::RedHat] {
        if changes.files.keys().any(|path| path.parent().as_str() == store.folder()) {
            all.actions.push(Action::Trust(RebuildTrust { store, after_removal: true }));
        }
    }
    Ok(Decision {
        diffs: all.diffs,
        warnings: all.warnings,
        ..listed(all.actions, "no files are left to restore")
    })
}

/// Keeps a file that was moved aside if the original cannot be restored, since it may be the only
/// copy. `parts` has a decision for each file in `changes`.
fn keep_last_copies(changes: &Changes, parts: &mut [Decision]) {
    let moved_away = |change: &FileChange| match (&change.before, &change.after) {
        (Some(FileState { content: KnownContent::Digest(digest), .. }), None) => {
            Some(digest.clone())
        }
        _ => None,
    };
    let stays_away = changes.files.iter().zip(&*parts).filter(|(_, it)| !it.warnings.is_empty());
    let owners: HashMap<String, &RealPath> = stays_away
        .flat_map(|((path, history), _)| history.iter().filter_map(moved_away).zip(repeat(path)))
        .collect();
    for ((path, history), part) in changes.files.iter().zip(parts) {
        let owner = match history.last().and_then(|change| change.after.as_ref()) {
            Some(FileState { content: KnownContent::Digest(digest), .. }) => owners.get(digest),
            _ => None,
        };
        if let Some(owner) = owner.filter(|_| is_removal(part)) {
            *part = Decision::default().warn(format!(
                "{path} is kept, since it holds what {owner} did, which is not put back"
            ));
        }
    }
}

/// Keeps the keys of a repository that stays, since every update would fail without them.
fn keep_keys(host: &View<'_>, changes: &Changes, parts: &mut [Decision]) -> Result<(), Halt> {
    let is_repository = |path: &RealPath| {
        ["/etc/apt/sources.list.d", "/etc/yum.repos.d"].contains(&path.parent().as_str())
    };
    let kept = (changes.files.keys().zip(&*parts))
        .filter(|(path, part)| is_repository(path) && !part.warnings.is_empty())
        .map(|(path, _)| Ok((path, host.read(&path.into())?.1.unwrap_or_default())));
    for (repository, bytes) in Halt::all(kept)? {
        let text = String::from_utf8_lossy(&bytes);
        for (path, part) in changes.files.keys().zip(&mut *parts) {
            if is_removal(part) && text.contains(path.as_str()) {
                let why = format!("{path} is kept, since {repository} stays and names it");
                *part = Decision::default().warn(why);
            }
        }
    }
    Ok(())
}

fn is_removal(part: &Decision) -> bool {
    matches!(&part.actions[..], [Action::File(it)] if matches!(it.op, FileOp::Remove))
}

fn restore_one(host: &View<'_>, found: &Found, history: &[FileChange]) -> Result<Decision, Halt> {
    let path = &found.path;
    let left = |why: &str| Ok(Decision::default().warn(format!("{path} {why}")));
    let digest = match found.kind() {
        Some(Kind::File) => host.digest(&path.into()).map(|it| it.1),
        _ => Ok(None),
    };
    let (history, digest) = (with_first_copy(host, path, history)?, digest?);
    let content = digest.map_or(KnownContent::Unknown, KnownContent::Digest);
    let now = found.entry.as_ref().map(|entry| FileState::of(entry, content));
    let original = history.first().and_then(|first| first.before.as_ref());
    let is_rewritten = history
        .iter()
        .any(|it| it.after.as_ref().is_none_or(|it| it.content != KnownContent::Untouched));
    let is_original = |state: Option<&FileState>| {
        let is_content_unknown =
            original.is_some_and(|it| it.content == KnownContent::Untouched) && is_rewritten;
        !is_content_unknown && matches_record(state, original)
    };
    if is_original(now.as_ref()) {
        return Ok(Decision::default());
    }
    let states = rewind(now.clone(), &history);
    let Some(oldest) = states.last() else {
        let last = history.last().and_then(|change| change.after.as_ref());
        return left(match (&now, last) {
            (None, _) => "was deleted after enlist changed it, and is not put back",
            (_, Some(last)) if last.kind == Kind::File && last.content == KnownContent::Unknown => {
                "may have been edited, since the journal does not say what enlist wrote, and is left as it is"
            }
            _ => "was edited after enlist wrote it, and is left as it is",
        });
    };
    let Some(decision) = restore_snapshot(host, found, now.as_ref(), oldest.as_ref())? else {
        return match &now {
            Some(now) if now.kind != Kind::Directory && states.iter().any(Option::is_none) => {
                Ok(Decision::change("", vec![found.action(FileOp::Remove)]))
            }
            Some(_) => left("is left as it is, since there is no copy of what it was before"),
            None => left("was deleted with no copy kept, and cannot be put back"),
        };
    };
    Ok(match states.len() == history.len() || matches_record(oldest.as_ref(), original) {
        true => decision,
        false => decision.warn(format!(
            "{path} was edited between two changes by enlist, and goes back only to that edit"
        )),
    })
}

/// Fills in the digest of the one copy that a journal of version 1 kept.
fn with_first_copy(
    host: &View<'_>,
    path: &RealPath,
    history: &[FileChange],
) -> Result<Vec<FileChange>, Halt> {
    let mut history = history.to_vec();
    for before in history.iter_mut().filter_map(|change| change.before.as_mut()) {
        if before.content == KnownContent::FirstCopy {
            let digest = host.digest(&in_journal(host, &copies::first_of(path))?)?.1;
            before.content = digest.map_or(KnownContent::Unknown, KnownContent::Digest);
        }
    }
    Ok(history)
}

fn in_journal(host: &View<'_>, name: &str) -> Result<RemotePath, Halt> {
    RemotePath::parse(&format!("{}/{name}", journal::folder(host.identity()))).map_err(Halt::Refuse)
}

/// Returns `None` if the path cannot be restored to `was`.
fn restore_snapshot(
    host: &View<'_>,
    found: &Found,
    now: Option<&FileState>,
    was: Option<&FileState>,
) -> Result<Option<Decision>, Halt> {
    let change = |op| Decision::change("", vec![found.action(op)]);
    let is_directory = found.kind() == Some(&Kind::Directory);
    let Some(was) = was else {
        return Ok(match now {
            None => Some(Decision::default()),
            Some(_) => (!is_directory).then(|| change(FileOp::Remove)),
        });
    };
    let attributes = was.attributes.clone().unwrap_or_else(|| found.attributes_for(&was.kind));
    if let Some(now) = now.filter(|now| now.kind == was.kind)
        && (was.kind != Kind::File || now.content == was.content)
    {
        let is_as_it_was = now.attributes.as_ref().is_some_and(|it| is_same(it, &attributes));
        let change = (!is_as_it_was).then(|| change(FileOp::SetAttributes(attributes)));
        return Ok(Some(change.unwrap_or_default()));
    }
    Ok(match (&was.kind, &was.content) {
        _ if is_directory => None,
        (Kind::File, KnownContent::Digest(digest)) => {
            let names = [copies::of(&found.path, digest), copies::first_of(&found.path)];
            let copies = Halt::all(names.iter().map(|it| host.digest(&in_journal(host, it)?)))?;
            let Some((copy, _)) = copies.into_iter().find(|it| it.1.as_ref() == Some(digest))
            else {
                return Ok(None);
            };
            let size = copy.entry.as_ref().map_or(0, |entry| entry.size);
            let diff = content_diff(host, found, &copy, size, attributes.mode)?;
            let options = WriteOptions::default();
            Some(change(FileOp::Copy { from: copy.path, size, attributes, options }).diff(diff))
        }
        (Kind::Link(target), _) => {
            Some(change(FileOp::Link { target: target.clone(), attributes }))
        }
        (Kind::Directory, _) if now.is_none() => Some(
            change(FileOp::MakeDirectory(attributes))
                .warn(format!("what {} held was not kept", found.path)),
        ),
        _ => None,
    })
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
    Ok(Diff::content(found, now?.as_deref(), &old, mode).copied_on_the_host())
}

/// Removes each listed file that is newer than the scale-up. Other new files beside it, and those
/// in a listed folder, could belong to anyone, so they are kept.
fn written_by_pods(
    host: &View<'_>,
    (changes, others): (&Changes, &Changes),
    keep: &[String],
    listed: &[RemotePath],
) -> Result<Decision, Halt> {
    let Some(since) = changes.since else { return Ok(Decision::default()) };
    let listed = Halt::all(listed.iter().map(|path| host.find(path, Follow::No)))?;
    let folders: std::collections::BTreeSet<RealPath> =
        (listed.iter())
            .map(|it| {
                if it.kind() == Some(&Kind::Directory) { it.path.clone() } else { it.path.parent() }
            })
            .collect();
    let files = folders.iter().map(|it| host.list(&host.find(&it.into(), Follow::No)?));
    let mut decision = Decision::default();
    for file in Halt::all(files)?.concat() {
        let path = &file.path;
        let measured = file.entry.as_ref().and_then(|entry| entry.measured);
        let is_recorded = changes.files.contains_key(path) || others.files.contains_key(path);
        if is_recorded || measured.is_none_or(|it| it.modified <= since) {
            continue;
        }
        let is_listed = listed.iter().any(|it| it.path == *path);
        if is_listed && file.kind() == Some(&Kind::File) && !is_kept(path.as_str(), keep) {
            decision.actions.push(file.action(FileOp::Remove));
        } else {
            decision.warnings.push(format!("{path} is kept, since it is not known to be a pod's"));
        }
    }
    Ok(decision)
}
