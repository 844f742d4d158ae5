//! The version that an API server reports.

use serde::Deserialize;

use super::get;
use crate::host::{Halt, View};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerVersion {
    /// It looks like `v1.34.3`, and may have a vendor's suffix.
    pub git_version: String,
}

impl ServerVersion {
    /// `path` is `/version`, or one at which a distribution reports its own.
    pub fn read(host: &View<'_>, path: &str) -> Result<Self, Halt> {
        get(host, path)?
            .ok_or_else(|| Halt::Refuse(format!("the API server reports no version at {path}")))
    }
}
