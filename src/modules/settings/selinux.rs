//! `selinux` sets the mode in the configuration and, as far as possible, in the running kernel.

use super::put_lines;
use crate::host::files::{Follow, RemotePath};
use crate::host::settings::SettingAction;
use crate::host::{Action, Halt, View};
use crate::modules::files::{Changes, Writer};
use crate::modules::{
    Args, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

const CONFIG: &str = "/etc/selinux/config";
/// This file makes the next boot relabel every file. It contains options for `fixfiles`.
const RELABEL: &str = "/.autorelabel";
pub(super) const DISABLED: &str = "disabled";
const ENFORCING: &str = "enforcing";
const PERMISSIVE: &str = "permissive";

pub const SELINUX: Module = Module {
    names: &["selinux"],
    about: "Set SELinux's mode and policy",
    params: &[
        Param::required(&["state"], Type::Choice(&[ENFORCING, PERMISSIVE, DISABLED]))
            .about("The mode."),
        Param::optional(&["policy"], Type::Line)
            .by_default("the configured one")
            .about("Such as `targeted`. It must be installed."),
        Param::optional(&["configfile", "conf", "file"], Type::Path)
            .by_default("`/etc/selinux/config`")
            .about("A link is followed, never replaced."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        let policy = args.string("policy");
        let is_name =
            |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if policy.as_ref().is_some_and(|name| name.is_empty() || !is_name(name)) {
            return Err(args.error("policy", "`policy` must be a name, such as `targeted`").into());
        }
        Work::on_host(Selinux {
            state: args.need("state", Args::string)?,
            policy,
            config: args.path("configfile").unwrap_or(RemotePath::fixed(CONFIG)),
        })
    },
};

struct Selinux {
    state: String,
    policy: Option<String>,
    config: RemotePath,
}

fn mode_query() -> Script {
    sh!(
        "command -v getenforce >/dev/null && exec getenforce\n",
        "[ -e /sys/fs/selinux/enforce ] || { echo Disabled; exit; }\n",
        "read -r on </sys/fs/selinux/enforce; if [ \"$on\" = 1 ]; then echo Enforcing; else echo Permissive; fi"
    )
}

pub(super) fn live_mode(host: &View<'_>) -> Result<String, Halt> {
    let reply = host.query(mode_query())?;
    let mode = reply.text().trim().to_lowercase();
    if [ENFORCING, PERMISSIVE, DISABLED].contains(&mode.as_str()) {
        return Ok(mode);
    }
    Err(Halt::Fail(format!("cannot determine the SELinux mode: {}", reply.error_text().trim())))
}

fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    Some(line.trim().strip_prefix(key)?.strip_prefix('=')?.trim().trim_matches('"'))
}

fn set(lines: &mut Vec<String>, key: &str, wanted: &str) {
    let line = format!("{key}={wanted}");
    if lines.iter().all(|old| value(old, key).is_none()) {
        lines.push(line.clone());
    }
    lines
        .iter_mut()
        .filter(|old| value(old, key).is_some_and(|had| had != wanted))
        .for_each(|old| old.clone_from(&line));
}

/// Booting with a missing policy hangs, and booting with SELinux switched off changes nothing.
fn check_next_boot(host: &View<'_>, policy: &str, is_off: bool) -> Result<(), Halt> {
    let folder =
        RemotePath::fixed("/etc/selinux").join(&format!("{policy}/policy")).map_err(Halt::Fail)?;
    let (installed, kernel) =
        (host.find(&folder, Follow::Yes), host.query(sh!("exec cat /proc/cmdline")));
    if installed?.entry.is_none() && !host.may_gain_software() {
        return Err(Halt::Fail(format!(
            "the SELinux policy `{policy}` is not installed: there is no {folder}"
        )));
    }
    if is_off && kernel?.text().split_whitespace().any(|word| word == "selinux=0") {
        return Err(Halt::Fail(
            "the kernel boots with `selinux=0`; remove that from the boot loader's settings \
             and reboot"
                .into(),
        ));
    }
    Ok(())
}

impl Resource for Selinux {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (state, flag) = (self.state.as_str(), RemotePath::fixed(RELABEL));
        let (live, config, flagged) =
            (live_mode(host), host.read_text(&self.config), host.find(&flag, Follow::No));
        let (live, config, flagged) = (live?, config?.1, flagged?.entry.is_some());
        let (is_off, wants_off) = (live == DISABLED, state == DISABLED);
        let (mut changes, mut reboot_required) = (Changes::default(), is_off != wants_off);

        let setting =
            |key| config.iter().flat_map(|text| text.lines()).find_map(|line| value(line, key));
        let configured = setting("SELINUXTYPE");
        // A boot that enforces on unlabelled files may fail to start even the relabelling, or sshd.
        let mut awaits_labels = false;
        let policy = self.policy.as_deref().or(configured);
        if !wants_off {
            let policy = policy.filter(|_| config.is_some()).ok_or_else(|| {
                Halt::Fail(format!(
                    "{} is missing or names no policy; install SELinux's policy first",
                    self.config
                ))
            })?;
            let needs_labels = is_off || configured != Some(policy);
            if needs_labels {
                check_next_boot(host, policy, is_off)?;
            }
            if needs_labels && !flagged {
                Writer::default().put_into(&mut changes, host, &flag, "-F\n".to_owned().into())?;
            }
            awaits_labels = needs_labels || (flagged && setting("SELINUX") == Some(PERMISSIVE));
            reboot_required |= awaits_labels;
        }
        let at_boot = if awaits_labels { PERMISSIVE } else { state };
        if let Some(config) = &config {
            let mut lines = config.lines().map(str::to_owned).collect();
            set(&mut lines, "SELINUX", at_boot);
            policy.inspect(|policy| set(&mut lines, "SELINUXTYPE", policy));
            put_lines(&mut changes, host, &self.config, config, &lines)?;
        }
        let reached = match state {
            _ if is_off => DISABLED,
            DISABLED => PERMISSIVE,
            ENFORCING if awaits_labels => &live,
            state => state,
        };
        if reached != live {
            let action = Action::Setting(SettingAction::Enforce(reached == ENFORCING));
            changes.push(action, [Diff::value("SELinux", &live, reached)]);
        }

        let mut decision = changes.decide(format!("SELinux is {live}"));
        decision.leave_output(mode_query(), reached.into());
        if reboot_required {
            let relabel =
                if wants_off { "" } else { ", which labels every file and takes minutes" };
            let then = if at_boot == state { "" } else { "; run again after it to enforce" };
            decision = decision.warn(format!(
    "a reboot is needed: SELinux is {reached} now, and will be {at_boot} after the next boot{relabel}{then}"
));
        }
        Ok(decision
            .result("state", state)
            .result("mode", reached)
            .result("policy", policy)
            .result("configfile", self.config.as_str())
            .result("reboot_required", reboot_required))
    }
}
