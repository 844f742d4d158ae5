//! Signs from Helm's releases: what has failed, and what their next upgrade would fail on.

use serde_json::{Value, json};

use super::{Sign, Signs, Source};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::object::{Reference, Served};
use crate::kube::api::release::{Release, State};
use crate::kube::api::{items, text};
use crate::sh;

/// In the words of the cluster's client.
pub fn no_such_kind(object: &Reference) -> String {
    format!(
        "{object}: no matches for kind \"{}\" in version \"{}\"",
        object.kind, object.api_version
    )
}

pub fn signs(host: &View<'_>, namespace: Option<&str>) -> Signs {
    let releases = Release::all(host, namespace)?;
    Ok(Halt::all(releases.iter().map(|release| of_release(host, release)))?
        .into_iter()
        .flatten()
        .collect())
}

fn of_release(host: &View<'_>, release: &Release) -> Signs {
    let subject = format!("add-on {}/{}", release.namespace(), release.name());
    let objects: Vec<Reference> = release.objects().into_iter().map(|(it, _)| it).collect();
    let kinds = Halt::all(objects.iter().map(|it| Served::find(host, &it.api_version, &it.kind)));
    let (addon, kinds) = (release.addon(host)?, kinds?);
    let (mut signs, mut stubs): (Vec<Sign>, _) = (Vec::new(), Vec::new());
    for (object, kind) in objects.iter().zip(kinds) {
        let Some(kind) = kind else {
            signs.push(Source::Helm.sign(&subject, no_such_kind(object)));
            continue;
        };
        let namespace =
            kind.is_namespaced.then(|| object.namespace.clone().unwrap_or(release.namespace()));
        let metadata = json!({ "name": object.name, "namespace": namespace });
        stubs.push(
            json!({ "apiVersion": object.api_version, "kind": object.kind, "metadata": metadata }),
        );
    }
    let taken = live(host, stubs)?.into_iter().filter_map(|object| {
        let owner = &object["metadata"]["annotations"]["meta.helm.sh/release-name"];
        let owner = match owner.as_str() {
            Some(name) if name == release.name() => return None,
            Some(name) => format!("the release {name}"),
            None => "no release".into(),
        };
        Some(format!("{} belongs to another owner: {owner}", Reference::of(&object)?))
    });
    signs.extend(taken.map(|why| Source::Helm.sign(&subject, why)));
    if addon.state == State::Failed {
        signs.push(Source::Release.sign(&subject, release.description().replace('\n', " ")));
    }
    Ok(signs)
}

/// One request of ours for all of a release's objects.
fn live(host: &View<'_>, stubs: Vec<Value>) -> Result<Vec<Value>, Halt> {
    if stubs.is_empty() {
        return Ok(Vec::new());
    }
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": stubs }).to_string();
    let get = kubectl(["get", "--filename=-", "--ignore-not-found", "--output=json"]);
    let reply = host.query_at(Site::Gateway, sh!("printf %s ", list, " | ", get))?;
    let answer: Value = serde_json::from_slice(&reply.stdout).unwrap_or_default();
    Ok(match text(&answer["kind"]).as_str() {
        "" | "List" => items(&answer["items"]).cloned().collect(),
        _ => vec![answer],
    })
}
