//! `seboolean` sets a boolean of the SELinux policy.

use super::selinux::{DISABLED, live_mode};
use crate::host::settings::SettingAction;
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const SEBOOLEAN: Module = Module {
    names: &["seboolean"],
    about: "Set an SELinux boolean",
    params: &[
        Param::required(&["name"], Type::Line).about("The boolean."),
        Param::required(&["state"], Type::Bool).about("Its value."),
        Param::optional(&["persistent"], Type::Bool)
            .by_default("`false`")
            .about("Keep the value after a reboot."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["name", "state"]),
    build: |args| {
        let name = args.need("name", Args::string)?;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(args
                .error("name", format!("`{name}` is not a valid name for an SELinux boolean"))
                .into());
        }
        let (on, persistent) =
            (args.need("state", Args::flag)?, args.flag("persistent") == Some(true));
        Work::on_host(Boolean { name, on, persistent })
    },
};

struct Boolean {
    name: String,
    on: bool,
    persistent: bool,
}

fn word(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

impl Boolean {
    /// Prints `NAME --> on`, then `NAME=1` if the policy store has a setting. `getsebool`
    /// translates an old name to the current one, and the store has moved twice since CentOS 7.0.
    fn query(&self) -> Script {
        sh! {
            "live=$(getsebool ", self.name, r#") || exit; echo "$live"
policy=$(sed -n 's/^SELINUXTYPE=//p' /etc/selinux/config)
for store in /var/lib/selinux/$policy /etc/selinux/$policy /etc/selinux/$policy/modules; do
[ ! -d "$store/active" ] || { grep -s "^${live%% *}=" "$store/active/booleans.local"; break; }
done; true"#,
        }
    }
}

impl Resource for Boolean {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let Self { name, on, persistent } = self;
        let (mode, reply) = (live_mode(host), host.query(self.query()));
        if mode? == DISABLED {
            return Err(Halt::Fail(format!("SELinux is disabled, so {name} cannot be set")));
        }
        let reply = reply?;
        if !reply.succeeded() {
            return Err(Halt::Fail(format!("cannot read {name}: {}", reply.error_text().trim())));
        }
        let text = reply.text();
        let mut lines = text.lines();
        let before = lines.next().is_some_and(|line| line.contains("--> on"));
        let saved = lines.next().map(|line| line.ends_with("=1"));
        let mut diffs =
            Vec::from_iter((before != *on).then(|| Diff::value(name, word(before), word(*on))));
        if *persistent && saved != Some(*on) {
            diffs.push(Diff::value(
                format!("{name} at boot"),
                saved.map_or("the default", word),
                word(*on),
            ));
        }
        let decision = if diffs.is_empty() {
            Decision::unchanged(format!("{name} is {}", word(*on)))
        } else {
            let saved = if *persistent { Some(*on) } else { saved };
            let line = saved.map(|saved| format!("{name}={}", u8::from(saved))).unwrap_or_default();
            let action = SettingAction::Boolean {
                name: name.clone(),
                before,
                after: *on,
                persistent: *persistent,
            };
            let mut decision = Decision::change(
                format!("turn {name} {}", word(*on)),
                vec![Action::Setting(action)],
            );
            decision.leave_output(self.query(), format!("{name} --> {}\n{line}", word(*on)));
            Decision { diffs, ..decision }
        };
        Ok(decision
            .result("name", name.as_str())
            .result("state", *on)
            .result("persistent", *persistent))
    }
}
