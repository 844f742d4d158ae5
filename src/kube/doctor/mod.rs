//! Finds the faults of a cluster or a node. The code collects symptoms, and `rules.yml` says what
//! causes each and how to fix it.

mod addons;
mod control_plane;
mod essentials;
mod extensions;
mod host;
mod local_dns;
mod nodes;
mod pods;
mod rules;

use std::cell::RefCell;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

pub use self::addons::no_such_kind;
pub use self::essentials::Role;
pub use self::host::examine_host;
pub use self::rules::Rules;
use crate::host::{Halt, View};
use crate::kube::api::Listing;
use crate::kube::api::pod::Pod;
use crate::kube::api::service::Service;
use crate::kube::api::workload::Workload;

/// Where a symptom was found.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    ApiService,
    Certificate,
    Clock,
    Crash,
    Creation,
    Csr,
    Disk,
    Dnsmasq,
    EtcdAlarm,
    EtcdLearner,
    EtcdMember,
    EtcdOrphan,
    /// The symptom is the message of a task that has failed.
    Failure,
    Helm,
    Kubelet,
    KubeletPort,
    LocalDns,
    Membership,
    Mounts,
    Node,
    NodeMetrics,
    Pull,
    Release,
    Resolver,
    Route,
    Runtime,
    Scheduling,
    UnfinishedJoin,
    Unproven,
    Upstream,
    Webhook,
}

/// Something that a healthy cluster would not show.
#[derive(Debug)]
pub struct Symptom {
    pub source: Source,
    pub subject: String,
    pub text: String,
}

type Symptoms = Result<Vec<Symptom>, Halt>;

impl Source {
    pub fn symptom(self, subject: impl Into<String>, text: impl Into<String>) -> Symptom {
        Symptom { source: self, subject: subject.into(), text: text.into() }
    }
}

/// A symptom that a rule has explained.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    pub subject: String,
    pub cause: String,
    pub evidence: String,
    #[serde(rename = "cure")]
    pub fix: String,
}

impl Finding {
    fn explanation(&self) -> String {
        let Self { cause, evidence, fix, .. } = self;
        format!("{cause}\n  Evidence: {evidence}\n  Fix: {fix}")
    }
}

/// The part of the cluster to examine.
#[derive(Default)]
pub struct Scope {
    /// If this is empty, all nodes are examined, and so is what belongs to no node.
    pub nodes: Vec<String>,
    pub namespace: Option<String>,
}

impl Scope {
    fn includes_node(&self, name: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|it| it == name)
    }
}

/// One examination of the cluster. What it cannot read becomes a warning, so that one fault does
/// not hide the others.
struct Examination<'a> {
    host: &'a View<'a>,
    scope: &'a Scope,
    warnings: RefCell<IndexSet<String>>,
}

impl Examination<'_> {
    fn namespace(&self) -> Option<&str> {
        self.scope.namespace.as_deref()
    }

    fn includes_namespace(&self, name: &str) -> bool {
        self.namespace().is_none_or(|it| it == name)
    }

    fn readable<T>(&self, listing: Listing<T>) -> Vec<T> {
        let (items, warnings) = listing.with_warnings();
        self.warnings.borrow_mut().extend(warnings);
        items
    }

    fn live_pods(&self) -> Result<Vec<Pod>, Halt> {
        let listings = match &self.scope.nodes[..] {
            [] => vec![Pod::in_namespace(self.host, self.namespace())?],
            nodes => Halt::all(nodes.iter().map(|node| Pod::on_node(self.host, node)))?,
        };
        let pods = listings.into_iter().flat_map(|listing| self.readable(listing));
        Ok(pods
            .filter(|it| it.is_live() && self.includes_namespace(&it.metadata.namespace))
            .collect())
    }
}

/// Returns the findings, and a warning for each thing that could not be examined.
pub fn examine_cluster(
    host: &View<'_>,
    scope: &Scope,
) -> Result<(Vec<Finding>, Vec<String>), Halt> {
    let exam = Examination { host, scope, warnings: RefCell::default() };
    let (rules, pods) = (rules_for(host), exam.live_pods());
    let (rules, pods) = (rules?, pods?);
    let mut parts = vec![("the pods", pods::symptoms(host, &pods))];
    if scope.namespace.is_none() {
        parts.push(("the nodes", nodes::symptoms(&exam)));
        parts.push(("the certificate requests", nodes::pending_requests(&exam)));
    }
    if scope.nodes.is_empty() && scope.namespace.is_none() {
        parts.insert(0, ("etcd", control_plane::etcd(host)));
    }
    if scope.nodes.is_empty() {
        parts.push(("the add-ons", addons::symptoms(&exam)));
        parts.push(("node-local DNS", local_dns::symptoms(&exam, &pods)));
        parts.push(("the webhooks", extensions::webhooks(&exam)));
        parts.push(("the APIServices", extensions::api_services(&exam)));
    }
    let (mut findings, mut warnings) = (Vec::new(), Vec::from_iter(exam.warnings.take()));
    for (part, symptoms) in parts {
        match symptoms {
            Ok(symptoms) => findings.extend(rules.diagnose(symptoms)),
            Err(Halt::Fail(why) | Halt::Refuse(why)) => {
                warnings.push(format!("{part} could not be examined: {why}"))
            }
            Err(other) => return Err(other),
        }
    }
    Ok((findings, warnings))
}

fn rules_for(host: &View<'_>) -> Result<Rules, Halt> {
    Ok(Rules::new(Service::of_the_api(host)?.as_ref().and_then(Service::cluster_ip)))
}

/// Explains why these workloads' pods are not ready, in lines that follow a task's failure.
pub fn explain_workloads(host: &View<'_>, workloads: &[Workload]) -> Result<String, Halt> {
    let own_pods = Halt::all(workloads.iter().map(|workload| {
        let mut pods = Pod::in_namespace(host, Some(workload.namespace()))?.readable();
        pods.retain(|pod| workload.owns(pod) && pod.is_live());
        Ok(pods)
    }))?;
    let (rules, symptoms) = (rules_for(host), pods::symptoms(host, &own_pods.concat()));
    let lines = |finding: &Finding| format!("\n{}: {}", finding.subject, finding.explanation());
    Ok(rules?.diagnose(symptoms?).iter().map(lines).collect())
}

/// Returns Helm's error, with its cause and its fix if a rule knows them.
pub fn explain_helm(error: &str) -> String {
    match Rules::new(None).diagnose([Source::Helm.symptom("", error)]).pop() {
        Some(finding) => Finding { evidence: error.into(), ..finding }.explanation(),
        None => format!("Helm failed: {error}"),
    }
}
