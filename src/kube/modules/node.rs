//! `kube_node`: a Node's labels and taints, and the wait until it is Ready.

use std::time::Duration;

use crate::host::{Action, Halt, View};
use crate::kube::actions::{NodeEdit, Taint};
use crate::kube::api::node::Node;
use crate::kube::health::kubelet::Health;
use crate::kube::health::readiness::Readiness;
use crate::kube::marks::{Difference, Managed, Wanted};
use crate::kube::version::Version;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_NODE: Module = Module {
    names: &["kube_node"],
    about: "Set the labels and taints of this host's Node, or wait until it is Ready",
    params: &[
        super::NAME,
        super::LABELS,
        super::TAINTS,
        Param { names: &["remove_taints"], ..super::TAINTS }.about("Taints to remove."),
        Param::optional(&["managed"], Type::Choice(&["all", "exact"])).by_default("nothing is recorded").about(
            "`all` records these labels and taints on the Node as enlist's. `exact` records those that the task changes, \
             and removes the recorded ones that it does not list.",
        ),
        Param::optional(&["state"], Type::Choice(&["present", "ready"]))
            .by_default("`present`")
            .about("`ready` also waits until the Node is Ready with the host's current boot, kubelet and runtime."),
        Param::optional(&["kubelet_version"], Type::Line).about("With `ready`, the version that the kubelet must report."),
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait."),
        Param::optional(&["cluster_only"], Type::Bool)
            .by_default("`false`")
            .about("Do not log in to the host. The Node must exist already."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["name", "timeout"]),
    build,
};

#[derive(PartialEq)]
enum Recording {
    Nothing,
    All,
    Exact,
}

struct KubeNode {
    name: String,
    wanted: Wanted,
    recording: Recording,
    must_be_ready: bool,
    kubelet_version: Option<String>,
    timeout: Duration,
    is_cluster_only: bool,
    readiness: Readiness,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(KubeNode {
        name: super::node_name(args)?,
        wanted: Wanted {
            labels: Wanted::labels_in(args.map("labels")),
            taints: super::taints(args, "taints"),
            unwanted_taints: super::taints(args, "remove_taints"),
        },
        recording: match args.text("managed") {
            Some("all") => Recording::All,
            Some("exact") => Recording::Exact,
            _ => Recording::Nothing,
        },
        is_cluster_only: args.flag("cluster_only").unwrap_or(false),
        readiness: Readiness::default(),
        must_be_ready: args.text("state") == Some("ready"),
        kubelet_version: args.string("kubelet_version"),
        timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(300)),
    })
}

impl Resource for KubeNode {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.must_be_ready && !self.is_cluster_only {
            Readiness::ask_ahead(host, &self.name);
        }
        let node = match Node::find(host, &self.name) {
            Ok(Some(node)) => node,
            Ok(None)
                if self.is_cluster_only || host.round.planning && !host.may_gain_software() =>
            {
                return Err(Halt::Fail(format!("the cluster has no node {}", self.name)));
            }
            Ok(None) => {
                return Err(self.wait(
                    host,
                    "the node to register",
                    "the node never registered",
                )?);
            }
            // The API server may only be restarting, so the wait goes on.
            Err(Halt::Refuse(why)) if !host.round.planning => {
                return Err(self.wait(host, "the API server", &why)?);
            }
            Err(halt) => return Err(halt),
        };
        let edits = self.edits(&node);
        if !edits.actions.is_empty() {
            return Ok(edits.rechecked());
        }
        if !self.must_be_ready {
            return Ok(Decision::unchanged("the node has these labels and taints"));
        }
        let failure = match self.not_ready(host, &node) {
            Ok(None) => {
                return Ok(Decision {
                    is_message: true,
                    ..Decision::unchanged("the node is Ready")
                });
            }
            Ok(Some(why)) => format!("the node is not Ready: {why}"),
            Err(Halt::Refuse(why)) if !host.round.planning => why,
            Err(halt) => return Err(halt),
        };
        Err(self.wait(host, "the node to be Ready", &failure)?)
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        !self.is_cluster_only
    }
}

