//! Certificate signing requests, and the rules for which of them may be approved.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use x509_parser::prelude::{
    FromDer, GeneralName, ParsedCriAttribute, ParsedExtension, X509CertificationRequest,
    parse_x509_pem,
};

use super::{get, text};
use crate::host::{Halt, View};
use crate::kube::actions::{CLIENT_USAGES, CSR_PATH, NODE_GROUP, node_user};

/// What a PKCS #10 request asks to have certified.
#[derive(Debug, PartialEq)]
pub struct Claim {
    user: String,
    /// Host names and addresses.
    names: Vec<String>,
}

impl Claim {
    /// `None` unless it asks for one user in the nodes' group, for host names and addresses, and
    /// for nothing else. The signature is left to the API server, which checks it on arrival.
    pub fn parse(pem: &[u8]) -> Option<Self> {
        let (rest, block) = parse_x509_pem(pem).ok()?;
        // The signer must not be able to see another request in these bytes than this code does.
        if !pem.starts_with(b"-----BEGIN CERTIFICATE REQUEST-----") || !rest.trim_ascii().is_empty()
        {
            return None;
        }
        let (_, request) = X509CertificationRequest::from_der(&block.contents).ok()?;
        let info = &request.certification_request_info;
        let user = info.subject.iter_common_name().next()?.as_str().ok()?.to_owned();
        let group = info.subject.iter_organization().next()?.as_str().ok()?;
        if group != NODE_GROUP || info.subject.iter_attributes().count() != 2 {
            return None;
        }
        let mut names = Vec::new();
        for attribute in info.iter_attributes() {
            let ParsedCriAttribute::ExtensionRequest(requested) = attribute.parsed_attribute()
            else {
                return None;
            };
            for extension in &requested.extensions {
                let ParsedExtension::SubjectAlternativeName(listed) = extension.parsed_extension()
                else {
                    return None;
                };
                for name in &listed.general_names {
                    names.push(host_name(name)?);
                }
            }
        }
        // A kubelet with no override of its host name lists that empty override too.
        names.retain(|name| !name.is_empty());
        Some(Self { user, names })
    }

    pub fn is_client_of(&self, node: &str) -> bool {
        self.user == node_user(node) && self.names.is_empty()
    }
}

fn host_name(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some(name.to_lowercase()),
        GeneralName::IPAddress(bytes) => {
            let short = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            let address = short.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from));
            Some(address.ok()?.to_string())
        }
        _ => None,
    }
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Pending,
    Approved,
    Denied,
    /// With the certificate, in PEM.
    Issued(String),
}

/// A CertificateSigningRequest object.
#[derive(Debug)]
pub struct Csr {
    pub name: String,
    pub verdict: Verdict,
    /// Who sent it, as the API server authenticated them.
    pub requester: String,
    usages: Vec<String>,
    pem: Vec<u8>,
}

impl Csr {
    pub fn find(host: &View<'_>, name: &str) -> Result<Option<Self>, Halt> {
        Ok(get(host, &format!("{CSR_PATH}/{name}"))?.as_ref().map(Self::parse))
    }

    pub fn pending(host: &View<'_>) -> Result<Vec<Self>, Halt> {
        // OKD 3.11 has only the one, and Kubernetes from 1.22 only the other.
        let list = match get(host, CSR_PATH)? {
            Some(list) => list,
            None => get(host, &CSR_PATH.replace("v1beta1", "v1"))?.unwrap_or_default(),
        };
        let all = items(&list["items"]).map(Self::parse);
        Ok(all.filter(|csr| csr.verdict == Verdict::Pending).collect())
    }

    fn parse(object: &Value) -> Self {
        let (spec, status) = (&object["spec"], &object["status"]);
        let bytes = |field| BASE64_STANDARD.decode(text(field)).unwrap_or_default();
        let certificate = String::from_utf8_lossy(&bytes(&status["certificate"])).into_owned();
        let conditions: Vec<_> = items(&status["conditions"]).map(|one| &one["type"]).collect();
        Self {
            name: text(&object["metadata"]["name"]),
            verdict: match conditions {
                all if all.is_empty() => Verdict::Pending,
                all if all.iter().any(|kind| *kind != "Approved") => Verdict::Denied,
                _ if certificate.is_empty() => Verdict::Approved,
                _ => Verdict::Issued(certificate),
            },
            requester: text(&spec["username"]),
            usages: items(&spec["usages"]).map(text).collect(),
            pem: bytes(&spec["request"]),
        }
    }

