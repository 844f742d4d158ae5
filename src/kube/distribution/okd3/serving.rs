//! `okd_serving_csr`: approves the certificate that the kubelet serves logs and `exec` with.

use std::time::Duration;

use super::credentials::CredentialAction;
use super::node_config::NodeConfig;
use super::{BOOTSTRAP_CONFIG, not_yet};
use crate::host::files::{Follow, RemotePath};
use crate::host::{Action, Halt, View};
use crate::kube::api::node::Node;
use crate::kube::health::kubelet::Health;
use crate::kube::modules::{NAME, node_name};
use crate::kube::serving::ServingRequest;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const OKD_SERVING_CSR: Module = Module {
    names: &["okd_serving_csr"],
    about: "Approve the serving certificate that this host's kubelet asks for",
    params: &[
        NAME,
        ServingRequest::OTHER_NAMES,
        ServingRequest::TIMEOUT,
        Param::optional(&["until_registered"], Type::Bool).by_default("`false`").about(
            "Stop waiting once the Node exists, or the kubelet is seen not to work. An old kubelet \
             registers only when it has the certificate.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["until_registered"]),
    build: |args| {
        let awaits_node = args.flag("until_registered").unwrap_or(false);
        Work::on_host(ServingCsr {
            request: ServingRequest::of_task(args)?,
            awaited_node: awaits_node.then(|| node_name(args)).transpose()?,
        })
    },
};

const CERTIFICATE: &str = "/etc/origin/node/certificates/kubelet-server-current.pem";

struct ServingCsr {
    request: ServingRequest,
    /// The certificate is not waited for once this Node exists.
    awaited_node: Option<String>,
}

impl Resource for ServingCsr {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (certificate, is_wanted) =
            (host.find(&RemotePath::fixed(CERTIFICATE), Follow::Yes), is_wanted(host));
        if certificate?.entry.is_some() {
            return Ok(Decision::unchanged("it has a serving certificate"));
        }
        if !is_wanted? {
            return Ok(Decision::unchanged("its kubelet asks for no serving certificate"));
        }
        if let Some(node) = &self.awaited_node {
            // A plan cannot tell which of the two the kubelet will do first.
            if host.round.planning {
                return Err(not_yet(
                    "the kubelet to register, or to ask for its certificate",
                    Duration::ZERO,
                ));
            }
            let (node, health) = (Node::find(host, node), Health::read(host));
            // The wait for the Node comes next, and says why a kubelet does not work.
            if node?.is_some() || health?.is_crash_looping || host.round.overdue {
                return Ok(Decision::unchanged("its registration does not wait for a certificate"));
            }
        }
        self.request.approve(host, |name| Action::plugin(CredentialAction::Approve { name }))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

/// Whether the kubelet asks for a certificate, by the configuration that OKD's launcher picks.
fn is_wanted(host: &View<'_>) -> Result<bool, Halt> {
    let files = ["/etc/origin/node/node-config.yaml", BOOTSTRAP_CONFIG];
    let files = Halt::all(files.map(|path| host.read_text(&RemotePath::fixed(path))))?;
    let config = (files.into_iter())
        .find_map(|(found, text)| Some(NodeConfig::parse(found.path.as_str(), text?)));
    Ok(config.transpose()?.is_some_and(|it| it.requests_serving_certificate()))
}
