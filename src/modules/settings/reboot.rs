//! `reboot` reboots the host if the user allows it, or else warns that it needs a reboot.

use std::time::Duration;

use crate::host::reboot::RebootAction;
use crate::host::{Action, Halt, View};
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const REBOOT: Module = Module {
    names: &["reboot"],
    about: "Reboot the host and wait for it, with --allow-reboot",
    params: &[Param::optional(&["reboot_timeout", "timeout"], Type::Int)
        .by_default("600")
        .about("Seconds until the host must be back.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| match args.number::<u32>("reboot_timeout")?.unwrap_or(600) {
        0 => Err(args.error("reboot_timeout", "`reboot_timeout` must be 1 or more").into()),
        seconds => Work::on_host(RebootAction { timeout: Duration::from_secs(seconds.into()) }),
    },
};

impl Resource for RebootAction {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decision = if host.round.may_reboot {
            Decision::change("reboot", vec![Action::Reboot(self.clone())])
        } else {
            Decision::unchanged("not rebooted")
                .warn("a reboot is needed; do it yourself, or run again with --allow-reboot")
        };
        Ok(decision.result("rebooted", host.round.may_reboot))
    }
}
