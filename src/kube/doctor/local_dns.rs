//! Symptoms that a webhook for node-local DNS skips pods.

use std::collections::HashSet;

use super::{Examination, Source, Symptom, Symptoms};
use crate::kube::api::extensions::WebhookConfiguration;
use crate::kube::api::list;
use crate::kube::api::metadata::Named;
use crate::kube::api::pod::Pod;

const LABEL: &str = "node-local-dns-injection";
const SYSTEM_NAMESPACES: [&str; 2] = ["kube-system", "kube-public"];

pub(super) fn symptoms(exam: &Examination<'_>, pods: &[Pod]) -> Symptoms {
    let configurations = exam.readable(WebhookConfiguration::mutating(exam.host)?);
    let mut webhooks = configurations.iter().flat_map(|configuration| &configuration.webhooks);
    if !webhooks.any(|webhook| webhook.namespace_selector.uses_label(LABEL)) {
        return Ok(Vec::new());
    }
    let path = format!("/api/v1/namespaces?labelSelector={LABEL}%3Denabled");
    let labelled = exam.readable(list::<Named>(exam.host, &path)?);
    let labelled: Vec<&str> = labelled.iter().map(|it| it.metadata.name.as_str()).collect();
    let mut symptoms = Vec::from_iter(missing_label(exam.namespace(), &labelled));

    let (system, injected): (Vec<&str>, Vec<&str>) =
        labelled.iter().partition(|name| SYSTEM_NAMESPACES.contains(*name));
    symptoms.extend(system.iter().filter(|name| exam.includes_namespace(name)).map(|name| {
        let text = "it has the label, and is a system namespace";
        Source::LocalDns.symptom(format!("namespace {name}"), text)
    }));

    let mut seen = HashSet::new();
    for pod in pods.iter().filter(|pod| injected.contains(&pod.metadata.namespace.as_str())) {
        let workload = pod.workload().map_or(pod.metadata.name.as_str(), |(_, name)| name);
        let symptom = wrong_policy(pod);
        symptoms.extend(symptom.filter(|_| seen.insert((&pod.metadata.namespace, workload))));
    }
    Ok(symptoms)
}

/// Most namespaces rightly lack the label, so that is a symptom only in one that was asked about,
/// or if none has it.
fn missing_label(asked_about: Option<&str>, labelled: &[&str]) -> Option<Symptom> {
    let (subject, text) = match asked_about {
        Some(name) if labelled.contains(&name) || SYSTEM_NAMESPACES.contains(&name) => return None,
        Some(name) => (format!("namespace {name}"), "it lacks"),
        None if labelled.is_empty() => ("node-local DNS".into(), "no namespace has"),
        None => return None,
    };
    Some(Source::LocalDns.symptom(subject, format!("{text} the label {LABEL}=enabled")))
}

fn wrong_policy(pod: &Pod) -> Option<Symptom> {
    let policy = pod.spec.dns_policy.as_deref().unwrap_or("ClusterFirst");
    let (needed, network) = match pod.spec.host_network {
        true => ("ClusterFirstWithHostNet", "host's"),
        false => ("ClusterFirst", "pod"),
    };
    // The webhook sets the policy of a pod that it has injected to `None`.
    let is_injected = policy == "None";
    let has_opted_out = pod.metadata.labels.get(LABEL).is_some_and(|value| value == "disabled");
    (policy != needed && !is_injected && !has_opted_out).then(|| {
        let text = format!("its dnsPolicy is {policy}, on the {network} network");
        Source::LocalDns.symptom(format!("pod {}", pod.name()), text)
    })
}
