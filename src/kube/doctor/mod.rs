//! Finds out why a cluster or a node is unwell. Code collects signs; `rules.yml` says what they mean.

mod addons;
mod extensions;
mod host;
mod local_dns;
mod nodes;
mod pods;
mod rules;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::addons::no_such_kind;
pub use self::host::examine_host;
pub use self::rules::Rules;
use crate::host::{Halt, View};
use crate::kube::api::rollout::Workload;
use crate::kube::api::{get, pod, text};

/// What a sign was read from.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    ApiService,
    Clock,
    Crash,
    Creation,
    Csr,
    Dnsmasq,
    /// A task's own message.
    Failure,
    Helm,
    Kubelet,
    LocalDns,
    Mounts,
    Node,
    NodeMetrics,
    Pull,
    Release,
    Resolver,
    Scheduling,
    Upstream,
    Webhook,
}

/// Something that was seen, and that a healthy cluster would not show.
#[derive(Debug)]
pub struct Sign {
    pub source: Source,
    pub subject: String,
    pub text: String,
}

impl Source {
    pub fn sign(self, subject: impl Into<String>, text: impl Into<String>) -> Sign {
        Sign { source: self, subject: subject.into(), text: text.into() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    pub subject: String,
    pub cause: String,
    pub evidence: String,
    pub cure: String,
}

impl Finding {
    /// As the end of a task's failure.
    fn appended(&self) -> String {
        let Self { subject, cause, evidence, cure, .. } = self;
        format!("\n{subject}: {cause}\n  Evidence: {evidence}\n  Cure: {cure}")
    }
}

/// What part of the cluster to look at.
#[derive(Default)]
pub struct Focus {
    /// Empty for the whole cluster, with what belongs to no node.
    pub nodes: Vec<String>,
    pub namespace: Option<String>,
}

impl Focus {
    fn has_node(&self, name: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|it| it == name)
    }
}

type Signs = Result<Vec<Sign>, Halt>;

/// With a warning for each part that could not be examined, so that one does not hide the rest.
pub fn examine_cluster(
    host: &View<'_>,
    focus: &Focus,
) -> Result<(Vec<Finding>, Vec<String>), Halt> {
    let (rules, pods) = (rules_for(host), pods_in(host, focus));
    let (rules, pods) = (rules?, pods?);
    let namespace = focus.namespace.as_deref();
    let mut parts = vec![("the pods", pods::signs(host, &pods))];
    if namespace.is_none() {
        parts.push(("the nodes", nodes::signs(host, focus)));
        parts.push(("the certificate requests", nodes::pending_requests(host, focus)));
    }
    if focus.nodes.is_empty() {
        parts.push(("the add-ons", addons::signs(host, namespace)));
        parts.push(("node-local DNS", local_dns::signs(host, namespace, &pods)));
        parts.push(("the webhooks", extensions::webhooks(host, namespace)));
        parts.push(("the API's extensions", extensions::api_services(host, namespace)));
    }
    let (mut findings, mut warnings) = (Vec::new(), Vec::new());
    for (part, signs) in parts {
        match signs {
            Ok(signs) => findings.extend(rules.diagnose(signs)),
            Err(Halt::Fail(why) | Halt::Refuse(why)) => {
                warnings.push(format!("{part} could not be examined: {why}"))
            }
            Err(other) => return Err(other),
        }
    }
    Ok((findings, warnings))
}

fn pods_in(host: &View<'_>, focus: &Focus) -> Result<Vec<Value>, Halt> {
    let mut pods = match &focus.nodes[..] {
        [] => pod::in_namespace(host, focus.namespace.as_deref())?,
        nodes => Halt::all(nodes.iter().map(|node| pod::on_node(host, node)))?.concat(),
    };
    let is_chosen =
        |pod: &Value| focus.namespace.as_ref().is_none_or(|it| pod["metadata"]["namespace"] == *it);
    pods.retain(|it| pod::is_live(it) && is_chosen(it));
    Ok(pods)
}

fn rules_for(host: &View<'_>) -> Result<Rules, Halt> {
    let api = get(host, "/api/v1/namespaces/default/services/kubernetes")?.unwrap_or_default();
    Ok(Rules::new(api["spec"]["clusterIP"].as_str()))
}

/// Lines to add to a failure, on why these workloads' pods are not ready.
pub fn explain_workloads(host: &View<'_>, workloads: &[Workload]) -> Result<String, Halt> {
    let own = Halt::all(workloads.iter().map(|workload| {
        let mut pods = pod::in_namespace(host, Some(&workload.namespace()))?;
        pods.retain(|it| workload.owns(it) && pod::is_live(it));
        Ok(pods)
    }))?;
    let (rules, signs) = (rules_for(host), pods::signs(host, &own.concat()));
    Ok(rules?.diagnose(signs?).iter().map(Finding::appended).collect())
}

/// Helm's own words, with their cause and cure if a rule knows them.
pub fn explain_helm(said: &str) -> String {
    match Rules::new(None).diagnose([Source::Helm.sign("", said)]).pop() {
        Some(Finding { cause, cure, .. }) => format!("{cause}\n  Evidence: {said}\n  Cure: {cure}"),
        None => format!("helm refuses this: {said}"),
    }
}

fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

fn full_name_of(object: &Value) -> String {
    format!("{}/{}", text(&object["metadata"]["namespace"]), name_of(object))
}

fn list(host: &View<'_>, path: &str) -> Result<Vec<Value>, Halt> {
    Ok(get(host, path)?.and_then(|list| list["items"].as_array().cloned()).unwrap_or_default())
}

fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let mut all = crate::kube::api::items(&object["status"]["conditions"]);
    all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}
