//! Symptoms in what the API server calls out to: admission webhooks and APIServices.

use std::collections::BTreeMap;

use super::{Examination, Source, Symptoms};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::extensions::{ApiService, ServiceReference, WebhookConfiguration};
use crate::kube::api::object::check_name;
use crate::kube::api::service::Service;
use crate::sh;

pub(super) fn webhooks(exam: &Examination<'_>) -> Symptoms {
    let host = exam.host;
    let (mutating, validating) =
        (WebhookConfiguration::mutating(host), WebhookConfiguration::validating(host));
    let configurations = exam.readable(mutating?.chain(validating?));
    let by_service: BTreeMap<_, _> = (configurations.iter())
        .flat_map(|configuration| &configuration.webhooks)
        .filter_map(|webhook| Some((webhook.service()?, &webhook.name)))
        .filter(|(service, _)| exam.includes_namespace(&service.namespace))
        .filter(|(service, _)| {
            check_name(&service.namespace).and(check_name(&service.name)).is_ok()
        })
        .collect();
    let symptoms = Halt::all(by_service.into_iter().map(|(service, webhook)| {
        let why = why_unreachable(host, service)?;
        Ok(why.map(|why| Source::Webhook.symptom(format!("webhook {webhook}"), why)))
    }))?;
    Ok(symptoms.into_iter().flatten().collect())
}

/// The API server's proxy takes the same route as its calls to a webhook.
fn why_unreachable(host: &View<'_>, service: &ServiceReference) -> Result<Option<String>, Halt> {
    const NETWORK_ERRORS: [&str; 5] =
        ["no endpoints available", "dial tcp", "no route to host", "Timeout", "deadline exceeded"];
    let ServiceReference { namespace, name, port } = service;
    match Service::find(host, namespace, name)? {
        None => return Ok(Some(format!("the Service {namespace}/{name} is not found"))),
        Some(service) if service.is_external_name() => return Ok(None),
        Some(_) => {}
    }
    let port = port.unwrap_or(443);
    let path = format!("/api/v1/namespaces/{namespace}/services/https:{name}:{port}/proxy/");
    let request = kubectl(["get", "--raw", &path, "--request-timeout=5s"]);
    let error = host.query_at(Site::Gateway, sh!(request, " 2>&1 >/dev/null; :"))?.text();
    let is_unreachable = NETWORK_ERRORS.iter().any(|words| error.contains(words));
    Ok(is_unreachable.then(|| format!("{namespace}/{name}: {}", error.trim().replace('\n', " "))))
}

pub(super) fn api_services(exam: &Examination<'_>) -> Symptoms {
    let is_chosen = |it: &&ApiService| match it.service() {
        Some(service) => exam.includes_namespace(&service.namespace),
        None => exam.namespace().is_none(),
    };
    let symptom = |service: &ApiService| {
        let (name, why) = (&service.metadata.name, service.why_unavailable()?);
        Some(Source::ApiService.symptom(format!("APIService {name}"), format!("{name}: {why}")))
    };
    let all = exam.readable(ApiService::list(exam.host)?);
    Ok(all.iter().filter(is_chosen).filter_map(symptom).collect())
}
