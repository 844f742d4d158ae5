//! `kube_removed_apis`: refuses an upgrade that takes away an API which is in use. It changes nothing.

use std::collections::BTreeSet;

use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::service::Endpoints;
use crate::kube::modules::{VERSION, version};
use crate::kube::version::Version;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::sh;

pub const KUBE_REMOVED_APIS: Module = Module {
    names: &["kube_removed_apis"],
    about: "Refuse a version that no longer has an API which some client has requested",
    params: &[
        VERSION,
        Param::optional(&["ignore"], Type::List)
            .about("APIs to pass over, as `RESOURCE.VERSION.GROUP`."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(RemovedApis {
            target: version(args)?,
            ignored: args.list("ignore").unwrap_or_default(),
        })
    },
};

const METRIC: &str = "apiserver_requested_deprecated_apis";

struct RemovedApis {
    target: Version,
    ignored: Vec<String>,
}

impl Resource for RemovedApis {
    /// Each API server counts only its own requests, and only since it started.
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let endpoints = Endpoints::find(host, "default", "kubernetes")?;
        let replies =
            Halt::all(endpoints.iter().flat_map(Endpoints::ready_addresses).map(|address| {
                let request = kubectl([
                    "get",
                    "--raw",
                    "/metrics",
                    "--server",
                    &format!("https://{address}"),
                ]);
                let script = sh!(
                    "{ ",
                    request,
                    " 2>/dev/null || echo failed; } | grep -e '^failed$' -e ",
                    format!("^{METRIC}"),
                    " || :"
                );
                Ok((address, host.query_at(Site::Gateway, script)?.text()))
            }))?;
        let mut used: BTreeSet<String> =
            replies.iter().flat_map(|(_, text)| removed(text, self.target)).collect();
        used.retain(|api| !self.ignored.contains(api));
        if !used.is_empty() {
            return Err(Halt::Refuse(format!(
                "Kubernetes {} no longer has these APIs, which a client has requested since an API server started: {}. \
                 The audit log marks such requests with `k8s.io/removed-release`. Once no client needs one, list it in `upgrade_ignored_apis`",
                self.target,
                Vec::from_iter(used).join(", ")
            )));
        }
        let silent = replies.iter().filter(|(_, text)| text.lines().any(|line| line == "failed"));
        let warnings = silent
            .map(|(address, _)| {
                format!("the API server at {address} did not say which APIs are in use")
            })
            .collect();
        Ok(Decision {
            warnings,
            is_volatile: true,
            ..Decision::unchanged("no API that goes away has been requested")
        })
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        false
    }
}

fn removed(metrics: &str, target: Version) -> Vec<String> {
    let api = |line: &str| {
        let labels = line.strip_prefix(METRIC)?.strip_prefix('{')?.split_once('}')?.0;
        let label = |name: &str| {
            labels
                .split(',')
                .find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')))
        };
        let gone_in = Version::parse(&format!("{}.0", label("removed_release")?))?;
        let name = format!("{}.{}.{}", label("resource")?, label("version")?, label("group")?);
        (gone_in <= target).then(|| name.trim_end_matches('.').to_owned())
    };
    metrics.lines().filter_map(api).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_api_that_the_target_lacks_counts() {
        let metrics = r#"apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="flowcontrol.apiserver.k8s.io",removed_release="1.32",resource="flowschemas",subresource="",version="v1beta3"} 1"#;
        assert_eq!(
            removed(metrics, Version(1, 32, 3)),
            ["flowschemas.v1beta3.flowcontrol.apiserver.k8s.io"]
        );
        assert_eq!(removed(metrics, Version(1, 31, 9)), [""; 0]);
    }
}
