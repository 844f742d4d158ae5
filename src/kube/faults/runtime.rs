//! A container runtime that is too old for the cluster, or whose other files override enlist's.

use serde_json::Value;

use super::{Fault, Kind, Stage, Wanted};
use crate::host::config_files::ConfigFile;
use crate::host::images::Runtime;
use crate::host::{Halt, View};
use crate::kube::version::Version;
use crate::modules::runtime::containerd::{
    CRI_IMAGES, CriSettings, DEFAULT_FILE, File, Files, LIST_PLUGINS,
};
use crate::modules::runtime::{DOCKER_CONFIG, Installed};
use crate::remote::Script;
use crate::sh;

const VERSION: Kind = Kind {
    id: "runtime-version",
    cause: "The container runtime's version cannot serve the cluster's kubelet.",
};
const OVERRIDDEN: Kind = Kind {
    id: "runtime-override",
    cause: "Another file puts the container runtime's settings for Kubernetes out of force.",
};
const UNUSABLE: Kind = Kind {
    id: "runtime-config",
    cause: "The container runtime has a configuration with which it cannot serve the kubelet.",
};
const NOT_IN_FORCE: Kind = Kind {
    id: "runtime-not-in-force",
    cause: "The running container runtime has another cgroup driver than the cluster's kubelets.",
};

const CRIO_FILE: &str = "90-enlist.conf";

pub(super) fn chosen(host: &View<'_>, wanted: &Wanted) -> Result<Runtime, Halt> {
    let required = wanted.layout().and_then(|layout| Runtime::named(layout.required_runtime?));
    Ok(Installed::read(host)?.choose(required.or(wanted.runtime)))
}

/// Returns the socket that the join gives the kubelet.
pub(super) fn socket(host: &View<'_>, wanted: &Wanted) -> Result<String, Halt> {
    let serving = Installed::read(host)?.serving(chosen(host, wanted)?);
    Ok(wanted.cri_socket.clone().unwrap_or_else(|| serving.cri_socket().into()))
}

pub(super) fn is_same_socket(left: &str, right: &str) -> bool {
    let path =
        |text: &str| text.trim_start_matches("unix://").trim_start_matches("/var").to_owned();
    path(left) == path(right)
}

pub(super) fn find(host: &View<'_>, wanted: &Wanted) -> Result<Vec<Fault>, Halt> {
    // Most hosts use containerd, so asking now saves a round trip.
    let usual_version = version(host, Runtime::Containerd);
    let (installed, chosen) = (Installed::read(host)?, chosen(host, wanted)?);
    let mut faults = Vec::new();
    if chosen == Runtime::Docker && !wanted.is_working_node() {
        faults.extend(docker(host)?);
    }
    // Such a distribution's kubelet talks to its runtime without the CRI.
    if wanted.layout().is_some_and(|layout| layout.required_runtime.is_some()) {
        return Ok(faults);
    }
    let serving = installed.serving(chosen);
    let own_version = match serving {
        Runtime::Containerd => usual_version?,
        Runtime::Crio => version(host, serving)?,
        Runtime::Docker => None,
    };
    faults.extend(
        own_version.zip(wanted.version()).and_then(|(own, kubelet)| skew(serving, own, kubelet)),
    );
    match serving {
        // Another tool's node may have a runtime that enlist does not know.
        Runtime::Containerd if wanted.is_working_node() && own_version.is_none() => {}
        Runtime::Containerd => {
            let files = &installed.containerd;
            faults.extend(defects(files, own_version, wanted));
            faults.extend(import(files, own_version, wanted));
            faults.extend(failed_plugin(host, files, wanted)?);
            if wanted.stage == Stage::Doctor {
                faults.extend(other_file(host, files)?);
                faults.extend(driver_in_force(host, wanted, files)?);
            }
        }
        Runtime::Crio => {
            faults.extend(crio(&host.config_files(sh!("/etc/crio/crio.conf.d/*"))?, wanted))
        }
        Runtime::Docker => {}
    }
    Ok(faults)
}

/// `kube_compare` asks the same, so the two share one process.
fn version(host: &View<'_>, runtime: Runtime) -> Result<Option<Version>, Halt> {
    let output = host.query(sh!(runtime.name(), " --version"))?.text();
    Ok(output.split(|c: char| c.is_whitespace() || c == '~').find_map(Version::parse))
}

