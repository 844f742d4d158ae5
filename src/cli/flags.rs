//! The flags that several commands share.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;

use clap::builder::Resettable;
use clap::{ArgGroup, ArgMatches, Args, Command, FromArgMatches, value_parser};
use serde_json::{Map, Value, json};

use super::vault::VaultFlags;

#[derive(Args)]
pub struct HostFlags {
    /// An inventory file, directory or program; repeat the flag to merge several [default: from ansible.cfg]
    #[arg(short, long = "inventory", value_name = "PATH")]
    pub inventories: Vec<PathBuf>,

    /// Run only on the matching hosts, plus any tasks on other hosts that they need
    #[arg(short, long, value_name = "PATTERN")]
    pub limit: Option<String>,

    /// Allow an executable inventory, and commands in its ssh arguments, in a run that changes nothing
    #[arg(long)]
    pub allow_inventory_commands: bool,

    #[command(flatten)]
    pub vault: VaultFlags,
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub hosts: HostFlags,

    /// Set variables with the highest precedence, as name=value, JSON or @FILE
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,

    /// The maximum number of hosts to work on at once [default: from ansible.cfg, or 256]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub forks: Option<u32>,

    /// Also show the diffs after an apply; a plan always shows them
    #[arg(short = 'D', long)]
    pub diff: bool,

    /// Also show the diffs of files that are not world-readable
    #[arg(long)]
    pub show_private_diffs: bool,

    /// The time limit for each fact collector [default: from ansible.cfg, or 10]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    pub gather_timeout: Option<u32>,

    /// The time limit for each task that does not set `timeout`
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = value_parser!(u32).range(1..))]
    pub task_timeout: u32,

    #[command(flatten)]
    pub connection: ConnectionFlags,

    #[arg(skip)]
    pub tasks: TaskFlags,
}

impl RunFlags {
    /// The flags that a suggested command needs to reach the same hosts, each after a space.
    pub fn target_flags(&self) -> String {
        let inventories = self.hosts.inventories.iter().map(|path| ("-i", path));
        let flags = inventories.chain(self.connection.ssh_config.iter().map(|path| ("-F", path)));
        let quoted = flags.filter_map(|(flag, path)| {
            Some(format!(" {flag} {}", shlex::try_quote(path.to_str()?).ok()?))
        });
        quoted.collect()
    }
}

/// Hides the flags about diffs, for commands that show none.
pub fn without_diffs(flag: clap::Arg) -> clap::Arg {
    let is_about_diffs = matches!(flag.get_id().as_str(), "diff" | "show_private_diffs");
    if is_about_diffs { flag.hide(true) } else { flag }
}

/// Hides `--limit`, for commands that name their machines and refuse it.
pub fn without_limit(flag: clap::Arg) -> clap::Arg {
    if flag.get_id() == "limit" { flag.hide(true) } else { flag }
}

#[derive(Args, Default)]
pub struct TaskFlags {
    /// Run only the tasks with one of these tags
    #[arg(short, long, value_delimiter = ',')]
    pub tags: Vec<String>,

    /// Skip the tasks with one of these tags
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    pub skip_tags: Vec<String>,

    /// Allow `reboot` tasks to reboot hosts; otherwise they only report that a reboot is needed
    #[arg(long)]
    pub allow_reboot: bool,

    /// In a plan, run the commands of tasks with `check_mode: false`
    #[arg(long)]
    pub allow_commands: bool,
}

/// For commands that run a playbook of the user's choice. Only these take [`TaskFlags`], because
/// a partial removal or diagnosis would mislead.
pub struct PlaybookFlags(RunFlags);

