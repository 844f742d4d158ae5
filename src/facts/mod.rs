//! Facts under Ansible's names, from collectors that each have a deadline.
//!
//! A collector is a script and its parser. The engine runs them in order on one shell, so those
//! that can hang are small and come last.

pub mod compare;
mod distribution;
#[cfg(test)]
mod fuzz;
mod hardware;
mod lookups;
mod mounts;
mod network;
mod sections;
mod subset;
mod system;

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value};

pub use subset::select;

use crate::remote::{Identity, Reply, Script};

type Facts = Map<String, Value>;

/// In the order in which they run, each with the names in `gather_subset` that ask for it.
const COLLECTORS: &[(&Collector, &[&str])] = &[
    (
        &system::SYSTEM,
        &[
            "platform",
            "distribution",
            "pkg_mgr",
            "service_mgr",
            "dns",
            "selinux",
            "date_time",
            "user",
        ],
    ),
    (&system::ENVIRONMENT, &["env"]),
    (&hardware::HARDWARE, &["hardware"]),
    (&hardware::VIRTUAL, &["virtual"]),
    (&network::NETWORK, &["network"]),
    (&lookups::USER, &["user"]),
    (&lookups::FQDN, &["platform"]),
    (&mounts::MOUNTS, &["hardware"]),
];

/// What one gathering asks for.
#[derive(Debug, Clone)]
pub struct Gather {
    pub collectors: Vec<&'static Collector>,
    /// Otherwise the run's own subset, if it has one, takes their place.
    pub names_a_subset: bool,
    /// For each collector.
    pub timeout: Option<Duration>,
}

pub struct Collector {
    pub name: &'static str,
    /// What it gives, without `ansible_`. The facts that are named after interfaces are not listed.
    pub facts: &'static [&'static str],
    pub script: fn() -> Script,
    /// Leaves out what the host did not tell.
    pub parse: fn(&Reply, &Identity) -> Map<String, Value>,
}

impl fmt::Debug for Collector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

pub fn all_names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        COLLECTORS.iter().flat_map(|(collector, _)| collector.facts).copied().collect()
    });
    &NAMES
}

/// The members of a `json!` object, less those that are null.
fn known(object: Value) -> Facts {
    let Value::Object(mut facts) = object else { return Facts::new() };
    facts.retain(|_, value| !value.is_null());
    facts
}
