//! `kube_drain_check`: says what the drains of a rollout will disturb. It changes nothing.

use serde::Deserialize;

use crate::host::{Halt, View};
use crate::kube::modules::drain::request::{DELETE_LOCAL_DATA, FORCE};
use crate::kube::node_name::normalise;
use crate::kube::rollout::disruption::{Consent, Disruption};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_DRAIN_CHECK: Module = Module {
    names: &["kube_drain_check"],
    about: "Name the budgets that block a rollout, and the pods that would not come back or fit elsewhere",
    params: &[
        Param::required(&["batches"], Type::Items)
            .about("Each is a list of the Nodes that are drained together."),
        FORCE,
        DELETE_LOCAL_DATA,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct Check {
    batches: Vec<Vec<String>>,
    consent: Consent,
}

fn build(args: &Args<'_>) -> Built {
    let batches = Vec::<Vec<String>>::deserialize(args.need("batches", Args::value)?);
    let batches =
        batches.map_err(|_| args.error("batches", "each batch must be a list of names"))?;
    let names = |batch: Vec<String>| batch.iter().map(|name| normalise(name)).collect();
    let flag = |name| args.flag(name).unwrap_or(false);
    Work::on_host(Check {
        batches: batches
            .into_iter()
            .map(names)
            .collect::<Result<_, String>>()
            .map_err(|why| args.error("batches", why))?,
        consent: Consent {
            to_unmanaged_pods: flag("force"),
            to_local_data: flag("delete_local_data"),
        },
    })
}

impl Resource for Check {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let Disruption { refusals, warnings, losing_data } =
            Disruption::of(host, &self.batches, self.consent)?;
        if !refusals.is_empty() {
            let lines = |all: indexmap::IndexSet<String>| {
                String::from_iter(all.iter().map(|it| format!("\n- {it}")))
            };
            let also = if warnings.is_empty() { "" } else { "\nThese would not stop it:" };
            return Err(Halt::Refuse(format!(
                "the rollout could not finish:{}{also}{}",
                lines(refusals),
                lines(warnings)
            )));
        }
        let order = Vec::from_iter(self.batches.iter().map(|batch| batch.join(" with ")));
        let decision = Decision::unchanged(match order.is_empty() {
            true => "no node is left to drain".into(),
            false => format!("the order is {}", order.join(", ")),
        });
        let (warnings, pins) = (Vec::from_iter(warnings), Vec::from_iter(losing_data));
        Ok(Decision {
            is_message: true,
            is_volatile: true,
            warnings,
            pins: pins.clone(),
            ..decision
        }
        .result("losing_data", pins))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}
