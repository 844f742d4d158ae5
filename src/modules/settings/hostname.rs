//! `hostname` sets the machine's name, both now and after a reboot.

use super::put_lines;
use crate::host::files::RemotePath;
use crate::host::settings::{SettingAction, hostname_query};
use crate::host::{Action, Halt, View};
use crate::modules::files::Changes;
use crate::modules::{
    Args, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

/// The kernel's limit.
const MAX_LENGTH: usize = 64;

pub const HOSTNAME: Module = Module {
    names: &["hostname"],
    about: "Set the host's name",
    params: &[Param::required(&["name"], Type::Line).about("The host's name.")],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        let name = args.need("name", Args::string)?;
        let is_label = |label: &str| {
            label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
                && !label.is_empty()
                && label.trim_matches('-') == label
        };
        if name.len() > MAX_LENGTH || !name.split('.').all(is_label) {
            let hint = format!("use at most {MAX_LENGTH} letters, digits, dots and inner hyphens");
            return Err(args
                .error("name", format!("`{name}` is not a valid host name"))
                .hint(hint)
                .into());
        }
        Work::on_host(Hostname(name))
    },
};

struct Hostname(String);

impl Resource for Hostname {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (name, path) = (&self.0, RemotePath::fixed("/etc/hostname"));
        let (live, saved) = (host.query(hostname_query()), host.read_text(&path));
        let (before, saved) = (live?.text().trim().to_owned(), saved?.1.unwrap_or_default());
        let mut changes = Changes::default();
        put_lines(&mut changes, host, &path, &saved, std::slice::from_ref(name))?;
        if before != *name {
            let diff = Diff::value("host name", &before, name);
            changes.push(
                Action::Setting(SettingAction::Hostname { before, after: name.clone() }),
                [diff],
            );
        }
        let mut decision = changes.decide(format!("the host's name is {name}"));
        if !decision.actions.is_empty() {
            decision.summary = format!("set the host's name to {name}");
            decision.leave_output(hostname_query(), format!("{name}\n"));
            decision.variables.insert("ansible_nodename".into(), name.as_str().into());
            decision.variables.insert("ansible_hostname".into(), name.split('.').next().into());
        }
        Ok(decision.result("name", name.as_str()))
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}
