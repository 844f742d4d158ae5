//! `kube_node`: a Node's labels and taints, and the wait until it is Ready.

use std::time::Duration;

use crate::host::{Action, Halt, View};
use crate::kube::actions::{NodeEdit, Taint};
use crate::kube::api::node::Node;
use crate::kube::health::kubelet::Health;
use crate::kube::health::readiness::Readiness;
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
        Param::optional(&["state"], Type::Choice(&["present", "ready"]))
            .by_default("`present`")
            .about("`ready` also waits until the Node is Ready with the host's current boot, kubelet and runtime."),
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait."),
        Param::optional(&["cluster_only"], Type::Bool)
            .by_default("`false`")
            .about("Do not log in to the host. The Node must exist already."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["name", "timeout"]),
    build,
};

struct KubeNode {
    name: String,
    labels: Vec<(String, Option<String>)>,
    taints: Vec<Taint>,
    unwanted_taints: Vec<Taint>,
    must_be_ready: bool,
    timeout: Duration,
    is_cluster_only: bool,
    readiness: Readiness,
}

fn build(args: &Args<'_>) -> Built {
    let labels = args.map("labels").into_iter().flatten();
    Work::on_host(KubeNode {
        name: super::node_name(args)?,
        labels: labels.map(|(key, value)| (key.clone(), super::label_text(value))).collect(),
        taints: super::taints(args, "taints"),
        unwanted_taints: super::taints(args, "remove_taints"),
        is_cluster_only: args.flag("cluster_only").unwrap_or(false),
        readiness: Readiness::default(),
        must_be_ready: args.text("state") == Some("ready"),
        timeout: Duration::from_secs(args.number("timeout")?.unwrap_or(300)),
    })
}

impl Resource for KubeNode {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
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
        let (mut after, mut diffs) = (node.clone(), Vec::new());
        let (mut labels, mut taints) = (Vec::new(), Vec::new());
        let shown = |value: Option<String>| {
            value.map_or_else(|| "none".to_owned(), |value| format!("\"{value}\""))
        };
        for (key, wanted) in
            self.labels.iter().filter(|(key, wanted)| node.labels.get(key) != wanted.as_ref())
        {
            diffs.push(Diff::value(
                format!("label {key}"),
                shown(after.labels.remove(key)),
                shown(wanted.clone()),
            ));
            labels.push(
                wanted.as_ref().map_or_else(|| format!("{key}-"), |value| format!("{key}={value}")),
            );
            after.labels.extend(wanted.clone().map(|value| (key.clone(), value)));
        }
        let mut take = |taint: &Taint| {
            let at = after.taints.iter().position(|had| had.has_key_and_effect_of(taint))?;
            Some(after.taints.remove(at).to_string())
        };
        let missing: Vec<&Taint> =
            self.taints.iter().filter(|taint| !node.taints.contains(taint)).collect();
        for taint in &missing {
            diffs.push(Diff::value(
                "taint",
                take(taint).unwrap_or_else(|| "none".into()),
                taint.to_string(),
            ));
            taints.push(taint.addition());
        }
        for taint in &self.unwanted_taints {
            if let Some(had) = take(taint) {
                diffs.push(Diff::value("taint", had, "none"));
                taints.push(taint.removal());
            }
        }
        after.taints.extend(missing.into_iter().cloned());

        let node = || self.name.clone();
        let actions = [
            (!taints.is_empty()).then(|| NodeEdit::Taint { node: node(), words: taints }),
            (!labels.is_empty()).then(|| NodeEdit::Label { node: node(), words: labels }),
        ];
        let actions = actions.into_iter().flatten().map(Action::plugin).collect();
        Decision {
            diffs,
            leaves: vec![after.predicted(&self.name)],
            ..Decision::change("edit the Node", actions)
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
