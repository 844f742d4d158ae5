//! `kube_leave`: cordons, drains or deletes a worker's Node.

use crate::cluster::node::Node;
use crate::cluster::workload::{self, Dialect, Pod};
use crate::host::kube::Leave;
use crate::host::{Action, Halt, View};
use crate::modules::{Args, Built, Decision, Diff, Module, Param, Resource, Type, Work};

pub const KUBE_LEAVE: Module = Module {
    names: &["kube_leave"],
    about: "Cordon, drain or delete a worker's Node",
    params: &[
        super::NAME,
        Param::required(&["state"], Type::Choice(&["cordoned", "drained", "absent"]))
            .about("How far to go."),
        Param::optional(&["pod_selector"], Type::Line).about("Evict only these pods."),
        Param::optional(&["force"], Type::Bool)
            .by_default("`false`")
            .about("Also evict pods that no controller would replace."),
        Param::optional(&["delete_local_data"], Type::Bool)
            .by_default("`false`")
            .about("Also evict pods with an `emptyDir`."),
        Param::optional(&["grace_period"], Type::Int)
            .by_default("each pod's own")
            .about("Seconds that a pod gets to end."),
        Param::optional(&["timeout"], Type::Int)
            .by_default("300")
            .about("Seconds until the drain gives up."),
        Param::optional(&["dead"], Type::Bool)
            .by_default("`false`")
            .about("The host is gone for good."),
    ],
    build,
};

enum Goal {
    Cordoned,
    Drained,
    Absent,
}

struct KubeLeave {
    name: String,
    goal: Goal,
    selector: String,
    force: bool,
    delete_local_data: bool,
    grace_period: Option<u32>,
    timeout: u32,
    is_dead: bool,
}

fn build(args: &Args<'_>) -> Built {
    let flag = |name| args.flag(name).unwrap_or(false);
    let timeout = args.number("timeout")?.unwrap_or(300);
    if timeout == 0 {
        return Err(args
            .error("timeout", "with a `timeout` of 0, a drain would wait for ever")
            .into());
    }
    Work::on_host(KubeLeave {
        name: super::node_name(args)?,
        goal: match args.text("state") {
            Some("cordoned") => Goal::Cordoned,
            Some("drained") => Goal::Drained,
            _ => Goal::Absent,
        },
        selector: args.string("pod_selector").unwrap_or_default(),
        force: flag("force"),
        delete_local_data: flag("delete_local_data"),
        grace_period: args.number("grace_period")?,
        timeout,
        is_dead: flag("dead"),
    })
}

