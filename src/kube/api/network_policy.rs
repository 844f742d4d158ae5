//! Network policies: which pods those of Kubernetes isolate, and the names of the plugins' own.

use serde::Deserialize;

use super::metadata::{BasicMetadata, Metadata, Named};
use super::selector::Selector;
use super::{Listing, list};
use crate::host::{Halt, View};

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Debug, Deserialize)]
pub struct NetworkPolicy {
    metadata: BasicMetadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_selector: Selector,
    /// A server fills this in, except for one that knows only ingress.
    policy_types: Vec<Direction>,
}

impl NetworkPolicy {
    pub fn list(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        list(host, "/apis/networking.k8s.io/v1/networkpolicies")
    }

    /// Whether the policy limits this pod's traffic in that direction.
    pub fn isolates(&self, pod: &Metadata, direction: Direction) -> bool {
        let Spec { pod_selector, policy_types } = &self.spec;
        let is_ingress_only = policy_types.is_empty() && direction == Direction::Ingress;
        self.metadata.namespace.as_ref() == Some(&pod.namespace)
            && pod_selector.matches(&pod.labels)
            && (is_ingress_only || policy_types.contains(&direction))
    }

    pub fn title(&self) -> String {
        title("NetworkPolicy", &self.metadata)
    }
}

fn title(kind: &str, BasicMetadata { name, namespace, .. }: &BasicMetadata) -> String {
    let namespace = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
    format!("the {kind} {namespace}{name}")
}

/// Names the policies of other APIs that may apply in a namespace. Each API has a language of its
/// own for what a policy selects, and none of those is read.
pub fn of_other_apis(host: &View<'_>, namespace: &str) -> Result<Vec<String>, Halt> {
    const CALICO: &str = "/apis/crd.projectcalico.org/v1";
    const CILIUM: &str = "/apis/cilium.io/v2";
    const ADMIN: &str = "/apis/policy.networking.k8s.io/v1alpha1";
    let kinds = [
        ("Calico GlobalNetworkPolicy", format!("{CALICO}/globalnetworkpolicies")),
        ("Calico NetworkPolicy", format!("{CALICO}/namespaces/{namespace}/networkpolicies")),
        ("CiliumClusterwideNetworkPolicy", format!("{CILIUM}/ciliumclusterwidenetworkpolicies")),
        ("CiliumNetworkPolicy", format!("{CILIUM}/namespaces/{namespace}/ciliumnetworkpolicies")),
        ("AdminNetworkPolicy", format!("{ADMIN}/adminnetworkpolicies")),
        ("BaselineAdminNetworkPolicy", format!("{ADMIN}/baselineadminnetworkpolicies")),
    ];
    let titles = Halt::all(kinds.map(|(kind, path)| {
        let policies = list::<Named>(host, &path)?.readable();
        Ok(policies.iter().map(|policy| title(kind, &policy.metadata)).collect::<Vec<_>>())
    }))?;
    Ok(titles.concat())
}
