//! The cluster's API, reached through `kubectl` or `oc` on a control-plane host.
//!
//! The operator's machine so needs no route to the API server, and no credentials for it.

pub mod budget;
pub mod csr;
pub mod daemons;
pub mod metadata;
pub mod node;
pub mod object;
pub mod patch;
pub mod placement;
pub mod pod;
pub mod release;
pub mod rollout;
pub mod workload;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::host::{Halt, Site, View};
use crate::kube::actions::{api_is_down, kubectl};
use crate::remote::{Reply, Script};

/// The reply to a request, unless the API could not be asked.
pub(super) fn ask<'a>(host: &View<'a>, script: Script) -> Result<&'a Reply, Halt> {
    let reply = host.query_at(Site::Gateway, script)?;
    if reply.succeeded() || reply.error_text().contains("(NotFound)") {
        return Ok(reply);
    }
    let said = reply.error_text();
    Err(Halt::Refuse(format!(
        "cannot ask the cluster{}: {}",
        if api_is_down(reply) { ", since its API server is down" } else { "" },
        said.trim().lines().last().unwrap_or_default()
    )))
}

pub(super) fn get_script(path: &str) -> Script {
    kubectl(["get", "--raw", path])
}

/// An object by its API path, or `None` if there is none.
pub fn get(host: &View<'_>, path: &str) -> Result<Option<Value>, Halt> {
    read(host, path)
}

/// The same, as a struct with the fields that the caller needs.
pub(super) fn read<T: DeserializeOwned>(host: &View<'_>, path: &str) -> Result<Option<T>, Halt> {
    let reply = ask(host, get_script(path))?;
    reply.succeeded().then(|| parse(reply, path)).transpose()
}

pub(super) fn parse<T: DeserializeOwned>(reply: &Reply, subject: &str) -> Result<T, Halt> {
    serde_json::from_slice(&reply.stdout).map_err(|error| {
        Halt::Refuse(format!("cannot read the cluster's answer for {subject}: {error}"))
    })
}

/// The time in seconds on the host through which the cluster is asked.
pub fn now(host: &View<'_>) -> Result<i64, Halt> {
    Ok(host.clock_lead(Site::Gateway)?.saturating_add(jiff::Timestamp::now().as_second()))
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
