//! `kubeadm_upgrade_check`: finds what would break a host's upgrade, before any host is changed.
//!
//! Where it can, it unpacks the new kubeadm and kubelet into memory and asks them. It cannot run
//! `kubeadm upgrade plan`, which creates a Job.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::super::control_plane::{COMPONENTS, ExistingHost, refusal};
use super::super::{KubeletConfiguration, LAYOUT, kubelet_flags};
use super::edits::{self, Baseline, Edits};
use super::images::{Availability, availability};
use super::release::{self, KEY_URL, URL};
use super::{Configuration, control_plane_is_due, run, version_of};
use crate::host::images::Runtime;
use crate::host::packages::{Format, Repository, with_fresh_lists};
use crate::host::units::{Flag, UnitName};
use crate::host::{Halt, Site, View};
use crate::kube::api::node::Node;
use crate::kube::etcd::Etcd;
use crate::kube::faults::kubelet_flags::{Verdict, judge};
use crate::kube::faults::{Handling, kubelet_complaint, runtime_skew};
use crate::kube::membership::require_root;
use crate::kube::modules::{NAME, VERSION, node_name, version};
use crate::kube::static_pods::{API_SERVER, ETCD, StaticPods};
use crate::kube::version::{Target, Version};
use crate::modules::runtime::Installed;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::remote::Script;
use crate::remote::sections::Sections;
use crate::sh;

