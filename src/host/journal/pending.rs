//! The handlers and hooks that a host's journal lists as pending, which means notified but not yet
//! run.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::json;

use super::Record;
use super::{Origin, Scope, Stage, VERSION, check_version, folder};
use crate::host::{Effect, Footprint, Halt, Observation, Probe, Site, State, View};
use crate::remote::{Identity, Reply, Script};
use crate::sh;

/// This prefix distinguishes a hook's key from those of handlers.
const HOOK: &str = "hook:";

/// Prints all lines except those of changes, which make up most of the journal.
pub fn query(identity: &Identity) -> Script {
    let (journal, changes) = (
        format!("{}/journal", folder(identity)),
        format!("^{{\"version\":[1-{VERSION}],\"change\""),
    );
    sh!("[ ! -e ", journal, " ] || grep -v -e ", changes, " ", journal, " || [ $? = 1 ]")
}

/// The pending keys, each with a digest of what its handler does if the journal has one.
pub type Pending = BTreeMap<String, Option<String>>;

pub fn parse(lines: &str) -> Result<Pending, String> {
    #[derive(Deserialize)]
    struct Line {
        version: u32,
        owe: Option<String>,
        does: Option<String>,
        paid: Option<String>,
        origin: Option<Origin>,
        undone: Option<Stage>,
        scope: Option<Scope>,
    }
    let mut pending = BTreeMap::new();
    for line in lines.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()) {
        check_version(line.version)?;
        pending
            .extend(line.owe.map(|key| (key, (line.origin.unwrap_or(Origin::Unknown), line.does))));
        // Once a `clear` has undone a change, its handler no longer needs to run.
        let cleared = line.scope.filter(|_| line.undone == Some(Stage::Journal));
        pending.retain(|key, (origin, _)| {
            line.paid.as_ref() != Some(key) && !cleared.is_some_and(|it| it.covers(*origin))
        });
    }
    Ok(pending.into_iter().map(|(key, (_, does))| (key, does)).collect())
}

impl View<'_> {
    pub fn pending_hooks(&self) -> Result<BTreeSet<String>, Halt> {
        let reply = self.query(query(self.identity()))?;
        if !reply.succeeded() {
            let stderr = reply.error_text();
            return Err(Halt::Refuse(format!("cannot read the journal: {}", stderr.trim())));
        }
        let keys = parse(&reply.text()).map_err(Halt::Refuse)?;
        Ok(keys.keys().filter_map(|key| key.strip_prefix(HOOK)).map(str::to_owned).collect())
    }
}

/// Records that a hook is pending, or has run. It changes nothing but the journal.
#[derive(Debug, Clone)]
pub struct PendingMark {
    pub key: String,
    pub is_pending: bool,
}

impl PendingMark {
    pub fn of_hook(name: &str, is_pending: bool) -> Self {
        Self { key: format!("{HOOK}{name}"), is_pending }
    }
}

impl Effect for PendingMark {
    fn describe(&self) -> String {
        let name = self.key.strip_prefix(HOOK).unwrap_or(&self.key);
        let state = if self.is_pending { "is pending" } else { "has run" };
        format!("note in the journal that {name} {state}")
    }

    fn script(&self) -> Script {
        sh!("true")
    }

    /// The journal has lines of another kind for these.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn predict(&self, state: &mut State) {
        let probe = Probe::Query(Site::Host, query(&state.identity));
        let Some(Observation::Reply(reply)) = state.get(&probe) else { return };
        let event = if self.is_pending { "owe" } else { "paid" };
        let lines = format!("{}\n{}", reply.text(), json!({ "version": VERSION, event: self.key }));
        state.predict(probe, Observation::Reply(Reply::success(lines)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_pending_until_it_has_run_and_a_torn_line_is_passed_over() {
        let journal = r#"
{"version":1,"owe":"a","run":"r","time":"t"}
{"version":1,"owe":"b","run":"r","time":"t"}
{"version":1,"paid":"b","ru
{"version":1,"paid":"a","run":"r","time":"t"}"#;
        assert_eq!(parse(journal), Ok([("b".to_owned(), None)].into()));
    }

    #[test]
    fn a_clear_drops_only_the_pending_handlers_of_what_it_undid() {
        let journal = r#"
{"version":2,"owe":"a","origin":"scale_up"}
{"version":2,"owe":"b","origin":"user"}
{"version":2,"undone":"journal","scope":"scale_up"}"#;
        assert_eq!(parse(journal), Ok([("b".to_owned(), None)].into()));
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert!(parse(r#"{"version":3,"change":{}}"#).unwrap_err().contains("format 3"));
    }
}
