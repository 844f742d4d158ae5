//! The pod that proves a node, and its Service. Both are deleted when the task that creates them ends.

use super::kubectl;
use crate::host::journal::Record;
use crate::host::{CleanUp, Effect, Footprint, Plugin, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct ProbePod {
    pub namespace: String,
    pub name: String,
    pub manifest: String,
    pub service: Option<ProbeService>,
}

/// A Service for the address family that the cluster's own Services lack.
#[derive(Debug, Clone)]
pub struct ProbeService {
    pub name: String,
    pub manifest: String,
    pub endpoint_slice: String,
}

impl ProbePod {
    /// The pod has no grace period, so this needs no answer from its kubelet. Only a finalizer can
    /// keep it, and without a timeout the client would wait for that for ever.
    fn delete(&self, objects: &[String]) -> Script {
        let flags = ["--namespace", &self.namespace, "--ignore-not-found", "--timeout=20s"];
        kubectl(["delete"].into_iter().chain(objects.iter().map(String::as_str)).chain(flags))
    }

    /// A run that was killed may have left the object, which is then stale.
    fn create(&self, group: &str, kind: &str, name: &str, manifest: &str) -> Script {
        let path = format!("/{group}/namespaces/{}/{kind}s", self.namespace);
        let create =
            sh!("printf %s ", manifest, " | ", kubectl(["create", "--raw", &path, "-f", "-"]));
        let delete = self.delete(&[format!("{kind}/{name}")]);
        sh!("{ ", create, " 2>&1 || { ", delete, "; ", create, "; }; } >/dev/null")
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

    fn script(&self) -> Script {
        let pod = self.create("api/v1", "pod", &self.name, &self.manifest);
        let Some(ProbeService { name, manifest, endpoint_slice }) = &self.service else {
            return pod;
        };
        sh! {
            pod, " &&\n", self.create("api/v1", "service", name, manifest), " &&\n",
            self.create("apis/discovery.k8s.io/v1", "endpointslice", name, endpoint_slice),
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

    fn clean_up(&self) -> Option<CleanUp> {
        let mut objects = vec![format!("pod/{}", self.name)];
        if let Some(ProbeService { name, .. }) = &self.service {
            objects.extend([format!("service/{name}"), format!("endpointslice/{name}")]);
        }
        Some(CleanUp {
            script: self.delete(&objects),
            warning: format!(
                "the probe pod could not be deleted. It stops by itself; remove it with `kubectl delete {} --namespace {}`",
                objects.join(" "),
                self.namespace
            ),
        })
    }
}
