//! `kubeadm_upgrade`: runs `kubeadm upgrade` on a host, and keeps what the site has changed there.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::super::control_plane::ExistingHost;
use super::action::{KubeadmUpgrade, Role};
use super::edits::{Baseline, Edits, installed_kubeadm};
use super::{Configuration, control_plane_is_due};
use crate::host::{Action, Halt, Site, View};
use crate::kube::api::patiently;
use crate::kube::api::workload::Workload;
use crate::kube::modules::{NAME, VERSION, node_name, version};
use crate::kube::static_pods::{API_SERVER, StaticPods};
use crate::kube::version::Version;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const KUBEADM_UPGRADE: Module = Module {
    names: &["kubeadm_upgrade"],
    about: "Upgrade this host's static pods and its kubelet's configuration with the kubeadm that it has",
    params: &[
        NAME,
        VERSION,
        Param::required(&["edits"], Type::Map).secret().about("The `edits` that `kubeadm_upgrade_check` has registered."),
        Param::optional(&["first"], Type::Bool)
            .by_default("`false`")
            .about("No other control-plane host goes before this one, so it upgrades the cluster's configuration."),
        Param::optional(&["patches"], Type::Path).about("A directory of kubeadm patches. Those for the kubelet and CoreDNS are applied."),
        Param::optional(&["ignore_preflight_errors"], Type::List).about("kubeadm's preflight checks that are allowed to fail."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

#[derive(Deserialize)]
struct Kept {
    /// It is `None` if the old kubeadm could no longer read the cluster's configuration.
    pods: Option<Edits>,
    kubelet: Map<String, Value>,
}

struct Upgrade {
    name: String,
    version: Version,
    kept: Kept,
    is_first: bool,
    site_patches: Option<String>,
    ignored_checks: Vec<String>,
}

fn build(args: &Args<'_>) -> Built {
    let kept = Kept::deserialize(args.need("edits", Args::value)?);
    Work::on_host(Upgrade {
        name: node_name(args)?,
        version: version(args)?,
        kept: kept.map_err(|_| {
            args.error("edits", "these are not the `edits` of `kubeadm_upgrade_check`")
        })?,
        is_first: args.flag("first").unwrap_or(false),
        site_patches: args.string("patches"),
        ignored_checks: args.list("ignore_preflight_errors").unwrap_or_default(),
    })
}

impl Resource for Upgrade {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        patiently(host, self.step(host))
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Upgrade {
    fn step(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (pods, kubeadm, config) = (
            StaticPods::read(host, Site::Host),
            installed_kubeadm(host),
            Configuration::read(host),
        );
        let (pods, has_new_kubeadm, config) = (pods?, kubeadm? == Some(self.version), config?);
        if !has_new_kubeadm && !host.may_gain_software() {
            return Err(Halt::Fail(format!(
                "the kubeadm on the host's PATH is not version {}",
                self.version
            )));
        }
        if pods.component(API_SERVER).is_none() {
            return Ok(self.change(Role::Worker, Vec::new()));
        }
        let upgrades_cluster = self.is_first && config.version() != Some(self.version);
        if !upgrades_cluster && !control_plane_is_due(host, &pods, self.version)? {
            return settled(host, self.version);
        }
        let mut patches = Vec::new();
        // A plan cannot ask a kubeadm that an earlier task is yet to install.
        if has_new_kubeadm && self.kept.pods.as_ref().is_none_or(|edits| !edits.is_empty()) {
            let me = ExistingHost::of(pods)?;
            let baseline = Baseline::read(host, &config, &me, &self.name)?;
            let baseline = baseline.map_err(|why| {
                Halt::Fail(format!("kubeadm cannot build the static pods: {why}"))
            })?;
            patches =
                baseline.patches(self.kept.pods.as_ref().unwrap_or(&baseline.edits(&config, &me)));
        }
        Ok(self
            .change(
                if upgrades_cluster { Role::FirstOfControlPlane } else { Role::ControlPlane },
                patches,
            )
            .rechecked())
    }

    fn change(&self, role: Role, mut patches: Vec<(String, String)>) -> Decision {
        // kubeadm applies patches in the order of their names, and what is in force wins over the site's.
        let of_kubelet = Value::from(self.kept.kubelet.clone()).to_string();
        patches.extend(
            (!self.kept.kubelet.is_empty())
                .then(|| ("kubeletconfigurationzz+merge.json".into(), of_kubelet)),
        );
        let (version, site_patches, ignored_checks) =
            (self.version, self.site_patches.clone(), self.ignored_checks.clone());
        let action =
            Action::plugin(KubeadmUpgrade { version, role, patches, site_patches, ignored_checks });
        let what = if role == Role::Worker {
            "the kubelet's configuration"
        } else {
            "its static pods, with new certificates"
        };
        Decision::change(format!("{}, for {what}", action.describe()), vec![action])
    }
}

/// The last control-plane host also upgrades CoreDNS, and no drain may begin while that is down.
fn settled(host: &View<'_>, version: Version) -> Result<Decision, Halt> {
    match dns_fault(host)? {
        Some(why) if host.round.overdue => Err(Halt::Fail(why)),
        Some(_) if !host.round.planning => Err(Halt::NotYet {
            waiting_for: "CoreDNS to roll out".into(),
            interval: Duration::from_secs(2),
            timeout: Duration::from_secs(300),
        }),
        _ => Ok(Decision::unchanged(format!("its control plane runs {version}"))),
    }
}

pub(super) fn dns_fault(host: &View<'_>) -> Result<Option<String>, Halt> {
    let workloads = Workload::replicated(host, "kube-system")?.readable();
    let dns = workloads.iter().find(|it| it.name() == "coredns" && !it.is_rolled_out());
    Ok(dns.map(|dns| format!("only {} of the {} pods of kube-system/coredns are ready; `enlist doctor` looks for the cause", dns.ready(), dns.pods())))
}
