//! `enlist maintain`.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::Display;
use super::flags::{RunFlags, SaveFlags};
use super::rollout::{RolloutFlags, Started, Survey, Work};
use super::session::Session;
use crate::host::files::sha256;
use crate::host::journal::Origin;
use crate::host::packages::Update;
use crate::kube::rollout::Order;
use crate::kube::survey::variable;
use crate::playbook::PlaybookFile;
use crate::remote::Script;
use crate::source::privacy;

/// Drain nodes one after another, patch or reboot each, prove it, and put it back in service
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist maintain all -i inventory.toml --patch --reboot\n  enlist maintain rack2 -i inventory.toml --playbook firmware.yml --reboot"
)]
pub struct Arguments {
    /// A host pattern, as in a play's `hosts`
    pattern: String,

    /// Upgrade the system's packages, but not Kubernetes; a node with nothing to upgrade is left alone
    #[arg(long)]
    patch: bool,

    /// Run this playbook on each node while it is drained
    #[arg(long, value_name = "FILE")]
    playbook: Option<PathBuf>,

    /// Reboot each node; with --patch alone, only those that need it
    #[arg(long)]
    reboot: bool,

    /// Allow the reboots that a node needs and the playbook's own, and force none
    #[arg(long)]
    allow_reboot: bool,

    #[command(flatten)]
    rollout: RolloutFlags,

    #[command(flatten)]
    pub change: SaveFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

/// What `kube_patch` registers.
#[derive(Default, Deserialize)]
struct Offered {
    updates: Vec<Update>,
    kept_back: Vec<String>,
    reboot_reasons: Vec<String>,
}

impl Arguments {
    pub async fn start(&self, display: Display) -> Started<Session> {
        let chosen = self.run.hosts.matching(&self.run.hosts.inventory()?, &self.pattern)?;
        self.playbook.iter().for_each(|path| privacy::add_playbook(path));
        let own_playbook = self.playbook.as_deref().map(PlaybookFile::read).transpose()?;
        let playbook = if self.patch { "patch-survey.yml" } else { "overview.yml" };
        let survey =
            match Survey::run(&self.run, Some(chosen), (playbook, json!({})), display).await? {
                ControlFlow::Continue(survey) => survey,
                ControlFlow::Break(exit) => return Ok(ControlFlow::Break(exit)),
            };
        // A host shows by itself whether it is patched. Other work is known only from the record.
        let takes_every_node = !self.patch || self.playbook.is_some();
        let (key, allows_reboot) =
            (self.key(&survey, takes_every_node), self.reboot || self.allow_reboot);
        let done = survey.done(&key, &self.rollout);
        let (mut nodes, mut warnings) = (HashMap::new(), Vec::new());
        let (mut kept_back, mut skipped) = (indexmap::IndexSet::new(), Vec::new());
        for member in &survey.members {
            let (name, offered) = (
                survey.name(member.host),
                variable::<Offered>(&survey.outcome, member.host, "offered"),
            );
            let Offered { updates, kept_back: kept, reboot_reasons } = offered.unwrap_or_default();
            kept_back.extend(kept);
            let is_due = match takes_every_node {
                true => !done.contains(member.node.name.as_str()),
                false => !updates.is_empty() || allows_reboot && !reboot_reasons.is_empty(),
            };
            if is_due {
                nodes.insert(member.host, json!({ "again": !takes_every_node || !updates.is_empty(), "updates": updates }));
            } else if takes_every_node {
                skipped.push(name);
            } else if !reboot_reasons.is_empty() {
                warnings.push(format!(
                    "{name} needs a reboot, and --reboot would allow it: {}",
                    reboot_reasons.join("; ")
                ));
            }
        }
        warnings.extend((!skipped.is_empty()).then(|| {
            format!(
                "an earlier run of this rollout has done {}; --start-over does them again",
                skipped.join(", ")
            )
        }));
        warnings.extend((!kept_back.is_empty()).then(|| {
            format!("these updates are kept back, since the package is held or another would have to go: {}", Vec::from_iter(kept_back).join(", "))
        }));
        let maintenance = json!({
            "patch": self.patch,
            "playbook": self.playbook.as_ref().map(|path| path.to_string_lossy()).unwrap_or_default(),
            "reboot": if self.reboot && takes_every_node { "always" } else { "if_needed" },
        });
        let work = Work {
            playbook: "maintain.yml",
            own_playbook: self.playbook.as_deref(),
            command: self.command(),
            key,
            details: own_playbook.map(|file| file.source.text().to_owned()).unwrap_or_default(),
            order: Order::WorkersFirst,
            origin: Origin::User,
            allows_reboot,
            nodes,
            variables: json!({ "rollout_maintain": maintenance }),
            warnings,
        };
        survey.schedule(work, &self.rollout, &self.run).await.map(ControlFlow::Continue)
    }

    /// Returns the flags that say what the work is, each after a space.
    fn work_flags(&self) -> String {
        let name = self
            .playbook
            .as_deref()
            .and_then(|path| path.file_name())
            .map(|name| name.to_string_lossy());
        let flags = [
            self.patch.then(|| " --patch".into()),
            name.map(|name| format!(" --playbook {name}")),
            self.reboot.then(|| " --reboot".into()),
        ];
        flags.into_iter().flatten().collect()
    }

    fn command(&self) -> String {
        format!("maintain {}{}", Script::words([&self.pattern]).as_str(), self.work_flags())
    }

    /// The list of finished nodes holds only for the same set of nodes.
    fn key(&self, survey: &Survey, takes_every_node: bool) -> String {
        if !takes_every_node {
            return "maintain --patch".into();
        }
        let names = std::collections::BTreeSet::from_iter(
            survey.members.iter().map(|it| it.node.name.as_str()),
        );
        format!(
            "maintain{} {:.16}",
            self.work_flags(),
            sha256(Vec::from_iter(names).join(" ").as_bytes())
        )
    }
}
