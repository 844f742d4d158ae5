//! `enlist upgrade`.

use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::json;

use super::Display;
use super::flags::{RunFlags, SaveFlags};
use super::rollout::{RolloutFlags, Started, Survey, Work};
use super::session::Session;
use crate::host::journal::Origin;
use crate::kube::rollout::{Order, skew};
use crate::kube::survey::variable;
use crate::kube::version::{Target, Version};
use crate::source::{InputError, InputErrors};

/// Upgrade a kubeadm cluster, first its control plane and then one node after another
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist upgrade -i inventory.toml --to 1.34\n  enlist upgrade -i inventory.toml"
)]
pub struct Arguments {
    /// The version, such as 1.34.3, or 1.34 for the newest of that release [default: the cluster's own]
    #[arg(long, value_name = "VERSION", value_parser = Target::parse)]
    to: Option<Target>,

    #[command(flatten)]
    rollout: RolloutFlags,

    #[command(flatten)]
    pub change: SaveFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

impl Arguments {
    pub async fn start(&self, display: Display) -> Started<Session> {
        let chosen = self.run.hosts.limit(&self.run.hosts.inventory()?)?;
        let playbook = match self.to {
            Some(target @ Target::Minor(..)) => {
                ("upgrade-survey.yml", json!({ "upgrade_release": target.to_string() }))
            }
            Some(Target::Exactly(_)) | None => ("overview.yml", json!({})),
        };
        let survey = match Survey::run(&self.run, chosen, playbook, display).await? {
            ControlFlow::Continue(survey) => survey,
            ControlFlow::Break(exit) => return Ok(ControlFlow::Break(exit)),
        };
        let version = self.version(&survey)?;
        let (cluster, members) = (&survey.cluster, &survey.members);
        let has_old_server = cluster.versions.iter().any(|server| *server != version);
        let due = members.iter().filter(|it| {
            it.node.kubelet != Some(version) || has_old_server && it.node.is_control_plane
        });
        // The drains begin only once `kubeadm upgrade` has succeeded on every control-plane host.
        let has_drained = cluster.nodes.iter().any(|it| {
            it.maintenance.is_some() || it.is_control_plane && it.kubelet == Some(version)
        });
        let control_plane =
            due.clone().filter(|it| it.node.is_control_plane && (has_old_server || !has_drained));
        let control_plane = Vec::from_iter(control_plane.map(|member| survey.name(member.host)));
        let behind = cluster.nodes.iter().filter(|node| {
            node.kubelet != Some(version) && members.iter().all(|it| it.node.name != node.name)
        });
        let behind = Vec::from_iter(behind.map(|node| node.name.as_str())).join(", ");
        let work = Work {
            playbook: "upgrade.yml",
            own_playbook: None,
            command: format!("upgrade --to {version}"),
            key: format!("upgrade {version}"),
            details: String::new(),
            order: Order::ControlPlaneFirst,
            origin: Origin::ScaleUp,
            allows_reboot: false,
            nodes: due.map(|member| (member.host, json!({}))).collect(),
            variables: json!({ "rollout_upgrade": { "version": version, "control_plane": control_plane, "snapshot": has_old_server } }),
            warnings: Vec::from_iter((!behind.is_empty()).then(|| format!("the inventory or --limit leaves out these nodes, which keep their version: {behind}"))),
        };
        survey.schedule(work, &self.rollout, &self.run).await.map(ControlFlow::Continue)
    }

    /// Returns the version to go to, if the cluster may.
    fn version(&self, survey: &Survey) -> Result<Version, InputErrors> {
        #[derive(Deserialize)]
        struct Release {
            version: Version,
        }
        let cluster = &survey.cluster;
        if !cluster.can_be_upgraded {
            return Err(InputError::new(format!(
                "this is an {} cluster, and enlist upgrades only kubeadm's",
                cluster.distribution
            ))
            .into());
        }
        let found = || {
            survey
                .outcome
                .hosts
                .iter()
                .find_map(|host| variable::<Release>(&survey.outcome, *host, "release"))
        };
        let version = match self.to {
            None => cluster.version(),
            Some(Target::Exactly(version)) => version,
            Some(minor) => {
                found()
                    .ok_or_else(|| {
                        InputError::new(format!("no host could find the release {minor}"))
                            .hint("give the whole version")
                    })?
                    .version
            }
        };
        let mut errors = InputErrors::default();
        let is_chosen = |name: &str| survey.members.iter().any(|member| member.node.name == name);
        skew::obstacles(cluster, version, is_chosen)
            .into_iter()
            .for_each(|why| errors.push(InputError::new(why)));
        errors.or(version)
    }
}
