//! Sends requests to etcd's JSON gateway, with the API server's certificate.
//!
//! kubectl serves as the HTTPS client, since every control-plane host has it. Unlike `etcdctl` in
//! etcd's pod, this works with an external etcd, and while no API server answers.

use serde::de::DeserializeOwned;

use crate::host::{Halt, Site, View};
use crate::kube::static_pods::StaticPod;
use crate::remote::Script;
use crate::sh;

/// An alarm is reported by itself, and does not keep a member from voting.
const HEALTH: &str = "/health?exclude=NOSPACE&exclude=CORRUPT";

#[derive(Debug, Clone)]
pub struct Client {
    /// kubectl's flags for the CA and the client certificate.
    tls_flags: Vec<String>,
}

/// The inner error says why etcd gave no answer.
pub(super) type Answer<T> = Result<Result<T, String>, Halt>;

impl Client {
    pub fn of(api_server: &StaticPod) -> Self {
        let flags = [
            ("etcd-cafile", "certificate-authority"),
            ("etcd-certfile", "client-certificate"),
            ("etcd-keyfile", "client-key"),
        ];
        let flag = |(theirs, ours)| Some(format!("--{ours}={}", api_server.path_of(theirs)?));
        Self { tls_flags: flags.into_iter().filter_map(flag).collect() }
    }

    /// Defines three shell functions, whose first argument is a member's URL:
    ///
    /// - `etcd_post URL PATH BODY [FLAG...]` prints the reply.
    /// - `etcd_change URL PATH BODY` prints only etcd's reason for a refusal, which kubectl shows
    ///   nowhere but in its trace.
    /// - `etcd_health URL` passes if the member can read through the quorum.
    pub fn functions(&self) -> Script {
        sh! {
            "etcd_request() { HOME=/proc/none KUBECONFIG=/dev/null NO_PROXY='*' no_proxy='*' kubectl ",
            Script::words(&self.tls_flags), r#" --request-timeout=8s --server "$@"; }
etcd_post() { (url=$1 path=$2 body=$3; shift 3; printf %s "$body" | etcd_request "$url" create --raw "$path" -f - "$@"); }
etcd_change() { said=$(etcd_post "$@" -v=8 2>&1) && return
printf '%s\n' "$said" | { grep -m 1 -o 'etcdserver: [^\\"]*' || printf '%s\n' "$said" | tail -n 1; } | head -n 1; return 1; }
etcd_health() { etcd_request "$1" get --raw "#, HEALTH, " >/dev/null; }\n",
        }
    }

    pub(super) fn post<T: DeserializeOwned>(
        &self,
        host: &View<'_>,
        url: &str,
        path: &str,
    ) -> Answer<T> {
        let reply = self.ask(host, sh!("etcd_post ", url, " ", path, " '{}'"))?;
        Ok(reply.and_then(|text| {
            serde_json::from_str(&text).map_err(|why| format!("its reply cannot be read: {why}"))
        }))
    }

    pub(super) fn health(&self, host: &View<'_>, url: &str) -> Answer<()> {
        Ok(self.ask(host, sh!("etcd_health ", url))?.map(drop))
    }

    /// The query never fails, or the engine would take a dead member for a dead API server.
    fn ask(&self, host: &View<'_>, request: Script) -> Answer<String> {
        let script = sh!(self.functions(), request, " || echo failed >&2");
        let reply = host.query_at(Site::Gateway, script)?;
        Ok(match reply.error_text().trim_end().strip_suffix("failed") {
            Some(said) => Err(cause(said)),
            None => Ok(reply.text().into_owned()),
        })
    }
}

/// kubectl words its errors for an API server, and with details that differ from one try to the next.
fn cause(said: &str) -> String {
    let causes = [
        ("refused", "it refuses connections"),
        ("no route to host", "there is no route to it"),
        ("deadline exceeded", "it does not answer"),
        ("imeout", "it does not answer"),
        ("(ServiceUnavailable)", "it cannot reach a majority of the members"),
        ("(NotFound)", "it does not serve etcd's JSON gateway at that URL"),
    ];
    let known = causes.into_iter().find(|(words, _)| said.contains(words));
    known.map_or_else(|| said.trim().lines().last().unwrap_or_default(), |(_, cause)| cause).into()
}
