//! `okd_serving_csr`: approves the certificate that the kubelet serves logs and `exec` with.

use super::BOOTSTRAP_CONFIG;
use super::credentials::CredentialAction;
use super::node_config::NodeConfig;
use crate::host::files::{Follow, RemotePath};
use crate::host::{Action, Halt, View};
use crate::kube::modules::NAME;
use crate::kube::serving::ServingRequest;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};

pub const OKD_SERVING_CSR: Module = Module {
    names: &["okd_serving_csr"],
    about: "Approve the serving certificate that this host's kubelet asks for",
    params: &[NAME, ServingRequest::OTHER_NAMES, ServingRequest::TIMEOUT],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(ServingCsr(ServingRequest::of_task(args)?)),
};

const CERTIFICATE: &str = "/etc/origin/node/certificates/kubelet-server-current.pem";

struct ServingCsr(ServingRequest);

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
        self.0.approve(host, |name| Action::plugin(CredentialAction::Approve { name }))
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