    /// The node that it asks a certificate for, if it is a kubelet's.
    pub fn node(&self) -> Option<String> {
        Some(Claim::parse(&self.pem)?.user.strip_prefix("system:node:")?.into())
    }

    /// Whether it holds exactly this request, for use as a client and nothing else.
    pub fn is_client_request(&self, pem: &str) -> bool {
        self.pem == pem.as_bytes() && self.usages == CLIENT_USAGES
    }

    /// `None` if it is no request for this node to serve. Otherwise, whether the node itself asks,
    /// for serving alone and under its `own_names`, or else why not.
    pub fn judge_serving(&self, node: &str, own_names: &[String]) -> Option<Result<(), String>> {
        const USAGES: [&str; 3] = ["server auth", "digital signature", "key encipherment"];
        let serves = self.usages.iter().any(|usage| usage == "server auth");
        let claim =
            Claim::parse(&self.pem).filter(|claim| serves && claim.user == node_user(node))?;
        let stray_usage = self.usages.iter().find(|usage| !USAGES.contains(&usage.as_str()));
        let stray_name = claim.names.iter().find(|name| !own_names.contains(name));
        Some(match (stray_usage, stray_name) {
            _ if self.requester != claim.user => Err(format!("{} sent it", self.requester)),
            (Some(usage), _) => Err(format!("it also asks for `{usage}`")),
            (_, Some(name)) => Err(format!("{name} is no name or address of this host")),
            _ if claim.names.is_empty() => Err("it names no host".into()),
            _ => Ok(()),
        })
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const N1: &str = "/O=system:nodes/CN=system:node:n1";

    fn request(subject: &str, extension: &str) -> Vec<u8> {
        let mut openssl = Command::new("openssl");
        let fixed = "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null";
        openssl.args(fixed.split(' ')).args(["-subj", subject]);
        if !extension.is_empty() {
            openssl.args(["-addext", extension]);
        }
        let output = openssl.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    #[test]
    fn a_client_request_asks_for_the_node_and_no_more() {
        let is_fine = |pem: &[u8]| Claim::parse(pem).is_some_and(|claim| claim.is_client_of("n1"));
        assert!(is_fine(&request(N1, "")));
        for (subject, extension) in [
            ("/O=system:nodes/CN=system:node:n2", ""),
            ("/O=system:masters/CN=system:node:n1", ""),
            ("/O=system:nodes/O=system:masters/CN=system:node:n1", ""),
            ("/O=system:nodes/CN=system:node:n1/CN=system:admin", ""),
            (N1, "subjectAltName=DNS:master"),
            (N1, "basicConstraints=CA:TRUE"),
        ] {
            assert!(!is_fine(&request(subject, extension)), "{subject} {extension}");
        }
        assert!(!is_fine(&[request(N1, ""), request("/CN=system:admin", "")].concat()));
        assert!(!is_fine(b"") && !is_fine(&request(N1, "")[..100]));
    }

    #[test]
    fn a_serving_request_is_judged_by_requester_usages_and_names() {
        let judge = |requester: &str, usages: &str, extension: &str| {
            let csr = Csr {
                name: "csr-1".into(),
                verdict: Verdict::Pending,
                requester: requester.into(),
                usages: usages.split(',').map(str::to_owned).collect(),
                pem: request(N1, extension),
            };
            csr.judge_serving("n1", &["n1", "10.0.0.1", "fd00::1"].map(str::to_owned))
        };
        let (node, serve) = ("system:node:n1", "digital signature,server auth");
        let own = "subjectAltName=DNS:N1,IP:10.0.0.1,IP:fd00:0::1";
        assert_eq!(judge(node, serve, own), Some(Ok(())));
        // DNS:n1, and an empty DNS name.
        assert_eq!(judge(node, serve, "subjectAltName=DER:300682026e318200"), Some(Ok(())));
        for (requester, usages, extension, why) in [
            ("system:node:n2", serve, own, "system:node:n2 sent it"),
            (node, "server auth,client auth", own, "it also asks for `client auth`"),
            (node, serve, "subjectAltName=DNS:n1,IP:10.0.0.2", "10.0.0.2 is no name"),
            (node, serve, "subjectAltName=DNS:*", "* is no name"),
            (node, serve, "", "it names no host"),
        ] {
            assert!(judge(requester, usages, extension).unwrap().unwrap_err().starts_with(why));
        }
        assert_eq!(judge(node, "client auth", own), None);
        assert_eq!(judge(node, serve, "subjectAltName=DNS:n1,URI:spiffe://master"), None);
    }
}
