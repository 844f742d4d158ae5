//! Masked services that a node needs. Someone masked them on purpose, so enlist unmasks none.

use super::{Fault, Handling, Kind, Stage, Wanted, runtime};
use crate::host::images::Runtime;
use crate::host::units::{Unit, UnitName};
use crate::host::{Halt, View};

const MASKED: Kind = Kind {
    id: "masked-unit",
    cause: "A service that the node needs is masked, so nothing can start it.",
};

/// These apply the kernel's settings and load its modules at boot.
const AT_BOOT: [&str; 2] = ["systemd-sysctl.service", "systemd-modules-load.service"];

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    let of_runtime = |runtime| match runtime {
        Runtime::Docker => {
            ["docker.service", "docker.socket", "containerd.service"].map(UnitName::fixed).into()
        }
        runtime => vec![runtime.unit()],
    };
    let kubelet = wanted.layout().map_or("kubelet", |layout| layout.kubelet_unit);
    let mut usual = Vec::from(AT_BOOT.map(UnitName::fixed));
    let mut needed = if wanted.is_working_node() { Vec::new() } else { wanted.units.clone() };
    needed.extend(UnitName::parse(kubelet));
    // Asking for every runtime's units now saves a round trip.
    let possible = [Runtime::Docker, Runtime::Crio].map(of_runtime).concat();
    let asked = Halt::all(
        needed
            .iter()
            .chain(&usual)
            .chain(&possible)
            .chain(&wanted.time_units)
            .map(|it| host.unit(it)),
    );
    needed.extend(of_runtime(runtime::chosen(host, wanted)?));
    asked?;
    let is_usable = |name| host.unit(name).is_ok_and(|unit| unit.exists() && !unit.is_masked());
    if !wanted.is_node && !wanted.time_units.iter().any(is_usable) {
        usual.extend(
            wanted.time_units.iter().filter(|it| it.as_str().starts_with("chrony")).cloned(),
        );
    }
    let units = Halt::all(needed.iter().map(|name| Ok(masked(name, host.unit(name)?))))?;
    // A host may do without these, as one in a container or with `time_sync` off does.
    let handling =
        if wanted.stage == Stage::Doctor { Handling::Refusal } else { Handling::Warning };
    let usual = Halt::all(usual.iter().map(|name| Ok(masked(name, host.unit(name)?))))?;
    let usual = usual.into_iter().flatten().map(|fault| Fault { handling, ..fault });
    Ok(units.into_iter().flatten().chain(usual).collect())
}

fn masked(name: &UnitName, unit: &Unit) -> Option<Fault> {
    let (folder, flag) = match unit.get("UnitFileState") {
        "masked-runtime" => ("/run", " --runtime"),
        state if state == "masked" || unit.is_masked() => ("/etc", ""),
        _ => return None,
    };
    let name = name.as_str();
    let (file, fix) = (
        format!("{folder}/systemd/system/{name}"),
        format!("Run `systemctl unmask{flag} {name}`."),
    );
    Some(MASKED.refusal(file, format!("{name} is masked"), fix))
}
