//! `kube_node`: a Node's labels and taints, and the wait until it is Ready.

use std::time::Duration;

use crate::cluster::kubelet::Health;
use crate::cluster::node::Node;
use crate::host::kube::{NodeEdit, Taint};
use crate::host::{Action, Halt, View};
use crate::modules::{Args, Built, Decision, Diff, Module, Param, Resource, Type, Work};

pub const KUBE_NODE: Module = Module {
    names: &["kube_node"],
    about: "Set the labels and taints of this host's Node, or wait until it is Ready",
    params: &[
        super::NAME,
        super::LABELS,
        super::TAINTS,
        Param { names: &["remove_taints"], ..super::TAINTS }.about("Taints to take off."),
        Param::optional(&["state"], Type::Choice(&["present", "ready"]))
            .by_default("`present`")
            .about("`ready` also waits until the Node is Ready."),
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait."),
        Param::optional(&["cluster_only"], Type::Bool)
            .by_default("`false`")
            .about("Do not log in to the host. The Node must exist already."),
    ],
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
}

fn build(args: &Args<'_>) -> Built {
    let labels = args.map("labels").into_iter().flatten();
    Work::on_host(KubeNode {
        name: super::node_name(args)?,
        labels: labels.map(|(key, value)| (key.clone(), super::label_text(value))).collect(),
        taints: super::taints(args, "taints"),
        unwanted_taints: super::taints(args, "remove_taints"),
        is_cluster_only: args.flag("cluster_only").unwrap_or(false),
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
            // An API server that restarts is no reason to give a node up.
            Err(Halt::Refuse(why)) if !host.round.planning => {
                return Err(self.wait(host, "the API server", &why)?);
            }
            Err(halt) => return Err(halt),
        };
        let edits = self.edits(&node);
        match &node.not_ready {
            _ if !edits.actions.is_empty() => Ok(edits.rechecked()),
            Some(why) if self.must_be_ready => Err(self.wait(
                host,
                "the node to be Ready",
                &format!("the node is not Ready: {why}"),
            )?),
            _ if self.must_be_ready => {
                Ok(Decision { is_message: true, ..Decision::unchanged("the node is Ready") })
            }
            _ => Ok(Decision::unchanged("the node has these labels and taints")),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        !self.is_cluster_only
    }
}

impl KubeNode {
    /// `kubeadm join` can succeed while the kubelet cannot run. Waiting longer would not help then.
    fn wait(&self, host: &View<'_>, waiting_for: &str, failure: &str) -> Result<Halt, Halt> {
        if self.is_cluster_only && host.round.overdue {
            return Ok(Halt::Fail(failure.into()));
        }
        if !host.round.planning && !self.is_cluster_only {
            let kubelet = Health::read(host)?;
            if kubelet.is_crash_looping || host.round.overdue {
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
            let at = after.taints.iter().position(|had| had.has_place_of(taint))?;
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
            taints.push(taint.to_string());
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
        let actions = actions.into_iter().flatten().map(Action::NodeEdit).collect();
        Decision {
            diffs,
            leaves: vec![after.predicted(&self.name)],
            ..Decision::change("edit the Node", actions)
        }
    }
}
