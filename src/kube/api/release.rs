//! Helm's releases, read from the Secrets in which Helm keeps them. That takes no `helm`.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::object::Reference;
use super::rollout::Workload;
use super::{ask, get, text};
use crate::host::{Halt, View};
use crate::kube::actions::kubectl;
use crate::source::{Source, inputs, yaml};

/// One revision, as Helm stores it and as its dry run prints it.
#[derive(Debug, Clone)]
pub struct Release(Value);

/// A revision that the cluster has.
#[derive(Debug, Clone)]
pub struct Stored {
    namespace: String,
    secret: String,
    pub name: String,
    pub revision: u32,
    pub status: String,
}

impl Stored {
    /// In the order of their revisions.
    pub fn list(host: &View<'_>, namespace: Option<&str>) -> Result<Vec<Self>, Halt> {
        const FIELDS: &str = r#"--output=jsonpath={range .items[*]}{.metadata.namespace} {.metadata.name} {.metadata.labels.name} {.metadata.labels.version} {.metadata.labels.status}{"\n"}{end}"#;
        let within = namespace.map_or("--all-namespaces".into(), |it| format!("--namespace={it}"));
        let listing =
            ask(host, kubectl(["get", "secrets", &within, "--selector=owner=helm", FIELDS]))?;
        let stored = |line: &str| {
            let words: Vec<String> = line.split(' ').map(Into::into).collect();
            let [namespace, secret, name, revision, status] = words.try_into().ok()?;
            Some(Self { namespace, secret, name, revision: revision.parse().ok()?, status })
        };
        let mut all: Vec<Self> = listing.text().lines().filter_map(stored).collect();
        all.sort_by_key(|it| it.revision);
        Ok(all)
    }

    pub fn is_installed(&self) -> bool {
        self.status != "uninstalled"
    }

    pub fn read(&self, host: &View<'_>) -> Result<Release, Halt> {
        let Self { namespace, secret, .. } = self;
        let object = get(host, &format!("/api/v1/namespaces/{namespace}/secrets/{secret}"))?;
        let decoded = object.and_then(|object| {
            let inner = BASE64_STANDARD.decode(object["data"]["release"].as_str()?).ok()?;
            let packed = BASE64_STANDARD.decode(inner).ok()?;
            Release::parse(&inputs::read_to_limit(flate2::read::GzDecoder::new(&packed[..])).ok()?)
        });
        decoded.ok_or_else(|| {
            Halt::Refuse(format!("the Secret {namespace}/{secret} holds no release of Helm's"))
        })
    }
}

impl Release {
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(Value::is_object).map(Self)
    }

    /// The last revision of each that is installed, by namespace and name.
    pub fn all(host: &View<'_>, namespace: Option<&str>) -> Result<Vec<Self>, Halt> {
        let stored = Stored::list(host, namespace)?;
        let last: BTreeMap<_, _> =
            stored.iter().map(|it| ((&it.namespace, &it.name), it)).collect();
        Halt::all(last.values().filter(|it| it.is_installed()).map(|it| it.read(host)))
    }

    pub fn name(&self) -> String {
        text(&self.0["name"])
    }

    pub fn namespace(&self) -> String {
        text(&self.0["namespace"])
    }

    pub fn revision(&self) -> u64 {
        self.0["version"].as_u64().unwrap_or(0)
    }

    pub fn chart_name(&self) -> String {
        text(&self.0["chart"]["metadata"]["name"])
    }

    pub fn chart_version(&self) -> String {
        text(&self.0["chart"]["metadata"]["version"])
    }

    /// Helm's last words on it, such as why it failed.
    pub fn description(&self) -> String {
        text(&self.0["info"]["description"])
    }

    /// Equal for two revisions of one chart with the same values. Manifests cannot tell that,
    /// since a template may make a new password each time.
    pub fn recipe(&self) -> Value {
        let chart = &self.0["chart"];
        let files = |key: &str| {
            let files = super::items(&chart[key]).map(|file| (text(&file["name"]), &file["data"]));
            serde_json::json!(files.collect::<BTreeMap<_, _>>())
        };
        let map = |value: &Value| Value::from(value.as_object().cloned().unwrap_or_default());
        let mut recipe = serde_json::json!([
            self.chart_name(),
            self.chart_version(),
            chart["metadata"]["appVersion"],
            chart["lock"]["digest"],
            files("templates"),
            files("files"),
            map(&chart["values"]),
            map(&self.0["config"]),
        ]);
        recipe.sort_all_objects();
        recipe
    }

    /// The values that it was given, without the chart's own.
    pub fn values(&self) -> &Value {
        &self.0["config"]
    }

    pub fn objects(&self) -> Vec<(Reference, Value)> {
        let objects = documents(&text(&self.0["manifest"]));
        objects.into_iter().filter_map(|object| Some((Reference::of(&object)?, object))).collect()
    }

    /// Those of its Deployments and StatefulSets that exist, and how many do not.
    pub fn workloads(&self, host: &View<'_>) -> Result<(Vec<Workload>, u64), Halt> {
        let wanted = self.objects().into_iter().map(|(reference, _)| reference).filter(|it| {
            ["Deployment", "StatefulSet"].contains(&it.kind.as_str())
                && it.api_version.starts_with("apps/")
        });
        let found = Halt::all(wanted.map(|it| {
            let all = Workload::replicated(host, Some(&it.namespace.unwrap_or(self.namespace())))?;
            Ok(all.into_iter().find(|live| live.kind == it.kind && live.name() == it.name))
        }))?;
        let missing = found.iter().filter(|it| it.is_none()).count() as u64;
        Ok((found.into_iter().flatten().collect(), missing))
    }

    pub fn addon(&self, host: &View<'_>) -> Result<Addon, Halt> {
        let (workloads, missing) = self.workloads(host)?;
        let bare = self.objects().into_iter().filter(|(it, _)| it.kind == "Pod").map(|(it, _)| {
            let namespace = it.namespace.unwrap_or(self.namespace());
            let pod = get(host, &format!("/api/v1/namespaces/{namespace}/pods/{}", it.name))?;
            Ok(pod.is_some_and(|pod| super::pod::is_ready(&pod) || super::pod::has_succeeded(&pod)))
        });
        let bare = Halt::all(bare)?;
        let sum =
            |count: fn(&Workload) -> u64| workloads.iter().map(count).fold(0, u64::saturating_add);
        let pods = sum(Workload::pods).saturating_add(missing + bare.len() as u64);
        let ready =
            sum(Workload::ready).saturating_add(bare.iter().filter(|it| **it).count() as u64);
        Ok(Addon {
            namespace: self.namespace(),
            name: self.name(),
            state: State::of(&text(&self.0["info"]["status"]), ready, pods),
            revision: self.revision(),
            chart: self.chart_name(),
            chart_version: self.chart_version(),
            ready,
            pods,
        })
    }
}

/// The objects of a YAML stream. One that cannot be read is left out.
pub fn documents(stream: &str) -> Vec<Value> {
    let parse = |text: &str| Some(yaml::parse(&Source::new("manifest", text)).ok()?.to_value());
    let stream = format!("\n{stream}");
    stream.split("\n---").filter_map(parse).filter(Value::is_object).collect()
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Addon {
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub revision: u64,
    pub chart: String,
    pub chart_version: String,
    /// DaemonSets aside.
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
        out.pad(&text(&serde_json::json!(self)))
    }
}
