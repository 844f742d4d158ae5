//! The steps by which a Node leaves the cluster.
//!
//! Pods are evicted one by one through the API. `kubectl drain` cannot be told which pods to take,
//! so it could neither keep an order nor be limited to the pods that a plan has named.

use std::fmt;

use serde_json::json;

use super::{kubectl, retried};
use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Intent, Plugin, Site};
use crate::kube::api::cordon;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub enum Leave {
    /// A temporary cordon is marked as ours, so that a rerun after a failure may still lift it.
    Cordon {
        node: String,
        is_temporary: bool,
    },
    Uncordon {
        node: String,
    },
    /// Evicts pods that lose nothing. They come and go, so a plan approves them by their nodes.
    EvictReplaceable {
        nodes: Vec<String>,
        pods: Vec<PodId>,
        eviction: Eviction,
    },
    /// Evicts pods that have no controller, or data in an `emptyDir`. Each needs approval.
    EvictIrreplaceable {
        pods: Vec<PodId>,
        eviction: Eviction,
    },
    /// `lost` has the irreplaceable pods that are still on the Node, and are deleted with it.
    Delete {
        node: String,
        uid: String,
        lost: Vec<PodId>,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
    /// It tells the pod from a later one of the same name.
    pub uid: String,
}

impl fmt::Display for PodId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EvictionApi {
    V1,
    /// Servers before 1.22, such as OKD 3.11's.
    V1Beta1,
}

#[derive(Debug, Clone, Copy)]
pub struct Eviction {
    pub api: EvictionApi,
    pub grace_period: Option<u32>,
}

/// `evict PATH BODY` returns 1 if the server wants to be asked again later, and exits on any other
/// error. A pod that has gone, or whose name is now another pod's, needs no eviction.
const EVICT: &str = r#"evict() { said=$(printf %s "$2" | client create --raw "$1" -f - 2>&1) && return
case $said in *'(NotFound)'*|*'(Conflict)'*) return 0;; *'(TooManyRequests)'*|*'is being terminated'*) return 1;; esac
printf 'cannot evict %s: %s\n' "$3" "$said" >&2; exit 1; }
"#;

impl Eviction {
    /// Fails with the server's reason if it would refuse the eviction. Old servers may take a dry
    /// run for a real one, so they are not asked.
    pub fn dry_run(self, pod: &PodId) -> Option<Script> {
        let (path, mut body) = self.request(pod);
        body["deleteOptions"]["dryRun"] = json!(["All"]);
        let create = kubectl(["create", "--raw", &format!("{path}?dryRun=All"), "-f", "-"]);
        let script = sh!("printf %s ", body.to_string(), " | ", create, " 2>&1");
        (self.api == EvictionApi::V1).then_some(script)
    }

    fn request(self, PodId { namespace, name, uid }: &PodId) -> (String, serde_json::Value) {
        let body = json!({
            "apiVersion": match self.api {
                EvictionApi::V1 => "policy/v1",
                EvictionApi::V1Beta1 => "policy/v1beta1",
            },
            "kind": "Eviction",
            "metadata": { "namespace": namespace, "name": name },
            "deleteOptions": {
                "gracePeriodSeconds": self.grace_period,
                "preconditions": { "uid": uid },
            },
        });
        (format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction"), body)
    }

    /// `if_refused` is the shell code that follows an eviction which has to be asked for again.
    fn script(self, pods: &[PodId], if_refused: &'static str) -> Script {
        let client = super::kubectl_with(sh!("\"$@\""));
        let mut script = sh!("client() { ", client, "; }\n", Script::from_code(EVICT));
        for pod in pods {
            let (path, body) = self.request(pod);
            let words = Script::words([path, body.to_string(), pod.to_string()]);
            script.line(sh!("evict ", words, " || ", Script::from_code(if_refused)));
        }
        script
    }
}

/// One patch sets both fields, which is how [`crate::kube::api::cordon`] tells that it is ours.
fn set_our_cordon(node: &str, is_set: bool) -> Script {
    let patch = json!({
        "metadata": { "annotations": { cordon::ANNOTATION: is_set.then_some("true") } },
        "spec": { "unschedulable": is_set.then_some(true) },
    });
    retried(kubectl(["patch", "node", node, "--type=merge", "-p", &patch.to_string()]))
}

impl Plugin for Leave {
    fn kind(&self) -> &'static str {
        "leave"
    }

    fn concern(&self) -> Option<Concern> {
        match self {
            Self::Cordon { .. } | Self::Uncordon { .. } => None,
            Self::EvictReplaceable { .. } => Some(Concern::Restart),
            Self::EvictIrreplaceable { .. } | Self::Delete { .. } => Some(Concern::Removal),
        }
    }

    fn intents(&self) -> Vec<Intent> {
        // A Node that a plan only predicts has no uid yet, so that plan approves any of its name.
        let intent = |words: &[&str]| -> Intent {
            words.iter().filter(|word| !word.is_empty()).map(|word| (*word).to_owned()).collect()
        };
        let loss = |pod: &PodId| intent(&["lose a pod", &pod.to_string(), &pod.uid]);
        match self {
            Self::Cordon { node, .. } => vec![intent(&["cordon", node])],
            Self::Uncordon { node } => vec![intent(&["uncordon", node])],
            Self::EvictReplaceable { nodes, .. } => {
                nodes.iter().map(|node| intent(&["evict replaceable pods", node])).collect()
            }
            Self::EvictIrreplaceable { pods, .. } => pods.iter().map(loss).collect(),
            Self::Delete { node, uid, lost } => {
                lost.iter().map(loss).chain([intent(&["delete a Node", node, uid])]).collect()
            }
        }
    }
}

impl Effect for Leave {
    fn describe(&self) -> String {
        let names =
            |pods: &[PodId]| pods.iter().map(PodId::to_string).collect::<Vec<_>>().join(", ");
        let grace = |eviction: &Eviction| match eviction.grace_period {
            Some(seconds) => format!(", with a grace period of {seconds} s"),
            None => String::new(),
        };
        match self {
            Self::Cordon { node, .. } => format!("kubectl cordon {node}"),
            Self::Uncordon { node } => format!("kubectl uncordon {node}"),
            Self::EvictReplaceable { nodes, eviction, .. } => {
                format!("evict the replaceable pods of {}{}", nodes.join(", "), grace(eviction))
            }
            Self::EvictIrreplaceable { pods, eviction } => {
                format!("evict {}{}", names(pods), grace(eviction))
            }
            Self::Delete { node, lost, .. } if lost.is_empty() => {
                format!("kubectl delete node {node}")
            }
            Self::Delete { node, lost, .. } => {
                format!("kubectl delete node {node}, which ends {}", names(lost))
            }
        }
    }

    /// None of these waits. The module does that, so that it can say what it is waiting for.
    fn script(&self) -> Script {
        match self {
            Self::Cordon { node, is_temporary: false } => kubectl(["cordon", node]),
            Self::Cordon { node, is_temporary: true } => set_our_cordon(node, true),
            Self::Uncordon { node } => set_our_cordon(node, false),
            Self::EvictReplaceable { pods, eviction, .. } => eviction.script(pods, "true"),
            // One refusal may mean that the drain cannot finish, so the other pods are spared.
            Self::EvictIrreplaceable { pods, eviction } => eviction.script(pods, "exit 0"),
            Self::Delete { node, .. } => {
                kubectl(["delete", "node", node, "--ignore-not-found", "--wait=false"])
            }
        }
    }

    /// It changes the cluster, and a journal is about its own host.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn site(&self) -> Site {
        Site::Gateway
    }
}
