//! Lines in a unit's files that keep systemd from starting the kubelet or the runtime at all.

use super::{Fault, Kind, Stage, Wanted, runtime};
use crate::host::images::Runtime;
use crate::host::units::{Prerequisite, ServiceFiles, UnitName, Word};
use crate::host::{Halt, View};
use crate::kube::distribution::Distribution;
use crate::sh;

const UNMET: Kind = Kind {
    id: "unit-prerequisite",
    cause: "A unit's file asks for something that the host lacks, so systemd does not start the service.",
};

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let faults = services(host, wanted)?.into_iter().map(|(unit, service)| {
        let unmet = service.prerequisites.iter().map(|(kind, word)| {
            let fault = |why| {
                let fix = "Remove that line or the file, and run `systemctl daemon-reload`.";
                UNMET.refusal(&word.file, format!("{unit} does not start, since {why}"), fix)
            };
            Ok(why_unmet(host, wanted, *kind, word)?.map(fault))
        });
        Halt::all(unmet)
    });
    Ok(Halt::all(faults)?.into_iter().flatten().flatten().collect())
}

/// Returns the files of the kubelet's service and of the runtime's.
pub(super) fn services(
    host: &View<'_>,
    wanted: &Wanted,
) -> Result<Vec<(UnitName, ServiceFiles)>, Halt> {
    let read = |unit: UnitName| {
        let service =
            ServiceFiles::parse(&unit, &host.config_files(ServiceFiles::patterns(&unit))?);
        Ok((unit, service))
    };
    let kubelet = wanted.layout().map_or("kubelet", |layout| layout.kubelet_unit);
    let kubelet = UnitName::parse(kubelet).map_err(Halt::Fail).and_then(read);
    // Most hosts use containerd, so asking now saves a round trip.
    let _ = read(Runtime::Containerd.unit());
    Halt::all([kubelet, read(runtime::chosen(host, wanted)?.unit())])
}

fn why_unmet(
    host: &View<'_>,
    wanted: &Wanted,
    kind: Prerequisite,
    Word { text, file }: &Word,
) -> Result<Option<String>, Halt> {
    // A package's own unit is right for the programs that it comes with.
    if !file.starts_with("/etc/") && !file.starts_with("/run/")
        || comes_later(host, wanted, kind, text)?
    {
        return Ok(None);
    }
    Ok(match kind {
        Prerequisite::Condition => {
            let reply = host.query(sh!("systemd-analyze condition ", text, " 2>&1"))?;
            (!reply.succeeded() && reply.text().contains("failed"))
                .then(|| format!("`{text}` does not hold"))
        }
        Prerequisite::Unit => {
            let Ok(name) = UnitName::parse(text) else { return Ok(None) };
            let unit = host.unit(&name)?;
            (!unit.exists() || unit.is_masked())
                .then(|| format!("it requires {text}, which is missing or masked"))
        }
        Prerequisite::Program => {
            let exists = host.query(sh!("[ -x ", text, " ]"))?.succeeded();
            (!exists).then(|| format!("it first runs {text}, which does not exist"))
        }
    })
}

/// Whether a later step of the scale-up may still bring what a line asks for.
fn comes_later(
    host: &View<'_>,
    wanted: &Wanted,
    kind: Prerequisite,
    text: &str,
) -> Result<bool, Halt> {
    const OF_PACKAGES: [&str; 4] = ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"];
    if wanted.is_working_node() {
        return Ok(false);
    }
    let is_unprepared = wanted.stage != Stage::Prepared;
    let runtime = runtime::chosen(host, wanted)?;
    let is_of_runtime =
        text.contains(runtime.name()) || runtime == Runtime::Docker && text.contains("containerd");
    let path = text.split_once('=').map_or(text, |(_, path)| path);
    let mut of_the_join = Distribution::layouts().flat_map(|layout| layout.node_state);
    Ok(of_the_join.any(|(folder, _)| path.starts_with(folder))
        || is_unprepared && is_of_runtime
        || is_unprepared
            && kind == Prerequisite::Unit
            && wanted.units.iter().any(|it| it.as_str() == text)
        || is_unprepared && OF_PACKAGES.iter().any(|start| path.starts_with(start)))
}