impl KubeNode {
    fn not_ready(&self, host: &View<'_>, node: &Node) -> Result<Option<String>, Halt> {
        let reported = node.machine.kubelet_version.as_deref().unwrap_or("no version");
        if self
            .kubelet_version
            .as_deref()
            .is_some_and(|it| Version::parse(it) != Version::parse(reported))
        {
            return Ok(Some(format!("its kubelet reports {reported}")));
        }
        if self.is_cluster_only {
            return self.readiness.in_cluster(host, &self.name, node);
        }
        if host.may_gain_files() {
            return Ok(Some("an earlier step of the plan may restart it".into()));
        }
        self.readiness.on_host(host, &self.name, node)
    }

    /// `kubeadm join` can succeed while the kubelet cannot run. Waiting longer would not help then.
    fn wait(&self, host: &View<'_>, waiting_for: &str, failure: &str) -> Result<Halt, Halt> {
        if self.is_cluster_only && host.round.overdue {
            return Ok(Halt::Fail(failure.into()));
        }
        if !host.round.planning && !self.is_cluster_only {
            let kubelet = Health::read(host)?;
            let keeps_crashing =
                kubelet.is_crash_looping && Health::still_exits(host, host.round.waited)?;
            if keeps_crashing || host.round.overdue {
                return Ok(Halt::Fail(format!("{failure}\n{}", kubelet.explain())));
            }
        }
        Ok(Halt::NotYet {
            waiting_for: waiting_for.into(),
            interval: host.round.pause(Duration::from_secs(1)),
            timeout: self.timeout,
        })
    }

    fn edits(&self, node: &Node) -> Decision {
        let wanted = match self.recording {
            Recording::Exact => self.wanted.pruning(&node.managed),
            Recording::Nothing | Recording::All => self.wanted.clone(),
        };
        let (mut after, mut diffs, mut warnings) = (node.clone(), Vec::new(), Vec::new());
        let (mut labels, mut taints, mut managed) = (Vec::new(), Vec::new(), node.managed.clone());
        let quoted = |value: Option<&str>| {
            value.map_or_else(|| "none".to_owned(), |value| format!("\"{value}\""))
        };
        for difference in wanted.differences(&node.labels, &node.taints) {
            match difference {
                Difference::Label { key, has, wanted } => {
                    diffs.push(Diff::value(format!("label {key}"), quoted(has), quoted(wanted)));
                    labels.push(
                        wanted.map_or_else(|| format!("{key}-"), |value| format!("{key}={value}")),
                    );
                    after.labels.remove(key);
                    after.labels.extend(wanted.map(|value| (key.to_owned(), value.to_owned())));
                    if wanted.is_some() && managed.labels.insert(key.into()) && has.is_some() {
                        warnings.push(format!("enlist did not set the label {key}, and takes it over since the inventory lists it"));
                    }
                }
                Difference::MissingTaint { has, wanted } => {
                    diffs.push(Diff::value(
                        "taint",
                        has.map_or("none".into(), Taint::to_string),
                        wanted.to_string(),
                    ));
                    taints.push(wanted.addition());
                    after.taints.retain(|it| !it.has_key_and_effect_of(wanted));
                    after.taints.push(wanted.clone());
                    managed.taints.insert(Managed::name_of(wanted));
                }
                Difference::UnwantedTaint(had) => {
                    diffs.push(Diff::value("taint", had.to_string(), "none"));
                    taints.push(had.removal());
                    after.taints.retain(|it| it != had);
                }
            }
        }
        let (during, finally) = self.recorded(&node.managed, managed);
        let name = || self.name.clone();
        let record = |managed: &Managed| {
            let word = managed.stored().map_or("-".into(), |text| format!("={text}"));
            NodeEdit::Annotate {
                node: name(),
                words: vec![format!("{}{word}", Managed::ANNOTATION)],
            }
        };
        // The record gains a key before the Node does, and loses it after, so that a kill forgets none.
        let actions = [
            (during != node.managed).then(|| record(&during)),
            (!taints.is_empty()).then(|| NodeEdit::Taint { node: name(), words: taints }),
            (!labels.is_empty()).then(|| NodeEdit::Label { node: name(), words: labels }),
            (finally != during).then(|| record(&finally)),
        ];
        let actions = actions.into_iter().flatten().map(Action::plugin).collect();
        after.managed = finally;
        warnings.retain(|_| self.recording == Recording::Exact);
        let summary = if diffs.is_empty() {
            "note which labels and taints enlist has set"
        } else {
            "edit the Node"
        };
        Decision {
            is_quiet: diffs.is_empty(),
            diffs,
            warnings,
            leaves: vec![after.predicted(&self.name)],
            ..Decision::change(summary, actions)
        }
    }

