//! The address at which nodes reach the API server, and the CA that proves it is the right one.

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
    /// Returns its first cluster, if that has an HTTPS address and an embedded CA.
    pub fn endpoint(&self) -> Option<Endpoint> {
        let Cluster { server, certificate_authority_data } = &self.clusters.first()?.cluster;
        let address = server.as_ref()?.strip_prefix("https://")?.split('/').next()?;
        let with_port =
            address.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = with_port.unwrap_or((address, 443));
        let authority = BASE64_STANDARD.decode(certificate_authority_data.as_ref()?).ok()?;
        Some(Endpoint { host: host.into(), port, authority: String::from_utf8(authority).ok()? })
    }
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

    /// Whether a PEM bundle contains one of the cluster's CAs. It has two during a rotation.
    pub fn shares_authority_with(&self, bundle: &str) -> bool {
        let certificates = |bundle: &str| -> Vec<String> {
            let blocks = bundle.split("-----BEGIN CERTIFICATE-----").skip(1);
            blocks
                .filter_map(|block| {
                    Some(block.split("-----END").next()?.split_whitespace().collect())
                })
                .collect()
        };
        let own = certificates(&self.authority);
        certificates(bundle).iter().any(|certificate| own.contains(certificate))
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
