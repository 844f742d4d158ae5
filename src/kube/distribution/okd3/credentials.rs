//! An OKD node's certificates: the key that is made on the host, its request, and approvals.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::json;

use crate::host::journal::record::{Details, Record};
use crate::host::{Effect, Footprint, Plugin, Site};
use crate::kube::actions::kubectl;
use crate::kube::api::csr::{CLIENT_USAGES, CSR_PATH, NODE_GROUP, node_user};
use crate::remote::Script;
use crate::sh;

/// The certificate and its key. The kubelet moves this link when it renews them.
pub const CLIENT_IDENTITY: &str = "/etc/origin/node/certificates/kubelet-client-current.pem";
/// The request exists only while its key is beside it.
pub const CLIENT_REQUEST: &str = "/etc/origin/node/certificates/enlist.csr";
const CLIENT_KEY: &str = "/etc/origin/node/certificates/enlist.key";

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CredentialAction {
    MakeRequest {
        node: String,
    },
    Submit {
        name: String,
        pem: String,
    },
    Approve {
        name: String,
    },
    /// Pairs the certificate with the request's key. A plan has no certificate yet.
    Install {
        #[serde(skip)]
        certificate: Option<String>,
    },
}

impl Plugin for CredentialAction {
    fn kind(&self) -> &'static str {
        "credential"
    }
}

impl Effect for CredentialAction {
    fn describe(&self) -> String {
        match self {
            Self::MakeRequest { node } => format!("openssl req, for {}", node_user(node)),
            Self::Submit { name, .. } => format!("oc create, for the CSR {name}"),
            Self::Approve { name } => format!("oc adm certificate approve {name}"),
            Self::Install { .. } => format!("write {CLIENT_IDENTITY}"),
        }
    }

    fn script(&self) -> Script {
        let start = sh! {
            "set -e; umask 077; key=", CLIENT_KEY, " request=", CLIENT_REQUEST, " current=",
            CLIENT_IDENTITY, "\nmkdir -p ${key%/*}\n",
        };
        match self {
            Self::MakeRequest { node } => sh! {
                start,
                "rm -f $request $key; openssl ecparam -name prime256v1 -genkey -noout -out $key\n",
                "openssl req -new -sha256 -key $key -out $request.new -subj ",
                format!("/O={NODE_GROUP}/CN={}", node_user(node)), "\n",
                flush("$key"), "mv $request.new $request",
            },
            Self::Submit { name, pem } => {
                let object = json!({
                    "apiVersion": "certificates.k8s.io/v1beta1",
                    "kind": "CertificateSigningRequest",
                    "metadata": { "name": name },
                    "spec": { "request": BASE64_STANDARD.encode(pem), "usages": CLIENT_USAGES },
                });
                let create = kubectl(["create", "--raw", CSR_PATH, "-f", "-"]);
                sh!("printf %s ", object.to_string(), " | ", create, " >/dev/null")
            }
            Self::Approve { name } => kubectl(["certificate", "approve", "--", name]),
            Self::Install { certificate: None } => {
                sh!("echo 'the certificate has not been issued' >&2; exit 1")
            }
            Self::Install { certificate: Some(certificate) } => sh! {
                start, "pair=${key%/*}/kubelet-client-$(date +%Y-%m-%d-%H-%M-%S).pem\n",
                "{ printf '%s\\n' ", certificate.trim_end(), "; cat $key; } >$pair\n",
                flush("$pair"), "ln -sfn $pair $current; rm $request $key",
            },
        }
    }

    fn record(&self) -> Option<Record> {
        (self.site() == Site::Host).then(|| Record::Credential(Details::of(self)))
    }

    fn footprint(&self) -> Footprint {
        Footprint::Service
    }

    fn site(&self) -> Site {
        match self {
            Self::MakeRequest { .. } | Self::Install { .. } => Site::Host,
            Self::Submit { .. } | Self::Approve { .. } => Site::Gateway,
        }
    }
}

/// An old `sync` takes no file, and would wait for a hung mount.
fn flush(variable: &'static str) -> Script {
    sh!("dd if=/dev/null of=", Script::from_code(variable), " conv=notrunc,fsync 2>/dev/null\n")
}
