//! `kube_restart`: puts a node's changes in force, by a reboot or by restarting its services.
//!
//! A change that breaks a service only at its next start would otherwise pass the proof, and reach
//! every node.

use std::time::Duration;

use super::find_node;
use crate::host::reboot::RebootAction;
use crate::host::units::{UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::kube::api::node::Node;
use crate::kube::api::patiently;
use crate::kube::health::processes::Processes;
use crate::kube::modules::{NAME, node_name};
use crate::kube::rollout::actions::Progress;
use crate::kube::rollout::{Maintenance, reboot};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_RESTART: Module = Module {
    names: &["kube_restart"],
    about: "Reboot a drained node, or else restart its kubelet",
    params: &[
        NAME,
        Param::optional(&["reboot"], Type::Choice(&["never", "if_needed", "always"]))
            .by_default("`never`")
            .about("`always` reboots once in a maintenance. `if_needed` needs --allow-reboot, and otherwise warns."),
        Param::optional(&["runtime"], Type::Bool).by_default("`false`").about("Restart the container runtime too."),
        Param::optional(&["packages"], Type::List).about("The packages that an earlier task upgrades, from which a plan predicts the reboot."),
        Param::optional(&["timeout"], Type::Int).by_default("600").about("Seconds until a host must be back from its reboot."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

#[derive(PartialEq)]
enum Reboot {
    Never,
    IfNeeded,
    Always,
}

struct Restart {
    name: String,
    reboot: Reboot,
    restarts_runtime: bool,
    packages: Vec<String>,
    timeout: Duration,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(Restart {
        name: node_name(args)?,
        reboot: match args.text("reboot") {
            Some("always") => Reboot::Always,
            Some("if_needed") => Reboot::IfNeeded,
            _ => Reboot::Never,
        },
        restarts_runtime: args.flag("runtime").unwrap_or(false),
        packages: args.list("packages").unwrap_or_default(),
        timeout: Duration::from_secs(args.number::<u32>("timeout")?.unwrap_or(600).into()),
    })
}

impl Resource for Restart {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        patiently(host, self.choose(host))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Restart {
    fn choose(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (node, processes, reasons) =
            (find_node(host, &self.name), Processes::read(host), self.reasons(host));
        let (node, processes, reasons) = (node?, processes?, reasons?);
        let rebooted_from = node.maintenance.as_ref().and_then(|it| it.rebooted_from.as_ref());
        let has_rebooted = rebooted_from.is_some_and(|boot| *boot != processes.boot_id);
        let (reboot, restart) =
            (self.reboot(host, &node, &processes), self.restart(&node, &processes)?);
        let (is_needed, why) = (!reasons.is_empty(), reasons.join("; "));
        if self.reboot == Reboot::Always && !has_rebooted && host.round.may_reboot {
            return Ok(Decision::change("reboot", reboot));
        }
        Ok(match host.round.may_reboot {
            false if is_needed => {
                restart.warn(format!("a reboot is needed, and --reboot would allow it: {why}"))
            }
            true if is_needed => Decision::change(format!("reboot, since {why}"), reboot),
            // Only the install tells whether a package's script asks for a reboot.
            true if host.round.planning
                && !self.packages.is_empty()
                && self.reboot != Reboot::Never =>
            {
                let summary =
                    format!("{}, or reboot if a new package asks for that", restart.summary);
                Decision::change(summary, [restart.actions, reboot].concat())
            }
            _ => restart,
        })
    }

    fn reasons(&self, host: &View<'_>) -> Result<Vec<String>, Halt> {
        if self.reboot == Reboot::Never {
            return Ok(Vec::new());
        }
        let core = self
            .packages
            .iter()
            .filter(|name| host.round.planning && reboot::is_core_package(name));
        let core = Vec::from_iter(core.map(String::as_str)).join(", ");
        Ok(reboot::reasons(host)?
            .into_iter()
            .chain((!core.is_empty()).then(|| format!("it gets a new {core}")))
            .collect())
    }

    /// The note comes first, so that a rerun can tell a host that is on its way back.
    fn reboot(&self, host: &View<'_>, node: &Node, processes: &Processes) -> Vec<Action> {
        let rebooted_from = Some(processes.boot_id.clone());
        // A plan does not see the annotation that an earlier task sets.
        let maintenance =
            node.maintenance.clone().or(host.round.planning.then(Maintenance::default));
        let note = maintenance.map(|maintenance| {
            Action::plugin(Progress::Note {
                node: self.name.clone(),
                maintenance: Some(Maintenance { rebooted_from, ..maintenance }),
            })
        });
        note.into_iter().chain([Action::Reboot(RebootAction { timeout: self.timeout })]).collect()
    }

    fn restart(&self, node: &Node, processes: &Processes) -> Result<Decision, Halt> {
        let runtime = node
            .machine
            .runtime
            .iter()
            .filter(|_| self.restarts_runtime)
            .flat_map(|it| processes.runtime(it));
        let kubelet = processes
            .kubelet_unit()
            .ok_or_else(|| Halt::Refuse("the host has no kubelet service to restart".into()))?;
        let names = Vec::from_iter(runtime.map(|(name, _)| name).chain([kubelet]));
        let mut actions = vec![Action::Unit(UnitAction::DaemonReload)];
        for name in &names {
            let unit = UnitName::parse(name).map_err(Halt::Refuse)?;
            actions.push(Action::Unit(UnitAction::Change {
                unit,
                verb: Verb::Restart,
                was_running: true,
                no_block: false,
                settle: 2,
            }));
        }
        Ok(Decision::change(format!("restart {}", names.join(" and ")), actions))
    }
}
