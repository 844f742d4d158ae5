//! The journal on each host: what was there before each change, and which handlers are owed.
//!
//! It is a file of JSON lines that only grows, synced before the change that it announces. Beside
//! it, `before/` keeps each file as it was before its first change. docs/architecture.md has the format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::cause::with_cause;
use super::outcome::Stop;
use crate::host::Action;
use crate::host::files::FileOp;
use crate::host::journal::{VERSION, check_version, copy_of, folder};
use crate::host::packages::{Format, KeyAction, PackageOp};
use crate::remote::{Identity, Reply, Script};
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

/// Ends what a host says of a journal that it could not write.
const UNWRITTEN: &str = "the journal is not written";

/// Exits if it fails, and else leaves the shell as it was, so that an action can follow it.
pub fn append(identity: &Identity, run: &str, events: &[Event<'_>]) -> Script {
    let time = format!("{:.0}", jiff::Timestamp::now());
    let mut steps = sh!("[ -d \"$1/before\" ] || mkdir -p \"$1/before\" || return\n");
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
        if let Event::Change(action) = event {
            steps.part(&keep_original(action));
        }
    }
    sh! {
        "enlist_journal() {\n", steps,
        // dash does not say why a write failed, and `cat` does.
        "printf %s ", lines, " >>\"$1/journal\" || { echo | cat >>\"$1/journal\"; return 1; }\n",
        "dd if=/dev/null of=\"$1/journal\" conv=notrunc,fsync 2>/dev/null; }\n",
        "umask 077; enlist_journal ", folder(identity), " || { printf %s ", UNWRITTEN, " >&2; exit 1; }\n",
        "umask ", format!("{:04o}", identity.umask), "\n",
    }
}

/// Fills `before/` in the folder `$1`, or returns a failure.
fn keep_original(action: &Action) -> Script {
    let path = match action {
        Action::File(change) if change.destroys_content() => &change.path,
        Action::Key(KeyAction::Download { path, replaces: true, .. }) => path,
        // A file that we made needs no copy, which would only keep a secret in a second place.
        Action::File(change)
            if change.before.is_none() && matches!(change.op, FileOp::Write { .. }) =>
        {
            return sh!("true >\"$1\"/", copy_of(&change.path), ".absent || return\n");
        }
        _ => return Script::default(),
    };
    let copy = sh!("\"$1\"/", copy_of(path));
    sh! {
        "[ -e ", copy, " ] || [ -e ", copy, ".absent ] || {\n",
        "said=$(dd of=\"$1/before/new\" bs=64k conv=fsync 2>&1 <", path.as_str(),
        ") || { rm -f \"$1/before/new\"; printf '%s\\n' \"$said\" | head -n 1 >&2; return 1; }\n",
        "mv \"$1/before/new\" ", copy, " || return; }\n",
    }
}

/// The failure of a script that got no further than appending, and so had this `result`.
pub fn unwritten(reply: &Reply, result: &str) -> Stop {
    let said = reply.error_text();
    let said = said.strip_suffix(UNWRITTEN).unwrap_or(&said);
    let failure = with_cause(&format!("cannot write the journal, so {result}"), said);
    Stop::Failed(format!("{failure}: {}", said.lines().last().unwrap_or_default()))
}

/// The reply of an action that followed its entry, if the entry was written.
pub fn unless_unwritten(reply: Reply) -> Result<Reply, Stop> {
    if !reply.succeeded() && reply.stderr.ends_with(UNWRITTEN.as_bytes()) {
        return Err(unwritten(&reply, "nothing was changed"));
    }
    Ok(reply)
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
