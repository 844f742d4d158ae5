//! What the command line sets. The inventory and the playbook can override most of it.

use std::rc::Rc;
use std::time::Duration;

use secrecy::SecretString;

use super::gateway::Gateway;
use crate::facts::Collector;
use crate::inventory::Trust;

#[derive(Clone)]
pub struct Settings {
    pub forks: usize,
    pub user: Option<String>,
    pub key_file: Option<String>,
    pub elevate: bool,
    pub elevate_to: Option<String>,
    pub sudo_password: Option<SecretString>,
    pub trust: Trust,
    /// The collectors that run when a task names no subset of the facts.
    pub collectors: Option<Vec<&'static Collector>>,
    pub gather_timeout: Duration,
    pub task_timeout: Duration,
    pub allow_reboot: bool,
    pub allow_commands: bool,
    pub show_private_diffs: bool,
    pub gateway: Rc<dyn Gateway>,
}
