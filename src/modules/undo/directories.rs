//! Removes the directories that enlist created, if they are empty. This runs after the packages are
//! removed, since they may use the directories.

use super::{is_kept, listed};
use crate::host::files::{Follow, Kind, RealPath};
use crate::host::journal::Changes;
use crate::host::undo::UndoAction;
use crate::host::{Action, Halt, View};
use crate::modules::Decision;

pub fn prune(host: &View<'_>, changes: &Changes, keep: &[String]) -> Result<Decision, Halt> {
    let made = changes.new_directories.iter().rev().filter(|path| !is_kept(path.as_str(), keep));
    let paths: Vec<RealPath> = Halt::all(made.map(|path| host.find(&path.into(), Follow::No)))?
        .into_iter()
        .filter(|it| {
            it.kind() == Some(&Kind::Directory) && changes.new_directories.contains(&it.path)
        })
        .map(|it| it.path)
        .collect();
    let action = (!paths.is_empty()).then_some(Action::Undo(UndoAction::Prune(paths)));
    Ok(listed(Vec::from_iter(action), "no directories are left to remove"))
}
