//! The scripts that keep track of orphans: actions that outlive their run, because its controller
//! was killed or its connection was lost.
//!
//! Ending them would leave a package or a service half set up, so they go on. Each action notes its
//! process in a list beside the lock, and the next run waits for those that are still there. The
//! shell does all this by itself, and starts no program.

use crate::engine::outcome::stop::Stop;
use crate::host::journal;
use crate::remote::{Identity, Reply, Script};
use crate::sh;

/// A process is known as `ID@START`, since an id alone is used again.
pub const IDENTIFY: &str = r#"enlist_identify() { read -r enlist_line 2>/dev/null <"/proc/$1/stat" &&
set -- "${enlist_line%% *}" ${enlist_line##*) } && [ "$2" != Z ] && enlist_process=$1@${21} enlist_pgid=$4; }
"#;

/// A line of the list has the action's process, the process of its run's lock, and its task.
/// Without a second argument, actions whose run still has its lock are left out.
const LIST: &str = r#"enlist_lives() { enlist_identify "${1%@*}" && [ "$enlist_process" = "$1" ]; }
enlist_list() { [ -f "$1" ] && [ -O "$1" ] || return 0
while read -r enlist_action enlist_holder enlist_task; do
{ [ -n "$2" ] || ! enlist_lives "$enlist_holder"; } && enlist_lives "$enlist_action" &&
printf '%s %s\n' "$enlist_pgid" "$enlist_task"
done <"$1"; return 0; }
"#;

/// Without these, a shell that writes to a dead connection or is stopped skips its clean-up.
pub fn traps() -> Script {
    sh!("trap 'exit 141' PIPE; trap 'exit 143' TERM\n")
}

const LOCK_LOST: &str = "another run of enlist has taken this host over, so this one stops here";

/// What an action needs in order to check, on the host, that its run still has the lock.
pub struct LockOwner {
    pub folder: String,
    /// The run's id, which is the first line of the lock's file.
    pub run: String,
    /// The process that keeps the lock.
    pub process: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    /// Only the actions whose run has lost its lock.
    Orphans,
    All,
}

pub fn lock_folder(identity: &Identity) -> String {
    if identity.uid == 0 { "/run".to_owned() } else { journal::folder(identity) }
}

pub fn lock_file(folder: &str) -> String {
    format!("{folder}/enlist.lock")
}

pub fn list_file(folder: &str) -> String {
    format!("{folder}/enlist.actions")
}

/// Prints the process group and the task of each action that still runs.
pub fn list(folder: &str, which: Which) -> Script {
    let all = if which == Which::All { "all" } else { "" };
    sh!(functions(), "enlist_list ", list_file(folder), " ", all)
}

/// Lists the orphans in a shell whose user is not known yet.
pub fn list_for_any_user() -> Script {
    let (of_root, at_home) = (list_file("/run"), list_file("/.local/state/enlist"));
    sh!(functions(), "enlist_list ", of_root, "; enlist_list \"$HOME\"", at_home)
}

fn functions() -> Script {
    sh!(Script::from_code(IDENTIFY), Script::from_code(LIST))
}

/// Returns what goes ahead of a script that changes the host.
///
/// It enters the list and then checks that the lock is still its run's, while a new run signs the
/// lock and then reads the list. So however late the script arrives, one sees the other. A
/// process that goes on changing the host after its script calls `enlist_enter` too.
pub fn prelude(owner: Option<&LockOwner>, task: &str) -> Script {
    let traps = traps();
    let Some(LockOwner { folder, run, process }) = owner else { return traps };
    let task: String = task.chars().filter(|it| !it.is_control()).take(80).collect();
    sh! {
        traps, Script::from_code(IDENTIFY),
        "enlist_enter() { enlist_identify self && printf '%s %s %s\\n' \"$enlist_process\" ", process, " ", task,
        " 2>/dev/null >>", list_file(folder), "; }; enlist_enter\n",
        "if read -r enlist_line 2>/dev/null <", lock_file(folder), " && [ \"$enlist_line\" != ", run,
        " ]; then printf %s ", LOCK_LOST, " >&2; exit 1; fi\n",
    }
}

/// Fails if the prelude of the script found that another run has the lock.
pub fn check_lock_was_kept(reply: Reply) -> Result<Reply, Stop> {
    if reply.stderr == LOCK_LOST.as_bytes() {
        return Err(Stop::Failed(LOCK_LOST.into()));
    }
    Ok(reply)
}
