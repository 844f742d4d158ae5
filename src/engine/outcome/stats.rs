//! The counts of a host's results.

use serde::{Deserialize, Serialize};

use super::record::Status;

/// As in Ansible's recap, `ok` includes `changed` and `ignored`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub ok: usize,
    pub changed: usize,
    pub failed: usize,
    pub skipped: usize,
    pub unreachable: usize,
    pub ignored: usize,
    pub rescued: usize,
    /// Whether failures on other hosts ended this host's run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
    /// An apply has no unknown results, so there it is `None`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<usize>,
}

impl Stats {
    pub fn count(&mut self, status: Status, changed: bool) {
        match status {
            Status::Skipped | Status::Blocked => self.skipped += 1,
            Status::Unknown => *self.unknown.get_or_insert(0) += 1,
            Status::Failed => self.failed += 1,
            Status::Rescued => self.rescued += 1,
            Status::Unreachable => self.unreachable += 1,
            Status::Ok | Status::Changed | Status::Ignored => {
                self.ok += 1;
                self.changed += usize::from(changed);
                self.ignored += usize::from(status == Status::Ignored);
            }
        }
    }
}
