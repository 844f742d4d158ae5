//! The parameters of a module.

use serde_json::Value;

use crate::types::Type;

#[derive(Debug)]
pub struct Param {
    /// Its name, then any aliases.
    pub names: &'static [&'static str],
    pub kind: Type,
    pub required: bool,
    /// It takes the words of a one-line call that are no `key=value`, as in `command: cat /x`.
    pub free_form: bool,
    /// Its value is left out where a task's arguments are listed.
    pub secret: bool,
    /// It is a Node's name, which many tasks repeat, so a plan lists it only where it changes.
    pub is_node_name: bool,
    /// Its validity depends on the text of another argument, so it is checked only once all are known.
    pub depends_on_others: bool,
    /// It names files on the controller, which a plan records even if the task is unknown.
    pub local_files: Option<FileParam>,
    /// Unlike a check in `build`, this runs even while other arguments are still unknown.
    pub check: Check,
    /// For the manual and the schemas, in Markdown: its meaning and its default.
    pub about: &'static str,
    pub default: &'static str,
    /// The settings that the module reads if the parameter is not given.
    pub settings: &'static [&'static str],
}

/// How a parameter names files on the controller. With `remote_src`, it names none.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FileParam {
    /// A file or folder, or a list of them, looked for in `files/` first.
    Files,
    /// A list of maps, each of which may name such a file under this key.
    FilesUnder(&'static str),
    /// A command, whose first word names such a file.
    FirstWord,
    Template,
    /// A file or folder, looked for in `vars/` first.
    Variables,
}

pub type Check = fn(&Value) -> Result<(), String>;

impl Param {
    /// The name of a parameter that stands for all names, as in `set_fact`.
    pub const ANY_NAME: &'static str = "*";
    /// For a module that reads a file with [`Args::content`](super::Args::content).
    pub const DECRYPT: Self = Self::switch(&["decrypt"], true).about("Decrypt a vaulted source.");

    pub const fn optional(names: &'static [&'static str], kind: Type) -> Self {
        Self {
            names,
            kind,
            required: false,
            free_form: false,
            secret: false,
            is_node_name: false,
            depends_on_others: false,
            local_files: None,
            check: |_| Ok(()),
            about: "",
            default: "",
            settings: &[],
        }
    }

    pub const fn required(names: &'static [&'static str], kind: Type) -> Self {
        Self { required: true, ..Self::optional(names, kind) }
    }

    pub const fn switch(names: &'static [&'static str], is_on_by_default: bool) -> Self {
        Self::optional(names, Type::Bool).by_default(if is_on_by_default {
            "`true`"
        } else {
            "`false`"
        })
    }

    pub const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    /// This only documents the default. The module's `build` applies it.
    pub const fn by_default(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    /// Declaring them has them checked before a run, like those that a template reads.
    pub const fn or_settings(self, settings: &'static [&'static str]) -> Self {
        Self { settings, ..self }
    }

    pub const fn checked(self, check: Check) -> Self {
        Self { check, ..self }
    }

    pub const fn free_form(self) -> Self {
        Self { free_form: true, ..self }
    }

    pub const fn naming(self, files: FileParam) -> Self {
        Self { local_files: Some(files), ..self }
    }

    pub const fn node_name(self) -> Self {
        Self { is_node_name: true, ..self }
    }

    pub const fn depends_on_others(self) -> Self {
        Self { depends_on_others: true, ..self }
    }

    pub const fn secret(self) -> Self {
        Self { secret: true, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }
}
