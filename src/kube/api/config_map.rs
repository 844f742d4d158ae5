//! ConfigMaps, and the YAML documents that clusters keep in them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::metadata::BasicMetadata;
use super::{Listing, decode, get, list};
use crate::host::{Halt, View};
use crate::source::{Source, yaml};

#[derive(Debug, Deserialize)]
pub struct ConfigMap {
    pub metadata: BasicMetadata,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
}

impl ConfigMap {
    pub fn find(host: &View<'_>, namespace: &str, name: &str) -> Result<Option<Self>, Halt> {
        get(host, &format!("/api/v1/namespaces/{namespace}/configmaps/{name}"))
    }

    pub fn in_namespace(host: &View<'_>, namespace: &str) -> Result<Listing<Self>, Halt> {
        list(host, &format!("/api/v1/namespaces/{namespace}/configmaps"))
    }

    /// Reads the YAML document under a key, if the ConfigMap has that key.
    pub fn yaml<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Halt> {
        let Some(text) = self.data.get(key) else { return Ok(None) };
        let BasicMetadata { name, namespace, .. } = &self.metadata;
        let namespace = namespace.as_ref().map(|it| format!("{it}/")).unwrap_or_default();
        let subject = format!("`{key}` in the ConfigMap {namespace}{name}");
        let document = yaml::parse(&Source::new(key, text))
            .map_err(|error| Halt::Refuse(format!("cannot read {subject}: {error}")))?;
        decode(document.to_value(), &subject).map(Some)
    }
}
