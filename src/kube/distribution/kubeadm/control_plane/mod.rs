//! Adds hosts to a kubeadm cluster's control plane, and takes them out of it.

mod certificate_key;
mod check;
mod existing;
mod files;
mod join;
mod leave;
mod patches;
mod ports;
mod ready;
mod snapshot;
mod spare;
pub(super) mod state;

pub(super) use self::certificate_key::{CertificateKey, KUBE_UPLOADED_CERTS};
pub(super) use self::check::KUBE_CONTROL_PLANE_CHECK;
pub(super) use self::existing::ExistingHost;
pub(super) use self::files::KUBE_CONTROL_PLANE_FILES;
pub(super) use self::join::ControlPlaneJoin;
pub(super) use self::leave::KUBE_CONTROL_PLANE_LEAVE;
pub(super) use self::ready::KUBE_CONTROL_PLANE_READY;
pub(super) use self::snapshot::ETCD_SNAPSHOT;
pub(super) use self::spare::KUBE_CONTROL_PLANE_SPARE;
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::distribution::Distribution;
use crate::kube::etcd::Etcd;
use crate::sh;

pub(super) const MANIFESTS: &str = "/etc/kubernetes/manifests";
/// Moving a manifest here stops its pod, and keeps what the reset needs to know of it.
pub(super) const STOPPED_MANIFESTS: &str = "/etc/kubernetes/stopped-manifests";
/// It exists from just before `kubeadm join` until that has succeeded. A host that has it has never
/// been in service, so a rerun may reset it without being told to.
pub(super) const UNFINISHED_JOIN: &str = "/etc/kubernetes/enlist-unfinished-join";

/// The programs that kubeadm runs as static pods, beside etcd.
pub(super) const COMPONENTS: [&str; 3] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];

fn require_kubeadm(host: &View<'_>) -> Result<(), Halt> {
    match Distribution::detect(host)?.layout() {
        layout if layout.supports_control_plane => Ok(()),
        layout => Err(Halt::Refuse(format!(
            "this is an {} cluster, and enlist changes the control plane only of kubeadm's",
            layout.title
        ))),
    }
}

fn require_etcd(host: &View<'_>) -> Result<Etcd, Halt> {
    require_kubeadm(host)?;
    Etcd::read(host)?.ok_or_else(no_static_pods)
}

fn no_static_pods() -> Halt {
    Halt::Refuse(format!(
        "the control-plane host has no {MANIFESTS}/kube-apiserver.yaml; list only hosts that run an API server in `control_plane`"
    ))
}

/// Asks one API server for a path, and returns why that failed. The reply is thrown away.
fn api_server_fault(host: &View<'_>, address: &str, path: &str) -> Result<Option<String>, Halt> {
    let server = format!("https://{address}");
    let request = kubectl(["get", "--raw", path, "--server", &server, "--request-timeout=8s"]);
    let reply = host.query_at(Site::Gateway, sh!(request, " 2>&1 >/dev/null"))?;
    let said = reply.text();
    let line = said.trim().lines().last().unwrap_or_default();
    Ok((!reply.succeeded()).then(|| line.chars().take(300).collect()))
}

pub(super) fn refusal(heading: &str, findings: &[String]) -> Halt {
    Halt::Refuse(findings.iter().fold(format!("{heading}:"), |text, it| format!("{text}\n- {it}")))
}
