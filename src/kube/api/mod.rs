//! The cluster's API, reached through `kubectl` or `oc` on a control-plane host. The operator's
//! machine therefore needs no route to the API server, and no credentials for it.
//!
//! Each kind of reply has a small struct with the fields that enlist reads. A field is an `Option`
//! if a server may leave it out, and has a default if a server leaves it out to mean zero, false or
//! empty. Any other field is required, and a reply without it is an error.

pub mod budget;
pub mod config_map;
pub mod cordon;
pub mod csr;
pub mod daemon_set;
mod decode;
pub mod discovery;
pub mod event;
pub mod extensions;
pub mod lease;
pub mod metadata;
pub mod network_policy;
pub mod node;
mod node_summaries;
mod node_table;
pub mod object;
pub mod patch;
pub mod placement;
pub mod pod;
pub mod release;
pub mod replicas;
pub mod resources;
pub mod selector;
pub mod service;
pub mod version;
pub mod volume;
pub mod workload;

use std::time::Duration;

use serde::de::DeserializeOwned;

pub use self::decode::{Listing, Unreadable, decode};
use crate::host::{Halt, Observation, Probe, Site, View};
use crate::kube::actions::{api_is_down, kubectl};
use crate::remote::{Reply, Script};

const NOT_FOUND: &str = "(NotFound)";
const CANNOT_ASK: &str = "cannot ask the cluster";

/// Returns the reply to a request that either succeeded or found nothing.
pub(super) fn ask<'a>(host: &View<'a>, script: Script) -> Result<&'a Reply, Halt> {
    let reply = host.query_at(Site::Gateway, script)?;
    let stderr = reply.error_text();
    if reply.succeeded() || stderr.contains(NOT_FOUND) {
        return Ok(reply);
    }
    Err(Halt::Refuse(format!(
        "{CANNOT_ASK}{}: {}",
        if api_is_down(reply) { ", since no API server answers" } else { "" },
        stderr.trim().lines().last().unwrap_or_default()
    )))
}

/// Makes an apply wait after an error from the API, since a rollout itself restarts the servers.
pub fn patiently<T>(host: &View<'_>, decided: Result<T, Halt>) -> Result<T, Halt> {
    match decided {
        Err(Halt::Refuse(why))
            if why.starts_with(CANNOT_ASK) && !host.round.planning && !host.round.overdue =>
        {
            Err(Halt::NotYet {
                waiting_for: "the API server".into(),
                interval: Duration::from_secs(1),
                timeout: Duration::from_secs(300),
            })
        }
        decided => decided,
    }
}

fn get_script(path: &str) -> Script {
    kubectl(["get", "--raw", path])
}

fn get_json<'a>(host: &View<'a>, path: &str) -> Result<Option<&'a [u8]>, Halt> {
    let reply = ask(host, get_script(path))?;
    Ok(reply.succeeded().then_some(&reply.stdout[..]))
}

/// Reads the object at an API path, if there is one.
pub fn get<T: DeserializeOwned>(host: &View<'_>, path: &str) -> Result<Option<T>, Halt> {
    get_json(host, path)?.map(|json| decode(decode::parse(json, path)?, path)).transpose()
}

/// Reads the objects at an API path. The listing is empty if the server does not have their kind.
pub fn list<T: DeserializeOwned>(host: &View<'_>, path: &str) -> Result<Listing<T>, Halt> {
    Ok(list_if_served(host, path)?.unwrap_or_default())
}

/// Like [`list`], for objects that in a large cluster are more than one reply may have. `path` has no
/// query.
fn list_in_pages<T: DeserializeOwned>(host: &View<'_>, path: &str) -> Result<Listing<T>, Halt> {
    let (mut pages, mut next) = (Vec::new(), Some(format!("{path}?limit=1000")));
    // This is decided again for each page, so no page is parsed until all are there.
    while let Some(page) = next.map(|path| get_json(host, &path)).transpose()?.flatten() {
        next = continue_token(page).map(|token| format!("{path}?limit=1000&continue={token}"));
        pages.push(page);
    }
    let parse = |all: Listing<T>, page| Ok(all.chain(Listing::parse(page, path)?));
    pages.into_iter().try_fold(Listing::default(), parse)
}

/// A server writes a list's own metadata before its items.
fn continue_token(page: &[u8]) -> Option<String> {
    let start = String::from_utf8_lossy(&page[..memchr::memmem::find(page, br#""items":"#)?]);
    let token = start.split_once(r#""continue":""#)?.1.split('"').next()?;
    let encoded = percent_encoding::utf8_percent_encode(token, percent_encoding::NON_ALPHANUMERIC);
    (!token.is_empty()).then(|| encoded.to_string())
}

fn list_if_served<T: DeserializeOwned>(
    host: &View<'_>,
    path: &str,
) -> Result<Option<Listing<T>>, Halt> {
    get_json(host, path)?.map(|json| Listing::parse(json, path)).transpose()
}

/// Returns the part of a path that limits a listing to one namespace, if one is given.
fn within(namespace: Option<&str>) -> String {
    namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default()
}

/// Makes later tasks of a plan find this object at the path, or find none.
fn predict(path: &str, object: Option<serde_json::Value>) -> (Probe, Observation) {
    let reply = match object {
        Some(object) => Reply::success(object.to_string()),
        None => Reply { status: 1, stderr: NOT_FOUND.into(), ..Reply::default() },
    };
    (Probe::Query(Site::Gateway, get_script(path)), Observation::Reply(reply))
}

/// Returns the time in seconds on the host through which the cluster is asked.
pub fn now(host: &View<'_>) -> Result<i64, Halt> {
    Ok(host.clock_lead(Site::Gateway)?.saturating_add(jiff::Timestamp::now().as_second()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_lists_own_metadata_has_its_continue_token() {
        let token = |page: &str| super::continue_token(page.as_bytes());
        assert_eq!(token(r#"{"metadata":{"continue":"e-J="},"items":[]}"#).unwrap(), "e%2DJ%3D");
        assert_eq!(token(r#"{"metadata":{},"items":[{"continue":"x"}]}"#), None);
        assert_eq!(token(r#"{"metadata":{"continue":""},"items":[]}"#), None);
    }
}
