//! `kube_release`: runs a probe pod on an unproven node, and removes its taint if nothing fails.

use std::time::Duration;

use serde_json::{Map, Value};

use super::{await_ready, failure, find_node, not_yet, retry_api_errors};
use crate::host::{Action, Halt, View};
use crate::kube::actions::{NodeEdit, ProbePod};
use crate::kube::api::node::Node;
use crate::kube::api::pod::Pod;
use crate::kube::health::readiness::Readiness;
use crate::kube::modules::{NAME, node_name};
use crate::kube::proof::images::Images;
use crate::kube::proof::verdict::Probe;
use crate::kube::proof::{Check, Verdict, manifest, taint, targets};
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
        Param::optional(&["image"], Type::Line)
            .checked(formats::images)
            .by_default("those that the cluster has")
            .about("An image with a shell."),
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
            .about("The checks to skip, of `dns`, `pod_network` and `logs`.")
            .checked(|given| skipped(given).map(drop)),
        Param::optional(&["patience"], Type::Int)
            .by_default("30")
            .about("Seconds to repeat a failing check."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("300")
            .about("Seconds to wait for the pod to start."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["prove", "image", "namespace"]),
    build,
};

fn domain_name(given: &Value, what: &str) -> Result<(), String> {
    let text = given.as_str().unwrap_or_default();
    let plain = crate::kube::node_name::normalise(text.strip_suffix('.').unwrap_or(text));
    plain.map(drop).map_err(|_| format!("`{text}` is not a valid {what}"))
}

fn skipped(given: &Value) -> Result<Vec<Check>, String> {
    let check = |key: &Value| {
        let known = [Check::Dns, Check::PodNetwork, Check::Logs];
        known.into_iter().find(|check| key == check.key()).ok_or_else(|| {
            format!(
                "{key} is not a check that can be skipped. Those are: {}",
                known.map(Check::key).join(", ")
            )
        })
    };
    given.as_array().into_iter().flatten().map(check).collect()
}

struct Release {
    name: String,
    proves: bool,
    image: Option<String>,
    sandbox_image: Option<String>,
    namespace: String,
    name_to_resolve: String,
    skipped: Vec<Check>,
    /// A failing check is repeated for this long.
    patience: Duration,
    /// The pod may take this long to start.
    timeout: Duration,
    readiness: Readiness,
}

