//! The static pods of a control-plane host, as their manifests define them.
//!
//! People edit these files by hand, so they say more about a control plane than its installer's
//! settings do.

use serde_json::Value;

use super::distribution::Distribution;
use crate::host::{Halt, Site, View};
use crate::remote::Script;
use crate::remote::sections::{self, Sections};
use crate::sh;
use crate::source::{Source, yaml};

pub const API_SERVER: &str = "kube-apiserver";
pub const ETCD: &str = "etcd";

pub struct StaticPods {
    pub host_name: String,
    /// They are sorted by path, and include those that a removal has set aside.
    pub all: Vec<StaticPod>,
}

#[derive(Debug, Clone)]
pub struct StaticPod {
    pub path: String,
    pub text: String,
    /// It is null if the file is not valid YAML.
    pub manifest: Value,
}

/// A path of the host that a container mounts.
#[derive(Debug, PartialEq)]
pub struct Mount<'a> {
    pub host_path: &'a str,
    pub mount_path: &'a str,
    /// The volume's `type`, such as `Directory` or `File`.
    pub kind: &'a str,
}

impl StaticPods {
    pub fn read(host: &View<'_>, site: Site) -> Result<Self, Halt> {
        let folders = Distribution::layouts().flat_map(|layout| layout.static_pod_folders);
        let script = sh! {
            sections::prelude(), "section name; uname -n\n",
            "for folder in ", Script::words(folders), "; do for path in \"$folder\"/*; do ",
            "[ ! -f \"$path\" ] || show \"$path\"; done; done",
        };
        let text = host.query_at(site, script)?.text();
        let sections = Sections::new(&text);
        let files = sections.all().filter(|(name, _)| name.starts_with('/'));
        let mut all: Vec<_> = files.map(|(path, text)| StaticPod::parse(path, text)).collect();
        all.sort_by(|left, right| left.path.cmp(&right.path));
        Ok(Self { host_name: sections.text("name").into(), all })
    }

    /// Returns the pod of one of the control plane's own programs.
    pub fn component(&self, name: &str) -> Option<&StaticPod> {
        self.all.iter().find(|pod| pod.file_name().strip_suffix(".yaml") == Some(name))
    }

    pub fn kube_vip(&self) -> Option<&StaticPod> {
        self.all.iter().find(|pod| {
            pod.manifest["metadata"]["name"] == "kube-vip"
                || pod.images().any(|image| image.contains("/kube-vip"))
        })
    }
}

impl StaticPod {
    pub fn parse(path: &str, text: &str) -> Self {
        let manifest = yaml::parse(&Source::new(path, text)).map(|document| document.to_value());
        Self {
            path: path.into(),
            text: format!("{text}\n"),
            manifest: manifest.unwrap_or_default(),
        }
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        let spec = &self.manifest["spec"];
        items(&spec["containers"]).chain(items(&spec["initContainers"]))
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.containers().filter_map(|container| container["image"].as_str())
    }

    /// Returns the first container's command line, with each flag and its value as one word.
    pub fn command(&self) -> Vec<String> {
        let container = &self.manifest["spec"]["containers"][0];
        let words = items(&container["command"]).chain(items(&container["args"]));
        let mut words = words.filter_map(Value::as_str).peekable();
        let mut command = Vec::new();
        while let Some(word) = words.next() {
            let lacks_value = word.starts_with("--") && !word.contains('=');
            command.push(match words.next_if(|next| lacks_value && !next.starts_with('-')) {
                Some(value) => format!("{word}={value}"),
                None => word.to_owned(),
            });
        }
        command
    }

    /// Returns the value of a flag, whose name has no dashes in front. The last one counts.
    pub fn flag(&self, name: &str) -> Option<String> {
        let command = self.command();
        let mut flags = command.iter().filter_map(|word| split_flag(word));
        flags.rfind(|(flag, _)| *flag == name).map(|(_, value)| value.to_owned())
    }

    pub fn mounts(&self) -> Vec<Mount<'_>> {
        let mounts = self.containers().flat_map(|container| items(&container["volumeMounts"]));
        mounts.filter_map(|mount| self.mount(mount)).collect()
    }

    fn mount<'a>(&'a self, mount: &'a Value) -> Option<Mount<'a>> {
        let mut volumes = items(&self.manifest["spec"]["volumes"]);
        let source = &volumes.find(|volume| volume["name"] == mount["name"])?["hostPath"];
        Some(Mount {
            host_path: source["path"].as_str()?.trim_end_matches('/'),
            mount_path: mount["mountPath"].as_str()?.trim_end_matches('/'),
            kind: source["type"].as_str().unwrap_or_default(),
        })
    }

    /// Returns where a path inside the pod lies on the host, if it is mounted from there.
    pub fn on_host(&self, path: &str) -> Option<String> {
        let below = |mount: &Mount<'_>| {
            let rest = path.strip_prefix(mount.mount_path)?;
            (rest.is_empty() || rest.starts_with('/'))
                .then(|| (mount.mount_path.len(), format!("{}{rest}", mount.host_path)))
        };
        self.mounts().iter().filter_map(below).max().map(|(_, path)| path)
    }

    /// Returns the path on the host that a flag names.
    pub fn path_of(&self, flag: &str) -> Option<String> {
        self.on_host(self.flag(flag)?.trim_end_matches('/'))
    }
}

/// Splits `--name=value`.
pub fn split_flag(word: &str) -> Option<(&str, &str)> {
    word.strip_prefix("--")?.split_once('=')
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::StaticPod;

    #[test]
    fn a_flag_leads_through_the_innermost_mount_to_a_path_of_the_host() {
        let pod = StaticPod::parse(
            "/m/a.yaml",
            "spec:
               containers:
               - command: [a, --one=/etc/in/x, --two, /etc/in/deep/y, --on]
                 args: [--three=/etc/inner]
                 volumeMounts: [{name: v, mountPath: /etc/in/}, {name: w, mountPath: /etc/in/deep}]
               volumes: [{name: v, hostPath: {path: /srv/v}}, {name: w, hostPath: {path: /srv/w}}]",
        );
        assert_eq!(pod.path_of("one").as_deref(), Some("/srv/v/x"));
        assert_eq!(pod.path_of("two").as_deref(), Some("/srv/w/y"));
        assert_eq!((pod.flag("three").is_some(), pod.path_of("three")), (true, None));
        assert_eq!(StaticPod::parse("/m/b.yaml", "{").command(), [""; 0]);
    }
}
