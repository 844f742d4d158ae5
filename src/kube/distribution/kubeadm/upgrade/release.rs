//! `kubeadm_release`: finds a version of Kubernetes in a package repository. It changes nothing.

use std::collections::BTreeSet;

use crate::host::packages::Repository;
use crate::host::{Halt, View};
use crate::kube::version::{Target, Version};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBEADM_RELEASE: Module = Module {
    names: &["kubeadm_release"],
    about: "Register the newest `version` of a minor release that a repository has",
    params: &[
        Param::required(&["version"], Type::Line).about("The release, such as `1.34`."),
        URL,
        KEY_URL,
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build: |args| {
        let target = Target::parse(args.need("version", Args::text)?)
            .map_err(|why| args.error("version", why))?;
        Work::on_host(Release { target, repository: repository(args) })
    },
};

pub(super) const URL: Param = Param::optional(&["url"], Type::Line)
    .by_default("the host's own")
    .about("The repository of Kubernetes's packages.");
pub(super) const KEY_URL: Param = Param::optional(&["key_url"], Type::Line)
    .about("Its key. Without one, it is trusted with no signature.");

pub(super) fn repository(args: &Args<'_>) -> Option<Repository> {
    let url = args.string("url").filter(|url| !url.is_empty())?;
    Some(Repository { url, key_url: args.string("key_url").unwrap_or_default() })
}

struct Release {
    target: Target,
    repository: Option<Repository>,
}

impl Resource for Release {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let version = find(host, self.repository.as_ref(), &["kubeadm", "kubelet"], self.target)?
            .map_err(Halt::Refuse)?;
        Ok(Decision::unchanged(format!("the repository has {version}"))
            .result("version", version.to_string()))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

/// Returns the newest version that fits and that all these packages have, or says what is missing.
pub(super) fn find(
    host: &View<'_>,
    repository: Option<&Repository>,
    packages: &[&str],
    target: Target,
) -> Result<Result<Version, String>, Halt> {
    const FIX: &str = "`kubernetes_repo_url` must name a repository that has it";
    let format = host.package_format()?;
    let (offers, installed) =
        (host.fresh_versions(format, repository, packages), host.packages(format));
    let mut offers = match offers {
        Err(Halt::Refuse(why)) => return Ok(Err(format!("{why}\nFor Kubernetes {target}, {FIX}"))),
        offers => offers?,
    };
    offers.extend(installed?.usable().map(|it| (it.name.clone(), it.version.clone())));
    let versions = |package: &str| -> BTreeSet<Version> {
        offers
            .iter()
            .filter(|(name, _)| name == package)
            .filter_map(|(_, version)| Version::parse(version))
            .collect()
    };
    let each = Vec::from_iter(packages.iter().map(|package| versions(package)));
    let mut common = each
        .first()
        .into_iter()
        .flatten()
        .filter(|version| each.iter().all(|all| all.contains(version)));
    let newest = common
        .clone()
        .next_back()
        .map(|newest| format!("; the newest is {newest}"))
        .unwrap_or_default();
    Ok(common.rfind(|version| target.admits(**version)).copied().ok_or_else(|| {
        format!(
            "the repository does not have {target} of {}{newest}. Check the version, or else {FIX}",
            packages.join(" and ")
        )
    }))
}
