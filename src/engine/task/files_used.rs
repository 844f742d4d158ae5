//! The files that a task has read or written, which decide what of it may be shown.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::host::Action;
use crate::host::files::{FileOp, Found, Kind, RealPath, is_private};
use crate::modules::Decision;
use crate::secrets::KnownSecrets;
use crate::step::StepId;

#[derive(Default)]
pub struct FilesUsed {
    pub on_controller: Vec<PathBuf>,
    /// The `fetch` that has yet to write one of the controller's files.
    pub awaited_fetch: Option<StepId>,
    pub on_host: Vec<String>,
    pub has_private_file: bool,
    /// Whether the task's result has the content of a file that no diff may show.
    pub has_secret_result: bool,
}

impl FilesUsed {
    /// Notes the host's files that a module has opened and those that its decision writes, and
    /// tells `known` which of them must stay hidden from later tasks' diffs.
    pub fn note(
        &mut self,
        opened: &[Found],
        decision: Option<&Decision>,
        known: &mut KnownSecrets,
        hides_private: bool,
    ) {
        let actions = decision.iter().flat_map(|decision| &decision.actions);
        let changed = actions.filter_map(|action| match action {
            Action::File(file) => Some(file),
            _ => None,
        });
        let read = opened.iter().map(|it| (&it.path, it.is_private()));
        let written = changed.clone().filter_map(|file| match &file.op {
            FileOp::Write { attributes, .. } => Some((&file.path, is_private(attributes.mode))),
            _ => None,
        });
        for (path, is_private) in read.chain(written) {
            self.on_host.push(path.to_string());
            self.has_private_file |= is_private;
        }
        if decision.is_some_and(|decision| decision.result.contains_key("content")) {
            self.has_secret_result |= self.on_host.iter().any(|it| known.has_file(it))
                || self.has_private_file && hides_private;
        }
        let private: HashSet<&RealPath> =
            opened.iter().filter(|it| it.is_private()).map(|it| &it.path).collect();
        for file in changed {
            let path = file.path.to_string();
            // A plan runs before anyone has agreed to open a file, so it must not show one that
            // only its own earlier tasks would open.
            let mode = file.before.as_ref().map(|it| (&it.kind, it.attributes.mode));
            match (mode, &file.op) {
                (_, FileOp::Copy { from, .. } | FileOp::HardLink { from, .. })
                    if known.files.contains(from.as_str()) =>
                {
                    known.files.insert(path)
                }
                (Some((Kind::Directory, was)), FileOp::SetAttributes(now))
                    if hides_private && was & 0o001 < now.mode & 0o001 =>
                {
                    known.directories.insert(path)
                }
                (Some((Kind::File, was)), _) if hides_private && is_private(was) => {
                    known.private_files.insert(path)
                }
                (_, FileOp::Copy { from, .. } | FileOp::HardLink { from, .. })
                    if known.has_file(from.as_str()) || hides_private && private.contains(from) =>
                {
                    known.private_files.insert(path)
                }
                _ => false,
            };
        }
    }
}
