//! `enlist replace`.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::exit::Exit;
use super::flags::{RunFlags, SaveFlags};
use super::inventory_edit::InventoryEdit;
use super::removal::{self, Leaving, RemovalFlags};
use super::session::{self, Session};
use super::survey::{Answers, Survey};
use super::{Display, targets};
use crate::host::journal::Origin;
use crate::inventory::{HostId, Inventory, NEW_CONTROL_PLANE, NEW_NODES};
use crate::kube;
use crate::kube::hosts::{Expected, Role};
use crate::kube::matching::{Match, NodeMatcher};
use crate::kube::survey::HostReport;
use crate::playbook::PlaybookFile;
use crate::report::Kind;
use crate::source::{InputError, InputErrors};

/// Replace a worker or a control-plane host with a new one, which takes over its labels and taints
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  enlist replace node3 node7 -i inventory.toml\n  enlist replace cp2 cp2 -i inventory.toml --dead"
)]
#[command(mut_args = super::flags::without_limit)]
#[command(mut_arg("dead", |flag| flag.help("The old machine is gone, so remove its node first, without logging in to it")))]
pub struct Arguments {
    /// The node that leaves, by its name in the inventory or in the cluster
    #[arg(value_name = "OLD")]
    old: String,

    /// A host in `new_nodes` or `new_control_plane`; with --dead, it may be OLD after a reinstall
    #[arg(value_name = "NEW")]
    new: String,

    #[command(flatten)]
    pub removal: RemovalFlags,

    #[command(flatten)]
    pub change: SaveFlags,

    #[command(flatten)]
    pub run: RunFlags,
}

impl Arguments {
    /// Finds both hosts in the cluster, and what an earlier run has already done.
    pub async fn start(
        &self,
        display: Display,
    ) -> Result<ControlFlow<Exit, (Session, InventoryEdit)>, InputErrors> {
        let (flags, is_dead) = (&self.run, self.removal.dead);
        let inventory = Arc::new(flags.hosts.inventory()?);
        let (old, new) = (
            kube::hosts::find(&inventory, &self.old),
            kube::hosts::require(&inventory, &self.new)?,
        );
        let expected = self.expected(&inventory, old, new)?;
        targets::check(std::slice::from_ref(&self.old), &inventory, flags, expected)?;

        let leaving = Vec::from_iter(old.filter(|_| !is_dead));
        let asked = match old {
            None if !is_dead => kube::hosts::with_role(&inventory, expected.role).collect(),
            _ => [&leaving[..], &[new]].concat(),
        };
        let gateway = self.removal.gateway(Vec::from_iter(old));
        let survey = Survey { asked, leaving, joining: Some(new), expected, gateway };
        let Answers { mut session, outcome, nodes } =
            match survey.run(&inventory, flags, display).await? {
                ControlFlow::Continue(answers) => answers,
                ControlFlow::Break(exit) => return Ok(ControlFlow::Break(exit)),
            };
        let successor = HostReport::of(&outcome, new).unwrap_or_default();
        let mut matcher = NodeMatcher::new(&inventory, &outcome, nodes, expected);
        if old != Some(new) {
            matcher.leave_out(new);
        }
        let found = self.old_node(&matcher, &successor, old == Some(new))?;

        let has_begun = successor.status.is_member || successor.status.is_unfinished;
        let replacement = json!({
            "old": old.map_or(self.old.as_str(), |host| inventory.name(host)),
            "new": inventory.name(new),
            "node": found.as_ref().map(|found| &found.node),
            "if_missing": if has_begun { "ignore" } else if old.is_some() || found.is_some() { "warn" } else { "fail" },
        });
        let old = old.or_else(|| inventory.find(&found.as_ref()?.host));
        let nodes = Leaving::from_iter(found.map(|Match { host, node }| (host, node)));
        let successor = (!is_dead).then_some(successor.status.name.as_str());
        let removal = self.removal.variables(&nodes, expected.role, successor);
        let variables = json!({ "replacement": replacement, "removal": removal });

        let mut for_run = removal::inventory_with(flags.hosts.sources()?, &inventory, &nodes)?;
        for (group, role) in [(NEW_NODES, Role::Worker), (NEW_CONTROL_PLANE, Role::ControlPlane)] {
            for_run.override_members(group, Vec::from_iter((role == expected.role).then_some(new)));
        }
        let playbook =
            PlaybookFile::shipped(if is_dead { "replace-dead.yml" } else { "replace.yml" })?;
        let mut job = flags.job_with(for_run, &playbook, &self.removal.skip_tags, &variables)?;
        job.origin = Origin::ScaleUp;
        job.settings.gateway = Rc::new(self.removal.gateway(Vec::from_iter(old)));
        session.switch_to(job).await?;
        if !self.change.apply.check
            && let Some(exit) = refuse_a_failing_plan(&mut session).await
        {
            return Ok(ControlFlow::Break(exit));
        }
        let name = |host: HostId| inventory.name(host).to_owned();
        let edit = match old {
            Some(old) if old == new => InventoryEdit::default(),
            _ => {
                InventoryEdit { removed: Vec::from_iter(old.map(name)), promoted: vec![name(new)] }
            }
        };
        Ok(ControlFlow::Continue((session, edit)))
    }

