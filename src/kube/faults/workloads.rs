//! What a new host's kubelet would start or delete, and other programs that would run a kubelet too.

use super::{Fault, Kind, Stage, Wanted};
use crate::host::files::{Follow, RemotePath};
use crate::host::journal::Scope;
use crate::host::units::UnitName;
use crate::host::{Halt, Site, View};
use crate::sh;

const STATIC_POD: Kind = Kind {
    id: "leftover-static-pod",
    cause: "The host has a static pod from its past, which its kubelet would run in this cluster.",
};
const POD_DATA: Kind = Kind {
    id: "leftover-pod-data",
    cause: "The host has the volumes of earlier pods, which its kubelet would delete.",
};
const AGENT: Kind = Kind {
    id: "other-agent",
    cause: "Another distribution's agent would start a kubelet of its own.",
};

const AGENTS: [&str; 7] = [
    "k3s.service",
    "k3s-agent.service",
    "rke2-agent.service",
    "rke2-server.service",
    "k0sworker.service",
    "k0scontroller.service",
    "snap.microk8s.daemon-kubelite.service",
];
const KUBEADMS_CHECK: &str = "DirAvailable--etc-kubernetes-manifests";

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let agents = AGENTS.map(|name| {
        let unit = host.unit(&UnitName::fixed(name))?;
        let fix = format!(
            "Run `systemctl disable --now {name}`, if the host no longer belongs to that cluster."
        );
        Ok(Vec::from_iter(
            (unit.is_enabled() || unit.is_running())
                .then(|| AGENT.refusal(name, "it is enabled or running", fix)),
        ))
    });
    let own = (!wanted.is_node).then(|| [static_pods(host, wanted), pod_data(host, wanted)]);
    Ok(Halt::all(agents.into_iter().chain(own.into_iter().flatten()))?.concat())
}

/// A manifest is meant to be there if enlist has written it, or if the reference node has it too.
fn static_pods(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let is_allowed = wanted
        .ignored_checks
        .iter()
        .any(|it| it == "all" || it.eq_ignore_ascii_case(KUBEADMS_CHECK));
    let layout = wanted.layout().filter(|_| wanted.stage == Stage::Preflight && !is_allowed);
    let Some((layout, folder)) = layout.and_then(|it| Some((it, it.static_pod_folders.first()?)))
    else {
        return Ok(Vec::new());
    };
    let listing = host
        .query(sh!("for file in ", folder, "/*; do [ ! -s \"$file\" ] || echo \"$file\"; done"))?
        .text();
    let paths = listing.lines().filter(|path| !layout.control_plane_files.contains(path));
    let faults = paths.map(|path| {
        let on_reference = host.query_at(Site::Reference, sh!("[ -e ", path, " ]"));
        let (found, journal) =
            (host.find(&RemotePath::parse(path).map_err(Halt::Fail)?, Follow::No), host.journal());
        let is_ours =
            journal?.unwrap_or_default().undoable(Scope::All).files.contains_key(&found?.path);
        let fix = format!(
            "Move it away, or allow it with {KUBEADMS_CHECK} in `kubeadm_ignore_preflight_errors`."
        );
        Ok((!is_ours && !on_reference?.succeeded())
            .then(|| STATIC_POD.refusal(path, "the kubelet would run this static pod", fix)))
    });
    Ok(Halt::all(faults)?.into_iter().flatten().collect())
}

fn pod_data(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let Some(layout) = wanted.layout() else { return Ok(Vec::new()) };
    let folder = format!("{}/pods", layout.kubelet_root);
    let search = sh!(
        "timeout 20 find ",
        folder,
        "/*/volumes/kubernetes.io~empty-dir -type f 2>/dev/null | head -n 1"
    );
    let found = host.query(search)?.text();
    let fix = "Move away what you want to keep, and delete the rest.";
    let fault = |file: &str| {
        POD_DATA.refusal(
            &folder,
            format!("the kubelet would delete the earlier pods' data, such as {file}"),
            fix,
        )
    };
    Ok(Vec::from_iter(found.lines().next().map(fault)))
}
