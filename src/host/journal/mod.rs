//! Locates and reads a host's journal, which records the host's earlier state. The engine writes
//! it.

mod changes;
pub mod copies;
pub mod downloads;
mod item;
mod origin;
mod packages;
pub mod pending;
mod reader;
pub mod record;
#[cfg(test)]
mod tests;

pub use changes::Changes;
pub use item::{FileChange, FileState, KnownContent, Stage};
pub use origin::{Origin, Scope};
pub use packages::Packages;
pub use reader::Journal;
pub use record::Record;

use super::{Halt, View};
use crate::limits::{self, JOURNAL_BYTES};
use crate::remote::{Identity, Script};
use crate::sh;

pub const VERSION: u32 = 2;

pub fn folder(identity: &Identity) -> String {
    match identity.uid {
        0 => "/var/lib/enlist".into(),
        _ if identity.can_write_home => format!("{}/.local/state/enlist", identity.home),
        uid => format!("/var/tmp/enlist-{uid}"),
    }
}

pub fn check_version(version: u32) -> Result<(), String> {
    if version > VERSION {
        return Err(format!(
            "a newer version of enlist wrote this host's journal (format {version}); upgrade \
             enlist"
        ));
    }
    Ok(())
}

impl View<'_> {
    /// Returns the query that reads the journal, whose answer a plan can predict.
    pub fn journal_query(&self) -> Script {
        let journal = format!("{}/journal", folder(self.identity()));
        let read = sh!("head -c ", (JOURNAL_BYTES + 1).to_string(), " ", journal);
        sh!("[ ! -e ", journal, " ] || exec ", read)
    }

    /// Returns `None` if the host has no journal.
    pub fn journal(&self) -> Result<Option<Journal>, Halt> {
        let path = format!("{}/journal", folder(self.identity()));
        let reply = self.query(self.journal_query())?;
        if reply.stdout.len() > JOURNAL_BYTES {
            let limit = limits::size(JOURNAL_BYTES);
            return Err(Halt::Refuse(format!(
                "{path} is larger than the limit of {limit}; undo what it lists by hand, or reinstall the host"
            )));
        }
        if !reply.succeeded() {
            return Err(Halt::Refuse(format!(
                "cannot read the journal: {}",
                reply.error_text().trim()
            )));
        }
        let read = || Journal::read(&reply.text()).map_err(Halt::Refuse);
        (!reply.stdout.is_empty()).then(read).transpose()
    }
}
