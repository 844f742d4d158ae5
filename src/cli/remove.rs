//! `enlist remove`.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::exit::Exit;
use super::flags::{RunFlags, SaveFlags};
use super::inventory_edit::InventoryEdit;
use super::removal::{self, Leaving, RemovalFlags};
use super::session::Session;
use super::survey::{Answers, Survey};
use super::{Display, targets};
use crate::inventory::HostId;
use crate::kube;
use crate::kube::hosts::{Expected, Role};
use crate::kube::matching::{Match, NodeMatcher};
use crate::playbook::PlaybookFile;
use crate::source::{InputError, InputErrors};

/// Drain nodes, delete them from the cluster, and clear their hosts
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist remove node6 -i inventory.toml --delete-local-data\n  enlist remove cp3 -i inventory.toml --control-plane"
)]
#[command(mut_args = super::flags::without_limit)]
pub struct Arguments {
    /// The nodes to remove, by their names in the inventory or in the cluster
    #[arg(required = true, value_name = "NODE")]
    names: Vec<String>,

    /// Remove one control-plane host and its etcd member, unless that would lose the quorum
    #[arg(long)]
    control_plane: bool,

    #[command(flatten)]
    pub removal: RemovalFlags,

    #[command(flatten)]
    pub change: SaveFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

impl Arguments {
    /// Finds the nodes in the cluster. It stops if a host or the cluster does not answer.
    pub async fn start(
        &self,
        display: Display,
    ) -> Result<ControlFlow<Exit, (Session, InventoryEdit)>, InputErrors> {
        let (flags, names, is_dead) = (&self.run, &self.names, self.removal.dead);
        let inventory = Arc::new(flags.hosts.inventory()?);
        let expected = Expected::by_flag(self.control_plane);
        targets::check(names, &inventory, flags, expected)?;
        if expected.role == Role::ControlPlane && names.len() > 1 {
            let error = InputError::new("control-plane hosts are removed one at a time");
            return Err(error.hint("name one, and remove the next when that has succeeded").into());
        }
        let named: Vec<HostId> =
            names.iter().filter_map(|name| kube::hosts::find(&inventory, name)).collect();
        // Only the hosts themselves can tell which of them is the Node of some other name.
        let asked = match (is_dead, named.len() == names.len()) {
            (true, _) => Vec::new(),
            (false, true) => named.clone(),
            (false, false) => kube::hosts::with_role(&inventory, expected.role).collect(),
        };
        let leaving = if is_dead { Vec::new() } else { named.clone() };
        let survey = Survey {
            asked,
            leaving,
            joining: None,
            expected,
            gateway: self.removal.gateway(named),
        };
        let Answers { mut session, outcome, nodes } =
            match survey.run(&inventory, flags, display).await? {
                ControlFlow::Continue(answers) => answers,
                ControlFlow::Break(exit) => return Ok(ControlFlow::Break(exit)),
            };
        let matcher = NodeMatcher::new(&inventory, &outcome, nodes, expected);
        let (mut nodes, mut errors) = (Leaving::new(), InputErrors::default());
        for name in names {
            let found = if is_dead { matcher.dead(name) } else { matcher.live(name) };
            nodes.extend(errors.keep(found).map(|Match { host, node }| (host, node)));
        }
        errors.or(())?;

        let removed = nodes.keys().filter(|host| inventory.find(host).is_some()).cloned().collect();
        let inventory =
            Arc::new(removal::inventory_with(flags.hosts.sources()?, &inventory, &nodes)?);
        let hosts: Vec<HostId> = nodes.keys().filter_map(|host| inventory.find(host)).collect();
        let variables = json!({ "removal": self.removal.variables(&nodes, expected.role, None) });
        let playbook = PlaybookFile::shipped("remove.yml")?;
        let mut job = flags.job_skipping(
            &self.removal.skip_tags,
            inventory,
            &playbook,
            &hosts,
            &variables,
        )?;
        job.settings.gateway = Rc::new(self.removal.gateway(hosts));
        session.switch_to(job).await?;
        Ok(ControlFlow::Continue((session, InventoryEdit { removed, promoted: Vec::new() })))
    }
}
