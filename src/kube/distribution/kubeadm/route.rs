//! Looks for another way to the API server when a host cannot reach the address in `cluster-info`.

use serde::Deserialize;

use super::reference::Reference;
use super::{ClusterConfiguration, kube_proxy_server};
use crate::host::tcp::tcp_connect;
use crate::host::{Halt, Site, View};
use crate::kube::api::get;
use crate::kube::endpoint::Endpoint;
use crate::kube::health::handshake::Handshake;
use crate::kube::route::{Route, resolves};

const SOURCE: &str = "the ConfigMap kube-public/cluster-info";
const FIX: &str = "`kubectl -n kube-public edit configmap cluster-info`";

/// Each address that does not answer costs the timeout of a connection.
const MAX_CANDIDATES: usize = 4;

pub(super) fn other(host: &View<'_>, published: &Endpoint, finding: String) -> Result<Route, Halt> {
    let reference = Reference::read(host, &published.authority)?.ok();
    if published.ip().is_none() && !resolves(host, &published.host)? {
        let line = reference.as_ref().and_then(|it| Some((it, it.address_of(&published.host)?)));
        if let Some((reference, address)) = line {
            let through = published.at_ip(address);
            return Ok(match Handshake::connect(host, published, &through)?.finding(published) {
                None => Route::ByHostsLine,
                Some(finding) => Route::Blocked(format!(
                    "{finding}. The test used {address}, which {} has for that name in /etc/hosts",
                    reference.name
                )),
            });
        }
    }
    // If the address works for others, the fault is this host's. Another address would hide it
    // only until kube-proxy starts.
    let from_control_plane = tcp_connect(&published.host, published.port, 5);
    if !published.is_loopback() && host.query_at(Site::Gateway, from_control_plane)?.status != 1 {
        return Ok(Route::Blocked(format!(
            "{finding}. The address comes from {SOURCE}, and the control-plane host reaches it"
        )));
    }
    let address = published.address();
    let of_kube_proxy = kube_proxy_server(host)?.and_then(|server| published.at(&server));
    if of_kube_proxy.as_ref() == Some(published) && !published.is_loopback() {
        return Ok(Route::Blocked(format!(
            "{finding}. The control-plane host cannot reach it either. The address comes from \
             {SOURCE}, and kube-proxy has it from the ConfigMap kube-system/kube-proxy; if it is out \
             of date, edit both"
        )));
    }
    for endpoint in candidates(host, published, reference.as_ref())? {
        if Handshake::connect(host, &endpoint, &endpoint)?.finding(&endpoint).is_none() {
            let warning = format!(
                "{SOURCE} names {address}, where no API server answers, so the node joins at {}. \
                 Fix it with {FIX}",
                endpoint.address()
            );
            return Ok(Route::Other { endpoint, warning });
        }
    }
    Ok(Route::Blocked(format!(
        "{finding}. The address comes from {SOURCE}, and no other address of the cluster works. \
         If it is out of date, fix it with {FIX}"
    )))
}

/// Lists the cluster's other addresses. Those of single API servers come last, since a node that
/// uses one depends on that host.
fn candidates(
    host: &View<'_>,
    published: &Endpoint,
    reference: Option<&Reference>,
) -> Result<Vec<Endpoint>, Halt> {
    let (config, servers) = (ClusterConfiguration::read(host), api_servers(host, published));
    let shared = [config?.control_plane_endpoint, reference.and_then(|it| it.server.clone())];
    let shared = shared.into_iter().flatten().filter_map(|server| published.at(&server));
    let mut all = Vec::new();
    for endpoint in shared.chain(servers?) {
        if endpoint != *published && !endpoint.is_loopback() && !all.contains(&endpoint) {
            all.push(endpoint);
        }
    }
    all.truncate(MAX_CANDIDATES);
    Ok(all)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EndpointSlice {
    endpoints: Vec<Backend>,
    ports: Vec<Port>,
}

#[derive(Deserialize)]
struct Backend {
    addresses: Vec<std::net::IpAddr>,
}

#[derive(Deserialize)]
struct Port {
    port: u16,
}

/// Each running API server keeps its own address in this object.
fn api_servers(host: &View<'_>, published: &Endpoint) -> Result<Vec<Endpoint>, Halt> {
    let path = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes";
    let EndpointSlice { endpoints, ports } = get(host, path)?.unwrap_or_default();
    let port = ports.first().map_or(published.port, |it| it.port);
    let addresses = endpoints.into_iter().flat_map(|backend| backend.addresses);
    Ok(addresses.map(|address| Endpoint { port, ..published.at_ip(address) }).collect())
}
