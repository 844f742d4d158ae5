//! The collectors that run only if a playbook reads one of their facts, and the facts that only Ansible
//! can gather.

use std::collections::HashSet;

use super::{Collector, details, local, machine};

pub struct OnDemand {
    pub collector: &'static Collector,
    /// The usual collector with which it is requested.
    pub(super) follows: &'static str,
    /// The subsets that name it, apart from the names of its facts.
    pub(super) subsets: &'static [&'static str],
}

pub const ON_DEMAND: &[OnDemand] = &[
    OnDemand {
        collector: &details::DETAILS,
        follows: "system",
        subsets: &["caps", "chroot", "iscsi", "nvme", "ssh_pub_keys", "ssh_host_pub_keys"],
    },
    OnDemand { collector: &machine::MACHINE, follows: "hardware", subsets: &[] },
    OnDemand { collector: &details::LSB, follows: "system", subsets: &[] },
    OnDemand { collector: &details::PYTHON, follows: "system", subsets: &[] },
    OnDemand { collector: &local::LOCAL, follows: "system", subsets: &[] },
];

/// Each of the usual collectors, with the facts that Ansible would also give for it.
pub(super) const UNAVAILABLE: &[(&str, &[&str])] = &[
    (
        "system",
        &[
            "distribution_file_parsed",
            "distribution_file_path",
            "distribution_file_variety",
            "selinux_python_present",
        ],
    ),
    ("hardware", &["devices", "device_links", "lvm"]),
    ("virtual", &["virtualization_tech_guest", "virtualization_tech_host"]),
    ("network", &["locally_reachable_ips"]),
];

impl OnDemand {
    pub fn is_named(&self, word: &str) -> bool {
        self.collector.name == word
            || self.subsets.contains(&word)
            || self.collector.facts.contains(&word)
    }

    /// Whether a request with this subset, which chose these usual collectors, includes it.
    pub fn is_requested(&self, subset: &[String], usual: &[&Collector]) -> bool {
        let is_excluded =
            subset.iter().any(|word| word.strip_prefix('!') == Some(self.collector.name));
        subset.iter().any(|word| self.is_named(word))
            || !is_excluded && usual.iter().any(|it| it.name == self.follows)
    }
}

pub fn unavailable(usual: &[&Collector]) -> Vec<&'static str> {
    let requested = UNAVAILABLE.iter().filter(|(name, _)| usual.iter().any(|it| it.name == *name));
    requested.flat_map(|(_, facts)| facts.iter().copied()).collect()
}

/// Returns the names of the facts that a text reads as `ansible_NAME` or as `ansible_facts.NAME`.
pub fn named_in(text: &str) -> HashSet<&str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let (mut named, mut last) = (HashSet::new(), "");
    for word in words.filter(|word| !word.is_empty()) {
        named.extend(word.strip_prefix("ansible_").or((last == "ansible_facts").then_some(word)));
        last = word;
    }
    named
}