/// The limits are those of containerd's RELEASES.md, and of CRI-O's README.
pub fn skew(runtime: Runtime, own: Version, kubelet: Version) -> Option<Fault> {
    let (name, Version(major, minor, _), kubernetes) = (runtime.name(), own, kubelet.1);
    let evidence =
        |needed: &str| format!("it is version {own}, and Kubernetes 1.{kubernetes} {needed}");
    let fix = format!("Install such a version of {name}, and scale up again.");
    let refusal = |needed| Some(VERSION.refusal(name, evidence(needed), &fix));
    let warning = |needed| Some(VERSION.warning(name, evidence(needed), &fix));
    match (runtime, (major, minor), kubernetes) {
        (Runtime::Containerd, (..=1, _), 38..) => refusal("needs 2.2 or later"),
        (Runtime::Containerd, (..=1, ..6), 26..) => refusal("needs 1.6 or later"),
        (Runtime::Containerd, (2.., _), ..23) => refusal("needs one before 2.0"),
        (Runtime::Containerd, (..=1, _) | (2, ..2), 36..) => warning("is tested with 2.2 or later"),
        (Runtime::Crio, (1, ..20), 26..) => refusal("needs one of its own minor version"),
        (Runtime::Crio, (1, minor), _) if minor != kubernetes => {
            warning("is tested with its own minor version")
        }
        _ => None,
    }
}

fn defects(files: &Files, version: Option<Version>, wanted: &Wanted) -> Vec<Fault> {
    let mut faults = Vec::new();
    for file in files.all() {
        let mut refuse =
            |evidence: &str, fix: &str| faults.push(UNUSABLE.refusal(&file.path, evidence, fix));
        if let Some(defect) = &file.defect {
            refuse(defect, "Correct the file, or remove it from `imports`.");
        } else if file.version() > 2
            && version.is_some_and(|it| it.0 < 2)
            && !file.config["version"].is_null()
        {
            refuse(
                "it is in a format that only containerd 2 reads",
                "Move it away, or upgrade containerd.",
            );
        } else if file.config["version"].as_u64() > Some(files.root.version().max(2)) {
            let (own, root) = (file.version(), &files.root.path);
            let evidence =
                format!("it has version {own} of the format, which is newer than that of {root}");
            refuse(&evidence, "Convert the older file with `containerd config migrate`.");
        } else if file.version() < 2 && !wanted.is_working_node() {
            refuse("it uses version 1 of the format", "Convert it to version 2, or move it away.");
        }
    }
    if wanted.is_working_node() {
        return faults;
    }
    let in_file = |file: &File| {
        let tables =
            [&file.config["grpc"], &file.config["plugins"]["io.containerd.server.v1.grpc"]];
        let address = tables.into_iter().find_map(|table| table["address"].as_str())?;
        (!address.is_empty()).then(|| (file.path.clone(), address.to_owned()))
    };
    let by_flag =
        files.flag(&["address", "a"]).and_then(|it| Some((it.file.clone(), it.value.clone()?)));
    let usual = Runtime::Containerd.cri_socket();
    if let Some((file, address)) = by_flag.or_else(|| files.all().rev().find_map(in_file))
        && !is_same_socket(&address, usual)
    {
        let evidence = format!("it moves containerd's socket to {address}");
        faults.push(UNUSABLE.refusal(
            file,
            evidence,
            format!("Remove that setting, or set it to {usual}."),
        ));
    }
    for file in files.to_configure() {
        let folder = file.runtime_table()["cni"]["conf_dir"].as_str().unwrap_or_default();
        if !["", "/etc/cni/net.d"].contains(&folder.trim_end_matches('/'))
            && wanted.stage == Stage::Preflight
        {
            let evidence = format!("it has containerd look for CNI configurations in {folder}");
            faults.push(UNUSABLE.warning(
                &file.path,
                evidence,
                "Remove `conf_dir`, unless the network plugin writes there.",
            ));
        }
    }
    faults
}

/// Asks a running containerd whether it can use the snapshotter that its files choose, and in a
/// diagnosis whether its CRI plugin has loaded.
fn failed_plugin(host: &View<'_>, files: &Files, wanted: &Wanted) -> Result<Option<Fault>, Halt> {
    let chosen = |file: &File| {
        let images = &file.config["plugins"][CRI_IMAGES]["snapshotter"];
        let name = images.as_str().or(file.runtime_table()["containerd"]["snapshotter"].as_str());
        Some((file.path.clone(), name.filter(|it| !["", "overlayfs"].contains(it))?.to_owned()))
    };
    let snapshotter =
        files.all().rev().find_map(chosen).filter(|(_, name)| {
            files.all().all(|file| file.config["proxy_plugins"][name].is_null())
        });
    if snapshotter.is_none() && wanted.stage != Stage::Doctor {
        return Ok(None);
    }
    let listing = host.query(Script::from_code(LIST_PLUGINS))?.text();
    let status = |kind: &str, name: &str| {
        let mut rows = listing.lines().map(|line| Vec::from_iter(line.split_whitespace()));
        rows.find(|row| row.starts_with(&[kind, name])).and_then(|row| row.last().copied())
    };
    let has_failed = status("io.containerd.grpc.v1", "cri") == Some("error");
    Ok(match snapshotter {
        Some((file, name)) if !listing.is_empty() && status("io.containerd.snapshotter.v1", &name) != Some("ok") => {
            let evidence = format!("it chooses the snapshotter {name}, which containerd cannot use on this host");
            Some(UNUSABLE.refusal(file, evidence, "Remove `snapshotter`, or set up its storage and restart containerd."))
        }
        _ => (has_failed && wanted.stage == Stage::Doctor).then(|| {
            let fix = "`journalctl -u containerd | grep 'failed to load'` says why. Correct that, and restart containerd.";
            UNUSABLE.refusal(&files.root.path, "containerd runs, but could not load its CRI plugin", fix)
        }),
    })
}

