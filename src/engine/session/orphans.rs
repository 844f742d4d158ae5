//! Actions that outlive their run, because its controller was killed or its connection lost.
//!
//! Ending them would leave a package or a join half done, so they go on. Each notes its process in
//! a list beside the lock, and the next run waits for those that are still there. The shell does
//! all this by itself, with no program started.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::engine::Run;
use crate::engine::outcome::Stop;
use crate::engine::session::access::Access;
use crate::engine::session::deadline::Deadline;
use crate::engine::session::lock::{self, Claim};
use crate::inventory::HostId;
use crate::remote::{Reply, Script};
use crate::sh;

/// A process is known as `ID@START`, since an id alone is used again.
pub const IDENTIFY: &str = r#"enlist_identify() { read -r enlist_line 2>/dev/null <"/proc/$1/stat" &&
set -- "${enlist_line%% *}" ${enlist_line##*) } && [ "$2" != Z ] && enlist_process=$1@${21} enlist_pgid=$4; }
"#;

/// A line of the list has the action's process, that of its run's lock, and its task. Without a
/// second argument, actions whose run still has its lock are left out.
const LIST: &str = r#"enlist_lives() { enlist_identify "${1%@*}" && [ "$enlist_process" = "$1" ]; }
enlist_list() { [ -f "$1" ] && [ -O "$1" ] || return 0
while read -r enlist_action enlist_holder enlist_task; do
{ [ -n "$2" ] || ! enlist_lives "$enlist_holder"; } && enlist_lives "$enlist_action" &&
printf '%s %s\n' "$enlist_pgid" "$enlist_task"
done <"$1"; return 0; }
"#;

/// Without these, a shell that writes to a dead connection or is stopped skips its clean-up.
const TRAPS: &str = "trap 'exit 141' PIPE; trap 'exit 143' TERM\n";

const OUSTED: &str = "another run of enlist has taken this host over, so this one stops here";

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    /// Those whose run has lost its lock.
    Orphans,
    All,
}

pub fn list_file(folder: &str) -> String {
    format!("{folder}/enlist.actions")
}

/// Prints the process group and the task of each action that still runs.
pub fn list(folder: &str, which: Which) -> Script {
    let all = if which == Which::All { "all" } else { "" };
    sh!(functions(), "enlist_list ", list_file(folder), " ", all)
}

/// The same for a shell whose user is not known yet.
pub fn first_look() -> Script {
    let (of_root, at_home) = (list_file("/run"), list_file("/.local/state/enlist"));
    sh!(functions(), "enlist_list ", of_root, "; enlist_list \"$HOME\"", at_home)
}

fn functions() -> Script {
    sh!(Script::from_code(IDENTIFY), Script::from_code(LIST))
}

/// What goes ahead of a script that changes the host.
///
/// It enters the list and then checks that the lock is still its run's, while a new run signs the
/// lock and then reads the list. So however late the script arrives, one sees the other. A
/// process that goes on changing the host after its script calls `enlist_enter` too.
pub fn prelude(claim: Option<&Claim>, task: &str) -> Script {
    let traps = Script::from_code(TRAPS);
    let Some(Claim { folder, run, holder }) = claim else { return traps };
    let task: String = task.chars().filter(|it| !it.is_control()).take(80).collect();
    sh! {
        traps, Script::from_code(IDENTIFY),
        "enlist_enter() { enlist_identify self && printf '%s %s %s\\n' \"$enlist_process\" ", holder, " ", task,
        " 2>/dev/null >>", list_file(folder), "; }; enlist_enter\n",
        "if read -r enlist_line 2>/dev/null <", lock::file(folder), " && [ \"$enlist_line\" != ", run,
        " ]; then printf %s ", OUSTED, " >&2; exit 1; fi\n",
    }
}

/// The reply of a script with that prelude, if the script was let run.
pub fn unless_ousted(reply: Reply) -> Result<Reply, Stop> {
    if reply.stderr == OUSTED.as_bytes() { Err(Stop::Failed(OUSTED.into())) } else { Ok(reply) }
}

impl Run<'_> {
    /// A host on which such an action was seen at login is not read before it has ended.
    pub(crate) async fn outwait_orphans(&self, access: &Access, host: HostId) -> Result<(), Stop> {
        if access.machine.orphaned.borrow().is_empty() {
            return Ok(());
        }
        let user = access.with_state(|state| state.identity.user.clone());
        if access.machine.orphaned.borrow().contains(&user) {
            self.outwait(access, host, Which::Orphans, self.job.settings.task_timeout).await?;
            access.machine.orphaned.borrow_mut().remove(&user);
        }
        Ok(())
    }

    pub(crate) async fn outwait(
        &self,
        access: &Access,
        host: HostId,
        which: Which,
        patience: Duration,
    ) -> Result<(), Stop> {
        const TIMEOUT: Duration = Duration::from_secs(120);
        let script = list(&access.with_state(|state| lock::folder(&state.identity)), which);
        let (start, mut announced) = (Instant::now(), String::new());
        loop {
            let reply = access.run(&script, None, Deadline::after(TIMEOUT)).await?;
            let text = reply.text();
            let Some((group, task)) = text.lines().find_map(|line| line.split_once(' ')) else {
                return Ok(());
            };
            let action = format!("`{task}`, which a run that was cut off left running");
            if start.elapsed() >= patience {
                return Err(Stop::Failed(format!(
                    "{action}, has not ended within {} s. Let it finish, or end it on the host with `kill -TERM -{group}`",
                    patience.as_secs()
                )));
            }
            if announced != action {
                self.observer.waiting(host, &format!("{action} (process group {group})"));
                announced = action;
            }
            let pause =
                (start.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2));
            self.unless_interrupted(sleep(pause)).await?;
        }
    }
}
