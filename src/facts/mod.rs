//! Gathers facts under Ansible's names, from collectors that each have a deadline.
//!
//! A collector is a script and its parser. The engine runs them in order in one shell, so those
//! that can hang are small and come last.

pub mod compare;
mod details;
mod distribution;
#[cfg(test)]
mod fuzz;
mod hardware;
pub mod local;
mod lookups;
mod machine;
mod mounts;
mod network;
pub mod on_demand;
mod subset;
mod system;

use std::fmt;
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Map, Value};

pub use details::PYTHONS;
pub use subset::select;

use crate::remote::{Identity, Reply, Script};
use crate::source::NamePattern;

type Facts = Map<String, Value>;

/// The collectors in the order in which they run, each with the `gather_subset` names that select
/// it.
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

/// The options of one request to gather facts.
#[derive(Debug, Clone)]
pub struct Gather {
    pub collectors: Vec<&'static Collector>,
    /// If this is false and the run has its own subset, that subset is used instead.
    pub names_a_subset: bool,
    /// The timeout for each collector.
    pub timeout: Option<Duration>,
    pub subset: Vec<String>,
    /// If there are any of these patterns, only the facts that match one are kept.
    pub filter: Vec<String>,
    /// The folder of the local facts, unless it is the usual one.
    pub fact_path: Option<String>,
}

impl Gather {
    /// `name` has no `ansible_` prefix, and a pattern need not have it.
    pub fn keeps(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            let pattern = NamePattern::new(pattern);
            pattern.is_some_and(|it| it.matches(name) || it.matches(&format!("ansible_{name}")))
        };
        self.filter.is_empty() || self.filter.iter().any(matches)
    }

    /// The names of the interfaces are not known in advance, so any pattern may match one.
    pub fn keeps_any_of(&self, collector: &Collector) -> bool {
        let may_be_an_interface =
            |pattern: &String| !all_names().contains(&pattern.trim_start_matches("ansible_"));
        collector.facts.iter().any(|name| self.keeps(name))
            || collector.name == network::NETWORK.name
                && self.filter.iter().any(may_be_an_interface)
    }
}

pub struct Collector {
    pub name: &'static str,
    /// The facts that it provides, without the `ansible_` prefix. Facts that are named after
    /// network interfaces are not listed.
    pub facts: &'static [&'static str],
    pub script: fn() -> Script,
    /// The parser leaves out any fact that the host did not report.
    pub parse: fn(&Reply, &Identity) -> Map<String, Value>,
}

impl fmt::Debug for Collector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name)
    }
}

pub fn all_names() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let usual = COLLECTORS.iter().map(|(collector, _)| *collector);
        let all = usual.chain(on_demand::ON_DEMAND.iter().map(|it| it.collector));
        all.flat_map(|collector| collector.facts).copied().collect()
    });
    &NAMES
}

/// Returns the members of a `json!` object that are not null.
fn known(object: Value) -> Facts {
    let Value::Object(mut facts) = object else { return Facts::new() };
    facts.retain(|_, value| !value.is_null());
    facts
}
