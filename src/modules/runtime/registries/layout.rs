//! The files and keys that configure registries for each runtime and for the kubelet.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::registry::{Login, Registry};
use crate::modules::runtime::containerd::{CRI, CRI_IMAGES, File};
use crate::modules::runtime::info::DOCKER_CONFIG;

const HEADER: &str = "# Written by enlist.\n";
const LOCAL_PULL: &str = "use_local_image_pull";

/// Everything that enlist writes on a host for the registries.
#[derive(Default)]
pub struct Layout {
    /// Files that only enlist writes, with their text.
    pub files: BTreeMap<String, String>,
    pub settings: Vec<Setting>,
}

/// One of enlist's settings in a TOML or JSON file that it shares with others.
pub struct Setting {
    pub place: Place,
    pub value: Value,
    pub is_secret: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub keys: Vec<String>,
    /// The keys lead to a list, of which only this item is ours.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
}

impl Place {
    fn new(file: &str, keys: &[&str]) -> Self {
        Self { file: file.into(), keys: keys.iter().map(|key| (*key).into()).collect(), item: None }
    }
}

fn logins(all: &[Registry]) -> impl Iterator<Item = (&Registry, &Login)> {
    all.iter().filter_map(|registry| Some((registry, registry.login.as_ref()?)))
}

fn named<'a>(all: &'a [Registry], name: &str) -> Option<&'a Registry> {
    all.iter().find(|registry| registry.name == name)
}

fn authority_file(folder: &str, registry: &Registry) -> String {
    format!("{folder}/{}/enlist.crt", registry.name)
}

impl Layout {
    /// docker's `config.json`, which the kubelet and CRI-O read too.
    pub fn auth_file(&mut self, all: &[Registry], file: &str) {
        for (registry, Login { username, password }) in logins(all) {
            let value = json!({ "auth": BASE64_STANDARD.encode(format!("{username}:{password}")) });
            let place = Place::new(file, &["auths", registry.auth_key()]);
            self.settings.push(Setting { place, value, is_secret: true });
        }
    }

    fn authorities(&mut self, all: &[Registry], folder: &str) {
        let file = |it: &Registry| Some((authority_file(folder, it), it.ca.clone()?));
        self.files.extend(all.iter().filter_map(file));
    }

    /// The logins are for the pulls for which the kubelet supplies none: the sandbox image, and mirrors.
    pub fn containerd(&mut self, all: &[Registry], file: &File) -> Result<(), String> {
        let (File { path, config, .. }, plugin) =
            (file, if file.version() <= 2 { CRI } else { CRI_IMAGES });
        let place =
            |keys: &[&str]| Place::new(path, &[&["plugins", plugin, "registry"], keys].concat());
        for (registry, Login { username, password }) in logins(all) {
            let value = json!({ "username": username, "password": password });
            let place = place(&["configs", registry.server(), "auth"]);
            self.settings.push(Setting { place, value, is_secret: true });
        }

        let has_hosts = |it: &&Registry| {
            it.ca.is_some() || it.insecure || !it.mirrors.is_empty() || it.hosts_toml.is_some()
        };
        if !all.iter().any(|registry| has_hosts(&registry)) {
            return Ok(());
        }
        let present = &config["plugins"][plugin]["registry"];
        let mut configs = present["configs"].as_object().into_iter().flat_map(|it| it.values());
        if present["mirrors"].as_object().is_some_and(|mirrors| !mirrors.is_empty())
            || configs.any(|config| config.get("tls").is_some())
        {
            return Err(format!(
                "{path} has `registry.mirrors` or `registry.configs.*.tls`, and containerd \
                 cannot read hosts.toml files beside those; move them into `registries`"
            ));
        }
        let folders = present["config_path"].as_str().unwrap_or_default();
        let folder =
            folders.split(':').find(|it| !it.is_empty()).unwrap_or("/etc/containerd/certs.d");
        if folders.is_empty() {
            let (place, value) = (place(&["config_path"]), folder.into());
            self.settings.push(Setting { place, value, is_secret: false });
        }
        // From 2.1, other kinds of pull mistake a list for the name of one directory. Older daemons ignore the key.
        if folders.contains(':') && config["plugins"][CRI_IMAGES][LOCAL_PULL] != true {
            let place = Place::new(path, &["plugins", CRI_IMAGES, LOCAL_PULL]);
            self.settings.push(Setting { place, value: true.into(), is_secret: false });
        }
        self.authorities(all, folder);
        for registry in all.iter().filter(has_hosts) {
            let path = format!("{folder}/{}/hosts.toml", registry.name);
            self.files.insert(path, hosts_file(all, registry, folder));
        }
        Ok(())
    }

