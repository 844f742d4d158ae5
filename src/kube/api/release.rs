//! Helm's releases, read from the Secrets in which Helm stores them. That needs no `helm`.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::decode::decode_with_nulls;
use super::object::Reference;
use super::pod::{Phase, Pod};
use super::workload::{Workload, WorkloadKind};
use super::{Listing, Unreadable, ask, get};
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;
use crate::source::{Source, inputs, yaml};

/// One revision of a release, as Helm stores it and as its dry run prints it. The nulls in it are
/// kept, because a null among a chart's values removes a default.
#[derive(Debug, Clone, Deserialize)]
pub struct Release {
    pub name: String,
    pub namespace: String,
    #[serde(rename = "version")]
    revision: u64,
    info: Info,
    chart: Chart,
    /// These are the values that it was given, without the chart's defaults.
    #[serde(default, rename = "config")]
    pub values: Value,
    manifest: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct Info {
    status: String,
    description: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct Chart {
    metadata: ChartMetadata,
    lock: Option<ChartLock>,
    templates: Option<Vec<ChartFile>>,
    files: Option<Vec<ChartFile>>,
    values: Option<Map<String, Value>>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChartMetadata {
    name: String,
    version: String,
    app_version: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
struct ChartLock {
    digest: String,
}

#[derive(Debug, Clone, Deserialize)]
struct ChartFile {
    name: String,
    data: Option<String>,
}

/// A revision that the cluster has, as the labels of its Secret describe it.
#[derive(Debug, Clone)]
pub struct Revision {
    namespace: String,
    secret: String,
    pub name: String,
    pub number: u32,
    pub status: String,
}

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl Revision {
    /// Lists the revisions of all releases, from the lowest number to the highest.
    pub fn list(host: &View<'_>, namespace: Option<&str>) -> Result<Vec<Self>, Halt> {
        const FIELDS: &str = r#"--output=jsonpath={range .items[*]}{.metadata.namespace} {.metadata.name} {.metadata.labels.name} {.metadata.labels.version} {.metadata.labels.status}{"\n"}{end}"#;
        let within = namespace.map_or("--all-namespaces".into(), |it| format!("--namespace={it}"));
        let listing =
            ask(host, kubectl(["get", "secrets", &within, "--selector=owner=helm", FIELDS]))?;
        let revision = |line: &str| {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let [namespace, secret, name, number, status] = words.try_into().ok()?;
            Some(Self { namespace, secret, name, number: number.parse().ok()?, status })
        };
        let mut all: Vec<Self> = listing.text().lines().filter_map(revision).collect();
        all.sort_by_key(|it| it.number);
        Ok(all)
    }

    pub fn is_installed(&self) -> bool {
        self.status != "uninstalled"
    }

    pub fn read(&self, host: &View<'_>) -> Result<Release, Halt> {
        self.try_read(host)?.map_err(|unreadable| Halt::Refuse(unreadable.message))
    }

    fn try_read(&self, host: &View<'_>) -> Result<Result<Release, Unreadable>, Halt> {
        let Self { namespace, secret, name, .. } = self;
        let found = get(host, &format!("/api/v1/namespaces/{namespace}/secrets/{secret}"))?;
        let release = match found.map(|secret: Secret| secret.unpack()) {
            Some(Some(document)) => decode_with_nulls(&document),
            Some(None) => Err("its content is not in Helm's format".into()),
            None => Err("the Secret has just been deleted".into()),
        };
        Ok(release.map_err(|problem| Unreadable {
            namespace: Some(namespace.clone()),
            name: Some(name.clone()),
            message: format!(
                "cannot read the Helm release in the Secret {namespace}/{secret}: {problem}"
            ),
        }))
    }
}

impl Secret {
    /// Helm compresses the release and encodes it in base64, and the API encodes that again.
    fn unpack(&self) -> Option<Value> {
        let encoded = BASE64_STANDARD.decode(self.data.get("release")?).ok()?;
        let packed = BASE64_STANDARD.decode(encoded).ok()?;
        let json = inputs::read_to_limit(flate2::read::GzDecoder::new(&packed[..])).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

impl Release {
    /// Reads the release from the output of Helm's dry run. Other lines, such as a registry's
    /// "Pulled:", may come before it.
    pub fn from_dry_run(output: &str) -> Result<Self, Halt> {
        let mut documents = output.lines().filter_map(|line| serde_json::from_str(line).ok());
        let document = documents.find(Value::is_object).ok_or_else(|| {
            Halt::Refuse("Helm printed no release. enlist needs Helm 3.13 or later".into())
        })?;
        decode_with_nulls(&document).map_err(|problem| {
            Halt::Refuse(format!("cannot read the release that Helm printed: {problem}"))
        })
    }

    /// Lists the last revision of each installed release, sorted by namespace and name.
    pub fn list(host: &View<'_>, namespace: Option<&str>) -> Result<Listing<Self>, Halt> {
        let revisions = Revision::list(host, namespace)?;
        let last: BTreeMap<_, _> =
            revisions.iter().map(|it| ((&it.namespace, &it.name), it)).collect();
        let installed = last.values().filter(|it| it.is_installed());
        Ok(Halt::all(installed.map(|it| it.try_read(host)))?.into_iter().collect())
    }

    pub fn chart_name(&self) -> &str {
        &self.chart.metadata.name
    }

    pub fn chart_version(&self) -> &str {
        &self.chart.metadata.version
    }

    /// Returns Helm's note on the revision, such as why it failed.
    pub fn description(&self) -> Option<&str> {
        self.info.description.as_deref()
    }

    /// Returns the chart and the values that the release was rendered from. Two revisions cannot
    /// be compared by their manifests, since a template may generate a new password each time.
    pub fn inputs(&self) -> Value {
        let Chart { metadata, lock, templates, files, values } = &self.chart;
        let by_name = |files: &Option<Vec<ChartFile>>| {
            let files = files.iter().flatten().map(|file| (&file.name, &file.data));
            json!(files.collect::<BTreeMap<_, _>>())
        };
        let mut inputs = json!([
            metadata.name,
            metadata.version,
            metadata.app_version,
            lock.as_ref().map(|lock| &lock.digest),
            by_name(templates),
            by_name(files),
            values.clone().unwrap_or_default(),
            self.values.as_object().cloned().unwrap_or_default(),
        ]);
        inputs.sort_all_objects();
        inputs
    }

    /// Returns an entry for each document of the manifest, which is `None` if it is unreadable.
    fn manifest_entries(&self) -> impl Iterator<Item = Option<(Reference, Value)>> {
        let documents = self.manifest.iter().flat_map(|manifest| documents(manifest));
        documents.map(|object| object.and_then(|object| Some((Reference::of(&object)?, object))))
    }

    pub fn objects(&self) -> Vec<(Reference, Value)> {
        self.manifest_entries().flatten().collect()
    }

    /// Returns how many documents of the manifest [`Self::objects`] has to leave out.
    pub fn count_unreadable_objects(&self) -> usize {
        self.manifest_entries().filter(Option::is_none).count()
    }

    pub fn namespace_of<'a>(&'a self, object: &'a Reference) -> &'a str {
        object.namespace.as_deref().unwrap_or(&self.namespace)
    }

    /// Returns those of its Deployments and StatefulSets that exist, and how many do not.
    pub fn workloads(&self, host: &View<'_>) -> Result<(Vec<Workload>, u64), Halt> {
        let wanted = self.objects().into_iter().filter_map(|(object, _)| {
            let kind = WorkloadKind::parse(&object.kind)?;
            (kind != WorkloadKind::DaemonSet && object.api_version.starts_with("apps/"))
                .then_some((kind, object))
        });
        let found = Halt::all(wanted.map(|(kind, object)| {
            let listing = Workload::replicated(host, self.namespace_of(&object))?;
            let all = listing.requiring(|it| it.name.as_ref() == Some(&object.name))?;
            Ok(all.into_iter().find(|live| live.kind == kind && live.name() == object.name))
        }))?;
        let missing = found.iter().filter(|it| it.is_none()).count() as u64;
        Ok((found.into_iter().flatten().collect(), missing))
    }

    pub fn addon(&self, host: &View<'_>) -> Result<Addon, Halt> {
        let (workloads, missing) = self.workloads(host)?;
        let bare = self.objects().into_iter().filter(|(it, _)| it.kind == "Pod").map(|(it, _)| {
            let pod = Pod::find(host, self.namespace_of(&it), &it.name)?;
            Ok(pod.is_some_and(|pod| pod.is_ready() || pod.status.phase == Phase::Succeeded))
        });
        let bare = Halt::all(bare)?;
        let sum =
            |count: fn(&Workload) -> u64| workloads.iter().map(count).fold(0, u64::saturating_add);
        let pods = sum(Workload::pods).saturating_add(missing + bare.len() as u64);
        let ready =
            sum(Workload::ready).saturating_add(bare.iter().filter(|it| **it).count() as u64);
        Ok(Addon {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            state: State::of(&self.info.status, ready, pods),
            revision: self.revision,
            chart: self.chart_name().into(),
            chart_version: self.chart_version().into(),
            ready,
            pods,
        })
    }
}

/// Returns the documents of a YAML stream that are not empty. One that is not YAML is `None`.
pub fn documents(stream: &str) -> Vec<Option<Value>> {
    let parse = |text: &str| Some(yaml::parse(&Source::new("manifest", text)).ok()?.to_value());
    let stream = format!("\n{stream}");
    stream.split("\n---").map(parse).filter(|it| *it != Some(Value::Null)).collect()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Addon {
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub revision: u64,
    pub chart: String,
    pub chart_version: String,
    /// Neither of these two counts includes the pods of DaemonSets.
    pub ready: u64,
    pub pods: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Failed,
    Deployed,
    Available,
    Unavailable,
}

impl State {
    fn of(status: &str, ready: u64, pods: u64) -> Self {
        match serde_json::from_value(status.into()) {
            Ok(Self::Deployed) if ready >= pods => Self::Deployed,
            Ok(Self::Deployed) if ready > 0 => Self::Available,
            Ok(Self::Deployed) => Self::Unavailable,
            other => other.unwrap_or(Self::Failed),
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(json!(self).as_str().ok_or(fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(values: Value, manifest: &str) -> Value {
        json!({
            "name": "one", "namespace": "a", "version": 1, "info": { "status": "deployed" },
            "chart": {
                "metadata": { "name": "app", "version": "1.0.0" },
                "lock": null, "templates": [{ "name": "empty", "data": null }], "files": null,
                "values": null,
            },
            "config": values,
            "manifest": manifest,
        })
    }

    fn read(release: &Value) -> Result<Release, Halt> {
        Release::from_dry_run(&format!("Pulled: r.test/app\n{release}\n"))
    }

    #[test]
    fn a_null_among_the_values_is_a_change() {
        let inputs = |values| read(&release(values, "")).unwrap().inputs();
        assert_eq!(inputs(Value::Null), inputs(json!({})));
        assert_ne!(inputs(json!({ "probe": null })), inputs(json!({})));
    }

    #[test]
    fn a_missing_field_is_named_and_an_unreadable_object_is_counted() {
        let manifest = "---\n# Source: a\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\n\
            ---\n# Source: empty\n---\nkind: [\n---\napiVersion: v1\nkind: List\n";
        let mut release = release(Value::Null, manifest);
        let whole = read(&release).unwrap();
        assert_eq!((whole.objects().len(), whole.count_unreadable_objects()), (1, 2));
        release["chart"]["metadata"] = json!({ "name": "app" });
        let message = "cannot read the release that Helm printed: the field `chart.metadata.version` is missing";
        assert_eq!(read(&release).unwrap_err(), Halt::Refuse(message.into()));
    }
}
