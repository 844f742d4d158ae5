//! A reboot, and the query that shows when it is over. The engine does the waiting.

use std::time::Duration;

use super::{Effect, Footprint};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

/// A connection that the reboot breaks may never report that.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct RebootAction {
    /// How long the host may take to come back.
    pub timeout: Duration,
}

/// Prints the id of this boot, and fails while the host is starting or stopping.
pub fn boot_query() -> Script {
    sh!(r#"cat /proc/sys/kernel/random/boot_id || exit
[ -d /run/systemd/system ] || exit 0
case $(systemctl is-system-running) in ''|initializing|starting|stopping) exit 1;; esac"#)
}

impl Effect for RebootAction {
    fn describe(&self) -> String {
        "reboot".into()
    }

    /// This runs in the foreground, so that a refusal is reported. Losing the connection counts as
    /// success.
    fn script(&self) -> Script {
        sh!("exec reboot")
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Reboot {})
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }
}

/// A reboot for which a playbook gives its own commands.
#[derive(Debug, Clone, PartialEq)]
pub struct CustomReboot {
    pub timeout: Duration,
    pub command: Script,
    /// Its output differs once the host has booted again.
    pub boot_query: Script,
    /// How long to wait for each answer to that.
    pub reply_timeout: Duration,
}

impl From<&RebootAction> for CustomReboot {
    fn from(usual: &RebootAction) -> Self {
        let (timeout, command, reply_timeout) = (usual.timeout, usual.script(), REPLY_TIMEOUT);
        Self { timeout, command, boot_query: boot_query(), reply_timeout }
    }
}

impl Effect for CustomReboot {
    fn describe(&self) -> String {
        "reboot".into()
    }

    fn script(&self) -> Script {
        self.command.clone()
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Reboot {})
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }
}