impl Args for PlaybookFlags {
    fn augment_args(command: Command) -> Command {
        RunFlags::augment_args(TaskFlags::augment_args(command))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for PlaybookFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let tasks = TaskFlags::from_arg_matches(matches)?;
        Ok(Self(RunFlags { tasks, ..RunFlags::from_arg_matches(matches)? }))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Deref for PlaybookFlags {
    type Target = RunFlags;

    fn deref(&self) -> &RunFlags {
        &self.0
    }
}

impl DerefMut for PlaybookFlags {
    fn deref_mut(&mut self) -> &mut RunFlags {
        &mut self.0
    }
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// Log in as this user, unless ansible_user is set
    #[arg(short, long)]
    pub user: Option<String>,

    /// Log in with this key, unless ansible_ssh_private_key_file is set
    #[arg(long, value_name = "FILE", visible_alias = "key-file")]
    pub private_key: Option<String>,

    /// Use this ssh config file
    #[arg(short = 'F', long, value_name = "FILE")]
    pub ssh_config: Option<PathBuf>,

    /// Trust and record the keys of unknown hosts; a changed key is still refused
    #[arg(long)]
    pub accept_new_host_keys: bool,

    /// How long to wait for a connection
    #[arg(short = 'T', long, value_name = "SECONDS", default_value_t = 15, value_parser = value_parser!(u16).range(1..))]
    pub timeout: u16,

    /// The maximum number of simultaneous logins through one jump host; keep it below sshd's MaxStartups
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..))]
    pub jump_logins: u16,

    /// Run tasks with sudo
    #[arg(short = 'b', long = "become")]
    pub elevate: bool,

    /// The user to become [default: root]
    #[arg(long, value_name = "USER")]
    pub become_user: Option<String>,

    /// Ask for the sudo password, or read it from stdin if there is no terminal
    #[arg(short = 'K', long)]
    pub ask_become_pass: bool,
}

/// For commands that change hosts.
#[derive(Args)]
pub struct ChangeFlags {
    /// Apply without showing the plan or asking for confirmation
    #[arg(short, long)]
    pub yes: bool,

    /// Show the plan and change nothing
    #[arg(short = 'C', long, visible_alias = "dry-run")]
    pub check: bool,

    /// With --check, exit with status 3 if changes are pending
    #[arg(long, requires = "check")]
    pub detailed_exitcode: bool,
}

/// For commands that change hosts by running a playbook.
#[derive(Args)]
pub struct ApplyFlags {
    #[command(flatten)]
    change: ChangeFlags,

    /// Write the run's log to this file [default: a new file in ~/.local/state/enlist/runs]
    #[arg(long, value_name = "FILE")]
    pub log: Option<PathBuf>,
}

impl Deref for ApplyFlags {
    type Target = ChangeFlags;

    fn deref(&self) -> &ChangeFlags {
        &self.change
    }
}

impl DerefMut for ApplyFlags {
    fn deref_mut(&mut self) -> &mut ChangeFlags {
        &mut self.change
    }
}

/// For the commands whose plans `enlist plan` cannot make.
#[derive(Args)]
#[command(
    group = ArgGroup::new("only_plans").args(["check", "out"]).multiple(true),
    mut_arg("detailed_exitcode", |flag| flag.requires(Resettable::Reset).requires("only_plans"))
)]
pub struct SaveFlags {
    #[command(flatten)]
    pub apply: ApplyFlags,

    /// Save the plan for `enlist show` and `enlist apply --plan`, and change nothing
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["yes", "log"])]
    pub out: Option<PathBuf>,
}

#[derive(Args)]
pub struct DrainFlags {
    /// Also evict pods that no controller would replace
    #[arg(long)]
    force: bool,

    /// Also evict pods with an emptyDir, whose data is lost
    #[arg(long, visible_alias = "delete-emptydir-data")]
    delete_local_data: bool,

    /// The time that each pod gets to stop [default: the pod's own]
    #[arg(long, value_name = "SECONDS")]
    grace_period: Option<u32>,

    /// How long a drain may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    drain_timeout: u32,
}

impl DrainFlags {
    /// Returns them under the names of `kube_drain`'s parameters.
    pub fn variables(&self) -> Map<String, Value> {
        Map::from_iter([
            ("force".into(), json!(self.force)),
            ("delete_local_data".into(), json!(self.delete_local_data)),
            ("grace_period".into(), json!(self.grace_period)),
            ("timeout".into(), json!(self.drain_timeout)),
        ])
    }
}
