//! What a site has changed in the files that `kubeadm upgrade` writes anew.
//!
//! kubeadm builds the static pods and the kubelet's configuration from its ConfigMaps alone, so an
//! upgrade would drop each edit by hand, such as the one that turns on encryption. The edits are found
//! by comparing the host's files with what its kubeadm writes, and go to the new kubeadm as patches.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::super::control_plane::{ExistingHost, MANIFESTS};
use super::super::{KubeletConfiguration, LAYOUT};
use super::Configuration;
use crate::host::files::RemotePath;
use crate::host::packages::in_private;
use crate::host::{Halt, View};
use crate::kube::api::patch::Merging;
use crate::kube::static_pods::{ETCD, StaticPod, items};
use crate::kube::version::Version;
use crate::remote::Script;
use crate::remote::sections::Sections;
use crate::sh;
use crate::source::{Source, yaml};

/// kubeadm copies these from its environment into the pods.
pub const UNSET_PROXY: &str =
    "unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY\n";

/// kubeadm chooses these of etcd's flags by how the member joined, or by its version.
const NOT_THE_SITES: [&str; 7] = [
    "--initial-cluster=",
    "--initial-cluster-state=",
    "--force-new-cluster",
    "--experimental-initial-corrupt-check=true",
    "--experimental-watch-progress-notify-interval=5s",
    "--feature-gates=InitialCorruptCheck=true",
    "--watch-progress-notify-interval=5s",
];

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodEdits {
    /// Whole words, which replace those of kubeadm's flags that have the same name.
    flags: Vec<String>,
    removed_flags: BTreeSet<String>,
    container: Map<String, Value>,
    spec: Map<String, Value>,
    metadata: Map<String, Value>,
}

/// The edits of each static pod that has any.
pub type Edits = BTreeMap<String, PodEdits>;

/// The static pods as the installed kubeadm would write them.
pub struct Baseline(BTreeMap<String, StaticPod>);

impl Baseline {
    /// The inner error has what kubeadm says.
    pub fn read(
        host: &View<'_>,
        config: &Configuration,
        me: &ExistingHost,
        node: &str,
    ) -> Result<Result<Self, String>, Halt> {
        let Some(version) = installed_kubeadm(host)? else {
            return Ok(Err("kubeadm is not installed".into()));
        };
        let file = config.for_host(version, node, SocketAddr::new(me.address, me.port));
        let etcd = if me.has_stacked_etcd() {
            "kubeadm init phase etcd local --config config >&2 &&\n"
        } else {
            ""
        };
        let reply = host.query(in_private(sh! {
            Script::from_code(UNSET_PROXY), "mount -n -t tmpfs enlist ", MANIFESTS, " && mount -n -t tmpfs enlist /var/lib &&\n",
            "printf %s ", file, " >config && kubeadm init phase control-plane all --config config >&2 &&\n",
            Script::from_code(etcd), "cd ", MANIFESTS, " && show *.yaml",
        }))?;
        if !reply.succeeded() {
            let said = reply.error_text();
            let last = said.lines().rfind(|line| !line.starts_with("To see the stack trace"));
            return Ok(Err(last.unwrap_or_default().to_owned()));
        }
        let text = reply.text();
        let pod = |(file, text): (&str, &str)| {
            (file.trim_end_matches(".yaml").to_owned(), StaticPod::parse(file, text))
        };
        Ok(Ok(Self(Sections::new(&text).all().map(pod).collect())))
    }

    pub fn edits(&self, config: &Configuration, me: &ExistingHost) -> Edits {
        let compare = |(name, pod): (&str, &StaticPod)| {
            let mut edits = PodEdits::between(self.0.get(name)?, pod, name == ETCD);
            // A flag that was put in the ConfigMap is meant to come with the next upgrade.
            edits
                .removed_flags
                .retain(|flag| !config.sets_flag(name, flag.trim_start_matches('-')));
            (edits != PodEdits::default()).then(|| (name.to_owned(), edits))
        };
        me.components().filter_map(compare).collect()
    }

    /// Returns the name and the content of each patch.
    pub fn patches(&self, edits: &Edits) -> Vec<(String, String)> {
        let patch = |(name, edits): (&String, &PodEdits)| {
            Some((
                format!("{name}+strategic.json"),
                edits.patch(name, self.0.get(name)?).to_string(),
            ))
        };
        edits.iter().filter_map(patch).collect()
    }
}

pub fn installed_kubeadm(host: &View<'_>) -> Result<Option<Version>, Halt> {
    Ok(Version::parse(host.query(sh!("kubeadm version --output short"))?.text().trim()))
}

fn name_of(word: &str) -> &str {
    word.split('=').next().unwrap_or(word)
}

/// Returns what `actual` has beyond `base`. Of a list, that is the entries which `base` lacks.
fn additions(base: &Value, actual: &Value, skipped: &[&str]) -> Map<String, Value> {
    let fields = actual
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !skipped.contains(&key.as_str()));
    let addition = |(key, value): (&String, &Value)| {
        let added = match (&base[key], value) {
            (Value::Array(had), Value::Array(has)) => {
                Value::from_iter(has.iter().filter(|it| !had.contains(it)).cloned())
            }
            (had, has) => Merging::default().patch(had, has)?,
        };
        (added != json!([]) && added != json!({})).then(|| (key.clone(), added))
    };
    fields.filter_map(addition).collect()
}

