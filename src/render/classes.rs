//! Lets an offline run treat hosts with equal inputs as one.
//!
//! The members of a class share the variables that tasks set for its representative. The class
//! counts each read of something that tells its hosts apart, so that the engine knows which steps it
//! has to check for every member.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Renderer, Variables};
use crate::inventory::HostId;

/// The special variables that differ between hosts in the same groups.
const OF_ONE_HOST: [&str; 4] =
    ["inventory_hostname", "inventory_hostname_short", "inventory_file", "inventory_dir"];

#[derive(Default)]
pub struct Classes {
    representatives: HashMap<HostId, HostId>,
    by_representative: HashMap<HostId, Class>,
}

pub struct Class {
    /// The representative is not among them.
    pub members: Vec<HostId>,
    /// The inventory variables that each host defines for itself.
    own_names: HashSet<String>,
    own_reads: AtomicUsize,
}

impl Classes {
    pub fn add(&mut self, representative: HostId, members: Vec<HostId>, own_names: &[&str]) {
        if members.is_empty() {
            return;
        }
        self.representatives.extend(members.iter().map(|member| (*member, representative)));
        let own_names = own_names.iter().chain(&OF_ONE_HOST).map(|it| (*it).to_owned()).collect();
        let class = Class { members, own_names, own_reads: AtomicUsize::new(0) };
        self.by_representative.insert(representative, class);
    }

    /// Returns the host that takes this one's steps, which may be the host itself.
    pub fn representative(&self, host: HostId) -> HostId {
        self.representatives.get(&host).copied().unwrap_or(host)
    }

    pub fn is_member(&self, host: HostId) -> bool {
        self.representatives.contains_key(&host)
    }

    /// Returns the class that this host represents.
    pub fn of(&self, representative: HostId) -> Option<&Class> {
        self.by_representative.get(&representative)
    }
}

impl Class {
    /// How often the representative has read something that a member may have another value of.
    pub fn own_reads(&self) -> usize {
        self.own_reads.load(Relaxed)
    }
}

impl Variables {
    /// Runs a render whose reads the caller checks for the members by itself.
    pub fn without_counting<T>(&self, host: HostId, render: impl FnOnce() -> T) -> T {
        let Some(class) = self.classes.of(host) else { return render() };
        let (before, rendered) = (class.own_reads(), render());
        class.own_reads.store(before, Relaxed);
        rendered
    }
}

impl Renderer {
    /// What another host reads through `hostvars` does not tell the class apart.
    pub(super) fn count_read_of(&self, name: &str) {
        let class =
            self.variables.classes.of(self.host).filter(|_| self.occasion.host == self.host);
        if let Some(class) = class.filter(|class| class.own_names.contains(name)) {
            class.own_reads.fetch_add(1, Relaxed);
        }
    }
}
