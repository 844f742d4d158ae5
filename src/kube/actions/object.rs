//! Changes to any object of the cluster.

use super::kubectl;
use crate::host::journal::Record;
use crate::host::{Concern, Effect, Footprint, Intent, Plugin, Site};
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone)]
pub struct ObjectAction {
    /// The kind as the client names it, such as `deployments.v1.apps`.
    pub resource: String,
    pub namespace: Option<String>,
    pub name: String,
    pub op: ObjectOp,
}

/// A body may be secret, so none is serialised.
#[derive(Debug, Clone)]
pub enum ObjectOp {
    Create(String),
    Patch {
        body: String,
        is_secret: bool,
    },
    Delete,
    /// Annotates the pod template, so that the controller replaces the pods.
    Restart,
    /// Deletes them one at a time, for a workload whose controller replaces only pods that are gone.
    DeletePods {
        selector: String,
        seconds: u64,
    },
}

const DELETE_PODS: &str = r#"count_ready() { pods --output 'jsonpath={range .items[*]}{.metadata.deletionTimestamp}{.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}' | grep -cx True; }
names=$(pods --output name) || exit; ready=$(count_ready)
for pod in $names; do
deadline=$(($(date +%s) + seconds))
client delete "$pod" --ignore-not-found --wait=false || exit
until state=$(client get "$pod" --ignore-not-found --output 'jsonpath={.metadata.deletionTimestamp} {.metadata.finalizers[*]}') || exit; [ -z "${state%% *}" ]; do
[ "$(date +%s)" -lt $deadline ] || { finalizers=${state#* }
echo "$pod is still terminating${finalizers:+, held by the finalizer $finalizers}, so the others were left" >&2; exit 1; }
sleep 1; done
until [ "$(count_ready)" -ge "$ready" ]; do
[ "$(date +%s)" -lt $deadline ] || { echo "no ready pod took the place of $pod, so the others were left" >&2; exit 1; }
sleep 1; done; done"#;

impl ObjectAction {
    fn client(&self, words: &[&str]) -> Script {
        let namespace = self.namespace.iter().flat_map(|name| ["--namespace", name]);
        kubectl(words.iter().copied().chain(namespace))
    }

    /// A client before 1.19 has no `--patch-file`.
    fn client_is_recent() -> Script {
        sh!(kubectl(["patch", "--help"]), " 2>&1 | grep -q patch-file")
    }

    fn send(&self, body: &str, more: &[&str]) -> Script {
        let patch =
            ["patch", &self.resource, &self.name, "--type=merge", "--patch-file=/dev/stdin"];
        let verb: &[&str] = match self.op {
            ObjectOp::Create(_) => &["create", "--filename=-"],
            _ => &patch,
        };
        sh!("printf %s ", body, " | ", self.client(&[verb, more].concat()))
    }

    /// Prints the object as the server would store it, or nothing where that cannot be asked.
    pub fn dry_run(&self) -> Option<Script> {
        let (ObjectOp::Create(body) | ObjectOp::Patch { body, .. }) = &self.op else { return None };
        let send = self.send(body, &["--dry-run=server", "--output=json"]);
        Some(sh!(Self::client_is_recent(), " || exit 0\n", send))
    }

    fn patch(&self, body: &str, is_secret: bool) -> Script {
        let by_argument = match is_secret {
            true => sh!(
                "echo 'this client takes a patch only as an argument, where the secret in it would show; it needs 1.19' >&2; exit 1"
            ),
            false => {
                self.client(&["patch", &self.resource, &self.name, "--type=merge", "-p", body])
            }
        };
        sh!(
            "if ",
            Self::client_is_recent(),
            "; then ",
            self.send(body, &[]),
            "; else ",
            by_argument,
            "; fi"
        )
    }

    pub fn verb(&self) -> &'static str {
        match self.op {
            ObjectOp::Create(_) => "create",
            ObjectOp::Patch { .. } => "patch",
            ObjectOp::Delete => "delete",
            ObjectOp::Restart | ObjectOp::DeletePods { .. } => "recreate the pods of",
        }
    }
}

impl Plugin for ObjectAction {
    fn kind(&self) -> &'static str {
        "object"
    }

    fn concern(&self) -> Option<Concern> {
        match self.op {
            ObjectOp::Delete => Some(Concern::Removal),
            ObjectOp::Restart | ObjectOp::DeletePods { .. } => Some(Concern::Restart),
            ObjectOp::Create(_) | ObjectOp::Patch { .. } => None,
        }
    }

    fn intents(&self) -> Vec<Intent> {
        vec![vec![self.describe()]]
    }

    fn may_create_objects(&self) -> bool {
        true
    }
}

impl Effect for ObjectAction {
    fn describe(&self) -> String {
        let namespace = self.namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
        format!("{} {}/{}{namespace}", self.verb(), self.resource, self.name)
    }

    fn script(&self) -> Script {
        match &self.op {
            ObjectOp::Create(body) => self.send(body, &[]),
            ObjectOp::Patch { body, is_secret } => self.patch(body, *is_secret),
            ObjectOp::Delete => self.client(&[
                "delete",
                &self.resource,
                &self.name,
                "--wait=false",
                "--ignore-not-found",
            ]),
            ObjectOp::Restart => {
                let now = jiff::Timestamp::now().to_string();
                let mark = serde_json::json!({ "annotations": { "kubectl.kubernetes.io/restartedAt": now } });
                let body = serde_json::json!({ "spec": { "template": { "metadata": mark } } });
                self.patch(&body.to_string(), false)
            }
            ObjectOp::DeletePods { selector, seconds } => sh! {
                "client() { ", super::kubectl_with(sh!("\"$@\" --namespace ", self.namespace.as_deref().unwrap_or("default"))), "; }\n",
                "pods() { client get pods --selector ", selector, " \"$@\"; }\n",
                "seconds=", seconds.to_string(), "\n", Script::from_code(DELETE_PODS),
            },
        }
    }

    /// It changes the cluster, and a journal is about its own host.
    fn record(&self) -> Option<Record> {
        None
    }

    fn footprint(&self) -> Footprint {
        Footprint::Exact
    }

    fn site(&self) -> Site {
        Site::Gateway
    }
}
