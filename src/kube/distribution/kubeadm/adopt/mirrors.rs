//! Turns the reference node's registry mirrors into entries of the `registries` setting.
//!
//! A login is never taken along. A registry that has one is named instead.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::super::reference::Reference;
use super::super::reference::files::is_plain;
use super::super::reference::runtime::{RuntimeConfig, cri_setting};
use super::{Adoption, Context, Part, listed};
use crate::host::Halt;
use crate::modules::is_valid_registry;
use crate::sh;

#[derive(Default, Serialize)]
struct Registry {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mirrors: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ca: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    insecure: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    hosts_toml: Option<String>,
}

#[derive(Default)]
struct Found {
    registries: IndexMap<String, Registry>,
    /// The registries and mirrors that the reference node logs in to.
    with_login: Vec<String>,
    /// The registries that have a setting which `registries` cannot express.
    inexpressible: Vec<String>,
}

pub(super) fn adopt(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    let Some(reference) = &context.reference else { return Ok(()) };
    let mut found = Found::default();
    match &reference.runtime {
        RuntimeConfig::Containerd { config, host_files } => {
            found.containerd(context, reference, config, host_files)?
        }
        RuntimeConfig::Crio(files) => files.iter().for_each(|file| found.crio(file)),
        RuntimeConfig::Docker(config) => found.docker(config),
        RuntimeConfig::Unknown => {}
    }
    let Found { mut registries, with_login, mut inexpressible } = found;
    let is_open = |name: &String| !context.request.own_registries.contains(name);
    registries.retain(|name, registry| is_open(name) && json!(registry) != json!({}));
    let is_free = registries.is_empty() || context.adopts(Part::Mirrors) && !has_own(context)?;
    let node = &reference.name;
    if !is_free {
        let names = listed(&Vec::from_iter(registries.drain(..).map(|(name, _)| name)));
        adoption.differences.push(format!(
            "{node} has mirrors or CAs for {names}, which are not adopted; list those that the new \
             node needs in `registries`"
        ));
    }
    for (name, registry) in registries {
        let mut entry = json!(registry);
        entry["name"] = name.as_str().into();
        if !is_valid_registry(&entry) {
            inexpressible.push(name);
            continue;
        }
        let parts = [
            (!registry.mirrors.is_empty())
                .then(|| format!("through {}", registry.mirrors.join(", "))),
            registry.ca.is_some().then(|| "with its own CA".into()),
            registry.hosts_toml.is_some().then(|| "with its hosts.toml".into()),
            registry.insecure.then(|| "without checking its certificate".into()),
        ];
        let how = parts.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        adoption.lines.push(format!("pull from {name} {how}, as on {node}"));
        adoption.settings.registries.push(entry);
    }
    for (names, what) in [(with_login, "a login"), (inexpressible, "other settings")] {
        let mut names: Vec<String> = names.into_iter().filter(is_open).collect();
        names.sort();
        names.dedup();
        adoption.differences.extend((!names.is_empty()).then(|| {
            format!(
                "{node} has {what} for {}, which the new node does not get; set that in `registries`",
                listed(&names)
            )
        }));
    }
    Ok(())
}

/// Whether someone has already given the host mirrors. Those suit its site better than another
/// node's, and containerd cannot mix its two ways of setting them.
fn has_own(context: &Context<'_>) -> Result<bool, Halt> {
    let search = sh! {
        r#"grep -rlsE '^[^#]*registry\.(mirrors\.|configs\..*\.tls)' --include='*.toml' /etc/containerd"#, "\n",
        "grep -Ls 'Written by enlist' /etc/containerd/certs.d/*/hosts.toml; :",
    };
    Ok(!context.host.query(search)?.stdout.is_empty())
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// containerd takes one value or a list in most places.
fn texts(value: &Value) -> impl Iterator<Item = &str> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter_map(Value::as_str)
}

/// Splits a URL into its scheme, its host and its path, and says whether it had a login.
fn split(url: &str) -> (&str, &str, &str, bool) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
    let (rest, has_login) = rest.rsplit_once('@').map_or((rest, false), |(_, rest)| (rest, true));
    let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    (scheme, host, path.trim_end_matches('/'), has_login)
}

fn entry_name(host: &str) -> &str {
    if host == "registry-1.docker.io" { "docker.io" } else { host }
}

impl Found {
    fn entry(&mut self, name: &str) -> &mut Registry {
        self.registries.entry(entry_name(name).to_owned()).or_default()
    }

    /// Adds a mirror whose API is at `/v2`, followed by any prefix for the images' paths.
    fn add_mirror(&mut self, name: &str, url: &str) {
        let (scheme, host, path, has_login) = split(url);
        self.with_login.extend(has_login.then(|| host.to_owned()));
        let Some(prefix) = path.strip_prefix("/v2").or(path.is_empty().then_some("")) else {
            return self.inexpressible.push(name.into());
        };
        let is_hub = name == "docker.io" && ["registry-1.docker.io", "docker.io"].contains(&host);
        let is_itself = scheme == "https" && prefix.is_empty() && (host == name || is_hub);
        let (mirror, mirrors) =
            (format!("{scheme}://{host}{prefix}"), &mut self.entry(name).mirrors);
        if !is_itself && !mirrors.contains(&mirror) {
            mirrors.push(mirror);
        }
    }