pub const KUBEADM_UPGRADE_CHECK: Module = Module {
    names: &["kubeadm_upgrade_check"],
    about: "Find what would break this host's upgrade, and register its `packages`, `images` and `edits`",
    params: &[
        NAME,
        VERSION,
        URL,
        KEY_URL,
        Param::optional(&["imports_images"], Type::Bool)
            .by_default("`false`")
            .about("The images may come from archives, so no registry is asked."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(Check {
            name: node_name(args)?,
            version: version(args)?,
            repository: release::repository(args),
            imports_images: args.flag("imports_images").unwrap_or(false),
        })
    },
};

/// From this minor version on, the kubelet refuses cgroup v1 and `--pod-infra-container-image`.
const STRICT_MINOR: u32 = 35;
const SANDBOX_FLAG: &str = "pod-infra-container-image";

struct Check {
    name: String,
    version: Version,
    repository: Option<Repository>,
    imports_images: bool,
}

#[derive(Default)]
struct Found {
    refusals: Vec<String>,
    warnings: Vec<String>,
}

/// What the host and the cluster are like now.
struct Present {
    config: Configuration,
    kubelet: Value,
    flags: Vec<Flag>,
    /// It is `None` for a worker, and for a host whose static pods are upgraded already.
    control_plane: Option<ExistingHost>,
}

impl Resource for Check {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        require_root(host)?;
        let present = self.present(host)?;
        let format = host.package_format()?;
        let installed = host.packages(format)?;
        let packages = Vec::from_iter(
            ["kubelet", "kubeadm", "kubectl"]
                .into_iter()
                .filter(|name| installed.usable().any(|it| it.name == *name)),
        );
        refuse_other_installers(host, &packages)?;

        let mut found = Found::default();
        let offer = release::find(
            host,
            self.repository.as_ref(),
            &packages,
            Target::Exactly(self.version),
        )?;
        let programs = match offer {
            Ok(_) if format == Format::Deb => Some(self.ask_new_programs(host, &present)?),
            offer => {
                found.refusals.extend(offer.err());
                None
            }
        };
        let programs = programs.as_deref().map(Sections::new);
        self.check_flags(&present, programs.as_ref(), &mut found);
        self.check_platform(host, &present, &mut found)?;
        let images = self.images(&present, programs.as_ref(), &mut found);
        self.check_images(host, &images, &mut found)?;
        let (pods, kubelet) = (
            self.check_control_plane(host, &present, &images, &mut found)?,
            edits::of_kubelet(host)?,
        );
        if !found.refusals.is_empty() {
            return Err(refusal(
                &format!("this host cannot be upgraded to {}", self.version),
                &found.refusals,
            ));
        }
        let mut kept = Vec::from_iter(pods.iter().flatten().map(|(name, edits)| {
            format!("{name} keeps what kubeadm would drop: {}", edits.summary())
        }));
        if !kubelet.is_empty() {
            let keys = Vec::from_iter(kubelet.keys().map(String::as_str)).join(", ");
            kept.push(format!(
                "the kubelet keeps what differs from the cluster's configuration: {keys}"
            ));
        }
        let summary =
            if kept.is_empty() { "nothing stands in the way".into() } else { kept.join("\n") };
        let edits = json!({ "pods": pods, "kubelet": kubelet });
        Ok(Decision {
            warnings: found.warnings,
            is_message: !kept.is_empty(),
            ..Decision::unchanged(summary)
        }
        .pin(edits.to_string())
        .result("packages", packages)
        .result("images", images)
        .result(
            "dropped_flags",
            Vec::from_iter((self.version.1 >= STRICT_MINOR).then_some(SANDBOX_FLAG)),
        )
        .result("edits", edits))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

/// kubespray, for one, copies the programs to /usr/local/bin, where a package would not replace them.
fn refuse_other_installers(host: &View<'_>, packages: &[&str]) -> Result<(), Halt> {
    let strays = host.query(sh! {
        "file=$(command -v kubeadm) && [ ! \"$file\" -ef /usr/bin/kubeadm ] && echo \"$file\"\n",
        "systemctl show -p ExecStart kubelet | sed -n 's/.* path=\\([^ ]*\\) .*/\\1/p' | while read -r file; do ",
        "[ \"$file\" -ef /usr/bin/kubelet ] || echo \"$file\"; done",
    })?;
    let strays = Vec::from_iter(strays.text().lines().map(str::to_owned)).join(" and ");
    let what = match (strays.is_empty(), packages.starts_with(&["kubelet", "kubeadm"])) {
        (true, true) => return Ok(()),
        (true, false) => "the packages kubelet and kubeadm are not both installed".into(),
        (false, _) => format!("the host runs {strays}, which no package would replace"),
    };
    Err(Halt::Refuse(format!(
        "{what}. enlist upgrades only Kubernetes's own packages, so use the tool that installed this host"
    )))
}

impl Check {
    fn present(&self, host: &View<'_>) -> Result<Present, Halt> {
        let unit = UnitName::parse(LAYOUT.kubelet_unit).map_err(Halt::Fail)?;
        let (config, kubelet) = (Configuration::read(host), KubeletConfiguration::read_as(host));
        let (flags, pods) = (host.service_flags(&unit), StaticPods::read(host, Site::Host)?);
        let is_due = pods.component(API_SERVER).is_some()
            && control_plane_is_due(host, &pods, self.version)?;
        let mut flags = flags?;
        // The upgrade itself takes this one out of kubeadm's file.
        flags.retain(|flag| flag.name != SANDBOX_FLAG || flag.file != kubelet_flags::FILE);
        Ok(Present {
            config: config?,
            kubelet: kubelet?,
            flags,
            control_plane: is_due.then(|| ExistingHost::of(pods)).transpose()?,
        })
    }

    /// Returns the sections `images` and `kubelet`. apt has verified the packages that it unpacks.
    fn ask_new_programs(&self, host: &View<'_>, present: &Present) -> Result<String, Halt> {
        let gates = present.kubelet["featureGates"].as_object().into_iter().flatten();
        let gates = gates.map(|(name, value)| format!("--feature-gates={name}={value}"));
        let flags = present
            .flags
            .iter()
            .map(|it| format!("--{}={}", it.name, it.value.as_deref().unwrap_or("true")));
        let anywhere = SocketAddr::from(([192, 0, 2, 1], 6443));
        host.ask_repositories(sh! {
            with_fresh_lists(Format::Deb, self.repository.as_ref()), "version=", self.version.to_string(), r#"
for name in kubeadm kubelet; do case $(dpkg-query -W -f '${Version}' $name) in "$version"-*) continue;; esac
apt-get -c /tmp/settings -qq download "$name=$version-*" >&2 && dpkg-deb --extract ${name}_*.deb root && rm ./*.deb || exit; done
PATH=/tmp/root/usr/bin:/usr/bin:$PATH; printf %s "#, present.config.for_host(self.version, &self.name, anywhere), " >config\n",
            "if kubeadm config images list --config config >images 2>said; then section images; cat images; else section refusal; cat said; fi\n",
            "section kubelet; timeout 30 kubelet ", Script::words(flags.chain(gates)), " --config=/dev/null/none 2>&1; :",
        })
    }

    fn check_flags(&self, present: &Present, programs: Option<&Sections<'_>>, found: &mut Found) {
        let (version, earlier) = (self.version, found.refusals.len());
        for flag in &present.flags {
            if let Verdict::Refused(why) = judge(flag, version.1) {
                let fix = if flag.file == kubelet_flags::FILE {
                    "take it out of that file and of `kubelet_extra_args`"
                } else {
                    "take it out"
                };
                found
                    .refusals
                    .push(format!("kubelet {version} {why}, which {} gives it; {fix}", flag.file));
            }
        }
        let complaint = programs
            .and_then(|it| kubelet_complaint(it.text("kubelet")))
            .filter(|_| found.refusals.len() == earlier);
        found.refusals.extend(complaint.map(|why| format!("kubelet {version} would not start with this host's flags and the cluster's feature gates: {why}")));
    }

    fn check_platform(
        &self,
        host: &View<'_>,
        present: &Present,
        found: &mut Found,
    ) -> Result<(), Halt> {
        let (node, is_v2) = (
            Node::find(host, &self.name),
            host.query(sh!("[ -e /sys/fs/cgroup/cgroup.controllers ]")),
        );
        let allows_v1 = present.kubelet["failCgroupV1"] == false
            || present
                .flags
                .iter()
                .any(|it| it.name == "fail-cgroupv1" && it.value.as_deref() == Some("false"));
        if self.version.1 >= STRICT_MINOR && !is_v2?.succeeded() && !allows_v1 {
            found.refusals.push(format!(
                "the host uses cgroup v1, which kubelet {} refuses; boot it with systemd.unified_cgroup_hierarchy=1",
                self.version
            ));
        }
        let runtime = node?.and_then(|node| node.machine.runtime).unwrap_or_default();
        let running = runtime.split_once("://").and_then(|(name, version)| {
            Runtime::named(&name.replace('-', "")).zip(Version::parse(&version.replace('~', "-")))
        });
        if let Some(fault) =
            running.and_then(|(runtime, own)| runtime_skew(runtime, own, self.version))
        {
            let list = if fault.handling == Handling::Refusal {
                &mut found.refusals
            } else {
                &mut found.warnings
            };
            list.push(format!("{}: {}", fault.file, fault.evidence));
        }
        Ok(())
    }

    /// A worker runs only kube-proxy, CoreDNS, and kubeadm's test Job from the sandbox image.
    fn images(
        &self,
        present: &Present,
        programs: Option<&Sections<'_>>,
        found: &mut Found,
    ) -> Vec<String> {
        let mut images = Vec::from_iter(
            programs.iter().flat_map(|it| it.text("images").lines()).map(str::to_owned),
        );
        if let Some(said) = programs.and_then(|it| it.get("refusal")) {
            let said = said
                .lines()
                .rfind(|line| !line.starts_with("To see the stack trace"))
                .unwrap_or_default();
            found.refusals.push(format!(
                "kubeadm {} refuses the ConfigMap kube-system/kubeadm-config: {said}",
                self.version
            ));
        } else if programs.is_none() {
            let repository =
                present.config.0["imageRepository"].as_str().unwrap_or("registry.k8s.io");
            images.extend(
                COMPONENTS
                    .iter()
                    .chain(&["kube-proxy"])
                    .map(|name| format!("{repository}/{name}:v{}", self.version)),
            );
            found.warnings.push("the images of etcd and CoreDNS are known only once kubeadm is installed, and were not checked".into());
        }
        images.retain(|image| {
            present.control_plane.is_some()
                || ["/kube-proxy:", "/coredns:", "/pause:"].iter().any(|it| image.contains(it))
        });
        images
    }

    fn check_images(
        &self,
        host: &View<'_>,
        images: &[String],
        found: &mut Found,
    ) -> Result<(), Halt> {
        if self.imports_images {
            return Ok(());
        }
        let installed = Installed::read(host)?;
        let runtime = installed.serving(installed.choose(None));
        for (image, answer) in
            images.iter().zip(Halt::all(images.iter().map(|it| availability(host, runtime, it)))?)
        {
            match answer {
                Availability::Found => {}
                Availability::Missing => found.refusals.push(format!("its registry has no image {image}; put it there, or in `image_archives`")),
                Availability::Unknown(why) => found.warnings.push(format!("whether {image} can be pulled shows only in the apply, before the first drain: {why}")),
            }
        }
        Ok(())
    }

    /// Returns the site's edits of the static pods, or `None` if only the new kubeadm can tell them.
    fn check_control_plane(
        &self,
        host: &View<'_>,
        present: &Present,
        images: &[String],
        found: &mut Found,
    ) -> Result<Option<Edits>, Halt> {
        let Some(me) = &present.control_plane else { return Ok(Some(Edits::new())) };
        let (baseline, etcd) =
            (Baseline::read(host, &present.config, me, &self.name), Etcd::read(host));
        let has_begun = present.config.version() == Some(self.version);
        if !has_begun {
            found.refusals.extend(run::dns_fault(host)?);
        }
        if me.pods.component(ETCD).is_some() {
            let pinned =
                present.config.0["etcd"]["local"]["imageTag"].as_str().and_then(Version::parse);
            let listed = images
                .iter()
                .find(|image| image.contains("/etcd:"))
                .and_then(|image| version_of(image));
            let next = listed.or(pinned).or((self.version.1 >= 34).then_some(Version(3, 6, 0)));
            let members = etcd?.map(|etcd| etcd.members).unwrap_or_default();
            let oldest =
                members.iter().filter_map(|it| Version::parse(&it.status.as_ref()?.version)).min();
            found
                .refusals
                .extend(oldest.zip(next).and_then(|(oldest, next)| etcd_fault(oldest, next)));
        }
        match baseline? {
            Ok(baseline) => return Ok(Some(baseline.edits(&present.config, me))),
            Err(_) if has_begun => {}
            Err(why) => found.refusals.push(format!("its kubeadm cannot build the static pods, so edits to them could not be kept: {why}")),
        }
        Ok(None)
    }
}

fn etcd_fault(running: Version, next: Version) -> Option<String> {
    const SAFE_FOR_3_6: Version = Version(3, 5, 26);
    let why = if next.1 > running.1.saturating_add(1) {
        "can go up only one minor version at a time".to_owned()
    } else if running < SAFE_FOR_3_6 && next >= Version(3, 6, 0) {
        format!("may get removed members back unless it runs {SAFE_FOR_3_6} first")
    } else {
        return None;
    };
    Some(format!(
        "etcd would go from {running} to {next}, and {why}. Upgrade to the last patch release of the cluster's own minor version, or pin `etcd.local.imageTag` in the ConfigMap kube-system/kubeadm-config"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etcd_reaches_3_6_only_from_3_5_26() {
        let is_refused = |from, to| {
            etcd_fault(Version::parse(from).unwrap(), Version::parse(to).unwrap()).is_some()
        };
        assert!(is_refused("3.5.21", "3.6.5-0") && is_refused("3.4.30", "3.6.5-0"));
        assert!(
            !is_refused("3.5.26", "3.6.5-0")
                && !is_refused("3.5.16", "3.5.21-0")
                && !is_refused("3.6.4", "3.6.5-0")
        );
    }
}