    pub fn crio(&mut self, all: &[Registry], auth_file: Option<&str>) {
        self.authorities(all, "/etc/containers/certs.d");
        let mut text = String::new();
        for Registry { name, insecure, mirrors, .. } in all.iter().filter(|it| !it.is_default()) {
            if *insecure || !mirrors.is_empty() {
                text += &format!("\n[[registry]]\nlocation = \"{name}\"\ninsecure = {insecure}\n");
            }
            for mirror in mirrors {
                let insecure =
                    mirror.is_plain_http || named(all, &mirror.host).is_some_and(|it| it.insecure);
                let location = format!("{}{}", mirror.host, mirror.prefix);
                text += &format!(
                    "\n[[registry.mirror]]\nlocation = \"{location}\"\ninsecure = {insecure}\n"
                );
            }
        }
        if !text.is_empty() {
            let path = "/etc/containers/registries.conf.d/90-enlist.conf";
            self.files.insert(path.into(), format!("{HEADER}{text}"));
        }
        if let Some(file) = auth_file.filter(|_| logins(all).next().is_some()).map(Value::from) {
            let keys = format!("global_auth_file = {file}\npause_image_auth_file = {file}\n");
            let path = "/etc/crio/crio.conf.d/90-enlist-registries.conf";
            self.files.insert(path.into(), format!("{HEADER}[crio.image]\n{keys}"));
        }
    }

    /// Gives a warning for each mirror that docker cannot use.
    pub fn docker(&mut self, all: &[Registry]) -> Vec<String> {
        self.authorities(all, "/etc/docker/certs.d");
        let mut list = |key, item: String| {
            let place = Place { item: Some(item.clone()), ..Place::new(DOCKER_CONFIG, &[key]) };
            self.settings.push(Setting { place, value: item.into(), is_secret: false });
        };
        let mut warnings = Vec::new();
        for registry in all {
            if registry.insecure && !registry.is_default() {
                list("insecure-registries", registry.name.clone());
            }
            for mirror in &registry.mirrors {
                if registry.is_docker_hub() && mirror.prefix.is_empty() {
                    list("registry-mirrors", mirror.origin());
                } else {
                    warnings.push(format!(
                        "docker will not use {}{} for {}: it takes mirrors only of docker.io, and with no path",
                        mirror.origin(), mirror.prefix, registry.name
                    ));
                }
            }
        }
        warnings
    }
}

