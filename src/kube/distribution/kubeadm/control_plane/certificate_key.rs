//! The key with which a new control-plane host fetches the cluster's CAs, as a credential that lasts
//! for one run. `kube_uploaded_certs` deletes what a killed run has left of it.

use std::time::Duration;

use crate::host::{Action, CleanUp, Credential, CredentialKind, Halt, View};
use crate::kube::actions::{ObjectAction, ObjectOp, kubectl, kubectl_with};
use crate::kube::api;
use crate::kube::token::LIFETIME;
use crate::modules::{Decision, Module, ModuleKind, Resource, Shown, Work};
use crate::remote::{Script, random_word};
use crate::sh;

/// This marks the Secret `kubeadm-certs` and the token that owns it as ours.
const LABEL: &str = "enlist/uploaded-certs";

#[derive(Debug)]
pub struct CertificateKey;

impl CredentialKind for CertificateKey {
    fn name(&self) -> &'static str {
        "certificate key"
    }

    fn describe(&self) -> &'static str {
        "upload the cluster's CAs to the Secret kubeadm-certs, and delete it afterwards"
    }

    fn lifetime(&self) -> Duration {
        LIFETIME
    }

    /// kubeadm waits four minutes for the static pods, and two for etcd.
    fn longest_use(&self) -> Duration {
        Duration::from_secs(600)
    }

    fn generate(&self) -> Credential {
        let key = crate::host::files::sha256(random_word(64).as_bytes());
        let warning = format!(
            "the Secret kubeadm-certs could not be deleted. It expires within {} minutes, or run `kubectl -n kube-system delete secret kubeadm-certs`",
            LIFETIME.as_secs() / 60
        );
        let delete = ["delete", "secrets", "--namespace=kube-system", "--wait=false"];
        let script = sh! {
            kubectl(delete.into_iter().chain(["kubeadm-certs", "--ignore-not-found"])), " &&\n",
            kubectl(delete.into_iter().chain(["--selector", LABEL])),
        };
        Credential { create: upload(&key), secret: key.into(), revoke: CleanUp { script, warning } }
    }
}

/// Given the cluster's configuration, kubeadm does not ask the internet for a version. Given a
/// socket, it does not look for a runtime. The Secret goes when its owner does, which is a token
/// that kubeadm gives two hours.
fn upload(key: &str) -> Script {
    const UPLOAD: &str = r#"cluster=$(client get configmap kubeadm-config --output 'jsonpath={.data.ClusterConfiguration}') || exit
file=$(mktemp /run/enlist-upload.XXXXXX) || exit; trap 'rm -f "$file"' EXIT; trap 'exit 143' TERM
printf '%s\nkind: InitConfiguration\ncertificateKey: "%s"\nnodeRegistration: {criSocket: "unix:///run/none.sock"}\n---\n%s\n' \
"$(printf '%s\n' "$cluster" | grep '^apiVersion:')" "$key" "$cluster" >"$file"
said=$(kubeadm init phase upload-certs --upload-certs --skip-certificate-key-print --config "$file" 2>&1) ||
{ printf '%s\n' "$said" | tail -n 5 >&2; exit 1; }
owner=$(client get secret kubeadm-certs --output 'jsonpath={.metadata.ownerReferences[0].name}') &&
client label secret kubeadm-certs "$owner" --overwrite "$label=true" >/dev/null &&
expiry=$(date -u -d @$(($(date +%s) + seconds)) +%Y-%m-%dT%H:%M:%SZ) &&
client patch secret "$owner" --patch "{\"stringData\": {\"expiration\": \"$expiry\"}}" >/dev/null"#;
    sh! {
        "client() { ", kubectl_with(sh!("--namespace=kube-system \"$@\"")), "; }\n",
        "key=", key, " label=", LABEL, " seconds=", LIFETIME.as_secs().to_string(), "\n",
        Script::from_code(UPLOAD),
    }
}

pub const KUBE_UPLOADED_CERTS: Module = Module {
    names: &["kube_uploaded_certs"],
    about: "Delete the Secret `kubeadm-certs`, if a run of enlist that was killed has left it",
    params: &[],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |_| Work::on_host(Leftovers),
};

struct Leftovers;

impl Resource for Leftovers {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let list =
            ["get", "secrets", "--namespace=kube-system", "--selector", LABEL, "--output=name"];
        let listing = api::ask(host, kubectl(list))?.text();
        let delete = |name: &str| {
            Action::plugin(ObjectAction {
                resource: "secrets".into(),
                namespace: Some("kube-system".into()),
                name: name.into(),
                op: ObjectOp::Delete,
            })
        };
        let names = listing.lines().filter_map(|line| line.strip_prefix("secret/"));
        Ok(match Vec::from_iter(names.map(delete)) {
            actions if actions.is_empty() => Decision::unchanged("no earlier run has left them"),
            actions => Decision::change("delete the CAs that an earlier run has uploaded", actions),
        })
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}
