//! `enlist sync`.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use serde_json::json;

use super::Display;
use super::flags::{RunFlags, SaveFlags};
use super::rollout::{Member, RolloutFlags, Started, Survey, Work};
use super::session::Session;
use crate::engine::Status;
use crate::host::journal::Origin;
use crate::kube::marks::{Difference, Wanted};
use crate::kube::rollout::Order;
use crate::kube::survey::renderer;

/// Make the nodes' labels, taints, kubelet flags and runtime settings match the inventory
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist sync -i inventory.toml\n  enlist sync -i inventory.toml --limit gpu --max-unavailable 2"
)]
pub struct Arguments {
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
        let survey =
            match Survey::run(&self.run, chosen, ("sync-survey.yml", json!({})), display).await? {
                ControlFlow::Continue(survey) => survey,
                ControlFlow::Break(exit) => return Ok(ControlFlow::Break(exit)),
            };
        let changes = survey
            .outcome
            .records
            .iter()
            .filter(|it| matches!(it.status, Status::Changed | Status::Unknown));
        let changing: HashSet<_> = changes.map(|record| record.host).collect();
        let (mut nodes, mut marked) = (HashMap::new(), serde_json::Map::new());
        for Member { host, node } in &survey.members {
            // The task that sets the labels reports a setting that is not valid, with its place.
            let wanted = Wanted::of_host(&renderer(&survey.outcome, *host))
                .ok()
                .map(|it| it.pruning(&node.managed));
            let differences =
                wanted.as_ref().map(|wanted| wanted.differences(&node.labels, &node.taints));
            let is_recorded =
                wanted.as_ref().map(Wanted::names).is_some_and(|it| node.managed.is_within(&it));
            if changing.contains(host)
                || node.maintenance.is_some()
                || differences.iter().flatten().any(Difference::evicts)
            {
                nodes.insert(*host, json!({ "again": changing.contains(host) }));
            } else if !is_recorded || differences.is_none_or(|all| !all.is_empty()) {
                marked.insert(survey.name(*host).into(), json!(node.name));
            }
        }
        let work = Work {
            playbook: "sync.yml",
            own_playbook: None,
            command: "sync".into(),
            key: "sync".into(),
            details: String::new(),
            order: Order::WorkersFirst,
            origin: Origin::ScaleUp,
            allows_reboot: false,
            nodes,
            variables: json!({ "rollout_marked": marked }),
            warnings: Vec::new(),
        };
        survey.schedule(work, &self.rollout, &self.run).await.map(ControlFlow::Continue)
    }
}
