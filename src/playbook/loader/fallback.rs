//! Decides whether enlist or Ansible runs a task's module.

use std::sync::Arc;

use super::{Frame, Loader};
use crate::modules::fallback::{Fallback, lacking};
use crate::playbook::{PlaybookFile, call};
use crate::source::inputs::full_path;
use crate::source::{Entry, InputError, Node};

/// Ansible has these, though each is close to one of enlist's modules or keywords.
const NOT_TYPOS: [&str; 15] = [
    "apt_repo",
    "apt_rpm",
    "at",
    "gem",
    "iptables_state",
    "make",
    "npm",
    "pids",
    "pipx",
    "selogin",
    "snap",
    "sudoers",
    "svc",
    "sysvinit",
    "yarn",
];

impl Loader<'_> {
    pub(super) fn add_libraries(&mut self, playbook: &PlaybookFile) -> Result<(), InputError> {
        if PlaybookFile::is_shipped(&playbook.source) {
            return Ok(());
        }
        self.libraries.add_owner(&full_path(playbook.files.folder()))?;
        self.invocation.library.iter().try_for_each(|folder| self.libraries.add_library(folder))
    }

    /// Returns the task's call, and what Ansible needs if it is to run that.
    pub(super) fn called<'n>(
        &self,
        task: &'n Node,
        frame: &Frame,
    ) -> Result<(&'n Entry, Option<Fallback>), InputError> {
        let own = call::module_entry(task);
        let lacking = own.as_ref().ok().and_then(|call| lacking(call, task.get("args")));
        let is_for_ansible = |entry: &&Entry| {
            !PlaybookFile::is_shipped(task.span.source())
                && (own.is_err() || lacking.is_some() || self.libraries.has(&entry.key))
        };
        let Some(entry) = call::only_call(task).filter(is_for_ansible) else {
            return own.map(|entry| (entry, None));
        };
        let fallback = Fallback {
            name: entry.key.clone(),
            lacking,
            program: self.invocation.ansible.clone(),
            own_files: Arc::new(self.libraries.files_of(&entry.key)?),
            collections: frame.around.collections.clone(),
            roots: frame.role_paths.collection_roots(),
        };
        let name = entry.key.trim_start_matches("ansible.builtin.");
        let is_meant = || {
            name.contains('.')
                || NOT_TYPOS.contains(&name)
                || fallback.is_of_another_system()
                || !fallback.own_files.is_empty()
                || fallback.availability(&entry.key_span).is_ok()
        };
        match own {
            Err(error) if error.is_near_miss() && !is_meant() => Err(error),
            _ => Ok((entry, Some(fallback))),
        }
    }
}
