//! What the command line and `ansible.cfg` say about a run, for the special variables that tell it.

use std::path::PathBuf;

#[derive(Debug, Clone, Default)]
pub struct Invocation {
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub limit: Option<String>,
    pub forks: usize,
    pub connect_seconds: u32,
    pub user: Option<String>,
    pub key_file: Option<String>,
    pub inventory_sources: Vec<PathBuf>,
    pub config_file: Option<PathBuf>,
    /// The format of `ansible_managed`.
    pub managed: Option<String>,
    pub roles_path: Vec<PathBuf>,
    pub collections_path: Vec<PathBuf>,
    /// The folders of further modules for Ansible.
    pub library: Vec<PathBuf>,
    /// The path of `ansible-playbook`, if it is installed.
    pub ansible: Option<PathBuf>,
}

impl Invocation {
    /// Searches `PATH`, but not its relative folders, which would let a project supply the program.
    pub fn find_program(name: &str) -> Option<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
        folders.map(|folder| folder.join(name)).find(|program| program.is_file())
    }
}
