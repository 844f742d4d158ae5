//! `runtime_check`: asks the running daemon, since its configuration file proves nothing.

use std::time::Duration;

use super::containerd::{CriSettings, DEFAULT_FILE, File};
use crate::host::images::Runtime;
use crate::host::units::UnitName;
use crate::host::{Halt, View};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::remote::{Reply, Script};
use crate::sh;

pub const RUNTIME_CHECK: Module = Module {
    names: &["runtime_check"],
    about: "Check that the running container runtime can serve a kubelet",
    params: &[
        Param::required(&["runtime"], Type::Choice(Runtime::NAMES)).about("The daemon to ask."),
        Param::required(&["cgroup_driver"], Type::Choice(&["systemd", "cgroupfs"]))
            .about("The driver that it must use."),
        Param::optional(&["containerd_file"], Type::Path)
            .by_default("`/etc/containerd/config.toml`")
            .about("The file whose sandbox image and CNI directory containerd must use."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        let runtime = args.need("runtime", |args, name| Runtime::named(args.text(name)?))?;
        Work::on_host(Check {
            runtime,
            unit: runtime.unit(),
            driver: args.need("cgroup_driver", Args::string)?,
            file: args.string("containerd_file").unwrap_or_else(|| DEFAULT_FILE.into()),
        })
    },
};

/// This is for a daemon that curl cannot ask. Without crictl either, it reads what the daemon logged at its
/// start. If the log is gone, it reads the files, provided that they are older than the daemon's socket.
const CONTAINERD: &str = r#"plugins=$(timeout 20 ctr plugins ls) || exit
printf '%s\n' "$plugins" | grep -q '^io.containerd.grpc.v1  *cri .* ok *$' || {
echo 'no CRI'; journalctl -q -b -o cat _PID=$pid | grep 'failed to load plugin.*cri' | tail -n 1 >&2; exit; }
setting() { grep -io 'SystemdCgroup[\\" :=]*[a-z]*'; }
! command -v crictl >/dev/null || { timeout 20 crictl -r unix:///run/containerd/containerd.sock info | setting && exit; }
journalctl -q -b -o cat _PID=$pid | grep -i 'start[a-z]* cri plugin' | setting && exit
[ -z "$(find /etc/containerd -type f -newer /run/containerd/containerd.sock)" ] || { echo outdated; exit; }
containerd config dump | setting; :"#;

/// Until CRI-O 1.28, `crio status` was the separate program `crio-status`.
const CRIO: &str = r#"status='crio status'; ! command -v crio-status >/dev/null || status=crio-status
info=$(timeout 20 $status info) || exit
printf '%s\n' "$info" | sed -n 's/^cgroup driver: *//p'"#;

struct Check {
    runtime: Runtime,
    unit: UnitName,
    driver: String,
    file: String,
}

impl Resource for Check {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (name, wanted) = (&self.unit, &self.driver);
        if host.may_gain_files() {
            return Ok(Decision::unchanged(format!(
                "{name} will be checked once it is configured"
            )));
        }
        let is_containerd = self.runtime == Runtime::Containerd;
        let asked =
            is_containerd.then(|| (CriSettings::in_force(host), File::read(host, &self.file)));
        // Asking a stopped Docker would start it through its socket.
        let unit = host.unit(name)?;
        if !unit.is_running() {
            return Err(Halt::Fail(format!("{name} is not running")));
        }
        if let Some((live, file)) = asked
            && let Some(live) = live?
        {
            let (driver, file) = (live.driver().unwrap_or_default(), file?);
            let expected = CriSettings { systemd_cgroup: None, ..file.settings() };
            return match &live.differences_from(&expected)[..] {
                differences @ [_, ..] if driver == wanted => Err(Halt::Fail(format!(
                    "{name} runs with {}; restart it, and look for a flag or a file that overrides {}",
                    differences.join(", and "),
                    file.path
                ))),
                _ => self.judge(driver),
            };
        }
        let reply = host.query(match self.runtime {
            Runtime::Crio => Script::from_code(CRIO),
            Runtime::Docker => sh!("exec timeout 20 docker -H unix:///var/run/docker.sock info --format '{{.CgroupDriver}}'"),
            Runtime::Containerd => sh!("pid=", unit.get("MainPID"), "\n", Script::from_code(CONTAINERD)),
        })?;
        if !reply.succeeded() && !host.round.overdue && !host.round.planning {
            let (interval, timeout) = (Duration::from_secs(1), Duration::from_secs(30));
            return Err(Halt::NotYet {
                waiting_for: format!("{name} to answer"),
                interval,
                timeout,
            });
        }
        self.judge(&self.live_driver(reply).map_err(Halt::Fail)?)
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("kubeadm checks the runtime when it joins"))
    }
}

impl Check {
    fn judge(&self, live: &str) -> Result<Decision, Halt> {
        let (name, wanted) = (&self.unit, &self.driver);
        match live == wanted {
            true => Ok(Decision::unchanged(format!("{name} runs with the {live} cgroup driver"))),
            false => Err(Halt::Fail(format!(
                "{name} runs with the {live} cgroup driver, but the kubelet will use {wanted}; \
                 restart it, and look for a flag or a file that overrides its settings"
            ))),
        }
    }

    fn live_driver(&self, reply: &Reply) -> Result<String, String> {
        let (name, text, said) = (&self.unit, reply.text(), reply.error_text());
        match text.trim() {
            _ if !reply.succeeded() => Err(format!("{name} does not answer: {}", said.trim())),
            driver if self.runtime != Runtime::Containerd => Ok(driver.to_owned()),
            "no CRI" if said.trim().is_empty() => Err(format!(
                "{name} runs without its CRI plugin; remove `cri` from `disabled_plugins` and restart it"
            )),
            "no CRI" => Err(format!("{name} could not load its CRI plugin: {}", said.trim())),
            "outdated" => Err(format!("{name} has not been restarted since its settings changed")),
            settings if settings.lines().any(|line| line.ends_with("true")) => Ok("systemd".into()),
            _ => Ok("cgroupfs".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn docker_is_believed_over_its_file() {
        let mut host = TestHost::new();
        host.answer("systemctl show", Reply::success("ActiveState=active\n"));
        host.answer("CgroupDriver", Reply::success("cgroupfs\n"));
        let failure =
            host.plan("runtime_check: {runtime: docker, cgroup_driver: systemd}").unwrap_err();
        assert!(failure.starts_with("docker runs with the cgroupfs cgroup driver, but"));
        assert!(host.plan("runtime_check: {runtime: docker, cgroup_driver: cgroupfs}").is_ok());
    }
}
