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
}
