//! `okd_join`: gives the kubelet its certificate and starts it. With those, it does not bootstrap.

use std::time::Duration;

use serde_json::json;

use super::bootstrap::Bootstrap;
use super::client::Progress;
use super::credentials::{CLIENT_IDENTITY, CredentialAction};
use super::{LAYOUT, not_yet};
use crate::host::files::{FileOp, Follow, RemotePath};
use crate::host::units::{UnitAction, UnitName, Verb};
use crate::host::{Action, Halt, View};
use crate::kube::api::csr::{Csr, CsrState};
use crate::kube::api::node::Node;
use crate::kube::endpoint::Endpoint;
use crate::kube::modules::{NAME, node_name};
use crate::modules::files::Writer;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};

pub const OKD_JOIN: Module = Module {
    names: &["okd_join"],
    about: "Install the host's client certificate, and start origin-node",
    params: &[NAME],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Join { node: node_name(args)? }),
};

struct Join {
    node: String,
}

impl Resource for Join {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (path, unit) = (
            RemotePath::fixed(LAYOUT.kubelet_kubeconfig),
            UnitName::parse(LAYOUT.kubelet_unit).map_err(Halt::Fail)?,
        );
        let (bootstrap, progress) = (Bootstrap::for_host(host), Progress::read(host, &self.node));
        let (node, service) = (Node::find(host, &self.node), host.unit(&unit));
        let (endpoint, node, service) = (bootstrap?.endpoint, node?, service?);
        let install = match progress? {
            Progress::Certified if node.is_some() => {
                return Ok(Decision::unchanged("it has joined"));
            }
            Progress::Certified => None,
            Progress::Sent(Csr { state: CsrState::Issued(certificate), .. }) => {
                Some(CredentialAction::Install { certificate: Some(certificate) })
            }
            _ if host.round.planning => Some(CredentialAction::Install { certificate: None }),
            Progress::Sent(Csr { state: CsrState::Approved, .. }) => {
                let waiting_for = "the masters' controllers to sign the approved CSR";
                return Err(not_yet(waiting_for, Duration::from_secs(120)));
            }
            _ => {
                return Err(Halt::Fail(
                    "it has no approved CSR; run `okd_client_csr` first".into(),
                ));
            }
        };

        let mut decision =
            Writer::creating(0o600).put(host, &path, kubeconfig(&endpoint).into())?;
        // The kubelet's log is judged from this file's time on, which leaves out earlier attempts.
        if decision.actions.is_empty() {
            decision.actions.push(host.find(&path, Follow::Yes)?.action(FileOp::Touch));
        }
        decision.actions.splice(..0, install.map(Action::plugin));
        // A kubelet registers only as it starts. One that cannot start would block for minutes,
        // and the wait for its Node says more.
        decision.actions.push(Action::Unit(UnitAction::Change {
            unit,
            verb: Verb::Restart,
            was_running: service.is_running(),
            no_block: true,
            settle: 0,
        }));
        let node = Node { not_ready: Some("it has just joined".into()), ..Node::default() };
        decision.leaves.push(node.predicted(&self.node));
        Ok(Decision { summary: format!("join the cluster at {}", endpoint.address()), ..decision })
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

fn kubeconfig(endpoint: &Endpoint) -> String {
    let user = json!({ "client-certificate": CLIENT_IDENTITY, "client-key": CLIENT_IDENTITY });
    format!("{:#}\n", endpoint.kubeconfig(&user))
}
