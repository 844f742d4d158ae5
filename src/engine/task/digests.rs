//! The digests by which a plan tells apart files that no diff shows.
//!
//! A digest would let a reader test guesses, so there is none of a private file or of a secret.

use std::sync::Arc;

use super::argument_cache::Arguments;
use super::possible_inputs::files_named_by;
use super::task_run::TaskRun;
use crate::host::Action;
use crate::host::files::{Archive, Content, FileOp, is_private};
use crate::host::images::ImageOp;
use crate::modules::{Decision, Diff};
use crate::render::{Renderer, jinja};
use crate::secrets::contains_secret;
use crate::source::inputs::{self, PathKind};
use crate::source::privacy::Privacy;
use crate::source::sha256;

/// Returns, as an argument to list, the start of the SHA-256 of each archive and binary file that
/// the decision sends.
pub fn of_content(task: &TaskRun<'_>, decision: &Decision) -> Option<Arc<Arguments>> {
    if task.has_read_a_secret() || task.has_used_a_private_file() {
        return None;
    }
    let has_diff = |path: &str| {
        decision.diffs.iter().any(|it| matches!(it, Diff::Text { subject, .. } if subject == path))
    };
    let may_contain_secret = |content: &Content| match content {
        Content::Bytes(bytes) => std::str::from_utf8(bytes).is_ok_and(contains_secret),
        Content::Large(_) => false,
    };
    // A module that leaves a file's diff out, as for a list of keys, shows the change otherwise.
    let is_copy = task.definition.module.edits_a_file();
    let digest = |action: &Action| match action {
        Action::File(file) => match &file.op {
            FileOp::Write { content, .. }
                if is_copy && !has_diff(file.path.as_str()) && !may_contain_secret(content) =>
            {
                Some(content.digest())
            }
            _ => None,
        },
        Action::Extract(extract) => match &extract.archive {
            Archive::Sent(content, _) => Some(content.digest()),
            Archive::OnHost(_) => None,
        },
        Action::Image(change) => match &change.op {
            ImageOp::Import { archive, .. } => Some(archive.digest()),
            ImageOp::Pull { .. } => None,
        },
        _ => action.content_digest(),
    };
    let digests = decision.actions.iter().filter_map(digest).map(|it| format!("{it:.12}"));
    let digests = digests.collect::<Vec<_>>().join(",");
    (!digests.is_empty())
        .then(|| Arc::new(Arguments::from_iter([("content_sha256".to_owned(), digests.into())])))
}

/// Returns the start of the SHA-256 of the file or template that an undecided task will send.
pub fn of_source(task: &TaskRun<'_>, renderer: &Renderer) -> Option<String> {
    let definition = task.definition;
    let source = definition.arguments.iter().find(|argument| argument.name == "src")?;
    let (subfolder, names) = files_named_by(definition, source, renderer)?;
    let path = definition.files.locate(subfolder, names.first()?).ok()?;
    let is_public = inputs::kind(&path)
        .is_some_and(|it| matches!(it, PathKind::File | PathKind::Executable))
        && Privacy::of(&path) == Privacy::Public
        && !task.is_secret()
        && !may_write_a_private_file(task, renderer);
    let has_no_secret = |bytes: &Vec<u8>| !contains_secret(&String::from_utf8_lossy(bytes));
    let digest = match subfolder {
        _ if !is_public => return None,
        _ if inputs::is_large(&path) => definition.files.content(names.first()?).ok()?.digest(),
        "templates" => sha256(&inputs::read(&path).ok().filter(has_no_secret)?),
        _ => {
            let bytes = inputs::open(&inputs::on_disk(&path)).and_then(inputs::read_to_limit);
            sha256(&bytes.ok().filter(has_no_secret)?)
        }
    };
    Some(format!("{digest:.12}"))
}

/// Only a mode in octal that lets others read is taken to be public.
pub fn may_write_a_private_file(task: &TaskRun<'_>, renderer: &Renderer) -> bool {
    let mode = task.definition.arguments.iter().find(|argument| argument.name == "mode");
    mode.is_some_and(|mode| match mode.render(renderer) {
        Ok(None) => false,
        Ok(Some(mode)) => u32::from_str_radix(&jinja::to_text(&mode), 8).map_or(true, is_private),
        Err(_) => true,
    })
}
