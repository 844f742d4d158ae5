//! The modules that tasks call. Each declares its parameters, and decides from a view of the host.

mod accounts;
mod args;
mod argument_spec;
mod async_status;
mod check_settings;
pub(crate) mod cloud_init;
mod command;
mod control;
mod decision;
mod dns;
mod expansion;
pub mod fallback;
pub mod files;
pub(crate) mod firewall;
pub(crate) mod formats;
#[cfg(test)]
mod fuzz;
mod git;
mod group_by;
mod include_vars;
pub(crate) mod kernel;
mod listing;
pub(crate) mod packages;
mod param;
mod partial;
mod pause;
mod pending_hook;
mod ping;
mod pip;
mod queries;
mod raw;
pub(crate) mod runtime;
mod script;
mod service;
mod settings;
mod site;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod undo;
mod uri;
mod wait_for;
mod wait_for_connection;

use std::fmt;

pub use args::{Args, Argument};
pub use control::Meta;
pub use decision::{Decision, Diff, NewLines};
pub use group_by::Grouping;
pub use include_vars::{files_of_variables, read_variables};
pub use listing::{Listing, Names, Shown, hide_secrets_in};
pub use param::{FileParam, Param};
pub use partial::Partial;
pub use queries::fact_set_by;
pub(crate) use runtime::registries::is_valid_registry;
pub use script::split_first_word;
pub use wait_for_connection::ConnectionWait;

use crate::facts::Gather;
use crate::host::{Halt, View};
use crate::registry::signs_of_a_join;
use crate::render::RenderError;
pub use crate::types::Type;

/// The modules for any host. A new module is one file, and one line here.
pub(crate) const MODULES: &[&Module] = &[
    &command::COMMAND,
    &command::SHELL,
    &raw::RAW,
    &script::SCRIPT,
    &uri::URI,
    &git::GIT,
    &pip::PIP,
    &queries::GETENT,
    &queries::PACKAGE_FACTS,
    &queries::SERVICE_FACTS,
    &undo::UNDO,
    &undo::WIPE,
    &dns::DNS_QUERY,
    &dns::DNS_UPSTREAMS,
    &dns::RESOLVER,
    &firewall::FIREWALL_PORT,
    &firewall::FIREWALL_SUBNET,
    &firewall::IPTABLES,
    &firewall::UFW,
    &firewall::FIREWALLD,
    &accounts::USER,
    &accounts::GROUP,
    &accounts::AUTHORIZED_KEY,
    &settings::HOSTNAME,
    &settings::MOUNT,
    &settings::SEBOOLEAN,
    &settings::SELINUX,
    &settings::SEPORT,
    &settings::SEFCONTEXT,
    &settings::SWAP,
    &settings::TIMEZONE,
    &settings::CRON,
    &settings::PAM_LIMITS,
    &settings::REBOOT,
    &settings::FIND_SERVICE,
    &packages::PACKAGE,
    &packages::APT,
    &packages::DNF,
    &packages::APT_KEY,
    &packages::APT_KEYRING,
    &packages::APT_REPOSITORY,
    &packages::APT_SOURCE,
    &packages::DEB822_REPOSITORY,
    &packages::DEBCONF,
    &packages::DPKG_SELECTIONS,
    &packages::RPM_KEY,
    &packages::RUNTIME_HOLD,
    &packages::YUM_REPOSITORY,
    &service::SERVICE,
    &kernel::KERNEL_OVERRIDES,
    &kernel::MODPROBE,
    &kernel::SYSCTL,
    &runtime::RUNTIME_CHECK,
    &runtime::RUNTIME_CONFIG,
    &runtime::RUNTIME_INFO,
    &runtime::REGISTRIES,
    &runtime::CONTAINER_IMAGES,
    &site::SITE_CHECK,
    &site::PROXY,
    &site::CA_CERTIFICATES,
    &site::CONFIG_REVERT,
    &site::KERNEL_REVERT,
    &files::BLOCKINFILE,
    &files::CONFIG_MERGE,
    &files::COPY,
    &files::FETCH,
    &files::FILE,
    &files::FIND,
    &files::GET_URL,
    &files::INI_FILE,
    &files::LINEINFILE,
    &files::MOVE_FILES,
    &files::REPLACE,
    &files::SLURP,
    &files::STAT,
    &files::TEMPFILE,
    &files::TEMPLATE,
    &files::UNARCHIVE,
    &control::SETUP,
    &control::SET_FACT,
    &control::META,
    &group_by::GROUP_BY,
    &ping::PING,
    &argument_spec::VALIDATE_ARGUMENT_SPEC,
    &async_status::ASYNC_STATUS,
    &include_vars::INCLUDE_VARS,
    &control::DEBUG,
    &control::ASSERT,
    &check_settings::CHECK_SETTINGS,
    &control::FAIL,
    &wait_for::WAIT_FOR,
    &wait_for_connection::WAIT_FOR_CONNECTION,
    &pause::PAUSE,
    &cloud_init::WAIT_FOR_CLOUD_INIT,
    &pending_hook::PENDING_HOOK,
];