/// containerd tries each `host` in order, and then `server`. 1.6 wants the table even if it is empty.
fn hosts_file(all: &[Registry], registry: &Registry, folder: &str) -> String {
    if let Some(text) = &registry.hosts_toml {
        return format!("{HEADER}{text}");
    }
    let trust = |registry: Option<&Registry>| match registry {
        Some(it) if it.insecure => "skip_verify = true\n".to_owned(),
        Some(it) if it.ca.is_some() => {
            format!("ca = {}\n", Value::from(authority_file(folder, it)))
        }
        _ => String::new(),
    };
    let (server, own_trust) = (registry.server(), trust(Some(registry)));
    let mut text = match registry.insecure {
        // Without a `server`, containerd falls back to the registry in the image's name.
        _ if registry.is_default() => format!("{HEADER}{own_trust}\n[host]\n"),
        true => format!("{HEADER}server = \"http://{server}\"\n\n[host]\n"),
        false => format!("{HEADER}server = \"https://{server}\"\n{own_trust}\n[host]\n"),
    };
    for mirror in &registry.mirrors {
        text += &format!(
            "\n[host.\"{}/v2{}\"]\ncapabilities = [\"pull\", \"resolve\"]\noverride_path = true\n{}",
            mirror.origin(),
            mirror.prefix,
            trust(named(all, &mirror.host)),
        );
    }
    if registry.insecure && !registry.is_default() {
        text += &format!("\n[host.\"https://{server}\"]\n{own_trust}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::super::registry::parse_all;
    use super::*;

    fn registries() -> Vec<Registry> {
        parse_all(&json!([
            { "name": "docker.io", "mirrors": ["https://m.test/v2/hub/", "http://n.test"] },
            { "name": "m.test", "ca": "PEM", "username": "me", "password": "pw" },
        ]))
        .unwrap()
    }

    fn file(config: Value) -> File {
        File { config, ..File::default() }
    }

    fn read(layout: &Layout, path: &str) -> Value {
        toml::from_str(&layout.files[path]).unwrap()
    }

    #[test]
    fn containerd_2_gets_its_own_plugin_and_keeps_its_folder() {
        let with = |registry: Value| {
            file(json!({ "version": 3, "plugins": { CRI_IMAGES: { "registry": registry } } }))
        };
        let mut layout = Layout::default();
        layout.containerd(&registries(), &with(json!({ "config_path": "/own" }))).unwrap();
        let keys: Vec<_> = layout.settings.iter().map(|it| it.place.keys.join(" ")).collect();
        assert_eq!(keys, ["plugins io.containerd.cri.v1.images registry configs m.test auth"]);
        let hosts = read(&layout, "/own/docker.io/hosts.toml");
        assert_eq!(hosts["server"], "https://registry-1.docker.io");
        assert_eq!(hosts["host"]["https://m.test/v2/hub"]["ca"], "/own/m.test/enlist.crt");
        assert!(
            layout.containerd(&registries(), &with(json!({ "mirrors": { "a": {} } }))).is_err()
        );
    }

    #[test]
    fn a_list_of_folders_gets_the_kind_of_pull_that_reads_it() {
        let list = json!({ "config_path": "/own:/other" });
        for (version, plugins, is_set) in [
            (3, json!({ CRI_IMAGES: { "registry": list, LOCAL_PULL: false } }), true),
            (3, json!({ CRI_IMAGES: { "registry": list, LOCAL_PULL: true } }), false),
            (2, json!({ "io.containerd.grpc.v1.cri": { "registry": list } }), true),
        ] {
            let config = json!({ "version": version, "plugins": plugins });
            let mut layout = Layout::default();
            layout.containerd(&registries(), &file(config.clone())).unwrap();
            let keys = ["plugins", CRI_IMAGES, LOCAL_PULL];
            let found = layout.settings.iter().any(|it| it.place.keys == keys && it.value == true);
            assert_eq!(found, is_set, "{config}");
            assert!(layout.files.contains_key("/own/docker.io/hosts.toml"));
        }
    }

    #[test]
    fn crio_takes_every_mirror_and_docker_warns_of_one_with_a_path() {
        let mut layout = Layout::default();
        layout.crio(&registries(), Some("/auth.json"));
        assert_eq!(
            read(&layout, "/etc/containers/registries.conf.d/90-enlist.conf")["registry"][0]["mirror"],
            json!([{ "location": "m.test/hub", "insecure": false }, { "location": "n.test", "insecure": true }])
        );
        let crio = read(&layout, "/etc/crio/crio.conf.d/90-enlist-registries.conf");
        assert_eq!(crio["crio"]["image"]["pause_image_auth_file"], "/auth.json");
        assert_eq!(layout.docker(&registries()).len(), 1);
        assert_eq!(layout.settings[0].value, "http://n.test");
    }
}
