//! `kube_serving_csr`: approves the serving certificate of a kubelet that has `serverTLSBootstrap`.

use super::LAYOUT;
use super::action::ApproveCsr;
use crate::host::files::{Follow, RemotePath};
use crate::host::{Action, Halt, View};
use crate::kube::modules::NAME;
use crate::kube::serving::ServingRequest;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_SERVING_CSR: Module = Module {
    names: &["kube_serving_csr"],
    about: "Approve the serving certificate that this host's kubelet asks a kubeadm cluster for",
    params: &[
        NAME,
        ServingRequest::OTHER_NAMES,
        Param::optional(&["requested"], Type::Bool)
            .by_default("what kubeadm's files on the host say")
            .about("Whether the kubelet asks for one. A plan cannot read that before the join."),
        ServingRequest::TIMEOUT,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["requested"]),
    build: |args| {
        let request = ServingRequest::of_task(args)?;
        Work::on_host(ServingCsr { request, is_requested: args.flag("requested") })
    },
};

const CERTIFICATE: &str = "/var/lib/kubelet/pki/kubelet-server-current.pem";
const FLAGS: &str = "/var/lib/kubelet/kubeadm-flags.env";

struct ServingCsr {
    request: ServingRequest,
    is_requested: Option<bool>,
}

impl Resource for ServingCsr {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let certificate = host.find(&RemotePath::fixed(CERTIFICATE), Follow::Yes);
        let is_requested = self.is_requested.map_or_else(|| is_requested(host), Ok);
        if certificate?.entry.is_some() {
            return Ok(Decision::unchanged("it has a serving certificate"));
        }
        if !is_requested? {
            return Ok(Decision::unchanged("its kubelet asks for no serving certificate"));
        }
        self.request.approve(host, |name| Action::plugin(ApproveCsr { name }))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("a script approves nothing").warn(
            "the kubelet will ask for a serving certificate, without which logs and exec fail; once \
             it has joined, run `enlist scaleup` for it, or `kubectl certificate approve`",
        ))
    }
}

fn is_requested(host: &View<'_>) -> Result<bool, Halt> {
    let [config, flags] =
        [LAYOUT.kubelet_config, FLAGS].map(|path| host.read_text(&RemotePath::fixed(path)));
    let (config, flags) = (config?.1.unwrap_or_default(), flags?.1.unwrap_or_default());
    Ok(match flags.rsplit_once("--rotate-server-certificates") {
        Some((_, rest)) => !rest.starts_with("=false"),
        None => config.lines().any(|line| line.trim_end() == "serverTLSBootstrap: true"),
    })
}
