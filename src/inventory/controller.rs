//! The host that stands for the machine on which enlist runs, which is Ansible's implicit `localhost`.
//!
//! It is in no group and in no list of hosts, but it has the variables of `all`.

use std::sync::Arc;

use super::{GroupId, Host, HostId, Inventory, Variables};
use crate::source::{Entry, Node, Source};

/// The names that refer to the controller, unless the inventory has a host of that name.
pub const CONTROLLER_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

impl Inventory {
    /// This must come after all other hosts have been added.
    pub(super) fn add_controller(&mut self) {
        let name = if self.hosts.contains_key(CONTROLLER_NAMES[0]) {
            "(this machine)"
        } else {
            CONTROLLER_NAMES[0]
        };
        let span = Source::new("the implicit localhost", name).whole();
        let (key, value) =
            ("ansible_connection".to_owned(), Node::from_text("local", span.clone()));
        let variables =
            Variables::from([(key.clone(), Entry { key, key_span: span.clone(), value })]);
        let host = Host {
            span,
            variables: vec![Arc::new(variables)],
            groups: vec![GroupId::ALL],
            file: None,
            translated: Default::default(),
        };
        self.controller = Some(HostId(self.hosts.insert_full(name.into(), host).0));
    }

    pub fn controller(&self) -> Option<HostId> {
        self.controller
    }

    /// As in Ansible, a host that the inventory lists under one of those names answers to them all.
    pub fn find_or_controller(&self, name: &str) -> Option<HostId> {
        let listed = || CONTROLLER_NAMES.iter().find_map(|name| self.find(name));
        self.find(name)
            .or_else(|| CONTROLLER_NAMES.contains(&name).then(|| listed().or(self.controller))?)
    }
}
