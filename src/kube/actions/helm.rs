//! Runs the real `helm`, on the host through which the cluster is asked.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Intent, Plugin, Site};
use crate::remote::Script;
use crate::sh;
use crate::source::sha256;

#[derive(Debug, Clone)]
pub struct HelmAction {
    pub release: String,
    pub namespace: String,
    pub op: HelmOp,
}

#[derive(Debug, Clone)]
pub enum HelmOp {
    Install(Request),
    Upgrade(Request),
    Rollback(u32),
    Uninstall,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub chart: Chart,
    pub version: Option<String>,
    /// The values as JSON. They may be secret, so they reach Helm on stdin.
    pub values: String,
    pub creates_namespace: bool,
    /// How long the chart's hooks may take.
    pub seconds: u64,
}

#[derive(Debug, Clone)]
pub enum Chart {
    /// A path on that host, a URL, or a name in the repository.
    Named { name: String, repository: Option<String> },
    /// A chart that is sent from the controller.
    Archive(std::sync::Arc<[u8]>),
}

/// Helm cannot work without a cache. It gets one that is deleted when it ends, so a plan leaves nothing.
fn setup() -> Script {
    sh! {
        "home=$HOME; ", super::credentials(), "HOME=$home\n",
        "command -v helm >/dev/null || { echo 'helm is not installed on the control-plane host' >&2; exit 1; }\n",
        "work=$(mktemp -d) || exit; trap 'rm -rf \"$work\"' EXIT; trap 'exit 143' TERM HUP\n",
        "export HELM_CACHE_HOME=\"$work\" HELM_DRIVER=secret KUBECACHEDIR=\"$work\"\n",
    }
}

impl Request {
    /// Sets `$@` to the words that name the chart.
    fn locate(&self) -> Script {
        let version = Script::words(self.version.iter().flat_map(|it| ["--version", it]));
        match &self.chart {
            Chart::Named { name, repository } => {
                let repository = Script::words(repository.iter().flat_map(|it| ["--repo", it]));
                sh!("set -- ", name, " ", repository, " ", version, "\n")
            }
            Chart::Archive(bytes) => sh! {
                "printf %s ", BASE64_STANDARD.encode(bytes),
                " | base64 -d >\"$work/chart.tgz\" || exit; set -- \"$work/chart.tgz\"\n",
            },
        }
    }

    /// Without `--reset-values`, no values would mean those of the last revision.
    fn upgrade(&self, release: &str, namespace: &str, more: &[&str]) -> Script {
        sh! {
            setup(), self.locate(), "printf %s ", self.values, " | helm upgrade --install ", release,
            " \"$@\" --namespace ", namespace, " --reset-values --values - --timeout ",
            format!("{}s", self.seconds), " ",
            Script::words(self.creates_namespace.then_some("--create-namespace")), " ",
            Script::words(more),
        }
    }

    /// Prints the release that would be made, after Helm's checks against the cluster. `round`
    /// tells two such questions apart.
    pub fn dry_run(&self, release: &str, namespace: &str, round: &str) -> Script {
        sh!(
            ": ",
            round,
            "\n",
            self.upgrade(release, namespace, &["--dry-run=server", "--output=json"])
        )
    }

    /// Prints the chart's `Chart.yaml`, and then the definitions that it installs first.
    pub fn show(&self) -> Script {
        sh!(setup(), self.locate(), "helm show chart \"$@\" && echo --- && helm show crds \"$@\"")
    }
}

impl Plugin for HelmAction {
    fn kind(&self) -> &'static str {
        "helm"
    }

    fn concern(&self) -> Option<Concern> {
        match self.op {
            HelmOp::Uninstall => Some(Concern::Removal),
            HelmOp::Upgrade(_) | HelmOp::Rollback(_) => Some(Concern::Upgrade),
            HelmOp::Install(_) => None,
        }
    }

    fn intents(&self) -> Vec<Intent> {
        vec![vec![self.describe()]]
    }

    fn may_create_objects(&self) -> bool {
        true
    }
}

impl Effect for HelmAction {
    fn describe(&self) -> String {
        let Self { release, namespace, op } = self;
        let words = match op {
            HelmOp::Install(_) => format!("install {release}"),
            HelmOp::Upgrade(_) => format!("upgrade {release}"),
            HelmOp::Rollback(revision) => format!("rollback {release} {revision}"),
            HelmOp::Uninstall => format!("uninstall {release}"),
        };
        format!("helm {words} --namespace {namespace}")
    }

    /// Helm's output would have the chart's notes, which often hold passwords. It ignores a lost
    /// connection, since being cut off would leave the release pending.
    fn script(&self) -> Script {
        let Self { release, namespace, op } = self;
        let helm = |words: Script| sh!(setup(), "helm ", words, " --namespace ", namespace);
        let run = match op {
            HelmOp::Install(request) | HelmOp::Upgrade(request) => {
                request.upgrade(release, namespace, &[])
            }
            HelmOp::Rollback(revision) => {
                helm(sh!("rollback ", release, " ", revision.to_string()))
            }
            HelmOp::Uninstall => helm(sh!("uninstall ", release)),
        };
        sh!("said=$( (", run, ") 2>&1 >/dev/null) || { printf '%s\\n' \"$said\" >&2; exit 1; }")
    }

    fn content_digest(&self) -> Option<String> {
        let (HelmOp::Install(request) | HelmOp::Upgrade(request)) = &self.op else { return None };
        match &request.chart {
            Chart::Archive(bytes) => Some(sha256(bytes)),
            Chart::Named { .. } => None,
        }
    }

    /// It changes the cluster, and a journal is about its own host.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    fn site(&self) -> Site {
        Site::Gateway
    }
}
