//! A kubeadm bootstrap token. It is made here and sent on stdin, so it is in no command line.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::kube::actions::kubectl;
use crate::remote::{Script, random_word};
use crate::sh;

pub const LIFETIME: Duration = Duration::from_secs(15 * 60);

pub struct Token {
    id: String,
    secret: SecretString,
}

impl Token {
    pub fn generate() -> Self {
        Self { id: random_word(6), secret: random_word(16).into() }
    }

    /// The public half.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn secret(&self) -> &SecretString {
        &self.secret
    }

    pub fn text(&self) -> SecretString {
        format!("{}.{}", self.id, self.secret.expose_secret()).into()
    }

    /// The expiry comes from the control plane's clock, which is the one that judges it.
    pub fn create_script(&self) -> Script {
        const EXPIRY: &str = "@EXPIRY@";
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "bootstrap.kubernetes.io/token",
            "metadata": { "namespace": "kube-system", "name": self.secret_name() },
            "stringData": {
                "description": "Made by enlist for one scale-up",
                "token-id": self.id,
                "token-secret": self.secret.expose_secret(),
                "expiration": EXPIRY,
                "usage-bootstrap-authentication": "true",
                "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            },
        })
        .to_string();
        let (head, tail) = secret.split_once(EXPIRY).unwrap_or_default();
        sh! {
            "expiry=$(date -u -d @$(($(date +%s) + ", LIFETIME.as_secs().to_string(),
            ")) +%Y-%m-%dT%H:%M:%SZ) &&\n",
            "printf %s ", head, " \"$expiry\" ", tail, " | ",
            kubectl(["create", "--raw", "/api/v1/namespaces/kube-system/secrets", "-f", "-"]),
            " >/dev/null",
        }
    }

    pub fn revoke_script(&self) -> Script {
        kubectl([
            "delete",
            "secret",
            &self.secret_name(),
            "--namespace=kube-system",
            "--ignore-not-found",
            "--wait=false",
        ])
    }

    fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }
}