/// An import is at fault if it takes away a setting of the root file, or the cluster's driver.
fn import(files: &Files, version: Option<Version>, wanted: &Wanted) -> Option<Fault> {
    let (import, mut expected) = (files.last_cri_import()?, files.root.settings());
    let (own, root) = (import.settings(), &files.root.path);
    if !wanted.is_set_up() {
        expected.systemd_cgroup = wanted.cgroup_driver().map(|driver| driver == "systemd");
    }
    let pairs = own.named().into_iter().zip(expected.named());
    let lost: Vec<&str> = pairs
        .filter(|((_, own), (_, expected))| own.is_none() && expected.is_some())
        .map(|((name, _), _)| name)
        .collect();
    let differences = own.differences_from(&expected);
    let evidence = if version.is_none_or(|it| it.0 < 2) && !lost.is_empty() {
        let lost = lost.join(" and the ");
        format!(
            "containerd 1.x replaces all the CRI settings of {root} with this file's, which lack the {lost}"
        )
    } else if !differences.is_empty() {
        format!("{root} imports it, and it sets {}", differences.join(", and "))
    } else {
        return None;
    };
    let fix = "Repeat the CRI settings in that file, and restart containerd. On a new node, `enlist scaleup` does that.";
    Some(OVERRIDDEN.planned(&import.path, evidence, fix))
}

/// The unit names another file, and the settings are only in the usual one.
fn other_file(host: &View<'_>, files: &Files) -> Result<Option<Fault>, Halt> {
    let Some(flag) = files.flag(&["config", "c"]) else { return Ok(None) };
    let (usual, root) = (File::read(host, DEFAULT_FILE)?.settings(), &files.root);
    let is_lost = usual != CriSettings::default() && root.settings() == CriSettings::default();
    Ok(is_lost.then(|| {
        let evidence = format!("it has containerd read {}, and the CRI settings are in {DEFAULT_FILE}", root.path);
        let fix = "Remove the flag or move the settings, and restart containerd. On a new node, `enlist scaleup` sets them in the file that is read.";
        OVERRIDDEN.planned(&flag.file, evidence, fix)
    }))
}

fn driver_in_force(host: &View<'_>, wanted: &Wanted, files: &Files) -> Result<Option<Fault>, Halt> {
    let Some(driver) = wanted.cgroup_driver().filter(|_| wanted.is_node) else { return Ok(None) };
    let live = CriSettings::in_force(host)?.and_then(|live| live.driver());
    Ok(live.filter(|live| *live != driver).map(|live| {
        let file = files.last_cri_import().unwrap_or(&files.root);
        let evidence =
            format!("containerd runs with the {live} cgroup driver, and the kubelets use {driver}");
        let fix = format!(
            "Set `SystemdCgroup = {}` there, and restart containerd and the kubelet.",
            driver == "systemd"
        );
        NOT_IN_FORCE.refusal(&file.path, evidence, fix)
    }))
}

/// CRI-O reads every file in its folder, in the order of their names.
fn crio(files: &[ConfigFile], wanted: &Wanted) -> Vec<Fault> {
    let parse = |file: &ConfigFile| toml::from_str::<Value>(&file.text).unwrap_or_default();
    let own = files.iter().find(|file| file.name() == CRIO_FILE).map(parse).unwrap_or_default();
    let mut faults = Vec::new();
    for file in files.iter().filter(|file| file.name() > CRIO_FILE) {
        let config = parse(file);
        for (table, key, expected) in [
            ("runtime", "cgroup_manager", wanted.cgroup_driver()),
            ("image", "pause_image", own["crio"]["image"]["pause_image"].as_str()),
        ] {
            if let Some((value, expected)) = config["crio"][table][key].as_str().zip(expected)
                && value != expected
            {
                let evidence = format!("it sets `{key}` to {value} in place of {expected}");
                let fault = if table == "runtime" { Kind::refusal } else { Kind::warning };
                faults.push(fault(OVERRIDDEN, &file.path, evidence, "Remove that setting."));
            }
        }
    }
    faults
}

