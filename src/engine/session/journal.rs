//! The journal on each host: what was there before each change, and which handlers are pending.
//!
//! It is a file of JSON lines that only grows, synced before the change that it announces. Beside
//! it, `before/` keeps the content that changes replace. docs/reference/formats.md has the format.

use std::collections::{HashMap, HashSet};

use serde::{Serialize, Serializer};

use super::disk_faults::with_cause;
use crate::engine::outcome::stop::Stop;
use crate::host::Action;
use crate::host::files::{FileAction, FileOp, Kind, RealPath};
use crate::host::journal::pending::PendingMark;
use crate::host::journal::{Origin, VERSION, copies, downloads, folder};
use crate::host::packages::{Format, KeyAction, PackageOp};
use crate::modules::Decision;
use crate::remote::{Identity, Reply, Script};
use crate::sh;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event<'a> {
    Change(#[serde(serialize_with = "record")] &'a Action),
    /// A removal that the task asked for explicitly. No copy of the file may stay: it may be
    /// a key, or a log that fills the disk.
    #[serde(rename = "change")]
    Deletion(#[serde(serialize_with = "record")] &'a Action),
    #[serde(rename = "paid")]
    HandlerRan(&'a str),
    #[serde(untagged)]
    HandlerPending {
        #[serde(rename = "owe")]
        key: &'a str,
        /// A digest of what the handler does, by which it is still known under another name.
        #[serde(skip_serializing_if = "Option::is_none")]
        does: Option<&'a str>,
    },
}

fn record<S: Serializer>(action: &&Action, out: S) -> Result<S::Ok, S::Error> {
    action.record().serialize(out)
}

impl<'a> Event<'a> {
    /// Returns `None` for an action that has no record, or that undoes another.
    pub fn of(action: &'a Action, decision: &Decision) -> Option<Self> {
        if let Action::Pending(PendingMark { key, is_pending }) = action {
            return Some(if *is_pending {
                Self::HandlerPending { key, does: None }
            } else {
                Self::HandlerRan(key)
            });
        }
        let removes = matches!(action, Action::File(file) if matches!(file.op, FileOp::Remove));
        let event = if removes && decision.is_deletion { Self::Deletion } else { Self::Change };
        (!decision.is_undoing && action.record().is_some()).then(|| event(action))
    }
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    #[serde(flatten)]
    event: &'a Event<'a>,
    run: &'a str,
    origin: Origin,
    time: String,
}

/// A script that could not write the journal ends its stderr with this.
const NOT_WRITTEN: &str = "the journal is not written";

/// Returns the checks that go ahead of an entry for these actions. After another kind of action, or
/// one on the same path, a path may well be different by the time of its own.
pub fn checks_before<'a>(actions: impl IntoIterator<Item = &'a Action>) -> Script {
    let (mut checks, mut paths) = (Script::default(), HashSet::new());
    for action in actions {
        let Action::File(file) = action else { break };
        if paths.insert(&file.path) {
            checks.part(&file.check_before_journal());
        }
    }
    checks
}

/// The script exits if it fails. Otherwise it leaves the shell as it was, so that an action can follow it.
pub fn append(identity: &Identity, run: &str, origin: Origin, events: &[Event<'_>]) -> Script {
    entry(identity, run, origin, events, &mut |steps, mark| {
        steps.line(sh!(mark, " || return"));
    })
}

/// Returns the entry for actions that run in one script, and what goes ahead of each of them. However
/// the script ends, it notes how many were never begun, so that `clear` takes none of them for done.
pub fn append_combined(
    identity: &Identity,
    run: &str,
    origin: Origin,
    actions: &[&Action],
) -> (Script, Vec<Script>) {
    let events = Vec::from_iter(actions.iter().map(|action| Event::Change(action)));
    let start = format!("\n{{\"version\":{VERSION},\"run\":\"{run}\",\"not_begun\":");
    let script = sh! {
        entry(identity, run, origin, &events, &mut |_, _| {}),
        "set -- ", folder(identity), "; enlist_left=", actions.len().to_string(), "\n",
        "enlist_retract() { [ $enlist_left = 0 ] || printf %s ", start, "\"$enlist_left}\" 2>/dev/null >>",
        format!("{}/journal", folder(identity)), "; }; trap enlist_retract EXIT\n",
    };
    let ahead = |action: &&Action| {
        let mark = match action {
            Action::File(file) => {
                written_digest(file).map(|it| copies::mark(&file.path, &it, origin))
            }
            _ => None,
        };
        // Without its mark, the content is only copied once more than it has to be.
        let mark = mark.map(|mark| sh!("{ ", mark, "; } 2>/dev/null\n")).unwrap_or_default();
        sh!("enlist_left=$((enlist_left - 1))\n", mark)
    };
    (script, actions.iter().map(ahead).collect())
}

fn written_digest(file: &FileAction) -> Option<Script> {
    match &file.op {
        FileOp::Write { content, .. } => Some(sh!(content.digest())),
        _ => None,
    }
}

/// `add_mark` gets the step that records which content an event writes.
fn entry(
    identity: &Identity,
    run: &str,
    origin: Origin,
    events: &[Event<'_>],
    add_mark: &mut dyn FnMut(&mut Script, Script),
) -> Script {
    let time = format!("{:.0}", jiff::Timestamp::now());
    let mut steps = sh!("[ -d \"$1/before\" ] || mkdir -p \"$1/before\" || return\nlines=\n");
    let mut written = HashMap::new();
    for event in events {
        let line = Line { version: VERSION, event, run, origin, time: time.clone() };
        // The line break comes first, so that a line torn by a crash does not swallow the next.
        let line = format!("\n{}", serde_json::to_string(&line).unwrap_or_default());
        let found = match event {
            Event::Change(action) => {
                keep_content(&mut steps, action, origin, &mut written, add_mark)
            }
            _ => None,
        };
        steps.line(match found.zip(line.strip_suffix('}')) {
            Some((digest, start)) => {
                sh!("lines=$lines", start, "',\"found\":\"'", digest, "'\"}'")
            }
            None => sh!("lines=$lines", line),
        });
    }
    let write = sh!("enlist_journal ", folder(identity));
    let write = match events {
        // Nothing of it can be undone, so on a full disk the line waits for the room that it makes.
        [Event::Deletion(_)] => sh!("enlist_is_late=; ", write, " 2>/dev/null || enlist_is_late=1"),
        _ => sh!(write, " || { printf %s ", NOT_WRITTEN, " >&2; exit 1; }"),
    };
    sh! {
        "enlist_journal() {\n", steps,
        // dash does not say why a write failed, and `cat` does.
        "printf %s \"$lines\" >>\"$1/journal\" || { echo | cat >>\"$1/journal\"; return 1; }\n",
        "dd if=/dev/null of=\"$1/journal\" conv=notrunc,fsync 2>/dev/null; }\n",
        "umask 077; ", write, "\n",
        "umask ", format!("{:04o}", identity.umask), "\n",
    }
}

/// Adds the steps that keep the content which an action replaces, and gives that content's digest
/// as a word of the shell. `written` has what the earlier actions of the same entry leave.
fn keep_content<'a>(
    steps: &mut Script,
    action: &'a Action,
    origin: Origin,
    written: &mut HashMap<&'a RealPath, Option<Script>>,
    add_mark: &mut dyn FnMut(&mut Script, Script),
) -> Option<Script> {
    let (path, replaces, known, writes) = match action {
        Action::File(file) => {
            if matches!(file.op, FileOp::SetAttributes(_) | FileOp::Touch) {
                return None;
            }
            (&file.path, file.destroys_content(), file.replaced_digest(), written_digest(file))
        }
        Action::Key(KeyAction::Download { path, replaces, .. }) => (path, *replaces, None, None),
        _ => return None,
    };
    let found = match written.insert(path, writes.clone()) {
        Some(earlier) => earlier,
        None if replaces => {
            let digest = known.map_or_else(
                || {
                    steps.line(sh!("found=$(sha256sum <", path.as_str(), ") || return"));
                    sh!("\"${found%% *}\"")
                },
                |digest| sh!(digest),
            );
            steps.part(&copies::keep(path, &digest, origin));
            Some(digest)
        }
        None => None,
    };
    if let Some(digest) = writes {
        add_mark(steps, copies::mark(path, &digest, origin));
    }
    found
}

/// Returns the failure of a script that could not append to the journal.
pub fn write_failure(reply: &Reply, consequence: &str) -> Stop {
    let stderr = reply.error_text();
    let stderr = stderr.strip_suffix(NOT_WRITTEN).unwrap_or(&stderr);
    let failure = with_cause(&format!("cannot write the journal, so {consequence}"), stderr);
    Stop::Failed(format!("{failure}: {}", stderr.lines().last().unwrap_or_default()))
}

/// Fails if the entry that went ahead of an action could not be written.
pub fn check_was_written(reply: Reply) -> Result<Reply, Stop> {
    if !reply.succeeded() && reply.stderr.ends_with(NOT_WRITTEN.as_bytes()) {
        return Err(write_failure(&reply, "nothing was changed"));
    }
    Ok(reply)
}

/// Returns the action's script, followed by what the journal can learn or do only once that has run.
pub fn with_follow_up(
    identity: &Identity,
    origin: Origin,
    action: &Action,
    event: Option<Event<'_>>,
) -> Script {
    let afterwards = match (event, action) {
        (Some(Event::Deletion(_)), Action::File(file)) => {
            let is_folder = file.before.as_ref().is_some_and(|it| it.kind == Kind::Directory);
            sh! {
                copies::delete([&file.path]),
                if is_folder { copies::delete_below(&file.path) } else { Script::default() },
                "[ -z \"$enlist_is_late\" ] || enlist_journal \"$1\"",
            }
        }
        (Some(_), Action::File(file)) => match file.op {
            FileOp::Copy { .. } | FileOp::Download { .. } | FileOp::HardLink { .. } => {
                note_content(&file.path, None, origin)
            }
            _ => return action.script(),
        },
        (Some(_), Action::Key(KeyAction::Download { path, url, .. })) => {
            note_content(path, Some(url), origin)
        }
        (Some(_), Action::Package(change)) => match change.op {
            PackageOp::Install(_) | PackageOp::Upgrade(_) | PackageOp::Downgrade(_) => {
                return note_packages(identity, change.format, action);
            }
            _ => return action.script(),
        },
        _ => return action.script(),
    };
    // The action stands in no condition, where the shell would ignore its `set -e`.
    sh! {
        "(", action.script(), "\n); status=$?; [ $status = 0 ] || exit $status\n",
        "umask 077; set -- ", folder(identity), "\n{ ", afterwards, "\n} 2>/dev/null; exit 0",
    }
}

/// Notes the digest of content that never passes through the controller. Without it, `clear` could
/// not tell that from someone's edit, and would keep the file.
fn note_content(path: &RealPath, url: Option<&str>, origin: Origin) -> Script {
    let start = format!("\n{}", downloads::start_of_line(path, url));
    let digest = sh!("\"${left%% *}\"");
    sh! {
        "[ -f ", path.as_str(), " ] && left=$(sha256sum <", path.as_str(), ") && printf %s ", start,
        digest, "'\"}}' >>\"$1/journal\" && ", copies::mark(path, &digest, origin),
    }
}

/// Runs an install, and notes which packages came and went, since only the package manager knows
/// the dependencies. `~` marks one of which only the settings are left.
fn note_packages(identity: &Identity, format: Format, action: &Action) -> Script {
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