    /// Returns the record during the edits and after them. `with_changed` has what they set, too.
    fn recorded(&self, before: &Managed, mut with_changed: Managed) -> (Managed, Managed) {
        let listed = self.wanted.names();
        match self.recording {
            Recording::Nothing => (before.clone(), before.clone()),
            Recording::All => {
                with_changed.labels.extend(listed.labels);
                with_changed.taints.extend(listed.taints);
                (with_changed.clone(), with_changed)
            }
            Recording::Exact => {
                let kept = Managed {
                    labels: &with_changed.labels & &listed.labels,
                    taints: &with_changed.taints & &listed.taints,
                };
                (with_changed, kept)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use serde_json::json;

    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    /// The time at which systemd recorded the kubelet's start. The lab's hosts cannot set a clock.
    const START: i64 = 1_700_000_000;

    /// `step` is how far the clock has been set since that start. The others count from it.
    fn is_ready(age: i64, step: i64, heartbeat: i64, lease: i64) -> bool {
        let time = |offset| Timestamp::from_second(START + offset).unwrap();
        let stat = |seconds| format!("1 (a b) S {}{}", "0 ".repeat(18), (1000 + seconds) * 100);
        let processes = format!(
            "Id=host\nBootId=b\nNow={}\nStat={}\n\nId=kubelet.service\nActiveState=active\nStat={}\n\
             ExecMainStartTimestamp={}\n",
            START + age + step,
            stat(age),
            stat(0),
            time(0).strftime("%a %Y-%m-%d %H:%M:%S UTC"),
        );
        let ready =
            json!({ "type": "Ready", "status": "True", "lastHeartbeatTime": time(heartbeat) });
        let node = json!({ "metadata": { "name": "n1" }, "status": { "conditions": [ready], "nodeInfo": { "bootID": "b" } } });
        let lease = json!({ "metadata": { "name": "n1" }, "spec": { "renewTime": time(lease), "leaseDurationSeconds": 40 } });
        let mut host = TestHost::new();
        host.answer("BootId", Reply::success(processes));
        host.answer("/nodes/n1", Reply::success(node.to_string()));
        host.answer("/leases/n1", Reply::success(lease.to_string()));
        host.plan("kube_node: {name: n1, state: ready}").is_ok()
    }

    #[test]
    fn a_report_counts_only_if_the_present_kubelet_sent_it_however_the_clock_was_set() {
        for (case, age, step, heartbeat, lease, expected) in [
            ("a fresh report", 2, 0, 1, 1, true),
            ("the last kubelet's report", 2, 0, -3, -3, false),
            ("one from the second of the restart", 1, 0, 0, 0, false),
            ("only a Lease, too early to object", 5, 0, -100, 1, false),
            ("a Lease and no objection", 25, 0, -100, 21, true),
            ("a kubelet that has never got through", 25, 0, -100, -2, false),
            ("a kubelet that has been cut off", 300, 0, 1, 270, false),
            ("a clock that was set forward", 8, 3600, 1, 1, true),
            ("a clock that was set back", 8, -3600, -3595, -3595, true),
            ("a clock that was set back before the restart", 8, 0, 3600, 3600, false),
        ] {
            assert_eq!(is_ready(age, step, heartbeat, lease), expected, "{case}");
        }
    }
}
