//! Signs from what the API server calls out to: admission webhooks and APIServices.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Signs, Source, condition, list, name_of};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::object::check_name;
use crate::kube::api::{items, pod, text};
use crate::sh;

pub fn configured_webhooks(host: &View<'_>, kind: &str) -> Result<Vec<Value>, Halt> {
    let all =
        list(host, &format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"))?;
    Ok(all.iter().flat_map(|configuration| items(&configuration["webhooks"])).cloned().collect())
}

fn is_in(service: &Value, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|name| service["namespace"] == name)
}

/// The API server's own proxy takes the way that its calls to a webhook take.
pub fn webhooks(host: &View<'_>, namespace: Option<&str>) -> Signs {
    let hooks =
        Halt::all(["mutating", "validating"].map(|kind| configured_webhooks(host, kind)))?.concat();
    let by_service = hooks.iter().filter_map(|hook| {
        let service = hook["clientConfig"].get("service").filter(|it| is_in(it, namespace))?;
        let [within, name] = ["namespace", "name"].map(|key| text(&service[key]));
        check_name(&within).and(check_name(&name)).ok()?;
        Some(((within, name, service["port"].as_u64().unwrap_or(443)), text(&hook["name"])))
    });
    let tried =
        by_service.collect::<BTreeMap<_, _>>().into_iter().map(|((within, name, port), hook)| {
            let services = format!("/api/v1/namespaces/{within}/services");
            let service = crate::kube::api::get(host, &format!("{services}/{name}"))?;
            let subject = format!("webhook {hook}");
            let Some(service) = service else {
                return Ok(Some(
                    Source::Webhook
                        .sign(subject, format!("the Service {within}/{name} is not found")),
                ));
            };
            if service["spec"]["type"] == "ExternalName" {
                return Ok(None);
            }
            let ask = kubectl([
                "get",
                "--raw",
                &format!("{services}/https:{name}:{port}/proxy/"),
                "--request-timeout=5s",
            ]);
            let said = host.query_at(Site::Gateway, sh!(ask, " 2>&1 >/dev/null; :"))?.text();
            let signs = [
                "no endpoints available",
                "dial tcp",
                "no route to host",
                "Timeout",
                "deadline exceeded",
            ];
            let is_silent = signs.iter().any(|sign| said.contains(sign));
            Ok(is_silent.then(|| {
                Source::Webhook
                    .sign(subject, format!("{within}/{name}: {}", said.trim().replace('\n', " ")))
            }))
        });
    Ok(Halt::all(tried)?.into_iter().flatten().collect())
}

pub fn api_services(host: &View<'_>, namespace: Option<&str>) -> Signs {
    let all = list(host, "/apis/apiregistration.k8s.io/v1/apiservices")?;
    let down = all.iter().filter(|it| {
        is_in(&it["spec"]["service"], namespace) && condition(it, "Available")["status"] == "False"
    });
    let sign = |service: &Value| {
        let (name, why) = (name_of(service), pod::explain(condition(service, "Available")));
        Source::ApiService.sign(format!("APIService {name}"), format!("{name}: {why}"))
    };
    Ok(down.map(sign).collect())
}
