//! The pod that proves a node. It is deleted when the task that starts it ends.

use super::kubectl;
use crate::host::journal::Record;
use crate::host::{CleanUp, Effect, Footprint, Plugin, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct ProbePod {
    pub namespace: String,
    pub name: String,
    /// It names pods of other nodes, which come and go.
    pub manifest: String,
}

impl ProbePod {
    /// The pod has no grace period, so this needs no answer from its kubelet. Only a finalizer can
    /// keep it, and without a timeout the client would wait for that for ever.
    fn delete(&self) -> Script {
        let Self { namespace, name, .. } = self;
        kubectl([
            "delete",
            "pod",
            name,
            "--namespace",
            namespace,
            "--ignore-not-found",
            "--timeout=20s",
        ])
    }
}

impl Plugin for ProbePod {
    fn kind(&self) -> &'static str {
        "probe_pod"
    }
}

impl Effect for ProbePod {
    fn describe(&self) -> String {
        format!("kubectl create pod {} --namespace {}", self.name, self.namespace)
    }

    /// A run that was killed may have left its pod, whose verdict is stale.
    fn script(&self) -> Script {
        let pods = format!("/api/v1/namespaces/{}/pods", self.namespace);
        let create =
            sh!("printf %s ", self.manifest, " | ", kubectl(["create", "--raw", &pods, "-f", "-"]));
        sh!("{ ", create, " 2>&1 || { ", self.delete(), "; ", create, "; }; } >/dev/null")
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

    fn clean_up(&self) -> Option<CleanUp> {
        let Self { namespace, name, .. } = self;
        Some(CleanUp {
            script: self.delete(),
            warning: format!(
                "the probe pod could not be deleted. It stops by itself; remove it with `kubectl delete pod {name} --namespace {namespace}`"
            ),
        })
    }
}
