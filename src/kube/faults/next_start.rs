//! What a node has lost since it started. It may work for now, and fails at its next pod or boot.

use serde_json::Value;

use super::{Fault, Kind, Wanted, prerequisites};
use crate::host::config_files::ConfigFile;
use crate::host::images::Runtime;
use crate::host::{Halt, View};
use crate::modules::runtime::Installed;
use crate::sh;

const DISABLED: Kind =
    Kind { id: "unit-disabled", cause: "A service that the node needs does not start at boot." };
const CREDENTIALS: Kind = Kind {
    id: "kubelet-certificate",
    cause: "The kubelet's client certificate is gone, so it cannot log in once it restarts.",
};
const PLUGIN: Kind = Kind {
    id: "cni-program-missing",
    cause: "A program that the node's CNI configuration names is missing, so no new pod gets a network.",
};

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    if !wanted.is_working_node() {
        return Ok(Vec::new());
    }
    Ok(Halt::all([disabled(host, wanted), certificate(host, wanted), cni_programs(host)])?.concat())
}

/// A runtime may be started by its socket, or by a service that wants it.
fn disabled(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let faults = prerequisites::services(host, wanted)?.into_iter().map(|(name, _)| {
        let unit = host.unit(&name)?;
        let is_started =
            ["WantedBy", "RequiredBy", "TriggeredBy"].iter().any(|it| !unit.get(it).is_empty());
        let is_off = unit.is_running() && unit.get("UnitFileState") == "disabled" && !is_started;
        Ok(is_off.then(|| {
            DISABLED.refusal(
                name.as_str(),
                "it runs, but is disabled",
                format!("Run `systemctl enable {name}`."),
            )
        }))
    });
    Ok(Halt::all(faults)?.into_iter().flatten().collect())
}

fn certificate(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let Some(layout) = wanted.layout() else { return Ok(Vec::new()) };
    let script = sh! {
        "! systemctl is-active -q ", layout.kubelet_unit, r" || sed -n 's|^ *client-certificate: *\(/.*\)|\1|p' ", layout.kubelet_kubeconfig,
        " | while IFS= read -r file; do [ -e \"$file\" ] || echo \"$file\"; done",
    };
    let fix = "Restore the file, or take the node out with `enlist remove` and add it again.";
    let fault = |file: &str| {
        CREDENTIALS.refusal(
            file,
            format!("{} names it, and it does not exist", layout.kubelet_kubeconfig),
            fix,
        )
    };
    Ok(host.query(script)?.text().lines().map(fault).collect())
}

fn cni_programs(host: &View<'_>) -> Result<Vec<Fault>, Halt> {
    let files = host.config_files(sh!("/etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist"));
    let (installed, files) = (Installed::read(host)?, files?);
    let deciding = installed.containerd.last_cri_import().unwrap_or(&installed.containerd.root);
    let uses_containerd = installed.serving(installed.choose(None)) == Runtime::Containerd;
    let folder = deciding.settings().cni_bin_dir.filter(|_| uses_containerd);
    let (Some(folder), Some(file)) = (folder, ConfigFile::as_drop_ins(&files).first().copied())
    else {
        return Ok(Vec::new());
    };
    let config: Value = serde_json::from_str(&file.text).unwrap_or_default();
    let plugins = config["plugins"].as_array().map_or(std::slice::from_ref(&config), Vec::as_slice);
    let names = plugins.iter().flat_map(|plugin| [&plugin["type"], &plugin["ipam"]["type"]]);
    let missing = names.filter_map(Value::as_str).map(|name| {
        Ok((!host.query(sh!("[ -e ", format!("{folder}/{name}"), " ]"))?.succeeded())
            .then_some(name))
    });
    let missing = Vec::from_iter(Halt::all(missing)?.into_iter().flatten()).join(", ");
    let fix = "Reinstall the package of the CNI plugins, and delete the network plugin's pod on this node.";
    let fault =
        || PLUGIN.refusal(&file.path, format!("it needs {missing}, which {folder} lacks"), fix);
    Ok(Vec::from_iter((!missing.is_empty()).then(fault)))
}
