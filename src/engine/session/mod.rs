//! The session with a host: connections, shells, the lock and the journal.

pub(super) mod access;
pub(super) mod controller;
pub(super) mod credentials;
pub(super) mod deadline;
pub(super) mod disconnect;
pub(super) mod disk_faults;
pub(super) mod gateway;
pub(super) mod journal;
pub(super) mod lock;
pub(super) mod logins;
pub(super) mod machine;
pub(super) mod operator;
pub(super) mod orphans;
pub(super) mod reboot;
pub(super) mod reference;
