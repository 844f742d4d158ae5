//! `wait_for_cloud_init` waits until cloud-init has stopped changing a host that has just booted.

use std::time::Duration;

use serde_json::Value;

use super::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::{Halt, View};
use crate::remote::Script;

pub const WAIT_FOR_CLOUD_INIT: Module = Module {
    names: &["wait_for_cloud_init"],
    about: "Wait until cloud-init has finished, if the host has it",
    params: &[Param::optional(&["timeout"], Type::Int).by_default("600").about("Seconds to wait.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Wait(Duration::from_secs(args.number("timeout")?.unwrap_or(600)))),
};

/// The last stage writes result.json, so a host that is done starts no process. `cloud-init status`
/// reports an early stage's error while later ones still run, so systemd is asked first.
const STATUS: &str = r#"folder=/run/cloud-init
if [ -f $folder/result.json ]; then while IFS= read -r line; do printf %s "$line"; done <$folder/result.json; printf %s "$line"
elif ! command -v cloud-init >/dev/null || [ -e $folder/disabled ]; then :
else case $(systemctl list-jobs --no-legend cloud-final.service 2>&1; timeout 20 cloud-init status 2>&1) in
*' cloud-final.service '*|*'status: running'*) echo running;; esac; fi"#;

pub enum CloudInit {
    Running,
    Failed,
    /// It has finished, or it does not run on this host.
    Done,
}

impl CloudInit {
    pub fn read(host: &View<'_>) -> Result<Self, Halt> {
        let output = host.query(Script::from_code(STATUS))?.text();
        if output.trim() == "running" {
            return Ok(Self::Running);
        }
        let result: Value = serde_json::from_str(&output).unwrap_or_default();
        Ok(if result["v1"]["errors"].get(0).is_some() { Self::Failed } else { Self::Done })
    }
}

struct Wait(Duration);

impl Resource for Wait {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match CloudInit::read(host)? {
            CloudInit::Running if host.round.overdue => Err(Halt::Refuse(format!(
                "cloud-init is still running after {} s; `cloud-init status --long` shows its stage",
                self.0.as_secs()
            ))),
            CloudInit::Running => Err(Halt::NotYet {
                waiting_for: "cloud-init to finish".into(),
                interval: Duration::from_secs(2),
                timeout: self.0,
            }),
            // Its errors may quote the user data, which often has passwords.
            CloudInit::Failed => Ok(Decision::unchanged("cloud-init has finished")
                .warn("cloud-init finished with errors, so the host may be half set up; `cloud-init status --long` lists them")),
            CloudInit::Done => Ok(Decision::unchanged("cloud-init is not running")),
        }
    }

    /// A script is often run by cloud-init, which would then wait for itself.
    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("a script does not wait for cloud-init"))
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    #[test]
    fn it_waits_while_cloud_init_runs_and_warns_of_its_errors() {
        let warnings = |output: &'static str, overdue| {
            let mut host = TestHost::new();
            host.answer("cloud-final", Reply::success(output));
            host.round.overdue = overdue;
            host.plan("wait_for_cloud_init: {}").map(|decision| decision.warnings.len())
        };
        assert_eq!(warnings("", false), Ok(0));
        assert_eq!(warnings(r#"{"v1": {"errors": []}}"#, false), Ok(0));
        assert_eq!(warnings(r#"{"v1": {"errors": ["runcmd"]}}"#, false), Ok(1));
        assert_eq!(warnings("running\n", false), Err("waiting for cloud-init to finish".into()));
        assert!(warnings("running\n", true).unwrap_err().contains("still running after 600 s"));
    }
}
