//! `kube_release`: runs a probe pod on an unproven node, and removes its taint if nothing fails.

use std::cell::Cell;
use std::time::Duration;

use indexmap::IndexSet;
use ipnet::IpNet;
use serde_json::{Map, Value};

use super::{await_ready, failure, find_node, not_yet, retry_api_errors};
use crate::host::{Action, Halt, View};
use crate::kube::actions::{NodeEdit, ProbePod, ProbeService};
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::kube::health::readiness::Readiness;
use crate::kube::modules::{NAME, node_name};
use crate::kube::proof::images::Images;
use crate::kube::proof::network::{Checks, Network};
use crate::kube::proof::targets::Neighbours;
use crate::kube::proof::verdict::Probe;
use crate::kube::proof::{Check, Outcome, Verdict, family_name, manifest, taint};
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_RELEASE: Module = Module {
    names: &["kube_release"],
    about: "Prove this host's Node with a probe pod, and remove the taint that it joined with",
    params: &[
        NAME,
        Param::optional(&["prove"], Type::Bool)
            .by_default("`true`")
            .about("`false` releases the node without a probe."),
        Param::optional(&["again"], Type::Bool)
            .by_default("`false`")
            .about("Also probe a node that has been released before."),
        Param::optional(&["image"], Type::Line)
            .checked(formats::images)
            .about("An image that the node must be able to pull and start."),
        Param::optional(&["sandbox_image"], Type::Line)
            .about("The pause image, for a node that does not list its own yet."),
        Param::optional(&["namespace"], Type::Line)
            .by_default("`kube-system`")
            .about("The namespace of the probe pod.")
            .checked(|given| domain_name(given, "namespace")),
        Param::optional(&["resolve"], Type::Line)
            .by_default("`kubernetes.default.svc.cluster.local`")
            .about("The name that the probe must resolve.")
            .checked(|given| domain_name(given, "host name")),
        Param::optional(&["skip"], Type::List)
            .about("The checks to skip, of `dns`, `pod_network`, `inbound`, `service` and `logs`. `pod_network` includes `inbound`.")
            .checked(|given| skipped(given).map(drop)),
        Param::optional(&["service_subnets"], Type::List)
            .checked(formats::subnets)
            .about("The cluster's Service ranges. If there is a second, the probe gets a Service in it."),
        Param::optional(&["patience"], Type::Int)
            .by_default("30")
            .about("Seconds to repeat a failing check."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("300")
            .about("Seconds to wait for the pod to start."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["prove", "again", "image", "namespace", "service_subnets"]),
    build,
};

fn domain_name(given: &Value, what: &str) -> Result<(), String> {
    let text = given.as_str().unwrap_or_default();
    let plain = crate::kube::node_name::normalise(text.strip_suffix('.').unwrap_or(text));
    plain.map(drop).map_err(|_| format!("`{text}` is not a valid {what}"))
}

fn skipped(given: &Value) -> Result<Vec<Check>, String> {
    let check = |key: &Value| {
        let known = [Check::Dns, Check::PodNetwork, Check::Inbound, Check::Service, Check::Logs];
        known.into_iter().find(|check| key == check.key()).ok_or_else(|| {
            format!(
                "{key} is not a check that can be skipped. Those are: {}",
                known.map(Check::key).join(", ")
            )
        })
    };
    let mut checks: Vec<Check> =
        given.as_array().into_iter().flatten().map(check).collect::<Result<_, _>>()?;
    // A policy that forbids one direction between pods usually forbids the other too.
    checks.extend(checks.contains(&Check::PodNetwork).then_some(Check::Inbound));
    Ok(checks)
}

struct Release {
    name: String,
    proves: bool,
    proves_again: bool,
    image: Option<String>,
    sandbox_image: Option<String>,
    namespace: String,
    name_to_resolve: String,
    /// The Service range of the address family that the API's own Service lacks.
    second_service_subnet: Option<IpNet>,
    skipped: Vec<Check>,
    /// A failing check is repeated for this long.
    patience: Duration,
    /// The pod may take this long to start.
    timeout: Duration,
    readiness: Readiness,
    /// How long the task had waited when the pod was found started.
    checking_since: Cell<Option<Duration>>,
}

fn build(args: &Args<'_>) -> Built {
    let given = |name| args.string(name).filter(|text| !text.is_empty());
    let seconds = |name, usual: u32| {
        args.number(name).map(|given| Duration::from_secs(given.unwrap_or(usual).into()))
    };
    Work::on_host(Release {
        name: node_name(args)?,
        proves: args.flag("prove").unwrap_or(true),
        proves_again: args.flag("again").unwrap_or(false),
        image: given("image"),
        sandbox_image: given("sandbox_image"),
        namespace: given("namespace").unwrap_or_else(|| "kube-system".into()),
        name_to_resolve: given("resolve").unwrap_or("kubernetes.default.svc.cluster.local".into()),
        second_service_subnet: args.list("service_subnets").and_then(|it| it.get(1)?.parse().ok()),
        skipped: args.value("skip").and_then(|given| skipped(given).ok()).unwrap_or_default(),
        patience: seconds("patience", 30)?,
        timeout: seconds("timeout", 300)?,
        readiness: Readiness::default(),
        checking_since: Cell::new(None),
    })
}

impl Resource for Release {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        retry_api_errors(host, self.timeout, self.examine(host))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Release {
    fn examine(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if host.round.prepared {
            // Asking for it here puts it in the same batch as the Node.
            let _ = Pod::find(host, &self.namespace, &manifest::pod_name(&self.name));
        }
        let node = find_node(host, &self.name)?;
        if !(node.is_unproven() || self.proves_again && self.proves) {
            return Ok(Decision::unchanged(
                "the node is not waiting for a proof, and is not probed",
            ));
        }
        if !self.proves {
            return Ok(self.release(node, "release the node unproven"));
        }
        if host.round.planning {
            // Only the apply can see the images and pods of a node that has not joined yet.
            host.may_gain_software();
            let summary = match node.is_unproven() {
                true => "run a probe pod on the node, and release it if no check fails",
                false => "run a probe pod on the node, and stop if a check fails",
            };
            let mut decision = self.release(node, summary);
            decision.actions.insert(0, self.start(String::new(), None));
            return Ok(decision.diff(self.pod_diff()));
        }
        if host.round.prepared {
            return self.evaluate(host, node);
        }
        await_ready(host, &self.readiness, (&self.name, &node), self.timeout)?;
        let (image, sandbox) = (self.image.as_deref(), self.sandbox_image.as_deref());
        let (images, service) = (Images::choose(host, &node, image, sandbox), self.service(host));
        let pod = manifest::pod(&self.name, &images?, self.deadline() * 2);
        let start =
            Decision::change("start a probe pod", vec![self.start(pod.to_string(), service?)]);
        Ok(Decision { is_preparation: true, ..start })
    }

    /// By then the checks of a pod that started in time have ended, since a round of them takes
    /// less than a minute.
    fn deadline(&self) -> Duration {
        self.timeout + self.patience + Duration::from_secs(60)
    }

    fn start(&self, manifest: String, service: Option<ProbeService>) -> Action {
        let (namespace, name) = (self.namespace.clone(), manifest::pod_name(&self.name));
        Action::plugin(ProbePod { namespace, name, manifest, service })
    }

    fn probed_service_subnet(&self) -> Option<IpNet> {
        self.second_service_subnet.filter(|_| !self.skipped.contains(&Check::Service))
    }

    fn service(&self, host: &View<'_>) -> Result<Option<ProbeService>, Halt> {
        let Some(subnet) = self.probed_service_subnet() else { return Ok(None) };
        let neighbours = Neighbours::read(host, &self.name)?;
        let peers = neighbours.peers(subnet.addr());
        Ok(peers.iter().find(|peer| peer.policy.is_none()).map(|peer| {
            let [manifest, endpoint_slice] =
                manifest::service(&self.name, peer.address).map(|it| it.to_string());
            ProbeService { name: manifest::service_name(&self.name), manifest, endpoint_slice }
        }))
    }

    fn pod_diff(&self) -> Diff {
        let image = self.image.as_deref().unwrap_or("the sandbox image");
        let family = self.probed_service_subnet().map(|subnet| family_name(subnet.addr()));
        let service =
            family.map(|family| format!(", with an {family} Service")).unwrap_or_default();
        let subject = format!("probe pod in {}", self.namespace);
        Diff::value(subject, "none", format!("run from {image}{service}, then deleted"))
    }

    fn evaluate(&self, host: &View<'_>, node: Node) -> Result<Decision, Halt> {
        let Some(pod) = Pod::find(host, &self.namespace, &manifest::pod_name(&self.name))? else {
            return Err(failure(
                &node,
                "the node is not proven",
                &["the probe pod was deleted".into()],
            ));
        };
        let (probe, waited) = (Probe::new(&pod), host.round.waited);
        let started = match probe.started(self.image.is_some()) {
            Verdict::Passed | Verdict::NotMade(_) if pod.status.addresses().is_empty() => {
                Verdict::Pending
            }
            verdict => verdict,
        };
        let started = match started {
            Verdict::Pending if waited < self.timeout => {
                return Err(not_yet(host, "the probe pod to start"));
            }
            Verdict::Pending => Verdict::Failed(pod.why_not_ready(host)?),
            verdict => verdict,
        };
        let mut outcomes = vec![Check::Start.outcome(started)];
        if outcomes.iter().any(Outcome::has_failed) {
            return self.conclude(node, &outcomes, Vec::new());
        }
        let checks = Checks {
            node: &self.name,
            skipped: &self.skipped,
            name_to_resolve: &self.name_to_resolve,
            second_service_subnet: self.second_service_subnet,
        };
        let logs = Check::Logs
            .unless_skipped(&self.skipped, || Ok(vec![Check::Logs.outcome(probe.logs(host)?)]));
        let network = Network::find(host, &pod, checks)?;
        outcomes.extend(network.check()?.into_iter().chain(logs?));
        outcomes.sort_by_key(|outcome| outcome.check);
        if !outcomes.iter().any(Outcome::has_failed) {
            return Ok(self.conclude(node, &outcomes, Vec::new())?.diff(self.pod_diff()));
        }
        // A new node's routes, Services and serving certificate can lag.
        let since = self.checking_since.get().unwrap_or(waited);
        self.checking_since.set(Some(since));
        if waited < since + self.patience {
            return Err(not_yet(host, "the probe pod's checks to pass"));
        }
        self.conclude(node, &outcomes, network.causes(&outcomes)?)
    }

    /// `causes` may explain the checks that have failed.
    fn conclude(
        &self,
        node: Node,
        outcomes: &[Outcome],
        causes: Vec<String>,
    ) -> Result<Decision, Halt> {
        let (mut passed, mut not_made, mut failed) = (IndexSet::new(), IndexSet::new(), Vec::new());
        let (mut checks, mut families) = (Map::new(), IndexSet::new());
        for outcome @ Outcome { check, family, verdict } in outcomes {
            let title = outcome.title(outcomes);
            checks.entry(check.key()).or_insert(false.into());
            match verdict {
                Verdict::Passed => {
                    checks.insert(check.key().into(), true.into());
                    passed.insert(check.title());
                    families.extend(*family);
                }
                Verdict::NotMade(why) => {
                    not_made.insert(format!("the {title} check was not made: {why}"));
                }
                Verdict::Failed(why) => failed.push(format!("{title}: {why}")),
                Verdict::Pending => failed.push(format!("{title}: the check has no result")),
            }
        }
        if !failed.is_empty() {
            failed.extend(causes);
            return Err(failure(&node, "the node fails its proof", &failed));
        }
        let passed =
            if passed.is_empty() { "no check".into() } else { Vec::from_iter(passed).join(", ") };
        let families = if families.len() > 1 { ", over IPv4 and IPv6" } else { "" };
        let start = if node.is_unproven() { "release the node, which" } else { "the node has" };
        let mut decision = self.release(node, &format!("{start} passed: {passed}{families}"));
        decision.is_message = decision.actions.is_empty();
        decision.warnings.extend(not_made);
        Ok(decision.result("passed", checks))
    }

    /// The taint goes last, since it is what tells a rerun that there is more to do.
    fn release(&self, mut node: Node, summary: &str) -> Decision {
        let name = || self.name.clone();
        let removed: Vec<_> = node.taints.extract_if(.., |it| taint::is_unproven(it)).collect();
        let mut decision = Decision::unchanged(summary);
        let is_uninitialized = node.taints.iter().any(|it| it.key == taint::UNINITIALIZED);
        // A Node that a plan only predicts has no uid, and no controller has seen it.
        if is_uninitialized && node.uid.is_some() {
            decision.warnings.push(format!(
                "the node still has the taint {}, so it gets no ordinary pods until the cloud controller has set its providerID",
                taint::UNINITIALIZED
            ));
        }
        if node.is_cordoned && removed.iter().any(taint::owns_cordon) {
            node.is_cordoned = false;
            decision.actions.push(Action::plugin(NodeEdit::Uncordon { node: name() }));
            decision.diffs.push(Diff::value("cordon", "on", "off"));
        }
        let words = removed.iter().map(|it| it.removal()).collect();
        decision.actions.extend(
            (!removed.is_empty()).then(|| Action::plugin(NodeEdit::Taint { node: name(), words })),
        );
        decision
            .diffs
            .extend(removed.iter().map(|it| Diff::value("taint", it.to_string(), "none")));
        decision.leaves.push(node.predicted(&self.name));
        decision
    }
}
