//! The API server's own list of the resources that it serves.

use serde::Deserialize;

use super::get;
use crate::host::{Halt, View};
use crate::kube::actions::EvictionApi;

#[derive(Debug, Deserialize)]
struct ResourceList {
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Resource {
    /// This is a plural, such as `pods`, or a subresource, such as `pods/eviction`.
    pub name: String,
    pub kind: String,
    pub namespaced: bool,
    /// A subresource has this if its objects are of another API version than the list.
    version: Option<String>,
}

/// Returns the path under which an API version is served.
pub(super) fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

/// Returns the resources of an API version, which are none if the server does not have it.
pub(super) fn resources(host: &View<'_>, api_version: &str) -> Result<Vec<Resource>, Halt> {
    Ok(get::<ResourceList>(host, &root(api_version))?.map(|it| it.resources).unwrap_or_default())
}

/// Returns the version of an eviction that the server accepts.
pub fn eviction_api(host: &View<'_>) -> Result<EvictionApi, Halt> {
    let is_v1 = |it: &Resource| it.name == "pods/eviction" && it.version.as_deref() == Some("v1");
    let has_v1 = resources(host, "v1")?.iter().any(is_v1);
    Ok(if has_v1 { EvictionApi::V1 } else { EvictionApi::V1Beta1 })
}
