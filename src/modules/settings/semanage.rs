//! What `seport` and `sefcontext` share: both change SELinux's policy with `semanage`.

use super::selinux::{DISABLED, live_mode};
use crate::host::program::{ProgramAction, Reversal};
use crate::host::{Footprint, Halt, View};
use crate::modules::{Args, Decision, Diff, Param, Type};
use crate::remote::Script;
use crate::sh;
use crate::source::InputError;

pub const STATE: Param = Param::optional(&["state"], Type::Choice(&["present", "absent"]))
    .by_default("`present`")
    .about("Whether the policy should have it.");
pub const RELOAD: Param = Param::optional(&["reload"], Type::Bool)
    .by_default("`true`")
    .about("Load the changed policy into the kernel.");
pub const IGNORE_STATE: Param = Param::optional(&["ignore_selinux_state"], Type::Bool)
    .by_default("`false`")
    .about("Change the policy even if SELinux is disabled.");

pub struct Semanage {
    reloads: bool,
    needs_selinux: bool,
}

impl Semanage {
    pub fn from_args(args: &Args<'_>) -> Self {
        Self {
            reloads: args.flag("reload") != Some(false),
            needs_selinux: args.flag("ignore_selinux_state") != Some(true),
        }
    }

    pub fn check_state(&self, host: &View<'_>) -> Result<(), Halt> {
        if self.needs_selinux && live_mode(host)? == DISABLED {
            return Err(Halt::Fail(
                "SELinux is disabled; to change its policy anyway, set `ignore_selinux_state`"
                    .into(),
            ));
        }
        Ok(())
    }

    pub fn command(&self, kind: &str, options: &[&str], subject: &str) -> Script {
        let words = [kind].into_iter().chain((!self.reloads).then_some("-N"));
        sh!("semanage ", Script::words(words.chain(options.iter().copied())), " ", subject)
    }
}

/// Returns the name of a type, a user or a level.
pub fn label(args: &Args<'_>, name: &str) -> Result<Option<String>, InputError> {
    let is_valid = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:".contains(c))
    };
    match args.string(name) {
        Some(text) if text != "<<none>>" && !is_valid(&text) => {
            Err(args.error(name, format!("`{text}` is not a valid `{name}`")))
        }
        text => Ok(text),
    }
}

/// One value of the policy, which the host may have changed.
pub struct Entry<'a> {
    pub subject: String,
    /// The value in force, and the host's own if it has one.
    pub had: Option<&'a str>,
    pub own: Option<&'a str>,
    /// The queries that print those two.
    pub queries: [Script; 2],
}

impl Entry<'_> {
    /// `set` returns the script that gives the entry a value, or removes the host's own. `reversal`
    /// may adapt how the journal checks the change.
    pub fn change(
        self,
        new: Option<&str>,
        set: impl Fn(Option<&str>) -> Script,
        reversal: impl FnOnce(Reversal) -> Reversal,
    ) -> Result<Decision, Halt> {
        let Self { subject, had, own, queries: [all, local] } = self;
        if new.is_none() && own.is_none() {
            return Err(Halt::Fail(format!(
                "{subject} is part of the policy, and cannot be removed"
            )));
        }
        let [before, after] = [own, new].map(|it| it.unwrap_or_default().to_owned());
        let reversal = reversal(Reversal {
            query: local.clone(),
            before,
            after: after.clone(),
            restore: set(own),
        });
        let what = new.map_or(format!("remove {subject}"), |new| format!("set {subject} to {new}"));
        let diff = Diff::value(&subject, had.unwrap_or("none"), new.unwrap_or("none"));
        let action = ProgramAction::new(&what, set(new), Footprint::Exact);
        let mut decision =
            Decision::change(what, vec![action.changing(subject, Some(reversal)).into()]);
        decision.leave_output(local, after.clone());
        decision.leave_output(all, after);
        Ok(decision.diff(diff))
    }
}
