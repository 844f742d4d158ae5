//! `kube_handover`: finds the labels and taints that a host takes over from the Node that it replaces.
//!
//! A dead Node is deleted before its successor joins. Its marks are kept in a ConfigMap meanwhile,
//! so that a run which is killed in between loses none.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{TAINTS, taints};
use crate::host::files::sha256;
use crate::host::{Action, Halt, View};
use crate::kube::actions::{ObjectAction, ObjectOp, Taint};
use crate::kube::api::config_map::ConfigMap;
use crate::kube::api::metadata::Labels;
use crate::kube::api::node::Node;
use crate::kube::marks::{chosen_labels, chosen_taints};
use crate::kube::node_name;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_HANDOVER: Module = Module {
    names: &["kube_handover"],
    about: "Register the `labels` and `taints` that this host takes over from the Node that it replaces",
    params: &[
        Param::required(&["old"], Type::Line).about("The old host's name."),
        Param::required(&["new"], Type::Line).about("The new host's name. With `old`, it names the record."),
        Param::optional(&["node"], Type::Line).about("The old Node, unless it has gone."),
        Param::required(&["state"], Type::Choice(&["read", "recorded", "absent"])).about(
            "`recorded` also keeps them in a ConfigMap, for a Node that is deleted next. `absent` deletes that record.",
        ),
        Param::optional(&["if_missing"], Type::Choice(&["ignore", "warn", "fail"]))
            .by_default("`ignore`")
            .about("What to do if there is neither a Node nor a record."),
        Param { names: &["own_taints"], ..TAINTS }
            .about("The new host's own taints, which win over those with the same key and effect."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

const NAMESPACE: &str = "kube-system";
const KEY: &str = "marks";

/// The record's content. It is stored in clusters, so no name here may change.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
struct Marks {
    node: String,
    labels: Labels,
    taints: Vec<String>,
}

impl Marks {
    fn of(name: &str, node: &Node) -> Self {
        let (labels, taints) =
            (chosen_labels(name, &node.labels, node.has_provider), chosen_taints(&node.taints));
        Self { node: name.into(), labels, taints: taints.map(Taint::to_string).collect() }
    }
}

#[derive(PartialEq)]
enum State {
    Read,
    Recorded,
    Absent,
}

struct Handover {
    old: String,
    record: String,
    node: Option<String>,
    state: State,
    if_missing: String,
    own_taints: Vec<Taint>,
}

fn build(args: &Args<'_>) -> Built {
    let (old, new) = (args.need("old", Args::string)?, args.need("new", Args::text)?);
    let node = args.text("node").map(node_name::normalise).transpose();
    Work::on_host(Handover {
        record: format!(
            "enlist-replace-{:.16}",
            sha256(format!("{old}\n{new}").to_lowercase().as_bytes())
        ),
        old,
        node: node.map_err(|why| args.error("node", why))?,
        state: match args.text("state") {
            Some("read") => State::Read,
            Some("recorded") => State::Recorded,
            _ => State::Absent,
        },
        if_missing: args.string("if_missing").unwrap_or_default(),
        own_taints: taints(args, "own_taints"),
    })
}

impl Resource for Handover {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let record = ConfigMap::find(host, NAMESPACE, &self.record);
        if self.state == State::Absent {
            // An earlier task of a plan may create the record.
            return Ok(match record?.is_some() || host.round.planning && self.node.is_some() {
                true => Decision::change(
                    "delete the record of the old Node",
                    vec![self.action(ObjectOp::Delete)],
                ),
                false => Decision::unchanged("there is no record of the old Node"),
            });
        }
        let of_node = self
            .node
            .as_ref()
            .map(|name| Ok::<_, Halt>(Node::find(host, name)?.map(|node| Marks::of(name, &node))));
        let (of_node, record) = (of_node.transpose()?.flatten(), record?);
        let recorded: Option<Marks> = record.as_ref().map(|it| it.yaml(KEY)).transpose()?.flatten();
        let mut decision = match (&of_node, self.state == State::Recorded) {
            (Some(marks), true) => self.keep(marks, record.is_some(), recorded.as_ref()),
            _ => Decision::unchanged("the old Node has been read"),
        };
        let Some(Marks { node, labels, taints }) = of_node.or(recorded) else {
            let old = &self.old;
            decision.warnings.extend(match self.if_missing.as_str() {
                "fail" => {
                    return Err(Halt::Refuse(format!(
                        "`{old}` is neither a host of the inventory nor a Node"
                    )));
                }
                "warn" => Some(format!(
                    "{old} has no Node any more, so no labels or taints are taken over"
                )),
                _ => None,
            });
            return Ok(decision.result("node", self.node.clone()));
        };
        let is_overridden = |text: &String| {
            Taint::parse(&json!(text)).is_ok_and(|taint| {
                self.own_taints.iter().any(|own| own.has_key_and_effect_of(&taint))
            })
        };
        let taints = Vec::from_iter(taints.into_iter().filter(|taint| !is_overridden(taint)));
        Ok(decision.result("node", node).result("labels", json!(labels)).result("taints", taints))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Handover {
    fn action(&self, op: ObjectOp) -> Action {
        let (namespace, name) = (Some(NAMESPACE.into()), self.record.clone());
        Action::plugin(ObjectAction { resource: "configmaps".into(), namespace, name, op })
    }

    fn keep(&self, marks: &Marks, has_record: bool, recorded: Option<&Marks>) -> Decision {
        let body = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": { "namespace": NAMESPACE, "name": self.record },
            "data": { KEY: json!(marks).to_string() },
        })
        .to_string();
        let op = if has_record {
            ObjectOp::Patch { body, is_secret: false }
        } else {
            ObjectOp::Create(body)
        };
        let mut decision = match recorded == Some(marks) {
            true => Decision::unchanged("the old Node's labels and taints are on record"),
            false => Decision::change(
                format!(
                    "keep the labels and taints of {} in a ConfigMap until its successor has them",
                    marks.node
                ),
                vec![self.action(op)],
            ),
        };
        // A plan predicts for each host by itself, and the removal is another host's task.
        decision.leaves.push(Node::predicted_gone(&marks.node));
        decision
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_people_have_set_is_taken_over() {
        let labels = [
            ("rack", "r7"),
            ("kubernetes.io/hostname", "n1"),
            ("topology.csi.test/node", "n1"),
            ("feature.node.kubernetes.io/cpu", "x"),
            ("topology.kubernetes.io/zone", "z1"),
        ];
        let taints = ["db=x:NoSchedule", "node.kubernetes.io/unreachable:NoExecute"];
        let mut node = Node {
            labels: labels.map(|(key, value)| (key.into(), value.into())).into(),
            taints: taints.map(|taint| Taint::parse(&json!(taint)).unwrap()).into(),
            ..Node::default()
        };
        let stored = r#"{"node":"n1","labels":{"rack":"r7","topology.kubernetes.io/zone":"z1"},"taints":["db=x:NoSchedule"]}"#;
        assert_eq!(Marks::of("n1", &node), serde_json::from_str(stored).unwrap());
        node.has_provider = true;
        assert_eq!(Vec::from_iter(Marks::of("n1", &node).labels.into_keys()), ["rack"]);
    }
}
