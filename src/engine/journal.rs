//! The journal on each host: what was there before each change, and which handlers are owed.
//!
//! It is a file of JSON lines that only grows, synced before the change that it announces. Beside
//! it, `before/` keeps each file as it was before its first change. docs/architecture.md has the format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::host::Action;
use crate::host::files::sha256;
use crate::remote::{Identity, Script};
use crate::sh;

const VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event<'a> {
    Change(&'a Action),
    Owe(&'a str),
    Paid(&'a str),
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    #[serde(flatten)]
    event: &'a Event<'a>,
    run: &'a str,
    time: String,
}

pub fn folder(identity: &Identity) -> String {
    match identity.uid {
        0 => "/var/lib/enlist".into(),
        _ if identity.can_write_home => format!("{}/.local/state/enlist", identity.home),
        uid => format!("/var/tmp/enlist-{uid}"),
    }
}

pub fn append(identity: &Identity, run: &str, events: &[Event<'_>]) -> Script {
    let time = format!("{:.0}", jiff::Timestamp::now());
    let mut script = sh!(
        "set -e; umask 077; folder=",
        folder(identity),
        "\n",
        "[ -d \"$folder/before\" ] || mkdir -p \"$folder/before\"; cd \"$folder\"\n"
    );
    let mut lines = String::new();
    for event in events {
        // The line break comes first, so that a line torn by a crash does not swallow the next.
        lines.push('\n');
        lines.extend(serde_json::to_string(&Line {
            version: VERSION,
            event,
            run,
            time: time.clone(),
        }));
        if let Event::Change(Action::File(change)) = event
            && change.destroys_content()
        {
            let copy = format!("before/{}", sha256(change.path.as_str().as_bytes()));
            script.line(sh!(
                "[ -e ",
                copy,
                " ] || { cat ",
                change.path.as_str(),
                " >before/new; mv before/new ",
                copy,
                "; }"
            ));
        }
    }
    script.line(sh!(
        "printf %s ",
        lines,
        " >>journal; dd if=/dev/null of=journal conv=notrunc,fsync 2>/dev/null"
    ));
    script
}

/// Prints all lines but those of changes, which are the bulk.
pub fn read_debts(identity: &Identity) -> Script {
    let (journal, changes) =
        (format!("{}/journal", folder(identity)), format!("^{{\"version\":{VERSION},\"change\""));
    sh!("[ ! -e ", journal, " ] || grep -v -e ", changes, " ", journal, " || [ $? = 1 ]")
}

/// The keys of the handlers that are owed.
pub fn parse_debts(lines: &str) -> Result<BTreeSet<String>, String> {
    #[derive(Deserialize)]
    struct Debt {
        version: u32,
        owe: Option<String>,
        paid: Option<String>,
    }
    let mut owed = BTreeSet::new();
    for debt in lines.lines().filter_map(|line| serde_json::from_str::<Debt>(line).ok()) {
        if debt.version > VERSION {
            return Err(format!(
                "a newer enlist wrote this host's journal (format {}); upgrade enlist",
                debt.version
            ));
        }
        owed.extend(debt.owe);
        owed.retain(|key| debt.paid.as_ref() != Some(key));
    }
    Ok(owed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_stands_until_it_is_paid_and_a_torn_line_is_passed_over() {
        let journal = r#"
{"version":1,"owe":"a","run":"r","time":"t"}
{"version":1,"owe":"b","run":"r","time":"t"}
{"version":1,"paid":"b","ru
{"version":1,"paid":"a","run":"r","time":"t"}"#;
        assert_eq!(parse_debts(journal), Ok(["b".to_owned()].into()));
    }

    #[test]
    fn a_newer_format_is_refused() {
        assert!(parse_debts(r#"{"version":2,"change":{}}"#).unwrap_err().contains("format 2"));
    }
}
