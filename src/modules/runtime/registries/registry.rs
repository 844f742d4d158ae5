//! One entry of the operator's list of registries.

use serde::Deserialize;
use serde_json::Value;

use crate::host::images::ImageName;

#[derive(Debug, Default, Clone)]
pub struct Registry {
    /// The host and any port, as image names have them.
    pub name: String,
    pub login: Option<Login>,
    /// A file name or PEM text at first, and always PEM once the module is built.
    pub ca: Option<String>,
    /// Any certificate is accepted, and so is plain HTTP.
    pub insecure: bool,
    pub mirrors: Vec<Mirror>,
    /// containerd's own file, for what the other keys cannot express.
    pub hosts_toml: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Login {
    pub username: String,
    pub password: String,
}

#[derive(Debug, Clone)]
pub struct Mirror {
    pub is_plain_http: bool,
    pub host: String,
    /// What the mirror puts ahead of an image's path: empty, or with a leading slash.
    pub prefix: String,
}

/// containerd's name for every registry that has no entry of its own.
const DEFAULT: &str = "_default";

const KEYS: [&str; 7] = ["name", "username", "password", "ca", "insecure", "mirrors", "hosts_toml"];

/// An error quotes only a valid name, since any other value may be a password.
pub fn parse_all(list: &Value) -> Result<Vec<Registry>, String> {
    let mut all: Vec<Registry> = Vec::new();
    for entry in list.as_array().into_iter().flatten() {
        let registry = Registry::parse(entry)?;
        if all.iter().any(|other| other.name == registry.name) {
            return Err(format!("the registry {} is listed twice", registry.name));
        }
        all.push(registry);
    }
    Ok(all)
}

fn is_host(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '[')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || ".-:[]".contains(it))
}

impl Registry {
    fn parse(entry: &Value) -> Result<Self, String> {
        let name = entry["name"].as_str().filter(|name| is_host(name) || *name == DEFAULT).ok_or(
            "each registry needs a `name` with no scheme or path, such as registry.example.test:5000",
        )?;
        let mut keys = entry.as_object().into_iter().flat_map(|entry| entry.keys());
        if let Some(stray) = keys.find(|key| !KEYS.contains(&key.as_str())) {
            return Err(format!("a registry takes {}, not `{stray}`", KEYS.join(", ")));
        }
        fn field<'a, T: Deserialize<'a>>(
            entry: &'a Value,
            key: &str,
            kind: &str,
        ) -> Result<Option<T>, String> {
            Option::deserialize(&entry[key])
                .map_err(|_| format!("a registry's `{key}` must be {kind}"))
        }
        let text = |key| field::<String>(entry, key, "text, in quotes");
        let login = match (text("username")?, text("password")?) {
            (Some(username), _) if username.is_empty() || username.contains(':') => {
                return Err(format!("the `username` of {name} is empty or holds a colon"));
            }
            (Some(username), Some(password)) => Some(Login { username, password }),
            (None, None) => None,
            _ => return Err(format!("{name} needs both `username` and `password`, or neither")),
        };
        let mirrors: Vec<&str> = field(entry, "mirrors", "a list of URLs")?.unwrap_or_default();
        let mirrors = mirrors.into_iter().map(Mirror::parse).collect::<Option<_>>();
        let hosts_toml = text("hosts_toml")?;
        if hosts_toml.as_ref().is_some_and(|text| text.parse::<toml::Table>().is_err()) {
            return Err(format!("the `hosts_toml` of {name} is not valid TOML"));
        }
        Ok(Self {
            hosts_toml,
            name: name.to_owned(),
            login,
            ca: text("ca")?,
            insecure: field(entry, "insecure", "true or false")?.unwrap_or(false),
            mirrors: mirrors.ok_or_else(|| {
                format!(
                    "a mirror of {name} is a URL such as https://mirror.example.test/hub, with no \
                     login; give that in an entry with the mirror's name"
                )
            })?,
        })
    }

    pub fn is_default(&self) -> bool {
        self.name == DEFAULT
    }

    pub fn is_docker_hub(&self) -> bool {
        self.name == ImageName::DOCKER_HUB
    }

    /// The host that serves it.
    pub fn server(&self) -> &str {
        if self.is_docker_hub() { "registry-1.docker.io" } else { &self.name }
    }

    /// Its key in docker's `config.json`.
    pub fn auth_key(&self) -> &str {
        if self.is_docker_hub() { "https://index.docker.io/v1/" } else { &self.name }
    }
}

impl Mirror {
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.trim_end_matches('/').split_once("://")?;
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let is_path = path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it));
        // containerd's own files include the API's root in the URL.
        let prefix = path.strip_prefix("/v2").filter(|it| it.is_empty() || it.starts_with('/'));
        (matches!(scheme, "http" | "https") && is_host(host) && is_path).then(|| Self {
            is_plain_http: scheme == "http",
            host: host.to_owned(),
            prefix: prefix.unwrap_or(path).to_owned(),
        })
    }

    pub fn origin(&self) -> String {
        format!("{}://{}", if self.is_plain_http { "http" } else { "https" }, self.host)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wrong_entry_is_refused_without_its_values() {
        for (entry, why) in [
            (json!("secret"), "needs a `name`"),
            (json!({ "name": "https://me:secret@r" }), "needs a `name`"),
            (json!({ "name": ".." }), "needs a `name`"),
            (json!({ "name": "r", "pasword": "secret" }), "not `pasword`"),
            (json!({ "name": "r", "password": "secret" }), "needs both"),
            (json!({ "name": "r", "username": "me", "password": ["secret"] }), "must be text"),
            (json!({ "name": "r", "mirrors": ["https://me:secret@m"] }), "with no login"),
            (json!({ "name": "first" }), "listed twice"),
        ] {
            let message = parse_all(&json!([{ "name": "first" }, entry])).unwrap_err();
            assert!(message.contains(why) && !message.contains("secret"), "{message}");
        }
    }
}
