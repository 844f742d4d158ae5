//! Symptoms in Helm's releases: what has failed, and what their next upgrade would fail on.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Examination, Source, Symptoms};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::decode;
use crate::kube::api::object::{ApiResource, Reference};
use crate::kube::api::release::{Release, State};
use crate::sh;

/// Says that the cluster lacks an object's kind, in the words that Helm and the rules use.
pub fn no_such_kind(object: &Reference) -> String {
    format!(
        "{object}: no matches for kind \"{}\" in version \"{}\"",
        object.kind, object.api_version
    )
}

pub(super) fn symptoms(exam: &Examination<'_>) -> Symptoms {
    let releases = exam.readable(Release::list(exam.host, exam.namespace())?);
    let symptoms = Halt::all(releases.iter().map(|release| of_release(exam.host, release)))?;
    Ok(symptoms.into_iter().flatten().collect())
}

fn of_release(host: &View<'_>, release: &Release) -> Symptoms {
    let subject = format!("add-on {}/{}", release.namespace, release.name);
    let objects: Vec<Reference> = release.objects().into_iter().map(|(it, _)| it).collect();
    let resources = Halt::all(objects.iter().map(|object| ApiResource::of(host, object)));
    let (addon, resources) = (release.addon(host)?, resources?);
    let (mut symptoms, mut stubs) = (Vec::new(), Vec::new());
    for (object, resource) in objects.iter().zip(resources) {
        let Some(resource) = resource else {
            symptoms.push(Source::Helm.symptom(&subject, no_such_kind(object)));
            continue;
        };
        let namespace = resource.is_namespaced.then(|| release.namespace_of(object));
        let metadata = json!({ "name": object.name, "namespace": namespace });
        stubs.push(
            json!({ "apiVersion": object.api_version, "kind": object.kind, "metadata": metadata }),
        );
    }
    for object in live_objects(host, &stubs)? {
        let Some(reference) = Reference::of(&object) else { continue };
        let Annotated { metadata } = decode(object, &reference.to_string())?;
        let owner = match metadata.annotations.get("meta.helm.sh/release-name") {
            Some(name) if *name == release.name => continue,
            Some(name) => format!("the release {name}"),
            None => "no release".into(),
        };
        let text = format!("{reference} belongs to another owner: {owner}");
        symptoms.push(Source::Helm.symptom(&subject, text));
    }
    if addon.state == State::Failed {
        let why = release.description().unwrap_or("Helm has recorded no reason");
        symptoms.push(Source::Release.symptom(&subject, why.replace('\n', " ")));
    }
    Ok(symptoms)
}

#[derive(Deserialize)]
struct Annotated {
    metadata: Annotations,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

/// Reads those of these objects that exist, with one run of the client.
fn live_objects(host: &View<'_>, stubs: &[Value]) -> Result<Vec<Value>, Halt> {
    /// The client prints a list for several objects, the object itself for one, and nothing for none.
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Printed {
        List { items: Vec<Value> },
        One(Value),
    }
    if stubs.is_empty() {
        return Ok(Vec::new());
    }
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": stubs }).to_string();
    let get = kubectl(["get", "--filename=-", "--ignore-not-found", "--output=json"]);
    let reply = host.query_at(Site::Gateway, sh!("printf %s ", list, " | ", get))?;
    Ok(match serde_json::from_slice(&reply.stdout) {
        Ok(Printed::List { items }) => items,
        Ok(Printed::One(object)) => vec![object],
        Err(_) => Vec::new(),
    })
}