    /// The new host's group decides which role both hosts must have.
    fn expected(
        &self,
        inventory: &Inventory,
        old: Option<HostId>,
        new: HostId,
    ) -> Result<Expected, InputError> {
        let name = inventory.name(new);
        if old == Some(new) && !self.removal.dead {
            return Err(same_name(name));
        }
        if old != Some(new) && !inventory.new_hosts().contains(&new) {
            let error = inventory.host_span(new).error(format!("{name} is not a new host"));
            return Err(error.hint("list it in `new_nodes` or in `new_control_plane`"));
        }
        Ok(match kube::hosts::is_control_plane(inventory, new) {
            true => Expected {
                role: Role::ControlPlane,
                hint: "to replace a worker, list the new host in `new_nodes`",
            },
            false => Expected {
                role: Role::Worker,
                hint: "to replace it, list the new host in `new_control_plane`",
            },
        })
    }

    /// Returns `None` if the old node has left already.
    fn old_node(
        &self,
        matcher: &NodeMatcher<'_>,
        successor: &HostReport,
        is_same_host: bool,
    ) -> Result<Option<Match>, InputError> {
        let status = &successor.status;
        let is_successor = |found: &Match| {
            found.node == status.name
                || status.is_member && status.node.as_ref() == Some(&found.node)
        };
        if !self.removal.dead {
            let found = matcher.live(&self.old)?;
            return if is_successor(&found) {
                Err(same_name(&found.node))
            } else {
                Ok(Some(found))
            };
        }
        if is_same_host && status.is_member && !status.is_unproven && successor.not_ready.is_some()
        {
            let error = InputError::new(format!(
                "{} still answers, and has the credentials of its Node",
                self.old
            ));
            return Err(error
                .hint("reinstall it first, or take it out with `enlist remove` and add it again"));
        }
        // The successor joins only once its namesake has gone, so that Node is now its own.
        let has_begun = status.is_member || status.is_unfinished;
        Ok(matcher.dead_if_listed(&self.old)?.filter(|found| !(has_begun && is_successor(found))))
    }
}

fn same_name(name: &str) -> InputError {
    InputError::new(format!("the old and the new node would both be called {name}"))
        .hint("give the new one another name, or power the old machine off and pass --dead")
}

/// Each half of a replacement depends on the other, so neither starts if the plan of one fails.
async fn refuse_a_failing_plan(session: &mut Session) -> Option<Exit> {
    let Some(plan) = session.plan_silently().await else { return Some(Exit::Interrupted) };
    (Exit::of(&plan) != Exit::Done).then(|| {
        let mut report = session::report(&session.job, &plan, Kind::Plan, session.display);
        report.document.warnings.push("nothing was changed, since this plan fails".into());
        session.conclude(&plan, &report)
    })
}
