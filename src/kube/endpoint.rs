//! The address at which nodes reach the API server, and the CA that proves it is the right one.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq)]
pub struct Endpoint {
    pub host: String,
    pub port: u16,
    /// The cluster's CA certificates, in PEM.
    pub authority: String,
}

/// The part of a kubeconfig that names API servers.
#[derive(Deserialize)]
pub struct Kubeconfig {
    #[serde(default)]
    clusters: Vec<NamedCluster>,
}

#[derive(Deserialize)]
struct NamedCluster {
    cluster: Cluster,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cluster {
    server: Option<String>,
    certificate_authority_data: Option<String>,
}

impl Kubeconfig {
    /// Returns the URL of its first cluster.
    pub fn server(&self) -> Option<&str> {
        self.clusters.first()?.cluster.server.as_deref()
    }

    /// Returns its first cluster, if that has an HTTPS address and an embedded CA.
    pub fn endpoint(&self) -> Option<Endpoint> {
        let (host, port) = split_server(self.server().filter(|it| it.starts_with("https://"))?)?;
        let encoded = self.clusters.first()?.cluster.certificate_authority_data.as_ref()?;
        let authority = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
        Some(Endpoint { host: host.into(), port, authority })
    }
}

/// Splits an HTTPS URL, or an address in the form of kubeadm's `controlPlaneEndpoint`, into its host
/// and port.
fn split_server(server: &str) -> Option<(&str, u16)> {
    let (address, default_port) = match server.strip_prefix("https://") {
        Some(rest) => (rest.split('/').next()?, 443),
        None => (server, 6443),
    };
    let with_port =
        address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = with_port.unwrap_or((address, default_port));
    let is_plain = host.chars().all(|it| it.is_ascii_alphanumeric() || "._-:[]".contains(it));
    (is_plain && !host.is_empty() && !host.starts_with('-')).then_some((host, port))
}

/// Does the same for a URL of any scheme, and leaves out the brackets of an IPv6 address.
pub fn host_and_port(url: &str) -> Option<(&str, u16)> {
    let (host, port) = split_server(url.strip_prefix("http://").unwrap_or(url))?;
    Some((host.trim_matches(['[', ']']), port))
}

pub fn is_server_address(text: &str) -> bool {
    split_server(text).is_some()
}

/// Whether two PEM bundles have a certificate in common. A cluster has two CAs during a rotation.
pub fn share_a_certificate(left: &str, right: &str) -> bool {
    let certificates = |bundle: &str| -> Vec<String> {
        let blocks = bundle.split("-----BEGIN CERTIFICATE-----").skip(1);
        blocks
            .filter_map(|block| Some(block.split("-----END").next()?.split_whitespace().collect()))
            .collect()
    };
    let left = certificates(left);
    certificates(right).iter().any(|certificate| left.contains(certificate))
}

impl Endpoint {
    /// Returns a kubeconfig that logs in here as `user`.
    pub fn kubeconfig(&self, user: &Value) -> Value {
        let server = format!("https://{}", self.address());
        let authority = BASE64_STANDARD.encode(&self.authority);
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "kubernetes", "cluster": { "server": server, "certificate-authority-data": authority } }],
            "contexts": [{ "name": "join", "context": { "cluster": "kubernetes", "user": "join" } }],
            "current-context": "join",
            "users": [{ "name": "join", "user": user }],
        })
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Returns the same cluster at another URL or address.
    pub fn at(&self, server: &str) -> Option<Self> {
        let (host, port) = split_server(server)?;
        Some(Self { host: host.into(), port, authority: self.authority.clone() })
    }

    /// Returns the cluster at this address if one is given, and otherwise itself.
    pub fn or_at(self, server: Option<&str>) -> Self {
        server.and_then(|server| self.at(server)).unwrap_or(self)
    }

    pub fn at_ip(&self, address: IpAddr) -> Self {
        let host = if address.is_ipv6() { format!("[{address}]") } else { address.to_string() };
        Self { host, ..self.clone() }
    }

    /// Returns its host as an IP address, unless that is a name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.trim_matches(['[', ']']).parse().ok()
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip().is_some_and(|address| address.is_loopback())
    }

    /// Whether a PEM bundle contains one of the cluster's CAs.
    pub fn shares_authority_with(&self, bundle: &str) -> bool {
        share_a_certificate(&self.authority, bundle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_may_be_ipv6_or_have_no_port() {
        for (server, address) in [
            ("https://[fd00::1]:6443", "[fd00::1]:6443"),
            ("https://[fd00::1]", "[fd00::1]:443"),
            ("https://api.test/", "api.test:443"),
        ] {
            let config = json!({"clusters": [{"cluster": {"server": server, "certificate-authority-data": ""}}]});
            let config: Kubeconfig = serde_json::from_value(config).unwrap();
            assert_eq!(config.endpoint().unwrap().address(), address);
        }
    }
}
