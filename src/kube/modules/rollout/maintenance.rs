//! `kube_maintenance`: keeps on a Node how far its maintenance has come, and ends it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::find_node;
use crate::host::{Action, Halt, View};
use crate::kube::actions::Leave;
use crate::kube::api::node::Node;
use crate::kube::api::patiently;
use crate::kube::api::pod::Pod;
use crate::kube::api::replicas::Replicas;
use crate::kube::modules::{NAME, node_name};
use crate::kube::rollout::actions::Progress;
use crate::kube::rollout::{Evicted, Maintenance, Record};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_MAINTENANCE: Module = Module {
    names: &["kube_maintenance"],
    about: "Begin a Node's maintenance, put it back in service, or wait until its workloads are available again",
    params: &[
        NAME,
        Param::required(&["state"], Type::Choice(&["begun", "back", "done"])).about(
            "`begun` notes the Node's workloads and cordon, and registers `is_back` if an earlier run got that far. \
             `back` lifts a cordon that was set since. `done` waits for the workloads.",
        ),
        Param::optional(&["work"], Type::Line).about("For `begun`, what tells this maintenance from another."),
        Param::optional(&["again"], Type::Bool).by_default("`false`").about("For `begun`, the node has work left even if it is back."),
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

enum State {
    Begun { work: String, is_repeated: bool },
    Back,
    Done { timeout: Duration },
}

struct Step {
    name: String,
    state: State,
}

fn build(args: &Args<'_>) -> Built {
    let state = match args.text("state") {
        Some("begun") => State::Begun {
            work: args.string("work").unwrap_or_default(),
            is_repeated: args.flag("again").unwrap_or(false),
        },
        Some("back") => State::Back,
        _ => State::Done { timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(300)) },
    };
    Work::on_host(Step { name: node_name(args)?, state })
}

impl Resource for Step {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decided = find_node(host, &self.name).and_then(|node| match &self.state {
            State::Begun { work, is_repeated } => self.begin(host, node, work, *is_repeated),
            State::Back => Ok(self.put_back(node)),
            State::Done { timeout } => self.finish(host, node, *timeout),
        });
        patiently(host, decided)
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

impl Step {
    fn note(&self, summary: &str, node: Node) -> Decision {
        let note =
            Progress::Note { node: self.name.clone(), maintenance: node.maintenance.clone() };
        let leaves = vec![node.predicted(&self.name)];
        Decision { is_quiet: true, leaves, ..Decision::change(summary, vec![Action::plugin(note)]) }
    }

    fn begin(
        &self,
        host: &View<'_>,
        node: Node,
        work: &str,
        is_repeated: bool,
    ) -> Result<Decision, Halt> {
        let mut maintenance = node.maintenance.clone().unwrap_or_default();
        if maintenance.is_back && maintenance.work == work && !is_repeated {
            return Ok(Decision::unchanged("an earlier run has put the node back in service")
                .result("is_back", true));
        }
        // Once the node has been back, a cordon on it is someone else's.
        maintenance.uncordons = !node.is_cordoned || maintenance.uncordons && !maintenance.is_back;
        maintenance.rebooted_from.take_if(|_| maintenance.work != work);
        (maintenance.work, maintenance.is_back) = (work.into(), false);
        if !host.round.planning {
            let more = self.workloads(host, &maintenance.evicted)?;
            maintenance.evicted.extend(more);
        }
        let node = Node { maintenance: Some(maintenance), ..node };
        Ok(self.note("note that the node's maintenance has begun", node).result("is_back", false))
    }

    /// An earlier run has counted those in `known` before it evicted any of their pods.
    fn workloads(&self, host: &View<'_>, known: &[Evicted]) -> Result<Vec<Evicted>, Halt> {
        let pods = Pod::selected_on(host, &self.name, "")?;
        let owners =
            pods.iter().filter_map(|pod| Some((pod.workload()?, pod.metadata.namespace.as_str())));
        let mut owners: BTreeSet<_> = owners.collect();
        known.iter().for_each(|it| {
            _ = owners.remove(&((it.kind.as_str(), it.name.as_str()), it.namespace.as_str()))
        });
        let count = |((kind, name), namespace): ((&str, &str), &str)| {
            let replicas = Replicas::find(host, kind, namespace, name)?;
            Ok(replicas.map(|it| Evicted {
                kind: kind.into(),
                namespace: namespace.into(),
                name: name.into(),
                available: it.available,
            }))
        };
        Ok(Halt::all(owners.into_iter().map(count))?.into_iter().flatten().collect())
    }

    fn put_back(&self, node: Node) -> Decision {
        let maintenance =
            Maintenance { is_back: true, ..node.maintenance.clone().unwrap_or_default() };
        let uncordons = maintenance.uncordons && node.has_our_cordon;
        let is_cordoned = node.is_cordoned && !uncordons;
        let node =
            Node { maintenance: Some(maintenance), is_cordoned, has_our_cordon: false, ..node };
        let mut decision = self.note("note that the node is back", node);
        if uncordons {
            decision.actions.insert(0, Action::plugin(Leave::Uncordon { node: self.name.clone() }));
            (decision.summary, decision.is_quiet) = ("uncordon the node".into(), false);
        } else if is_cordoned {
            decision
                .warnings
                .push("the node stays cordoned, since the rollout did not cordon it".into());
        }
        decision
    }

    fn finish(&self, host: &View<'_>, node: Node, timeout: Duration) -> Result<Decision, Halt> {
        let wait = |waiting_for: &str| Halt::NotYet {
            waiting_for: waiting_for.into(),
            interval: host.round.pause(Duration::from_secs(3)),
            timeout,
        };
        if host.round.planning {
            return Err(wait("the evicted workloads to be available again"));
        }
        let (record, evicted) =
            (Record::read(host), node.maintenance.iter().flat_map(|it| &it.evicted));
        let lack = |workload: &'_ Evicted| {
            let Evicted { kind, namespace, name, available: before } = workload;
            let Some(now) = Replicas::find(host, kind, namespace, name)? else { return Ok(None) };
            let wanted = now.desired.min(*before);
            let text = format!(
                "{kind} {namespace}/{name}, which has {} of {wanted} pods available",
                now.available
            );
            Ok((now.available < wanted).then(|| (workload.clone(), text)))
        };
        let lacking = Vec::from_iter(Halt::all(evicted.map(lack))?.into_iter().flatten());
        if !lacking.is_empty() && host.round.overdue {
            let lines = Halt::all(
                lacking.iter().map(|(it, text)| Ok(format!("\n- {text}{}", cause(host, it)?))),
            )?;
            let cordon = node.is_cordoned.then(|| {
                format!(
                    "\n{} takes no pods, since it has a cordon that is not the rollout's",
                    self.name
                )
            });
            return Err(Halt::Fail(format!(
                "the evicted workloads are not available again after {} s:{}{}",
                timeout.as_secs(),
                lines.concat(),
                cordon.unwrap_or_default()
            )));
        }
        if let Some((_, text)) = lacking.first() {
            return Err(wait(text));
        }
        let mut decision = self
            .note("the evicted workloads are available again", Node { maintenance: None, ..node });
        if record?.is_some() {
            decision
                .actions
                .insert(0, Action::plugin(Progress::MarkDone { node: self.name.clone() }));
        }
        Ok(decision)
    }
}

/// Explains the first of a workload's pods that is not ready.
fn cause(host: &View<'_>, workload: &Evicted) -> Result<String, Halt> {
    let pods = Pod::in_namespace(host, Some(&workload.namespace))?.readable();
    let is_unready = |pod: &&Pod| {
        pod.workload() == Some((&workload.kind, &workload.name)) && pod.is_live() && !pod.is_ready()
    };
    match pods.iter().find(is_unready) {
        Some(pod) => Ok(format!("; {}: {}", pod.name(), pod.why_not_ready(host)?)),
        None => Ok(String::new()),
    }
}