pub struct Module {
    /// Its name, then any aliases.
    pub names: &'static [&'static str],
    pub about: &'static str,
    pub params: &'static [Param],
    pub kind: ModuleKind,
    pub shown: Shown,
    pub build: fn(&Args<'_>) -> Built,
}

/// What the loader and the engine must know of a module before its arguments are known.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ModuleKind {
    /// It reads or changes a host or the cluster, and none of the kinds below fits it.
    Resource,
    /// It runs a command that the playbook wrote.
    Command,
    /// It writes a file. The parameters in `text` become the file's text, or match a part of it.
    FileEdit { text: &'static [&'static str] },
    /// It writes a file on the controller, which a later task may read.
    Fetch,
    /// It manages packages or their sources, so a valid argument depends on the host's OS family.
    Packages,
    /// Ansible runs it.
    Fallback,
    /// It runs on the controller and connects to nothing. So do the kinds below.
    Local,
    /// It only prints a message, or fails with one.
    Message,
    /// It sets a variable for each of its arguments.
    SetFact,
    /// It sets the variables that it finds in files.
    IncludeVars,
    /// It adds its host to a group.
    GroupBy,
}

pub type Built = Result<Work, RenderError>;

/// What a task has to do, once its arguments are known.
pub enum Work {
    /// State to bring about on a host, or to read from it.
    Resource(Box<dyn Resource>),
    /// A result that was computed on the controller, with no connection.
    Local(Result<Box<Decision>, String>),
    Gather(Gather),
}

impl Work {
    pub fn on_host(resource: impl Resource + 'static) -> Built {
        Ok(Self::Resource(Box::new(resource)))
    }
}

pub trait Resource {
    /// Called again whenever what it asked the view for has arrived. Plan and apply both use it,
    /// so they cannot disagree.
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt>;

    /// Whether its probes are cheap and safe enough to join an earlier task's batch.
    fn looks_ahead(&self) -> bool {
        true
    }

    /// Whether it reads state that changes by itself, so that an apply must not give it the answers
    /// that an earlier task got.
    fn reads_live_state(&self) -> bool {
        false
    }

    /// The file that it may write on the controller, which a later task may read.
    fn file_on_controller(&self) -> Option<&str> {
        None
    }

    /// A resource that works only through the gateway needs no login to its task's host.
    fn needs_its_host(&self) -> bool {
        true
    }

    /// How the engine waits for a login before it asks for a decision, instead of trying once.
    fn connection_wait(&self) -> Option<ConnectionWait> {
        None
    }

    /// Decides for `enlist script`, whose machine cannot be read. The view shows a blank one, so a module
    /// implements this only if its answer also holds on a real one. `Halt::Fail` refuses the script.
    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Err(Halt::Fail("its module has to read the machine".into()))
    }
}

impl Module {
    /// The collection prefixes that a module's name may have.
    pub const COLLECTIONS: [&str; 4] =
        ["ansible.builtin.", "ansible.legacy.", "ansible.posix.", "community.general."];

    pub fn all() -> impl Iterator<Item = &'static Module> {
        crate::registry::modules()
    }

    pub fn find(name: &str) -> Option<&'static Module> {
        let name =
            Self::COLLECTIONS.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        Self::all().find(|module| module.names.contains(&name))
    }

    /// Like `find`, but also takes the name that reports give to all tasks which Ansible runs.
    pub fn find_reported(name: &str) -> Option<&'static Module> {
        Self::find(name).or((name == fallback::FALLBACK.name()).then_some(&fallback::FALLBACK))
    }

    pub fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }

    /// Whether it does its work on the controller, and never touches a host.
    pub fn is_local(&self) -> bool {
        match self.kind {
            ModuleKind::Resource
            | ModuleKind::Command
            | ModuleKind::FileEdit { .. }
            | ModuleKind::Fetch
            | ModuleKind::Fallback
            | ModuleKind::Packages => false,
            ModuleKind::Local
            | ModuleKind::Message
            | ModuleKind::SetFact
            | ModuleKind::GroupBy
            | ModuleKind::IncludeVars => true,
        }
    }

    /// Builds the module's work, with what all modules that write a file have in common.
    pub fn work(&self, args: &Args<'_>) -> Built {
        let has_labels = self.params.iter().any(|param| param.name() == "attributes");
        (self.build)(args)
            .and_then(|work| if has_labels { files::with_labels(work, args) } else { Ok(work) })
    }

    pub fn param(&self, name: &str) -> Option<&'static Param> {
        let named = self.params.iter().find(|param| param.names.contains(&name));
        named.or_else(|| self.params.iter().find(|param| param.name() == Param::ANY_NAME))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
    }
}
