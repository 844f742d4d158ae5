//! `enlist clear`.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::flags::{RunFlags, SaveFlags};
use super::session::Session;
use super::{Display, targets};
use crate::kube;
use crate::kube::gateway::ControlPlane;
use crate::kube::hosts::Expected;
use crate::playbook::PlaybookFile;
use crate::source::InputErrors;

/// Undo the scale-up on hosts that are not in the cluster, so that a failed install can start again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  enlist clear node6 -i inventory.toml")]
#[command(mut_args = super::flags::without_limit)]
pub struct Arguments {
    /// The hosts to clear, by their names in the inventory
    #[arg(required = true, value_name = "HOST")]
    names: Vec<String>,

    /// Also clear a control plane's files and etcd data, from a host that has left the control plane
    #[arg(long)]
    control_plane: bool,

    /// Also undo what your other playbooks changed, and changes whose playbook is not recorded
    #[arg(long)]
    all: bool,

    /// Skip these steps of the clean-up: firewall, settings, packages or services
    #[arg(long, value_name = "TAGS", value_delimiter = ',')]
    skip_tags: Vec<String>,

    /// Also remove docker and containerd, whoever installed them, with all images and containers
    #[arg(long)]
    remove_runtime: bool,

    #[command(flatten)]
    pub change: SaveFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

impl Arguments {
    pub async fn start(&self, display: Display) -> Result<Session, InputErrors> {
        let inventory = Arc::new(self.run.hosts.inventory()?);
        targets::check(&self.names, &inventory, &self.run, Expected::by_flag(self.control_plane))?;
        let (mut hosts, mut errors) = (Vec::new(), InputErrors::default());
        for name in &self.names {
            hosts.extend(errors.keep(kube::hosts::require(&inventory, name)));
        }
        errors.or(())?;
        let names: Vec<&str> = hosts.iter().map(|host| inventory.name(*host)).collect();
        let variables = json!({ "clearing": {
            "hosts": names,
            "all": self.all,
            "control_plane": self.control_plane,
            "remove_runtime": self.remove_runtime,
        }});
        let playbook = PlaybookFile::shipped("clear.yml")?;
        let mut job =
            self.run.job_skipping(&self.skip_tags, inventory, &playbook, &hosts, &variables)?;
        job.settings.gateway = Rc::new(ControlPlane { leaving: hosts, ..ControlPlane::default() });
        Session::start(job, &self.run, display).await
    }
}