    fn containerd(
        &mut self,
        context: &Context<'_>,
        reference: &Reference,
        config: &Value,
        host_files: &BTreeMap<String, String>,
    ) -> Result<(), Halt> {
        // Each is a host and the path of its CA.
        let mut authorities: Vec<(String, String)> = Vec::new();
        let registry = cri_setting(config, "/registry").unwrap_or(&Value::Null);
        for (name, mirror) in entries(&registry["mirrors"]) {
            let name = if name == "*" { "_default" } else { name };
            texts(&mirror["endpoint"]).for_each(|url| self.add_mirror(name, url));
        }
        for (name, settings) in entries(&registry["configs"]) {
            self.entry(name).insecure |= settings["tls"]["insecure_skip_verify"] == true;
            let is_set = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
            let has_login = entries(&settings["auth"]).any(|(_, value)| is_set(value))
                || is_set(&settings["tls"]["key_file"]);
            self.with_login
                .extend(has_login.then(|| name.replace("registry-1.docker.io", "docker.io")));
            authorities
                .extend(texts(&settings["tls"]["ca_file"]).map(|it| (name.clone(), it.into())));
        }
        for (path, text) in host_files {
            let Some((folder, file)) = path.rsplit_once('/') else { continue };
            let name = folder.rsplit('/').next().unwrap_or_default();
            if file == "hosts.toml" {
                self.hosts_file(name, folder, text, &mut authorities);
            } else if !host_files.contains_key(&format!("{folder}/hosts.toml")) {
                // Without that file, containerd reads the directory as Docker does.
                authorities.push((name.into(), path.clone()));
            }
        }
        authorities.retain(|(_, path)| is_plain(path));
        let bundles = Halt::all(authorities.iter().map(|(_, path)| match host_files.get(path) {
            Some(text) => Ok(Some(text.clone())),
            None => reference.text_of(context.host, path),
        }))?;
        for ((name, _), bundle) in authorities.into_iter().zip(bundles) {
            match bundle.filter(|text| text.contains("-----BEGIN CERTIFICATE-----")) {
                Some(bundle) => {
                    let all = self.entry(&name).ca.get_or_insert_default();
                    if !all.contains(bundle.trim()) {
                        *all += &format!("{}\n", bundle.trim());
                    }
                }
                None => self.inexpressible.push(name),
            }
        }
        Ok(())
    }

    /// The file is copied without its logins. Turning it into mirrors alone would add the registry
    /// itself as a fallback, and widen what a mirror is trusted with.
    fn hosts_file(
        &mut self,
        name: &str,
        folder: &str,
        text: &str,
        authorities: &mut Vec<(String, String)>,
    ) {
        let Ok(Value::Object(mut file)) = toml::from_str::<Value>(text) else {
            return self.inexpressible.push(name.into());
        };
        let hosts = file.shift_remove("host").unwrap_or_default();
        let mut copies = Map::new();
        for (url, settings) in entries(&hosts) {
            let mut settings = settings.as_object().cloned().unwrap_or_default();
            let url = self.source(name, folder, url, &mut settings, authorities);
            copies.insert(url, settings.into());
        }
        let server = file
            .get("server")
            .and_then(Value::as_str)
            .filter(|url| !url.is_empty())
            .map(str::to_owned);
        let url =
            self.source(name, folder, server.as_deref().unwrap_or(name), &mut file, authorities);
        file.extend(server.map(|_| ("server".to_owned(), url.into())));
        let says_nothing = self.entry(name).mirrors.is_empty()
            && file.keys().all(|key| key == "server")
            && file
                .values()
                .chain(copies.values())
                .all(|it| it.as_str().is_some_and(|url| split(url).2.is_empty()));
        // containerd 1.6 wants the table even if it is empty.
        file.insert("host".into(), copies.into());
        self.entry(name).hosts_toml = toml::to_string(&file).ok().filter(|_| !says_nothing);
    }

    /// Takes the login out of one place that containerd pulls from, and points it at the copy of its
    /// CA. Returns its URL, without a login.
    fn source(
        &mut self,
        name: &str,
        folder: &str,
        url: &str,
        settings: &mut Map<String, Value>,
        authorities: &mut Vec<(String, String)>,
    ) -> String {
        let (scheme, host, path, has_login) = split(url);
        // Without `override_path`, containerd puts `/v2` after the path, which no mirror can express.
        if matches!(path, "" | "/v2")
            || settings.get("override_path") == Some(&true.into()) && path.starts_with("/v2")
        {
            self.add_mirror(name, url);
        }
        let logins = ["header", "client"].map(|key| settings.shift_remove(key));
        self.with_login
            .extend((has_login || logins.iter().any(Option::is_some)).then(|| host.to_owned()));
        if let Some(files) = settings.get_mut("ca") {
            authorities.extend(texts(files).map(|path| match path.starts_with('/') {
                true => (host.into(), path.into()),
                false => (host.into(), format!("{folder}/{path}")),
            }));
            *files = format!("../{}/enlist.crt", entry_name(host)).into();
        }
        format!("{scheme}://{host}{path}")
    }

    fn crio(&mut self, file: &Value) {
        for registry in file["registry"].as_array().into_iter().flatten() {
            let location = registry["location"].as_str().unwrap_or_default();
            let name = registry["prefix"].as_str().filter(|it| !it.is_empty()).unwrap_or(location);
            let mirrors = registry["mirror"].as_array().into_iter().flatten();
            for source in mirrors.chain([registry]) {
                let Some(location) = source["location"].as_str() else { continue };
                let (_, host, path, _) = split(location);
                self.add_mirror(name, &format!("https://{host}/v2{path}"));
                self.entry(host).insecure |= source["insecure"] == true;
            }
        }
    }

    fn docker(&mut self, config: &Value) {
        texts(&config["registry-mirrors"]).for_each(|url| self.add_mirror("docker.io", url));
        texts(&config["insecure-registries"]).for_each(|name| self.entry(name).insecure = true);
    }
}
