//! `okd_client_csr`: has a client certificate issued for a key that is made on the host.
//!
//! A kubelet that bootstraps itself keeps its key in memory, so its request looks like one that
//! anyone with the bootstrap login could send. This request is read from the host over SSH instead.

use super::credentials::{CLIENT_IDENTITY, CLIENT_REQUEST, CredentialAction};
use crate::host::files::{RemotePath, sha256};
use crate::host::{Action, Halt, View};

use crate::kube::api::csr::{Csr, CsrState, Subject, node_user};
use crate::kube::api::node::Node;
use crate::kube::modules::{NAME, node_name};
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};
use crate::sh;

pub const OKD_CLIENT_CSR: Module = Module {
    names: &["okd_client_csr"],
    about: "Make a key on the host, and submit and approve the request for its client certificate",
    params: &[NAME],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(ClientCsr { node: node_name(args)? }),
};

/// How far a host has come towards a client certificate.
pub(super) enum Progress {
    NoRequest,
    Unsent { name: String, pem: String },
    Sent(Csr),
    Certified,
}

impl Progress {
    pub(super) fn read(host: &View<'_>, node: &str) -> Result<Self, Halt> {
        // Only openssl reads this file, which holds the key too.
        let subject = host.query(sh! {
            "set -- openssl x509 -noout -in ", CLIENT_IDENTITY,
            "\n\"$@\" -checkend 3600 >/dev/null && \"$@\" -subject -nameopt multiline",
        });
        let request = host.read_text(&RemotePath::fixed(CLIENT_REQUEST));
        let (subject, (_, request)) = (subject?.text(), request?);
        if subject.split_whitespace().any(|word| word == node_user(node)) {
            return Ok(Self::Certified);
        }
        // The host is not trusted to ask for no more than a node's rights.
        let is_valid = |pem: &String| {
            Subject::parse(pem.as_bytes()).is_some_and(|subject| subject.is_client_of(node))
        };
        let Some(pem) = request.filter(is_valid) else { return Ok(Self::NoRequest) };
        let name = format!("enlist-{node}-{:.16}", sha256(pem.as_bytes()));
        let unusable = |why| {
            Halt::Refuse(format!(
                "the CSR {name} {why}; `oc delete csr {name}` lets it be sent again"
            ))
        };
        match Csr::find(host, &name)? {
            None => Ok(Self::Unsent { name, pem }),
            Some(csr) if !csr.is_client_request(&pem) => Err(unusable("is not this host's")),
            Some(csr) if csr.state == CsrState::Denied => Err(unusable("was denied")),
            Some(csr) => Ok(Self::Sent(csr)),
        }
    }
}

struct ClientCsr {
    node: String,
}

impl Resource for ClientCsr {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (progress, node) = (Progress::read(host, &self.node), Node::find(host, &self.node));
        let change = |summary: &str, actions: Vec<_>| {
            Decision::change(summary, actions.into_iter().map(Action::plugin).collect())
        };
        match (progress?, node?) {
            (Progress::Certified, _) => Ok(Decision::unchanged("it has a client certificate")),
            (_, Some(_)) => Err(Halt::Refuse(format!(
                "the cluster has a node {} already, and this host has no certificate for it",
                self.node
            ))),
            (Progress::NoRequest, _) if host.round.prepared => Err(Halt::Fail(format!(
                "{CLIENT_REQUEST} is not a plain request for a node's client certificate; look \
                 for `req_extensions` in the host's openssl.cnf"
            ))),
            (Progress::NoRequest, _) => Ok(Decision {
                is_preparation: true,
                ..change(
                    "make a key on the host, and submit and approve its CSR",
                    vec![CredentialAction::MakeRequest { node: self.node.clone() }],
                )
            }),
            (Progress::Unsent { name, pem }, _) => Ok(change(
                "submit and approve the CSR of the host's key",
                vec![
                    CredentialAction::Submit { name: name.clone(), pem },
                    CredentialAction::Approve { name },
                ],
            )),
            (Progress::Sent(Csr { name, state: CsrState::Pending, .. }), _) => Ok(change(
                "approve the CSR of the host's key",
                vec![CredentialAction::Approve { name }],
            )),
            (Progress::Sent(_), _) => Ok(Decision::unchanged("its CSR is approved")),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}