fn build(args: &Args<'_>) -> Built {
    let given = |name| args.string(name).filter(|text| !text.is_empty());
    let seconds = |name, usual: u32| {
        args.number(name).map(|given| Duration::from_secs(given.unwrap_or(usual).into()))
    };
    Work::on_host(Release {
        name: node_name(args)?,
        proves: args.flag("prove").unwrap_or(true),
        image: given("image"),
        sandbox_image: given("sandbox_image"),
        namespace: given("namespace").unwrap_or_else(|| "kube-system".into()),
        name_to_resolve: given("resolve").unwrap_or("kubernetes.default.svc.cluster.local".into()),
        skipped: args.value("skip").and_then(|given| skipped(given).ok()).unwrap_or_default(),
        patience: seconds("patience", 30)?,
        timeout: seconds("timeout", 300)?,
        readiness: Readiness::default(),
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
        let node = find_node(host, &self.name)?;
        if !node.is_unproven() {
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
            let mut decision =
                self.release(node, "run a probe pod on the node, and release it if no check fails");
            decision.actions.insert(0, self.start(String::new()));
            return Ok(decision.diff(self.pod_diff()));
        }
        if host.round.prepared {
            return self.evaluate(host, node);
        }
        await_ready(host, &self.readiness, (&self.name, &node), self.timeout)?;
        let (image, sandbox) = (self.image.as_deref(), self.sandbox_image.as_deref());
        let images = Images::choose(host, (&self.name, &node), image, sandbox);
        let (dns, peers) = (self.dns(host), self.peers(host));
        let (images, dns, peers) = (images?, dns?, peers?);
        if images == Images::default() {
            let verdict =
                |check| (check, Verdict::NotMade("the cluster has no image to probe with".into()));
            return self.conclude(node, &Check::ALL.map(verdict));
        }
        let name = dns.ok().map(|()| self.name_to_resolve.as_str());
        let script = manifest::script(name, &peers.unwrap_or_default(), self.patience);
        let pod = manifest::pod(&self.name, &images, &script, self.deadline() * 2);
        let start = Decision::change("start a probe pod", vec![self.start(pod.to_string())]);
        Ok(Decision { is_preparation: true, ..start })
    }

    /// By then a script that started in time has ended: its last round takes less than a minute.
    fn deadline(&self) -> Duration {
        self.timeout + self.patience + Duration::from_secs(60)
    }

    fn start(&self, manifest: String) -> Action {
        let (namespace, name) = (self.namespace.clone(), manifest::pod_name(&self.name));
        Action::plugin(ProbePod { namespace, name, manifest })
    }

    fn pod_diff(&self) -> Diff {
        let image = self.image.as_deref().unwrap_or("images that the cluster has");
        let subject = format!("probe pod in {}", self.namespace);
        Diff::value(subject, "none", format!("run from {image}, then deleted"))
    }

    fn unless_skipped<T>(
        &self,
        check: Check,
        find: impl FnOnce() -> Result<Result<T, String>, Halt>,
    ) -> Result<Result<T, String>, Halt> {
        if self.skipped.contains(&check) { Ok(Err("it is turned off".into())) } else { find() }
    }

    fn dns(&self, host: &View<'_>) -> Result<Result<(), String>, Halt> {
        self.unless_skipped(Check::Dns, || targets::cluster_dns(host))
    }

    fn peers(&self, host: &View<'_>) -> Result<Result<Vec<targets::Peer>, String>, Halt> {
        self.unless_skipped(Check::PodNetwork, || targets::peers(host, &self.name))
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
            Verdict::Pending if waited < self.timeout => {
                return Err(not_yet(host, "the probe pod to start"));
            }
            Verdict::Pending => Verdict::Failed(pod.why_not_ready(host)?),
            verdict => verdict,
        };
        if let Verdict::Failed(_) = started {
            return self.conclude(node, &[(Check::Start, started)]);
        }
        let reported = |check| match probe.reported(check) {
            Verdict::Pending if probe.is_checking() && waited >= self.deadline() => {
                Ok(Verdict::Failed("the check never ended".into()))
            }
            Verdict::Pending if probe.is_checking() || waited < self.timeout => {
                Err(not_yet(host, "the probe pod's checks"))
            }
            Verdict::Pending => Ok(probe.settled(check)),
            verdict => Ok(verdict),
        };
        let (dns, network) = (reported(Check::Dns)?, reported(Check::PodNetwork)?);
        let logs = self.unless_skipped(Check::Logs, || probe.logs(host).map(Ok));
        // A kubelet may still be waiting for its serving certificate.
        if matches!(logs, Ok(Ok(Verdict::Failed(_)))) && waited < self.patience {
            return Err(not_yet(host, "the kubelet to serve a log"));
        }
        // The script leaves out a check that has no target, so that is the better reason to give.
        let (no_dns, no_peers) = (self.dns(host), self.peers(host));
        let explained = |verdict, lack: Option<String>| match (verdict, lack) {
            (Verdict::NotMade(_), Some(lack)) => Verdict::NotMade(lack),
            (verdict, _) => verdict,
        };
        let verdicts = [
            (Check::Start, started),
            (Check::Dns, explained(dns, no_dns?.err())),
            (Check::PodNetwork, explained(network, no_peers?.err())),
            (Check::Logs, logs?.unwrap_or_else(Verdict::NotMade)),
        ];
        Ok(self.conclude(node, &verdicts)?.diff(self.pod_diff()))
    }

    fn conclude(&self, node: Node, verdicts: &[(Check, Verdict)]) -> Result<Decision, Halt> {
        let (mut passed, mut not_made, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        let mut checks = Map::new();
        for (check, verdict) in verdicts {
            let title = check.title();
            checks.insert(check.key().into(), (*verdict == Verdict::Passed).into());
            match verdict {
                Verdict::Passed => passed.push(title),
                Verdict::NotMade(why) => {
                    not_made.push(format!("the {title} check was not made: {why}"))
                }
                Verdict::Failed(why) => failed.push(format!("{title}: {why}")),
                Verdict::Pending => failed.push(format!("{title}: the check has no result")),
            }
        }
        if !failed.is_empty() {
            return Err(failure(&node, "the node fails its proof", &failed));
        }
        let passed = if passed.is_empty() { "no check".into() } else { passed.join(", ") };
        let decision = self.release(node, &format!("release the node, which passed: {passed}"));
        Ok(Decision { warnings: not_made, ..decision.result("passed", checks) })
    }

    /// The taint goes last, since it is what tells a rerun that there is more to do.
    fn release(&self, mut node: Node, summary: &str) -> Decision {
        let name = || self.name.clone();
        let removed: Vec<_> = node.taints.extract_if(.., |it| taint::is_unproven(it)).collect();
        let mut decision = Decision::unchanged(summary);
        if node.is_cordoned && removed.iter().any(taint::owns_cordon) {
            node.is_cordoned = false;
            decision.actions.push(Action::plugin(NodeEdit::Uncordon { node: name() }));
            decision.diffs.push(Diff::value("cordon", "on", "off"));
        }
        let words = removed.iter().map(|it| it.removal()).collect();
        decision.actions.push(Action::plugin(NodeEdit::Taint { node: name(), words }));
        decision
            .diffs
            .extend(removed.iter().map(|it| Diff::value("taint", it.to_string(), "none")));
        decision.leaves.push(node.predicted(&self.name));
        decision
    }
}
