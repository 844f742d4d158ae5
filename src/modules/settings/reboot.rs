//! `reboot` reboots the host if the user allows it, or else warns that it needs a reboot.

use std::time::Duration;

use crate::host::program::ProgramAction;
use crate::host::reboot::{CustomReboot, RebootAction};
use crate::host::{Action, Footprint, Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const REBOOT: Module = Module {
    names: &["reboot"],
    about: "Reboot the host and wait for it, with --allow-reboot",
    params: &[
        Param::optional(&["reboot_timeout", "timeout"], Type::Int)
            .by_default("600")
            .about("Seconds until the host must be back, and again for `test_command`."),
        Param::optional(&["connect_timeout"], Type::Int)
            .by_default("30")
            .about("Seconds for the host to answer each time that it is asked."),
        Param::optional(&["msg"], Type::Text).about("A message for the users who are logged in."),
        Param::optional(&["pre_reboot_delay"], Type::Int)
            .by_default("0")
            .about("Seconds before the reboot, rounded down to whole minutes."),
        Param::optional(&["post_reboot_delay"], Type::Int)
            .by_default("0")
            .about("Seconds to wait once the host is back."),
        Param::optional(&["test_command"], Type::Text)
            .about("Shell text that is then repeated until it succeeds."),
        Param::optional(&["reboot_command"], Type::Text)
            .by_default("`reboot`")
            .about("Shell text that reboots the host."),
        Param::optional(&["search_paths"], Type::List)
            .about("Directories that are searched first for that command."),
        Param::optional(&["boot_time_command"], Type::Text)
            .by_default("the boot ID")
            .about("Shell text whose output changes with each boot."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct Reboot(Vec<Action>);

fn step(what: String, script: Script) -> Action {
    ProgramAction::new(what, script, Footprint::Service).into()
}

fn pause(seconds: u32) -> Option<Action> {
    (seconds > 0).then(|| step(format!("wait {seconds} s"), sh!("sleep ", seconds.to_string())))
}

fn build(args: &Args<'_>) -> Built {
    let seconds = args.number::<u32>("reboot_timeout")?.unwrap_or(600);
    if seconds == 0 {
        return Err(args.error("reboot_timeout", "`reboot_timeout` must be 1 or more").into());
    }
    let usual = RebootAction { timeout: Duration::from_secs(seconds.into()) };
    let text = |name| args.text(name).filter(|text| !text.trim().is_empty());
    let mut reboot = CustomReboot::from(&usual);
    if let Some(command) = text("reboot_command") {
        reboot.command = sh!("exec sh -c ", command);
    }
    if let Some(folders) = args.list("search_paths").filter(|folders| !folders.is_empty()) {
        reboot.command = sh!("PATH=", folders.join(":"), ":$PATH; ", reboot.command);
    }
    if let Some(command) = text("boot_time_command") {
        reboot.boot_query = sh!("exec sh -c ", command);
    }
    if let Some(seconds) = args.number::<u32>("connect_timeout")? {
        reboot.reply_timeout = Duration::from_secs(seconds.max(1).into());
    }
    let warn = text("msg").map(|message| {
        let script = sh!("printf '%s\\n' ", message, " | wall 2>/dev/null || :");
        step("tell the users who are logged in".into(), script)
    });
    let test = text("test_command").map(|command| {
        let script = sh! {
            "end=$(($(date +%s) + ", seconds.to_string(), "))\n",
            "until said=$(sh -c ", command, " 2>&1 </dev/null); do\n",
            "[ \"$(date +%s)\" -lt $end ] || { printf '%s\\n' \"$said\" >&2; exit 1; }; sleep 1; done",
        };
        step("repeat `test_command` until it succeeds".into(), script)
    });
    let is_usual = reboot == CustomReboot::from(&usual);
    let actions = [
        warn,
        pause(args.number::<u32>("pre_reboot_delay")?.unwrap_or(0) / 60 * 60),
        Some(if is_usual { Action::Reboot(usual) } else { Action::CustomReboot(reboot) }),
        pause(args.number("post_reboot_delay")?.unwrap_or(0)),
        test,
    ];
    Work::on_host(Reboot(actions.into_iter().flatten().collect()))
}

impl Resource for Reboot {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decision = if host.round.may_reboot {
            Decision::change("reboot", self.0.clone())
        } else {
            Decision::unchanged("not rebooted")
                .warn("a reboot is needed; do it yourself, or run again with --allow-reboot")
        };
        Ok(decision.result("rebooted", host.round.may_reboot))
    }
}