impl PodEdits {
    fn between(base: &StaticPod, actual: &StaticPod, is_etcd: bool) -> Self {
        let words = |pod: &StaticPod| {
            let is_sites =
                |word: &String| !is_etcd || !NOT_THE_SITES.iter().any(|it| word.starts_with(it));
            Vec::from_iter(pod.command().into_iter().skip(1).filter(is_sites))
        };
        let (had, has) = (words(base), words(actual));
        let named = |words: &[String], name: &str| {
            Vec::from_iter(words.iter().filter(|it| name_of(it) == name).cloned())
        };
        let flags =
            has.iter().filter(|word| named(&had, name_of(word)) != named(&has, name_of(word)));
        let removed =
            had.iter().map(|word| name_of(word)).filter(|name| named(&has, name).is_empty());

        let (base, actual) = (&base.manifest, &actual.manifest);
        let (old, own) = (&base["spec"]["containers"][0], &actual["spec"]["containers"][0]);
        const PROBES: [&str; 3] = ["livenessProbe", "readinessProbe", "startupProbe"];
        let mut container = additions(
            old,
            own,
            &[&["name", "image", "command", "args", "ports"][..], &PROBES].concat(),
        );
        // kubeadm changes its probes' paths and ports from one version to the next, but not their kind.
        for key in PROBES.into_iter().filter(|key| {
            own[key].is_object() && own[key]["httpGet"]["host"] != old[key]["httpGet"]["host"]
        }) {
            let mut probe = own[key].clone();
            probe["$patch"] = "replace".into();
            container.insert(key.into(), probe);
        }
        let mut spec = additions(&base["spec"], &actual["spec"], &["containers"]);
        let sidecars = Vec::from_iter(items(&actual["spec"]["containers"]).skip(1).cloned());
        spec.extend((!sidecars.is_empty()).then(|| ("containers".into(), sidecars.into())));
        Self {
            flags: flags.cloned().collect(),
            removed_flags: removed.map(str::to_owned).collect(),
            container,
            spec,
            metadata: additions(&base["metadata"], &actual["metadata"], &["creationTimestamp"]),
        }
    }

    fn patch(&self, name: &str, base: &StaticPod) -> Value {
        let is_replaced = |word: &String| {
            self.removed_flags.contains(name_of(word))
                || self.flags.iter().any(|it| name_of(it) == name_of(word))
        };
        let command = base
            .command()
            .into_iter()
            .filter(|word| !is_replaced(word))
            .chain(self.flags.iter().cloned());
        let mut container = self.container.clone();
        container
            .extend([("name".into(), name.into()), ("command".into(), Value::from_iter(command))]);
        let mut spec = self.spec.clone();
        let sidecars = spec.remove("containers").unwrap_or_default();
        spec.insert(
            "containers".into(),
            [container.into()].into_iter().chain(items(&sidecars).cloned()).collect(),
        );
        json!({ "metadata": self.metadata, "spec": spec })
    }

    /// It names no value, since one may be a secret.
    pub fn summary(&self) -> String {
        let flags: BTreeSet<&str> = self.flags.iter().map(|word| name_of(word)).collect();
        let removed = self.removed_flags.iter().map(|name| format!("no {name}"));
        let fields = [&self.container, &self.spec, &self.metadata]
            .into_iter()
            .flat_map(Map::keys)
            .map(|key| format!("its {key}"));
        Vec::from_iter(flags.into_iter().map(str::to_owned).chain(removed).chain(fields)).join(", ")
    }
}

/// Returns the settings in which the host's kubelet differs from the cluster's configuration.
pub fn of_kubelet(host: &View<'_>) -> Result<Map<String, Value>, Halt> {
    let (cluster, own) = (
        KubeletConfiguration::read_as::<Value>(host),
        host.read_text(&RemotePath::fixed(LAYOUT.kubelet_config)),
    );
    let (cluster, own) = (cluster?, own?.1.unwrap_or_default());
    let own = yaml::parse(&Source::new(LAYOUT.kubelet_config, &own))
        .map(|it| it.to_value())
        .unwrap_or_default();
    let patch = Merging::default().patch(&cluster, &own).unwrap_or_default();
    let mut edits = patch.as_object().cloned().unwrap_or_default();
    // kubeadm writes a zero for some settings that it leaves to the kubelet, and keeps the socket apart.
    let is_unset = |value: &Value| *value == "0s" || *value == "" || *value == json!({});
    edits.retain(|key, value| {
        !["apiVersion", "kind", "containerRuntimeEndpoint"].contains(&key.as_str())
            && !is_unset(value)
    });
    Ok(edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(flags: &str, volumes: &[&str]) -> StaticPod {
        let command = Vec::from_iter(["etcd"].into_iter().chain(flags.split(' ')));
        let volumes = Vec::from_iter(volumes.iter().map(|name| json!({ "name": name })));
        let manifest = json!({ "spec": { "containers": [{ "name": "etcd", "command": command }], "volumes": volumes } });
        StaticPod::parse("etcd.yaml", &manifest.to_string())
    }

    #[test]
    fn the_sites_changes_are_laid_over_what_the_new_kubeadm_writes() {
        let old = pod("--a=1 --b=1 --c=1 --old=1 --initial-cluster=me", &["data"]);
        let actual = pod(
            "--a=1 --b=2 --mine=s3cret --old=1 --initial-cluster=me,you --initial-cluster-state=existing",
            &["data", "keys"],
        );
        let edits = PodEdits::between(&old, &actual, true);
        assert_eq!(edits.summary(), "--b, --mine, no --c, its volumes");
        let patch =
            edits.patch("etcd", &pod("--a=2 --b=1 --c=1 --new=1 --initial-cluster=me", &["data"]));
        let command =
            ["etcd", "--a=2", "--new=1", "--initial-cluster=me", "--b=2", "--mine=s3cret"];
        assert_eq!(
            patch["spec"],
            json!({ "volumes": [{ "name": "keys" }], "containers": [{ "name": "etcd", "command": command }] })
        );
        assert_eq!(PodEdits::between(&old, &old, true), PodEdits::default());
    }
}
