//! `service` and `systemd` manage whether a unit runs, starts at boot, or is masked.

use super::{Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::files::{Follow, RemotePath};
use crate::host::units::{Unit, UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::sh;

pub const SERVICE: Module = Module {
    names: &["service", "systemd", "systemd_service"],
    about: "Start, stop, enable or mask a systemd unit",
    params: &[
        Param::optional(&["name", "service", "unit"], Type::Line)
            .about("One unit. `.service` may be left out."),
        Param::optional(&["state"], Type::Choice(&["started", "stopped", "restarted", "reloaded"]))
            .about("The state that the unit should be in now."),
        Param::optional(&["enabled"], Type::Bool).about("Whether it starts at boot."),
        Param::optional(&["masked"], Type::Bool)
            .about("Whether it is masked, so that nothing can start it."),
        Param::optional(&["daemon_reload", "daemon-reload"], Type::Bool)
            .by_default("`false`")
            .about("Reload systemd first. It does not count as a change."),
        Param::optional(&["daemon_reexec", "daemon-reexec"], Type::Bool)
            .by_default("`false`")
            .about("Have systemd execute itself again first. It does not count as a change."),
        Param::optional(&["no_block"], Type::Bool)
            .by_default("`false`")
            .about("Queue the job, and neither wait nor watch."),
        Param::optional(&["settle"], Type::Int).by_default("1").about(
            "Not in Ansible. The seconds for which a started unit must stay up. Use 0 for a \
             unit that is expected to crash for now. That is the default for a kubelet that has not joined.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["name", "state", "enabled", "masked"]),
    build,
};

struct DaemonReload(Vec<UnitAction>);

#[derive(Clone)]
struct Service {
    name: UnitName,
    /// The name as the task wrote it, with or without `.service`.
    written: String,
    state: Option<(String, Verb)>,
    enabled: Option<bool>,
    masked: Option<bool>,
    /// What systemd itself is asked to do first.
    reloads: Vec<UnitAction>,
    no_block: bool,
    settle: u32,
    /// Roles start the kubelet before its join, until which it crashes by design.
    is_plain_kubelet: bool,
}

fn build(args: &Args<'_>) -> Built {
    let reloads =
        [("daemon_reload", UnitAction::DaemonReload), ("daemon_reexec", UnitAction::DaemonReexec)];
    let reloads =
        Vec::from_iter(reloads.into_iter().filter_map(|(name, it)| args.flag(name)?.then_some(it)));
    let only_reads = ["state", "enabled", "masked"].iter().all(|name| args.value(name).is_none());
    if only_reads && !reloads.is_empty() {
        return Work::on_host(DaemonReload(reloads));
    }
    let verb = |state: &str| match state {
        "started" => Verb::Start,
        "stopped" => Verb::Stop,
        "restarted" => Verb::Restart,
        _ => Verb::Reload,
    };
    let written = args.need("name", Args::string)?;
    let name = UnitName::parse(&written);
    let is_plain_kubelet = written.trim_end_matches(".service") == "kubelet"
        && args.value("settle").is_none()
        && !args.span().source().is_shipped();
    let service = Service {
        name: name.map_err(|why| args.error("name", why))?,
        written,
        state: args.text("state").map(|state| (state.to_owned(), verb(state))),
        enabled: args.flag("enabled"),
        masked: args.flag("masked"),
        reloads,
        no_block: args.flag("no_block").unwrap_or(false),
        settle: args.number("settle")?.unwrap_or(1),
        is_plain_kubelet,
    };
    if service.masked == Some(true) && service.needs_unit() {
        return Err(args.error("masked", "a masked unit can neither run nor be enabled").into());
    }
    Work::on_host(service)
}

fn has_joined(host: &View<'_>) -> Result<bool, Halt> {
    let find = |path| host.find(&RemotePath::fixed(path), Follow::Yes);
    Ok(Halt::all(super::signs_of_a_join().map(find))?.iter().any(|found| found.entry.is_some()))
}

impl Resource for DaemonReload {
    fn decide(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let reload = self.0.iter().cloned().map(Action::Unit).collect();
        Ok(Decision { is_quiet: true, ..Decision::change("reload systemd", reload) })
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

impl Resource for Service {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.is_plain_kubelet && !has_joined(host)? {
            return Self { settle: 0, is_plain_kubelet: false, ..self.clone() }.decide(host);
        }
        let (name, unit) = (&self.name, host.unit(&self.name)?);
        let only_reads = self.state.is_none() && self.enabled.is_none() && self.masked.is_none();
        if !unit.exists()
            && self.masked != Some(true)
            && !only_reads
            && !self.may_exist_later(host)?
        {
            return Err(Halt::Refuse(format!("there is no unit {}", name.as_str())));
        }
        if unit.is_masked() && self.masked.is_none() && self.needs_unit() {
            return Err(Halt::Fail(format!("{name} is masked; set `masked: false` to unmask it")));
        }
        let verbs = self.verbs(host, unit)?;
        let reload = self.reloads.iter().cloned();
        let changes = verbs.iter().map(|&verb| self.change(verb, unit.is_running()));
        let words: Vec<&str> = verbs.iter().map(|verb| verb.word()).collect();
        let summary = match words.as_slice() {
            [] if only_reads => format!("read the status of {name}"),
            [] => format!("{name} is already in the requested state"),
            words => format!("{} {name}", words.join(" and ")),
        };
        let actions = reload.chain(changes).map(Action::Unit).collect();
        let mut decision = Decision::change(summary, actions)
            .result("name", self.written.as_str())
            .result("status", serde_json::json!(unit));
        decision.is_quiet = verbs.is_empty();
        decision.diffs = verbs.iter().filter_map(|verb| self.diff(*verb)).collect();
        if let Some((state, verb)) = &self.state {
            decision =
                decision.result("state", if *verb == Verb::Stop { state } else { "started" });
        }
        Ok(match self.enabled {
            Some(enabled) => decision.result("enabled", enabled),
            None => decision,
        })
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let switch =
            |wanted: Option<bool>, on, off| wanted.map(|is_on| if is_on { on } else { off });
        let verbs = [
            switch(self.masked, Verb::Mask, Verb::Unmask),
            switch(self.enabled, Verb::Enable, Verb::Disable),
            self.state.as_ref().map(|(_, verb)| *verb),
        ];
        let changes = verbs.into_iter().flatten().map(|verb| self.change(verb, false));
        let reload = self.reloads.iter().cloned();
        Ok(Decision::change("", reload.chain(changes).map(Action::Unit).collect()))
    }
}

impl Service {
    fn change(&self, verb: Verb, was_running: bool) -> UnitAction {
        let (unit, no_block, settle) = (self.name.clone(), self.no_block, self.settle);
        UnitAction::Change { unit, verb, was_running, no_block, settle }
    }

    fn needs_unit(&self) -> bool {
        self.enabled == Some(true)
            || self.state.as_ref().is_some_and(|(_, verb)| *verb != Verb::Stop)
    }

    /// Whether a unit that systemd does not know has a unit file by now, or may come with a
    /// package.
    fn may_exist_later(&self, host: &View<'_>) -> Result<bool, Halt> {
        const FOLDERS: [&str; 5] = ["/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"];
        if host.may_gain_software() {
            return Ok(true);
        }
        let mut found = Vec::new();
        for file in self.name.file_names() {
            for folder in FOLDERS {
                let path = RemotePath::parse(&format!("{folder}/systemd/system/{file}"));
                found.push(host.find(&path.map_err(Halt::Refuse)?, Follow::Yes));
            }
        }
        Ok(Halt::all(found)?.iter().any(|found| found.entry.is_some()))
    }

    fn verbs(&self, host: &View<'_>, unit: &Unit) -> Result<Vec<Verb>, Halt> {
        let mut verbs = Vec::new();
        if self.masked == Some(false) && unit.is_masked() {
            verbs.push(Verb::Unmask);
        }
        if let Some(wanted) = self.enabled
            && self.is_enabled(host, unit)?.is_some_and(|enabled| enabled != wanted)
        {
            verbs.push(if wanted { Verb::Enable } else { Verb::Disable });
        }
        let is_up = unit.is_running() && !(unit.is_between_crashes() && self.settle > 0);
        verbs.extend(match self.state.as_ref().map(|(_, verb)| *verb) {
            Some(Verb::Start) if is_up => None,
            Some(Verb::Stop) if !unit.is_running() && unit.get("ActiveState") != "deactivating" => {
                None
            }
            Some(Verb::Reload) if !is_up => Some(Verb::Start),
            // `start` would only wait for the pause between two crashes to end.
            Some(Verb::Start) if unit.is_running() => Some(Verb::Restart),
            verb => verb,
        });
        if self.masked == Some(true) && !unit.is_masked() {
            verbs.push(Verb::Mask);
        }
        Ok(verbs)
    }

    /// Returns `None` for a unit that cannot be enabled or disabled.
    fn is_enabled(&self, host: &View<'_>, unit: &Unit) -> Result<Option<bool>, Halt> {
        Ok(match unit.get("UnitFileState") {
            "enabled" => Some(true),
            "static" | "transient" => None,
            // For an init script, only the distribution's own tool knows, and `is-enabled` calls
            // it.
            "generated" | "bad" | "" if unit.exists() => {
                Some(host.query(sh!("systemctl is-enabled -- ", self.name.as_str()))?.succeeded())
            }
            _ => Some(false),
        })
    }

    fn diff(&self, verb: Verb) -> Option<Diff> {
        let (before, after) = match verb {
            Verb::Start => ("stopped", "running"),
            Verb::Stop => ("running", "stopped"),
            Verb::Enable => ("disabled", "enabled"),
            Verb::Disable => ("enabled", "disabled"),
            Verb::Mask => ("unmasked", "masked"),
            Verb::Unmask => ("masked", "unmasked"),
            Verb::Restart | Verb::Reload => return None,
        };
        Some(Diff::value(self.name.as_str(), before, after))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestHost;
    use crate::remote::Reply;

    fn host_with(properties: &str) -> TestHost {
        let mut host = TestHost::new();
        host.answer("systemctl show", Reply::success(properties.replace(' ', "\n")));
        host
    }

    #[test]
    fn a_missing_unit_is_refused_unless_an_earlier_step_may_bring_it() {
        let mut host = host_with("LoadState=not-found ActiveState=inactive");
        let task = "service: {name: made-up, state: started, enabled: true}";
        assert_eq!(host.plan(task).unwrap_err(), "there is no unit made-up.service");
        host.plan("command: {cmd: install-it}").unwrap();
        assert_eq!(host.plan(task).unwrap().summary, "enable and start made-up");
        assert!(host.plan(task).unwrap().actions.is_empty());
    }

    #[test]
    fn a_crash_loop_counts_as_started_only_when_it_need_not_stay_up() {
        let mut host = host_with("LoadState=loaded ActiveState=activating SubState=auto-restart");
        assert!(
            host.plan("service: {name: a, state: started, settle: 0}").unwrap().actions.is_empty()
        );
        assert_eq!(host.plan("service: {name: a, state: started}").unwrap().summary, "restart a");
    }

    #[test]
    fn a_unit_is_stopped_before_it_is_masked_and_unmasked_before_it_starts() {
        let mut host = host_with("LoadState=loaded ActiveState=active UnitFileState=enabled");
        let off = host.plan("systemd: {name: a, state: stopped, masked: true}").unwrap();
        assert_eq!(off.summary, "stop and mask a");
        assert!(host.plan("systemd: {name: a, state: started}").unwrap_err().contains("is masked"));
        let on = host.plan("systemd: {name: a, state: reloaded, masked: false}").unwrap();
        assert_eq!(on.summary, "unmask and start a");
    }

    #[test]
    fn a_name_that_is_not_one_unit_is_refused() {
        for name in ["a*", "getty@", "a b", "/etc/a", ".service"] {
            let task = format!("service: {{name: '{name}', state: started}}");
            assert!(host_with("").plan(&task).unwrap_err().starts_with(&format!("`{name}` is")));
        }
    }
}
