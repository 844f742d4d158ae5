//! The DNS check: resolves a name as the probe pod's own resolver would.

use std::net::IpAddr;

use super::Verdict;
use super::namespace::Namespace;
use crate::host::dns::{Name, Question, Record, Response};
use crate::host::firewall::Protocol;
use crate::host::{Halt, View};
use crate::kube::api::service::{Endpoints, Service};

pub const PORT: u16 = 53;

/// Says why the cluster has no DNS, if it has none. Without this, a new cluster's first worker would
/// fail the check for ever, since the DNS pods wait for that worker.
pub fn why_absent(host: &View<'_>) -> Result<Option<String>, Halt> {
    let (services, api) = (Service::in_namespace(host, "kube-system"), Service::of_the_api(host));
    let (services, api) = (services?.readable(), api?);
    // OKD's masters answer DNS behind the API's own Service.
    if api.is_some_and(|api| api.has_port(PORT)) {
        return Ok(None);
    }
    let is_cluster_dns = |service: &&Service| {
        let metadata = &service.metadata;
        let mut names = [&metadata.name].into_iter().chain(metadata.labels.get("k8s-app"));
        service.has_port(PORT) && names.any(|it| it.contains("kube-dns") || it.contains("coredns"))
    };
    let Some(service) = services.iter().find(is_cluster_dns) else {
        return Ok(Some("the cluster has no DNS Service".into()));
    };
    let name = &service.metadata.name;
    let endpoints = Endpoints::find(host, "kube-system", name)?;
    let is_served = endpoints.is_none_or(|it| it.ready_addresses().next().is_some());
    Ok((!is_served).then(|| format!("the Service {name} has no ready pod")))
}

pub fn resolve(host: &View<'_>, probe: &Namespace<'_>, name: &str) -> Result<Verdict, Halt> {
    let values = |key: &'static str| {
        let lines = probe.resolv_conf.lines().map(str::split_whitespace);
        lines.filter_map(move |mut words| (words.next() == Some(key)).then_some(words)).flatten()
    };
    let searched = values("search").filter(|_| !name.ends_with('.'));
    let names = [name.to_owned()].into_iter().chain(searched.map(|it| format!("{name}.{it}")));
    let names: Vec<Name> = names.filter_map(|name| Name::parse(&name).ok()).collect();
    let mut faults = Vec::new();
    for server in values("nameserver").filter_map(|text| text.parse().ok()) {
        match ask(host, probe, server, &names) {
            Ok(None) => return Ok(Verdict::Passed),
            Ok(Some(response)) => faults.push(format!("{server}, which gives {response}")),
            Err(Halt::Fail(why)) => return Ok(Verdict::Failed(why)),
            Err(halt) => return Err(halt),
        }
    }
    Ok(Verdict::Failed(match faults.is_empty() {
        true => "the pod's /etc/resolv.conf names no server".into(),
        false => format!("a pod cannot resolve {name} through {}", faults.join(", or ")),
    }))
}

/// Returns the server's response to the first name, unless it has an address for one of them.
fn ask(
    host: &View<'_>,
    probe: &Namespace<'_>,
    server: IpAddr,
    names: &[Name],
) -> Result<Option<Response>, Halt> {
    let mut first = None;
    for name in names {
        for record in [Record::A, Record::Aaaa] {
            let question = Question { server, protocol: Protocol::Udp, name: name.clone(), record };
            let response = host.ask_dns_through(&probe.origin.launcher(), &question)?;
            let has_name = match &response {
                Response::Addresses(found) if !found.is_empty() => return Ok(None),
                Response::Silence(_) => return Ok(first.or(Some(response))),
                Response::Addresses(_) => true,
                Response::NoSuchName | Response::Declined(_) => false,
            };
            first.get_or_insert(response);
            if !has_name {
                break;
            }
        }
    }
    Ok(first.or(Some(Response::NoSuchName)))
}
