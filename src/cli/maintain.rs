//! `enlist maintain`.

use std::collections::{HashMap, HashSet};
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
use crate::inventory::{HostId, Inventory, Pattern};
use crate::kube::hosts;
use crate::kube::rollout::Order;
use crate::kube::survey::variable;
use crate::playbook::PlaybookFile;
use crate::remote::Script;
use crate::source::{InputError, Node, privacy, yaml};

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
        let inventory = self.run.hosts.inventory()?;
        let chosen = self.run.hosts.matching(&inventory, &self.pattern)?;
        self.playbook.iter().for_each(|path| privacy::add_playbook(path));
        let own_playbook = self.playbook.as_deref().map(PlaybookFile::read).transpose()?;
        let idle = own_playbook.as_ref().map(|file| idle_plays(file, &inventory, &chosen));
        let mut warnings = idle.transpose()?.unwrap_or_default();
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
        let mut nodes = HashMap::new();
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
            format!(
                "these updates are kept back, since a package is held or would have to go: {}",
                Vec::from_iter(kept_back).join(", ")
            )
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
            return format!("maintain{}", self.work_flags());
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

/// A play runs only on the drained node. Returns a warning for each that matches none of the chosen
/// nodes, and refuses one that could never run.
fn idle_plays(
    file: &PlaybookFile,
    inventory: &Inventory,
    chosen: &[HostId],
) -> Result<Vec<String>, InputError> {
    let document = yaml::parse(&file.source)?;
    let (nodes, mut warnings) =
        (HashSet::<HostId>::from_iter(hosts::of_nodes(inventory)), Vec::new());
    let chosen = HashSet::<&HostId>::from_iter(chosen);
    for hosts in document.list("a playbook")?.iter().filter_map(|play| play.get("hosts")) {
        let text = Vec::from_iter(hosts.one_or_many().iter().filter_map(Node::as_text)).join(",");
        // The loader reports a pattern that is not valid, and renders one that has Jinja.
        let pattern = Pattern::parse(&text, &hosts.span).ok().filter(|_| !text.contains("{{"));
        let Some(matched) = pattern.and_then(|it| inventory.select(&it).ok()) else { continue };
        if !matched.is_empty() && !matched.iter().any(|host| nodes.contains(host)) {
            let error = hosts.span.error(
                "a rollout runs a play only on the drained node, and these hosts are no nodes",
            );
            return Err(error.hint("write `hosts: all`, and give the tasks `delegate_to`"));
        }
        if !matched.iter().any(|host| chosen.contains(host)) {
            warnings.push(format!(
                "the play for `{text}` matches none of the chosen nodes, and does not run"
            ));
        }
    }
    Ok(warnings)
}
