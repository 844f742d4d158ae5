//! Certificate signing requests, and the rules for which of them may be approved.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use x509_parser::prelude::{
    FromDer, GeneralName, ParsedCriAttribute, ParsedExtension, X509CertificationRequest,
    parse_x509_pem,
};

use super::metadata::BasicMetadata;
use super::{Listing, get, list, list_if_served};
use crate::host::{Halt, View};

pub const CSR_PATH: &str = "/apis/certificates.k8s.io/v1beta1/certificatesigningrequests";
pub const CLIENT_USAGES: [&str; 3] = ["digital signature", "key encipherment", "client auth"];
const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";
pub const NODE_GROUP: &str = "system:nodes";

/// Returns the user that a node's client certificate names.
pub fn node_user(node: &str) -> String {
    format!("system:node:{node}")
}

/// What a PKCS #10 request asks to have certified.
#[derive(Debug, PartialEq)]
pub struct Subject {
    user: String,
    /// These are host names and addresses.
    names: Vec<String>,
}

impl Subject {
    /// Returns `None` unless it asks for one user in the nodes' group, for host names and
    /// addresses, and for nothing else. The API server has already checked the signature.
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
pub enum CsrState {
    Pending,
    Approved,
    Denied,
    /// This has the certificate, in PEM.
    Issued(String),
}

/// A CertificateSigningRequest.
#[derive(Debug, Deserialize)]
#[serde(from = "Object")]
pub struct Csr {
    pub name: String,
    pub state: CsrState,
    /// This is the user that the API server authenticated, unless it let in an anonymous one.
    requester: Option<String>,
    usages: Vec<String>,
    /// Before Kubernetes 1.18, a request names no signer.
    signer: Option<String>,
    pem: Vec<u8>,
}

#[derive(Deserialize)]
struct Object {
    metadata: BasicMetadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    request: Base64,
    username: Option<String>,
    #[serde(rename = "signerName")]
    signer: Option<String>,
    #[serde(default)]
    usages: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
    certificate: Option<Base64>,
}

#[derive(Deserialize)]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
}

struct Base64(Vec<u8>);

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(field: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(field)?).map(Self).map_err(D::Error::custom)
    }
}

impl From<Object> for Csr {
    fn from(Object { metadata, spec, status }: Object) -> Self {
        let state = match status.certificate {
            _ if status.conditions.is_empty() => CsrState::Pending,
            _ if status.conditions.iter().any(|it| it.kind != "Approved") => CsrState::Denied,
            Some(Base64(pem)) => CsrState::Issued(String::from_utf8_lossy(&pem).into_owned()),
            None => CsrState::Approved,
        };
        let Spec { request: Base64(pem), username, signer, usages } = spec;
        Self { name: metadata.name, state, requester: username, usages, signer, pem }
    }
}

impl Csr {
    pub fn find(host: &View<'_>, name: &str) -> Result<Option<Self>, Halt> {
        get(host, &format!("{CSR_PATH}/{name}"))
    }

    pub fn pending(host: &View<'_>) -> Result<Listing<Self>, Halt> {
        // OKD 3.11 has only the beta API, and Kubernetes has only v1 from 1.22.
        let mut listing: Listing<Self> = match list_if_served(host, CSR_PATH)? {
            Some(listing) => listing,
            None => list(host, &CSR_PATH.replace("v1beta1", "v1"))?,
        };
        listing.retain(|csr| csr.state == CsrState::Pending);
        Ok(listing)
    }

    /// Names the sender, for a message.
    pub fn requester(&self) -> &str {
        self.requester.as_deref().unwrap_or("an unknown user")
    }

    /// Returns the node that it asks a certificate for, if it is a kubelet's.
    pub fn node(&self) -> Option<String> {
        Some(Subject::parse(&self.pem)?.user.strip_prefix("system:node:")?.into())
    }

    /// Whether it contains exactly this request, for use as a client and nothing else.
    pub fn is_client_request(&self, pem: &str) -> bool {
        self.pem == pem.as_bytes() && self.usages == CLIENT_USAGES
    }

    /// Returns `None` unless it requests a serving certificate for this node. Such a request is
    /// valid if the node itself sent it, and it asks only for serving under the node's `own_names`.
    pub fn check_serving(&self, node: &str, own_names: &[String]) -> Option<Result<(), String>> {
        const USAGES: [&str; 3] = ["server auth", "digital signature", "key encipherment"];
        let serves = self.usages.iter().any(|usage| usage == "server auth");
        let subject = Subject::parse(&self.pem)
            .filter(|subject| serves && subject.user == node_user(node))?;
        let other_usage = self.usages.iter().find(|usage| !USAGES.contains(&usage.as_str()));
        let other_name = subject.names.iter().find(|name| !own_names.contains(name));
        Some(match (other_usage, other_name) {
            _ if self.requester.as_ref() != Some(&subject.user) => {
                Err(format!("{} sent it", self.requester()))
            }
            _ if self.signer.as_ref().is_some_and(|signer| signer != SERVING_SIGNER) => {
                Err(format!("its signer is not {SERVING_SIGNER}"))
            }
            (Some(usage), _) => Err(format!("it also asks for `{usage}`")),
            (_, Some(name)) => Err(format!("{name} is not a name or an address of this host")),
            _ if subject.names.is_empty() => Err("it names no host".into()),
            _ => Ok(()),
        })
    }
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
        let is_fine =
            |pem: &[u8]| Subject::parse(pem).is_some_and(|subject| subject.is_client_of("n1"));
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
    fn a_serving_request_is_checked_by_requester_usages_and_names() {
        let check = |requester: &str, usages: &str, extension: &str| {
            let csr = Csr {
                name: "csr-1".into(),
                state: CsrState::Pending,
                requester: Some(requester.into()),
                usages: usages.split(',').map(str::to_owned).collect(),
                signer: None,
                pem: request(N1, extension),
            };
            csr.check_serving("n1", &["n1", "10.0.0.1", "fd00::1"].map(str::to_owned))
        };
        let (node, serve) = ("system:node:n1", "digital signature,server auth");
        let own = "subjectAltName=DNS:N1,IP:10.0.0.1,IP:fd00:0::1";
        assert_eq!(check(node, serve, own), Some(Ok(())));
        // DNS:n1, and an empty DNS name.
        assert_eq!(check(node, serve, "subjectAltName=DER:300682026e318200"), Some(Ok(())));
        for (requester, usages, extension, why) in [
            ("system:node:n2", serve, own, "system:node:n2 sent it"),
            (node, "server auth,client auth", own, "it also asks for `client auth`"),
            (node, serve, "subjectAltName=DNS:n1,IP:10.0.0.2", "10.0.0.2 is not a name"),
            (node, serve, "subjectAltName=DNS:*", "* is not a name"),
            (node, serve, "", "it names no host"),
        ] {
            assert!(check(requester, usages, extension).unwrap().unwrap_err().starts_with(why));
        }
        assert_eq!(check(node, "client auth", own), None);
        assert_eq!(check(node, serve, "subjectAltName=DNS:n1,URI:spiffe://master"), None);
    }
}
