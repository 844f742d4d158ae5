//! The journal on each host: what was there before each change, and which handlers are owed.
//!
//! It is a file of JSON lines that only grows, synced before the change that it announces. Beside
//! it, `before/` keeps each file as it was before its first change. docs/architecture.md has the format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::host::Action;
use crate::host::files::FileOp;
use crate::host::journal::{VERSION, check_version, copy_of, folder};
use crate::host::packages::{Format, KeyAction, PackageOp};
use crate::remote::{Identity, Script};
use crate::sh;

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

pub fn append(identity: &Identity, run: &str, events: &[Event<'_>]) -> Script {
    let time = format!("{:.0}", jiff::Timestamp::now());
    let mut script = sh! {
        "set -e; umask 077; folder=", folder(identity), "\n",
        "[ -d \"$folder/before\" ] || mkdir -p \"$folder/before\"; cd \"$folder\"\n",
    };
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
        let replaced = match event {
            Event::Change(Action::File(change)) if change.destroys_content() => Some(&change.path),
            Event::Change(Action::Key(KeyAction::Download { path, replaces: true, .. })) => {
                Some(path)
            }
            _ => None,
        };
        // A file that we made needs no copy, which would only keep a secret in a second place.
        if let Event::Change(Action::File(change)) = event
            && change.before.is_none()
            && matches!(change.op, FileOp::Write { .. })
        {
            script.line(sh!("true >", copy_of(&change.path), ".absent"));
        }
        if let Some(path) = replaced {
            let copy = copy_of(path);
            script.line(sh! {
                "[ -e ", copy, " ] || [ -e ", copy, ".absent ] || {\n",
                "said=$(dd of=before/new bs=64k conv=fsync 2>&1 <", path.as_str(),
                ") || { rm -f before/new; printf '%s\\n' \"$said\" | head -n 1 >&2; exit 1; }\n",
                "mv before/new ", copy, "; }",
            });
        }
    }
    // dash does not say why a write failed, and `cat` does.
    script.line(sh! {
        "printf %s ", lines, " >>journal || { echo | cat >>journal; exit 1; }\n",
        "dd if=/dev/null of=journal conv=notrunc,fsync 2>/dev/null",
    });
    script
}

/// The action's script. For an install it also notes which packages came and went, since only the
/// package manager knows the dependencies. `~` marks one of which only the settings are left.
pub fn witnessed(identity: &Identity, action: &Action) -> Script {
    let format = match action {
        Action::Package(change)
            if matches!(
                change.op,
                PackageOp::Install(_) | PackageOp::Upgrade(_) | PackageOp::Downgrade(_)
            ) =>
        {
            change.format
        }
        _ => return action.script(),
    };
    let list = match format {
        Format::Deb => sh!(r"dpkg-query -W -f '${Status} ${Package}\n'"),
        Format::Rpm => sh!(r"rpm -qa --nodigest --nosignature --qf '%{NAME}\n'"),
    };
    let line = format!(r#"\n{{"version":{VERSION},"packages":{{"came":"%s","went":"%s"}}}}"#);
    sh! {
        "names() { all=$(", list, ") || return\n",
        r#"printf '%s\n' "$all" | sed -e '/ not-installed /d; /^gpg-pubkey$/d; s/.* config-files /~/; s/.* //' | sort -u; }
only() { printf '%s\n' "$1" "$2" "$2" | sort | uniq -u | tr '\n' ' '; }
had=$(names) || exit
("#, action.script(), "\n); status=$?\nhas=$(names) && printf ", line,
        r#" "$(only "$has" "$had")" "$(only "$had" "$has")" >>"#,
        format!("{}/journal", folder(identity)), "\nexit $status",
    }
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
        check_version(debt.version)?;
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
