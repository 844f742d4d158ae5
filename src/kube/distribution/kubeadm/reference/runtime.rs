//! The configuration of the reference node's container runtime.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::remote::Script;
use crate::remote::sections::Sections;

#[derive(Debug, Default)]
pub enum RuntimeConfig {
    Containerd {
        config: Value,
        /// The `hosts.toml` and `*.crt` files below `config_path`, by their paths.
        host_files: BTreeMap<String, String>,
    },
    /// Each of its `registries.conf` files, in the order in which it reads them.
    Crio(Vec<Value>),
    /// Its `daemon.json`.
    Docker(Value),
    #[default]
    Unknown,
}

impl RuntimeConfig {
    /// containerd may have come with Docker, but the other two run only for a kubelet. Its dump
    /// includes the files that it imports.
    pub fn script() -> Script {
        Script::from_code(
            r#"if [ -S /run/crio/crio.sock ]; then section crio
show /etc/containers/registries.conf /etc/containers/registries.conf.d/*.conf
elif [ -S /run/cri-dockerd.sock ]; then section docker; cat /etc/docker/daemon.json
else dump=$(containerd config dump 2>/dev/null || cat /etc/containerd/config.toml)
section containerd; printf '%s\n' "$dump"
for folder in $(printf '%s\n' "$dump" | sed -n 's/^ *config_path *= *.\(\/.*\).$/\1/p' | tr : '\n'); do
show "$folder"/*/hosts.toml "$folder"/*/*.crt; done; fi"#,
        )
    }

    pub fn parse(sections: &Sections<'_>) -> Self {
        let toml = |text| toml::from_str::<Value>(text).unwrap_or_default();
        let files = |wanted: fn(&str) -> bool| -> BTreeMap<&str, &str> {
            sections.all().filter(|(name, _)| wanted(name)).collect()
        };
        if let Some(config) = sections.get("containerd") {
            let host_files = files(|name| name.ends_with("/hosts.toml") || name.ends_with(".crt"));
            let host_files = (host_files.into_iter())
                .filter(|(path, _)| *path != super::LAYOUT.ca_certificate)
                .map(|(path, text)| (path.to_owned(), text.to_owned()));
            Self::Containerd { config: toml(config), host_files: host_files.collect() }
        } else if sections.get("crio").is_some() {
            Self::Crio(files(|name| name.ends_with(".conf")).into_values().map(toml).collect())
        } else if let Some(config) = sections.get("docker") {
            Self::Docker(serde_json::from_str(config).unwrap_or_default())
        } else {
            Self::Unknown
        }
    }
}

/// Returns a setting of containerd's CRI plugin, which version 3 of the file splits in two. `path`
/// is a JSON pointer.
pub fn cri_setting<'a>(config: &'a Value, path: &str) -> Option<&'a Value> {
    ["io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime", "io.containerd.grpc.v1.cri"]
        .into_iter()
        .find_map(|plugin| config.get("plugins")?.get(plugin)?.pointer(path))
}