impl Resource for KubeLeave {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let name = &self.name;
        let Some(node) = Node::find(host, name)? else {
            return Ok(Decision::unchanged(format!("the cluster has no Node {name}")));
        };
        if node.is_control_plane() {
            return Err(Halt::Refuse(format!(
                "{name} is a control-plane node, and enlist removes only workers"
            )));
        }
        match self.goal {
            Goal::Cordoned => self.cordon(host, node),
            Goal::Drained => self.drain(host, &node),
            Goal::Absent => Ok(self.delete(&node)),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl KubeLeave {
    /// The pods to evict, unless the drain would refuse one of them.
    fn pods(&self, host: &View<'_>) -> Result<Vec<Pod>, Halt> {
        let pods = workload::pods(host, &self.name, &self.selector)?;
        let finding = |blocks: &dyn Fn(&Pod) -> bool, why: &str| {
            let names: Vec<&str> =
                pods.iter().filter(|pod| blocks(pod)).map(|pod| pod.name.as_str()).collect();
            if names.is_empty() {
                String::new()
            } else {
                format!("\n- {why}: {}", names.join(", "))
            }
        };
        let findings = [
            finding(
                &|pod| pod.is_unmanaged && !self.force,
                "no controller would replace these pods, which only --force evicts",
            ),
            finding(
                &|pod| !pod.empty_dirs.is_empty() && !self.delete_local_data,
                "these pods have data in an emptyDir, which only --delete-local-data gives up",
            ),
        ]
        .concat();
        if findings.is_empty() {
            return Ok(pods);
        }
        Err(Halt::Refuse(format!("{} cannot be drained:{findings}", self.name)))
    }

    fn cordon(&self, host: &View<'_>, node: Node) -> Result<Decision, Halt> {
        self.pods(host)?;
        let name = &self.name;
        if node.is_cordoned {
            return Ok(Decision::unchanged(format!("{name} is cordoned")));
        }
        let action = Action::Leave(Leave::Cordon { node: name.clone() });
        let leaves = vec![Node { is_cordoned: true, ..node }.predicted(name)];
        Ok(Decision { leaves, ..Decision::change(format!("cordon the Node {name}"), vec![action]) })
    }

    fn drain(&self, host: &View<'_>, node: &Node) -> Result<Decision, Halt> {
        let host_name = node.labels.get("kubernetes.io/hostname").unwrap_or(&self.name);
        let volumes = workload::pinned_volumes(host, &[&self.name, host_name]);
        let (all, pods, dialect) =
            (workload::pods(host, &self.name, ""), self.pods(host), Dialect::read(host));
        let (all, pods, dialect, volumes) = (all?, pods?, dialect?, volumes?);
        let mut decision = Decision::unchanged("there is no pod to evict");
        if !pods.is_empty() {
            let (flags, selector) = (self.flags(node, &dialect), self.selector.clone());
            let action = Action::Leave(Leave::Drain { node: self.name.clone(), flags, selector });
            decision = Decision::change(action.describe(), vec![action]);
        }
        for pod in &pods {
            let fate = if pod.is_unmanaged { "evicted, and not replaced" } else { "evicted" };
            decision.diffs.push(Diff::value(format!("pod {}", pod.name), &self.name, fate));
            let lost = pod
                .empty_dirs
                .iter()
                .map(|it| format!("the emptyDir {it} of {} is deleted", pod.name));
            let left = pod
                .host_paths
                .iter()
                .map(|it| format!("the hostPath {it} of {} stays behind", pod.name));
            decision.warnings.extend(lost.chain(left));
        }
        let passed_over =
            all.iter().filter(|pod| pods.iter().all(|chosen| chosen.name != pod.name));
        decision.warnings.extend(passed_over.map(|pod| {
            format!(
                "{} is not selected, so it ends with the node and without an eviction",
                pod.name
            )
        }));
        decision.warnings.extend(volumes.iter().map(|volume| {
            format!("a local volume stays behind, out of every pod's reach: {volume}")
        }));
        Ok(decision)
    }

    fn flags(&self, node: &Node, dialect: &Dialect) -> Vec<String> {
        // With no kubelet to confirm it, an evicted pod would be waited for until the timeout.
        let is_down = node.not_ready.is_some();
        let skips_waiting = (is_down || self.is_dead) && dialect.can_skip_waiting;
        let grace_period = self.grace_period.or((is_down && self.is_dead).then_some(0));
        let flags = [
            Some("--ignore-daemonsets".into()),
            Some(format!("--timeout={}s", self.timeout)),
            self.force.then(|| "--force".into()),
            self.delete_local_data.then(|| dialect.delete_local_data.into()),
            grace_period.map(|seconds| format!("--grace-period={seconds}")),
            skips_waiting.then(|| "--skip-wait-for-delete-timeout=1".into()),
            (!self.selector.is_empty()).then(|| format!("--pod-selector={}", self.selector)),
        ];
        flags.into_iter().flatten().collect()
    }

    fn delete(&self, node: &Node) -> Decision {
        let name = &self.name;
        let action = Action::Leave(Leave::Delete { node: name.clone() });
        let mut decision = Decision::change(format!("delete the Node {name}"), vec![action]);
        decision.leaves.push(Node::predicted_gone(name));
        if self.is_dead {
            decision = decision
                .warn("the host's clean-up is skipped; if it comes back, run `enlist clear` on it");
        }
        if self.is_dead && node.not_ready.is_none() {
            decision = decision.warn(
                "the Node is still Ready; if its kubelet runs, it registers again when it restarts",
            );
        }
        decision
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    fn cluster(help: &str) -> TestHost {
        let mut host = TestHost::new();
        let owned_by = |kind: &str| json!([{ "kind": kind, "controller": true }]);
        let pods = json!({ "items": [
            { "metadata": { "namespace": "a", "name": "agent", "ownerReferences": owned_by("DaemonSet") } },
            { "metadata": { "namespace": "a", "name": "web", "ownerReferences": owned_by("ReplicaSet") },
              "spec": { "volumes": [{ "name": "cache", "emptyDir": {} }] } },
        ]});
        host.answer("/api/v1/nodes/node6", Reply::success("{}".to_owned()));
        host.answer("get pods", Reply::success(pods.to_string()));
        host.answer(
            "persistentvolumes",
            Reply::success("pv1|node6 |a/db|/mnt/d\npv2|node7 |/|\n".to_owned()),
        );
        host.answer("drain --help", Reply::success(help.to_owned()));
        host
    }

    #[test]
    fn the_flag_for_local_data_is_the_one_that_the_client_knows() {
        for flag in ["--delete-local-data", "--delete-emptydir-data"] {
            let task = "kube_leave: {name: Node6, state: drained, delete_local_data: true}";
            let decision = cluster(&format!("{flag}=false: Continue")).plan(task).unwrap();
            assert!(decision.summary.starts_with("kubectl drain node6 "), "{}", decision.summary);
            assert!(decision.summary.ends_with(flag), "{}", decision.summary);
            assert_eq!(decision.diffs.len(), 1);
            assert_eq!(decision.warnings.len(), 2, "{:?}", decision.warnings);
            assert!(decision.warnings[1].ends_with("pv1 at /mnt/d, claimed by a/db"));
        }
    }

    #[test]
    fn a_node_that_cannot_be_drained_is_not_even_cordoned() {
        let why = cluster("").plan("kube_leave: {name: node6, state: cordoned}").unwrap_err();
        assert!(why.ends_with("--delete-local-data gives up: a/web"), "{why}");
    }
}
