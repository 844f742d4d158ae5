//! `kube_patch`: lists and installs the updates of a node's system, and leaves Kubernetes as it is.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::json;

use crate::host::journal::Scope;
use crate::host::packages::{Format, Options, PackageAction, PackageOp, Spec, Update};
use crate::host::{Action, Halt, View};
use crate::kube::membership::require_root;
use crate::kube::rollout::reboot;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBE_PATCH: Module = Module {
    names: &["kube_patch"],
    about: "List the updates of a node's packages, or install such a list",
    params: &[
        Param::optional(&["updates"], Type::Items).about(
            "The updates to install. Without it, the task fetches the repositories' lists into memory, and registers \
             `updates`, `kept_back` and `reboot_reasons`.",
        ),
        Param::optional(&["holds_runtime"], Type::Bool)
            .by_default("`true`")
            .about("A runtime that enlist holds gets the updates of its major version, and is held again."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build,
};

/// Only an upgrade of the cluster changes these, whether or not the host holds them.
const KUBERNETES: [&str; 5] = ["kubelet", "kubeadm", "kubectl", "kubernetes-cni", "cri-tools"];
const OKD: [&str; 2] = ["origin", "atomic-openshift"];
const RUNTIMES: [&str; 8] = [
    "containerd",
    "containerd.io",
    "cri-o",
    "cri-dockerd",
    "docker",
    "docker.io",
    "docker-ce",
    "moby-engine",
];
const LOCK_TIMEOUT: u32 = 300;

struct Patch {
    updates: Option<Vec<Update>>,
    holds_runtime: bool,
}

fn build(args: &Args<'_>) -> Built {
    let updates = args.value("updates").map(Vec::<Update>::deserialize).transpose();
    Work::on_host(Patch {
        updates: updates
            .map_err(|_| args.error("updates", "each update needs a `name` and a version `to`"))?,
        holds_runtime: args.flag("holds_runtime").unwrap_or(true),
    })
}

impl Resource for Patch {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        require_root(host)?;
        let (format, ours) = (host.package_format(), self.held_by_enlist(host));
        match &self.updates {
            None => list(host, format?, &ours?),
            Some(updates) => install(host, format?, &ours?, updates),
        }
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Patch {
    /// enlist holds a runtime so that it changes only on a drained node. Any other hold is the site's.
    fn held_by_enlist(&self, host: &View<'_>) -> Result<BTreeSet<String>, Halt> {
        let Some(journal) = host.journal()?.filter(|_| self.holds_runtime) else {
            return Ok(BTreeSet::new());
        };
        let packages = journal.undoable(Scope::ScaleUp).packages;
        let is_ours =
            |name: &&str| packages.new.contains(*name) || packages.holds.get(*name) == Some(&false);
        Ok(RUNTIMES.into_iter().filter(is_ours).map(str::to_owned).collect())
    }
}

fn is_kubernetes(name: &str) -> bool {
    KUBERNETES.contains(&name)
        || OKD.iter().any(|okd| {
            name.split_once('-').map_or(name, |it| it.0) == *okd
                || name.starts_with(&format!("{okd}-"))
        })
}

/// CRI-O follows Kubernetes's minor versions.
fn keeps_its_series(update: &Update) -> bool {
    let series = |version: &'_ str| {
        let numbers = version.split_once(':').map_or(version, |it| it.1).split('.');
        Vec::from_iter(numbers.take(if update.name == "cri-o" { 2 } else { 1 }).map(str::to_owned))
    };
    update.from.as_deref().is_some_and(|from| series(from) == series(&update.to))
}

fn list(host: &View<'_>, format: Format, ours: &BTreeSet<String>) -> Result<Decision, Halt> {
    let (offered, reasons) = (host.fresh_updates(format, is_kubernetes), reboot::reasons(host));
    let offered = offered?;
    let (mut released, kept): (Vec<Update>, Vec<Update>) = offered
        .kept_back
        .into_iter()
        .partition(|it| ours.contains(&it.name) && keeps_its_series(it));
    released.extend(offered.updates);
    // A repository may offer one of them as a new dependency.
    released.retain(|update| !is_kubernetes(&update.name));
    let kept = Vec::from_iter(kept.iter().map(|it| format!("{} {}", it.name, it.to)));
    Ok(Decision::unchanged(format!("packages with an update: {}", released.len()))
        .result("updates", json!(released))
        .result("kept_back", kept)
        .result("reboot_reasons", reasons?))
}

fn install(
    host: &View<'_>,
    format: Format,
    ours: &BTreeSet<String>,
    updates: &[Update],
) -> Result<Decision, Halt> {
    let installed = host.packages(format)?;
    let (mut specs, mut diffs) = (Vec::new(), Vec::new());
    for Update { name, from, to } in updates {
        let at_least = Spec::parse(format, &format!("{name}>={to}")).map_err(Halt::Refuse)?;
        if installed.satisfying(&at_least).is_none() {
            diffs.push(Diff::value(name, from.as_deref().unwrap_or("none"), to));
            // Naming a new dependency would keep it from ever being removed automatically.
            specs.extend(
                from.as_ref()
                    .map(|_| Spec::parse(format, &format!("{name}={to}")))
                    .transpose()
                    .map_err(Halt::Refuse)?,
            );
        }
    }
    let (count, is_deb) = (specs.len(), format == Format::Deb);
    let changes = |name: &str| specs.iter().any(|spec| spec.name == name);
    // apt drops the hold of a package that it changes.
    let to_hold = installed
        .usable()
        .filter(|it| is_deb && ours.contains(&it.name) && (!it.is_held || changes(&it.name)));
    let to_hold = Vec::from_iter(to_hold.map(|it| it.name.clone()));
    let before = Vec::from_iter(
        installed
            .usable()
            .filter(|it| specs.iter().any(|spec| spec.names(it)))
            .map(|it| (it.name.clone(), it.version.clone())),
    );
    let held_before =
        Vec::from_iter(installed.usable().filter(|it| it.is_held).map(|it| it.name.clone()));
    let action = |op, flags: &[String]| {
        let options = Options {
            after_failure: None,
            flags: flags.into(),
            max_cache_age: Some(0),
            lock_timeout: LOCK_TIMEOUT,
            keeps_auto_marks: true,
        };
        let (before, held_before) = (before.clone(), held_before.clone());
        Action::Package(PackageAction { format, op, before, held_before, options })
    };
    let hold = |names: Vec<String>| {
        (!names.is_empty()).then(|| action(PackageOp::Hold { names, held: true }, &[]))
    };
    let upgrade = |specs: Vec<Spec>, flags: &[String]| {
        (!specs.is_empty()).then(|| action(PackageOp::Upgrade(specs), flags))
    };
    let kubernetes = installed.usable().filter(|it| is_kubernetes(&it.name));
    let mut actions = vec![installed.needs_repair().then(|| action(PackageOp::Repair, &[]))];
    let mut unheld = Vec::new();
    if is_deb {
        // An upgrade of the cluster may need newer plugins and tools, so those get no hold.
        let programs = kubernetes
            .filter(|it| count > 0 && !it.is_held && KUBERNETES[..3].contains(&it.name.as_str()));
        unheld.extend(programs.map(|it| it.name.clone()));
        let mut flags = Vec::from(["--only-upgrade", "--no-remove"].map(String::from));
        flags.extend(
            ours.iter().any(|name| changes(name)).then(|| "--allow-change-held-packages".into()),
        );
        actions.extend([hold(unheld.clone()), upgrade(specs, &flags), hold(to_hold)]);
    } else {
        // What lifts the runtime's exclusion would lift that of Kubernetes too, so it goes alone.
        let (runtime, others) = specs.into_iter().partition(|spec| ours.contains(&spec.name));
        let excluded = Vec::from_iter(kubernetes.map(|it| format!("--exclude={}", it.name)));
        actions.extend([
            upgrade(runtime, &["--setopt=disable_excludes=main".into()]),
            upgrade(others, &excluded),
        ]);
    }
    let actions = Vec::from_iter(actions.into_iter().flatten());
    let summary: String = match count {
        0 if actions.is_empty() => return Ok(Decision::unchanged("the packages are up to date")),
        0 => Vec::from_iter(actions.iter().map(|action| action.describe())).join("; "),
        1 => "upgrade 1 package".into(),
        _ => format!("upgrade {count} packages"),
    };
    let holds = (!unheld.is_empty()).then(|| format!("hold {}; ", unheld.join(", ")));
    Ok(Decision { diffs, ..Decision::change(holds.unwrap_or_default() + &summary, actions) }
        .rechecked())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubernetes_stays_and_a_held_runtime_keeps_its_series() {
        assert!(
            ["kubelet", "origin", "origin-node", "atomic-openshift-node"]
                .into_iter()
                .all(is_kubernetes)
        );
        assert!(!["kubetail", "original-awk", "containerd"].into_iter().any(is_kubernetes));
        let keeps = |name: &str, from: &str, to: &str| {
            keeps_its_series(&Update { name: name.into(), from: Some(from.into()), to: to.into() })
        };
        assert!(
            keeps("containerd.io", "1.6.9-1", "1.7.27-1")
                && keeps("docker-ce", "5:27.1-1", "5:27.5-1")
        );
        assert!(
            !keeps("containerd.io", "1.7.27-1", "2.1.5-1") && !keeps("cri-o", "1.33.1", "1.34.0")
        );
    }
}
