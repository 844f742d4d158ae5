//! `pending_hook` records a hook as pending in the host's journal until it has run, like a handler.

use super::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::journal::pending::PendingMark;
use crate::host::{Action, Halt, View};

pub const PENDING_HOOK: Module = Module {
    names: &["pending_hook"],
    about: "Record that a hook still has to run on this host, or that it has run",
    params: &[
        Param::required(&["name"], Type::Line).about("The hook's name."),
        Param::optional(&["state"], Type::Choice(&["pending", "done"]))
            .about("The state to record. Without it, the journal is only read."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(PendingHook {
            name: args.need("name", super::Args::string)?,
            wanted: args.text("state").map(|state| state == "pending"),
        })
    },
};

struct PendingHook {
    name: String,
    /// Whether the hook should be pending, or `None` to leave that unchanged.
    wanted: Option<bool>,
}

impl Resource for PendingHook {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let name = &self.name;
        let is_pending = host.pending_hooks()?.contains(name);
        let decision = match self.wanted {
            Some(wanted) if wanted != is_pending => {
                let action = Action::Pending(PendingMark::of_hook(name, wanted));
                Decision { is_quiet: true, ..Decision::change(action.describe(), vec![action]) }
            }
            None if is_pending => Decision::unchanged(format!("{name} is pending"))
                .warn(format!("an earlier run left {name} pending")),
            _ if is_pending => Decision::unchanged(format!("{name} is pending")),
            _ => Decision::unchanged(format!("{name} is not pending")),
        };
        Ok(decision.result("pending", self.wanted.unwrap_or(is_pending)))
    }
}