fn docker(host: &View<'_>) -> Result<Option<Fault>, Halt> {
    let flags = host.service_flags(&Runtime::Docker.unit())?;
    let flag = flags.into_iter().rfind(|flag| flag.name == "config-file");
    Ok(flag.and_then(|flag| {
        let path = flag.value.filter(|path| path != DOCKER_CONFIG)?;
        let fix = format!("Move its settings to {DOCKER_CONFIG}, and remove `--config-file`.");
        Some(OVERRIDDEN.refusal(flag.file, format!("it has Docker read {path}"), fix))
    }))
}

#[cfg(test)]
mod tests {
    use super::super::Handling::{Refusal, Warning};
    use super::*;

    fn files(root: &str, import: &str) -> Files {
        let file = |path: &str, text: &str| {
            let text = text.replace("CRI", "plugins.'io.containerd.grpc.v1.cri'");
            File { path: path.into(), config: toml::from_str(&text).unwrap(), defect: None }
        };
        Files {
            root: file("/root", root),
            imports: vec![file("/import", import)],
            flags: Vec::new(),
        }
    }

    #[test]
    fn a_runtime_is_refused_only_if_it_cannot_serve_the_kubelet() {
        for (runtime, own, minor, expected) in [
            (Runtime::Containerd, Version(1, 4, 13), 25, None),
            (Runtime::Containerd, Version(1, 4, 13), 30, Some(Refusal)),
            (Runtime::Containerd, Version(1, 6, 20), 34, None),
            (Runtime::Containerd, Version(1, 7, 28), 36, Some(Warning)),
            (Runtime::Containerd, Version(1, 7, 28), 38, Some(Refusal)),
            (Runtime::Containerd, Version(2, 1, 9), 22, Some(Refusal)),
            (Runtime::Containerd, Version(2, 3, 0), 38, None),
            (Runtime::Crio, Version(1, 30, 1), 34, Some(Warning)),
            (Runtime::Crio, Version(1, 34, 1), 34, None),
        ] {
            let found = skew(runtime, own, Version(1, minor, 0));
            assert_eq!(found.map(|it| it.handling), expected, "{own} with 1.{minor}");
        }
    }

    #[test]
    fn an_import_replaces_the_table_in_containerd_1_and_only_its_own_keys_in_2() {
        let root =
            "[CRI]\nsandbox_image = 'ours'\ncontainerd.runtimes.runc.options.SystemdCgroup = true";
        let node = Wanted { is_node: true, stage: Stage::Doctor, ..Wanted::example("1.34.0") };
        let evidence = |text, major| {
            import(&files(root, text), Some(Version(major, 1, 0)), &node).map(|it| it.evidence)
        };
        let mirror = "[CRI.registry.mirrors.a]";
        assert!(
            evidence(mirror, 1).unwrap().ends_with("lack the cgroup driver and the sandbox image")
        );
        assert_eq!(evidence(mirror, 2), None);
        assert!(
            evidence("CRI.sandbox_image = 'old'", 2).unwrap().ends_with("old in place of ours")
        );
        assert_eq!(evidence(root, 1), None);
        assert_eq!(evidence("oom_score = 1", 1), None);
    }

    #[test]
    fn a_file_that_containerd_or_enlist_cannot_use_is_named() {
        for (import, evidence) in [
            ("[plugins.cri]", "version 1 of the format"),
            ("version = 3", "only containerd 2 reads"),
            ("grpc.address = '/run/k3s/containerd.sock'", "moves containerd's socket"),
            ("CRI.cni.conf_dir = '/var/lib/rancher'", "look for CNI configurations in"),
        ] {
            let files = files("grpc.address = '/var/run/containerd/containerd.sock'", import);
            let found = defects(&files, Some(Version(1, 7, 0)), &Wanted::example("1.34.0"));
            assert!(
                matches!(&found[..], [it] if it.file == "/import" && it.evidence.contains(evidence)),
                "{found:?}"
            );
        }
    }

    #[test]
    fn only_a_later_drop_in_of_crio_overrides_the_driver() {
        let file = |name| ConfigFile::new(name, "[crio.runtime]\ncgroup_manager = 'cgroupfs'");
        let found = crio(&[file("/d/10-a.conf"), file("/d/99-b.conf")], &Wanted::example("1.34.0"));
        assert_eq!(Vec::from_iter(found.iter().map(|it| &it.file)), ["/d/99-b.conf"]);
    }
}
