//! The changes that a decision can ask for.

use super::State;
use super::accounts::AccountAction;
use super::command::CommandAction;
use super::files::{Content, Extract, FileAction, FileOp};
use super::journal::Record;
use super::packages::PackageAction;
use super::reboot::RebootAction;
use super::settings::SettingAction;
use super::units::UnitAction;
use crate::remote::Script;

#[derive(Debug, Clone)]
pub enum Action {
    File(Box<FileAction>),
    Extract(Extract),
    Save(super::files::Save),
    Command(CommandAction),
    Ansible(super::ansible::AnsibleAction),
    Wipe(super::wipe::Wipe),
    Undo(super::undo::UndoAction),
    Firewall(super::firewall::FirewallAction),
    Resolver(super::resolver::ResolverAction),
    Account(AccountAction),
    Setting(SettingAction),
    Reboot(RebootAction),
    CustomReboot(super::reboot::CustomReboot),
    Package(PackageAction),
    Key(super::packages::KeyAction),
    Trust(super::authorities::RebuildTrust),
    Image(super::images::ImageAction),
    Unit(UnitAction),
    Kernel(super::kernel::KernelAction),
    Pending(super::journal::pending::PendingMark),
    Plugin(std::sync::Arc<dyn super::Plugin>),
}

impl Action {
    /// Whether a shell that starts afterwards may get other groups, limits or variables.
    pub fn may_change_logins(&self) -> bool {
        const READ_AT_LOGIN: [&str; 8] = [
            "/etc/environment",
            "/etc/default/locale",
            "/etc/group",
            "/etc/pam.d/",
            "/etc/security/",
            "/etc/sudoers",
            "bashrc",
            "/.zshenv",
        ];
        match self {
            Self::Account(_) | Self::Command(_) | Self::Ansible(_) => true,
            Self::File(file) => READ_AT_LOGIN.iter().any(|part| file.path.as_str().contains(part)),
            _ => false,
        }
    }

    /// What goes ahead of its script: the host's proxy, if it reaches out to the network.
    pub fn environment(&self) -> Script {
        match self {
            Self::File(file) if !matches!(file.op, FileOp::Download { .. }) => Script::default(),
            Self::File(_) | Self::Package(_) | Self::Key(_) => super::proxy::exports(),
            Self::Plugin(action) if action.uses_the_proxy() => super::proxy::exports(),
            _ => Script::default(),
        }
    }
}

impl std::ops::Deref for Action {
    type Target = dyn Effect;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::File(action) => action.as_ref(),
            Self::Extract(action) => action,
            Self::Save(action) => action,
            Self::Command(action) => action,
            Self::Ansible(action) => action,
            Self::Wipe(action) => action,
            Self::Undo(action) => action,
            Self::Firewall(action) => action,
            Self::Resolver(action) => action,
            Self::Account(action) => action,
            Self::Setting(action) => action,
            Self::Reboot(action) => action,
            Self::CustomReboot(action) => action,
            Self::Package(action) => action,
            Self::Key(action) => action,
            Self::Trust(action) => action,
            Self::Image(action) => action,
            Self::Unit(action) => action,
            Self::Kernel(action) => action,
            Self::Pending(action) => action,
            Self::Plugin(action) => action.as_ref(),
        }
    }
}

/// What each kind of action tells the engine.
pub trait Effect {
    /// The action as an operator would type it, for a plan or a failure.
    fn describe(&self) -> String;

    /// Makes the change, or exits with another status than 0 and says why on stderr.
    fn script(&self) -> Script;

    /// What the host's journal keeps of it, so that `enlist clear` can undo it. This has no default,
    /// because an action that forgot to say would silently outlive a `clear`.
    fn record(&self) -> Option<Record>;

    fn footprint(&self) -> Footprint;

    /// Explains a failure whose output does not speak for itself.
    fn explain(&self, _stderr: &str) -> Option<&'static str> {
        None
    }

    /// Records the state that the action leaves, for later tasks to read.
    fn predict(&self, _state: &mut State) {}

    fn input(&self) -> Option<Input> {
        None
    }

    /// The SHA-256 of content that its script embeds, for a plan to show in place of the content.
    fn content_digest(&self) -> Option<String> {
        None
    }

    fn site(&self) -> Site {
        Site::Host
    }

    /// For a change that can lock the controller out.
    fn confirmation(&self) -> Option<Confirmation> {
        None
    }

    /// For an action whose output decides the task's result, which a plan therefore cannot know.
    fn output_reader(&self) -> Option<&super::program::OutputReader> {
        None
    }

    /// Removes what the action creates through the gateway, if that must not outlive the task.
    fn clean_up(&self) -> Option<CleanUp> {
        None
    }
}

/// Removes something temporary. The engine runs it on the gateway, even after a failure.
pub struct CleanUp {
    /// It must be safe to repeat, and to run though the thing was never created.
    pub script: Script,
    /// The warning if the script fails.
    pub warning: String,
}

/// The host undoes the action unless `script` runs in time. The engine runs it only after a new
/// SSH connection has logged in, since a firewall lets the old one through regardless.
pub struct Confirmation {
    /// Fails if the host has already undone the action.
    pub script: Script,
    pub within: std::time::Duration,
}

/// How far an action reaches beyond what it predicts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Footprint {
    /// Not at all.
    Exact,
    /// It starts or stops programs, which may touch files.
    Service,
    /// It may also bring in programs, units and users.
    Anything,
}

/// What an action's script reads on stdin.
#[derive(Debug, Clone)]
pub enum Input {
    Content(Content),
    /// One line for each of these credentials, which the engine creates and revokes.
    Credentials(&'static [&'static dyn super::CredentialKind]),
}

/// The machine that a script runs on, seen from the host that a task is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Site {
    Host,
    /// The host that answers for all others, such as a control-plane host.
    Gateway,
    /// The working host that new ones are compared with. Only a query runs there.
    Reference,
    /// The operator's own machine. Only an action runs there.
    Controller,
}
