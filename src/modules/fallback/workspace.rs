//! A private folder in which Ansible runs with enlist's plugins, and without the operator's settings.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Fallback;
use crate::host::ansible::AnsibleAction;

const FILES: [(&str, &str); 3] = [
    ("ansible.cfg", include_str!("ansible.cfg")),
    ("callback_plugins/enlist.py", include_str!("callback.py")),
    ("connection_plugins/enlist.py", include_str!("connection.py")),
];

pub struct Workspace(TempDir);

impl Workspace {
    pub(super) fn new() -> io::Result<Self> {
        // A socket's path must be short.
        let own = Some(std::env::temp_dir()).filter(|it| it.as_os_str().len() < 64);
        let folder = tempfile::Builder::new()
            .prefix("enlist-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(own.unwrap_or("/tmp".into()))?;
        let workspace = Self(folder);
        for (name, text) in FILES {
            workspace.write(name, text.as_bytes())?;
        }
        Ok(workspace)
    }

    /// A module's own files are copied, so that Ansible runs what the plan has read.
    pub fn for_action(action: &AnsibleAction) -> io::Result<Self> {
        let workspace = Self::new()?;
        for (name, bytes) in action.own_files.iter() {
            workspace.write(name, bytes)?;
        }
        Ok(workspace)
    }

    pub(super) fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.0.path().join(name);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(&path, bytes).map(|()| path)
    }

    /// Where the connection plugin sends its commands.
    pub fn socket(&self) -> PathBuf {
        self.0.path().join("socket")
    }

    pub(super) fn command(&self, program: &Path, playbook: &Path) -> Command {
        let (folder, mut command) = (self.0.path(), Command::new(program));
        let names = std::env::vars_os().map(|(name, _)| name);
        for name in names.filter(|it| it.as_encoded_bytes().starts_with(b"ANSIBLE_")) {
            command.env_remove(name);
        }
        command
            .args(["--inventory", "host,"])
            .arg(playbook)
            .current_dir(folder)
            .env("ANSIBLE_CONFIG", folder.join("ansible.cfg"))
            .env("ANSIBLE_LOCAL_TEMP", folder.join("tmp"))
            .env("ENLIST_WORKSPACE", folder)
            .env("LC_ALL", "C.UTF-8");
        command
    }

    /// Returns the command that runs the playbook on its stdin, and prints the task's result.
    pub fn task_command(&self, fallback: &Fallback, program: &Path) -> Command {
        let mut command = self.command(program, Path::new("/dev/stdin"));
        command.env(
            "ANSIBLE_COLLECTIONS_PATH",
            std::env::join_paths(&fallback.roots).unwrap_or_default(),
        );
        // In a process group of its own, the task can finish after Ctrl-C.
        command.process_group(0);
        command
    }
}

impl Fallback {
    /// `!unsafe` keeps Ansible from rendering anything in the values.
    pub fn playbook(
        &self,
        action: &AnsibleAction,
        interpreter: &str,
        is_check_mode: bool,
    ) -> String {
        let variables = json!({ "ansible_python_interpreter": interpreter });
        format!(
            "- hosts: all\n  connection: enlist\n  gather_facts: false\n  check_mode: {is_check_mode}\n  \
             collections: {}\n  vars: !unsafe {}\n  tasks:\n  - {}: !unsafe {}\n",
            as_yaml(&json!(self.collections)),
            as_yaml(&variables),
            as_yaml(&json!(action.module)),
            as_yaml(&json!(action.arguments)),
        )
    }
}

/// JSON is YAML, except for some characters that YAML refuses or takes for line breaks.
fn as_yaml(value: &Value) -> String {
    let escaped = |letter: char| match letter {
        ' '..='~' => letter.to_string(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    };
    value.to_string().chars().map(escaped).collect()
}
