//! Objects of any kind, which stay JSON values because their fields are the user's.

use std::fmt;

use serde_json::Value;

use super::decode::parse;
use super::{discovery, get_json, predict, within};
use crate::host::{Halt, Observation, Probe, View};
use crate::kube::actions::{ObjectAction, ObjectOp};

/// The resource under which the cluster serves a kind.
#[derive(Debug, Clone)]
pub struct ApiResource {
    api_version: String,
    plural: String,
    pub is_namespaced: bool,
}

impl ApiResource {
    /// Returns `None` if the cluster does not have the object's kind.
    pub fn of(host: &View<'_>, object: &Reference) -> Result<Option<Self>, Halt> {
        let mut resources = discovery::resources(host, &object.api_version)?.into_iter();
        let resource = resources.find(|it| it.kind == object.kind && !it.name.contains('/'));
        Ok(resource.map(|resource| Self {
            api_version: object.api_version.clone(),
            plural: resource.name,
            is_namespaced: resource.namespaced,
        }))
    }

    /// Returns the name by which the client knows it.
    fn client_name(&self) -> String {
        match self.api_version.split_once('/') {
            Some((group, version)) => format!("{}.{version}.{group}", self.plural),
            None => self.plural.clone(),
        }
    }
}

/// Where the API has one object, or would have it.
pub struct Location {
    resource: ApiResource,
    pub namespace: Option<String>,
    name: String,
}

impl Location {
    /// Returns `None` if the cluster does not have the object's kind.
    pub fn of(host: &View<'_>, object: &Reference) -> Result<Option<Self>, Halt> {
        Ok(ApiResource::of(host, object)?.map(|resource| {
            let namespace = object.namespace.as_deref().unwrap_or("default");
            let namespace = resource.is_namespaced.then(|| namespace.into());
            Self { resource, namespace, name: object.name.clone() }
        }))
    }

    fn path(&self) -> String {
        let root = discovery::root(&self.resource.api_version);
        format!(
            "{root}{}/{}/{}",
            within(self.namespace.as_deref()),
            self.resource.plural,
            self.name
        )
    }

    pub fn read(&self, host: &View<'_>) -> Result<Option<Value>, Halt> {
        Ok(get_with_nulls(host, &self.path())?.map(without_managed_fields))
    }

    pub fn action(&self, op: ObjectOp) -> ObjectAction {
        ObjectAction {
            resource: self.resource.client_name(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            op,
        }
    }

    /// Makes later tasks of a plan find this object here. It has no `resourceVersion`, which tells
    /// it from an object that the server has.
    pub fn predicted(&self, mut object: Option<Value>) -> (Probe, Observation) {
        object.iter_mut().for_each(|object| remove_metadata(object, "resourceVersion"));
        predict(&self.path(), object)
    }
}

/// A null in a user's object is part of what a task compares and registers.
fn get_with_nulls(host: &View<'_>, path: &str) -> Result<Option<Value>, Halt> {
    get_json(host, path)?.map(|json| parse(json, path)).transpose()
}

fn remove_metadata(object: &mut Value, key: &str) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.shift_remove(key);
    }
}

pub fn without_managed_fields(mut object: Value) -> Value {
    remove_metadata(&mut object, "managedFields");
    object
}

/// How a manifest names an object.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Reference {
    /// Returns `None` if a part is missing, or cannot be used in a URL.
    pub fn of(object: &Value) -> Option<Self> {
        let text = |pointer| Some(object.pointer(pointer)?.as_str()?.to_owned());
        let reference = Self {
            api_version: text("/apiVersion")?,
            kind: text("/kind")?,
            namespace: text("/metadata/namespace").filter(|it| !it.is_empty()),
            name: text("/metadata/name")?,
        };
        let names = [&reference.kind, &reference.name].into_iter().chain(&reference.namespace);
        let parts = names.map(String::as_str).chain(reference.api_version.splitn(2, '/'));
        let is_valid = parts.map(check_name).all(|checked| checked.is_ok());
        is_valid.then_some(reference)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(out, "{} {namespace}/{}", self.kind, self.name),
            None => write!(out, "{} {}", self.kind, self.name),
        }
    }
}

/// Checks that a name is safe as a part of a URL, and as an argument of a command.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:@".contains(c);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed) {
        return Ok(());
    }
    Err(format!(
        "`{name}` is not a valid Kubernetes name: it must start with a letter or a digit, and may also contain `-_.:@`"
    ))
}
