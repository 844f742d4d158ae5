//! Any object of the cluster, found through the API's own list of its kinds.

use std::fmt;

use serde_json::Value;

use super::{get, get_script, items, text};
use crate::host::{Halt, Observation, Probe, Site, View};
use crate::kube::actions::{ObjectAction, ObjectOp};
use crate::remote::Reply;

/// A kind that the cluster serves.
#[derive(Debug, Clone)]
pub struct Served {
    api_version: String,
    plural: String,
    pub is_namespaced: bool,
}

fn root(api_version: &str) -> String {
    format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" })
}

impl Served {
    pub fn find(host: &View<'_>, api_version: &str, kind: &str) -> Result<Option<Self>, Halt> {
        let listing = get(host, &root(api_version))?.unwrap_or_default();
        let is_it = |it: &&Value| it["kind"] == kind && !text(&it["name"]).contains('/');
        Ok(items(&listing["resources"]).find(is_it).map(|resource| Self {
            api_version: api_version.into(),
            plural: text(&resource["name"]),
            is_namespaced: resource["namespaced"] == true,
        }))
    }

    /// With no namespace, that of all namespaces.
    pub fn list_path(&self, namespace: Option<&str>) -> String {
        let namespace = namespace.filter(|_| self.is_namespaced);
        let within = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("{}{within}/{}", root(&self.api_version), self.plural)
    }

    pub fn object(&self, namespace: Option<&str>, name: &str) -> Address {
        let namespace = namespace.or(Some("default")).filter(|_| self.is_namespaced);
        Address { kind: self.clone(), namespace: namespace.map(Into::into), name: name.into() }
    }

    /// As the client names it.
    pub fn resource(&self) -> String {
        match self.api_version.split_once('/') {
            Some((group, version)) => format!("{}.{version}.{group}", self.plural),
            None => self.plural.clone(),
        }
    }
}

/// Where one object is, or would be.
pub struct Address {
    kind: Served,
    pub namespace: Option<String>,
    name: String,
}

impl Address {
    fn path(&self) -> String {
        format!("{}/{}", self.kind.list_path(self.namespace.as_deref()), self.name)
    }

    pub fn read(&self, host: &View<'_>) -> Result<Option<Value>, Halt> {
        Ok(get(host, &self.path())?.map(without_bookkeeping))
    }

    pub fn action(&self, op: ObjectOp) -> ObjectAction {
        let Self { kind, namespace, name } = self;
        ObjectAction {
            resource: kind.resource(),
            namespace: namespace.clone(),
            name: name.clone(),
            op,
        }
    }

    /// For a plan: what later tasks find here. It has no `resourceVersion`, which tells it from
    /// an object that the server has.
    pub fn predicted(&self, object: Option<Value>) -> (Probe, Observation) {
        let reply = match object {
            Some(mut object) => {
                remove_metadata(&mut object, "resourceVersion");
                Reply::success(object.to_string())
            }
            None => Reply { status: 1, stderr: b"(NotFound)".to_vec(), ..Reply::default() },
        };
        (Probe::Query(Site::Gateway, get_script(&self.path())), Observation::Reply(reply))
    }
}

fn remove_metadata(object: &mut Value, key: &str) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.shift_remove(key);
    }
}

pub fn without_bookkeeping(mut object: Value) -> Value {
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
    /// `None` unless each part is one that may stand in a path.
    pub fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let reference = Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: Some(text(&metadata["namespace"])).filter(|it| !it.is_empty()),
            name: text(&metadata["name"]),
        };
        let names = [&reference.kind, &reference.name].into_iter().chain(&reference.namespace);
        let parts = names.map(String::as_str).chain(reference.api_version.splitn(2, '/'));
        let is_sound = parts.map(check_name).all(|checked| checked.is_ok());
        is_sound.then_some(reference)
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

/// A name becomes a part of a URL, and a word of a command.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.:@".contains(c);
    match name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed) {
        true => Ok(()),
        false => {
            Err(format!("`{name}` is no name in a cluster: it takes letters, digits and `-_.:@`"))
        }
    }
}
