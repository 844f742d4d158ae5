//! `proxy` applies one proxy setting to enlist's own downloads, to apt, and to some units.

use serde_json::Value;

use crate::host::files::RemotePath;
use crate::host::units::UnitName;
use crate::host::{Halt, View, proxy};
use crate::modules::files::Changes;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::secrets::hide_passwords;

pub const PROXY: Module = Module {
    names: &["proxy"],
    about: "Set the host's proxy, or remove it if no URL is given",
    params: &[
        HTTP,
        HTTPS,
        EXCEPTIONS,
        Param::optional(&["units"], Type::List)
            .about("The units that get the drop-in. It does not reload or restart them."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

pub const HTTP: Param = Param::optional(&["http_proxy"], Type::Line)
    .about("The proxy for HTTP. If neither proxy is set, the files are removed.")
    .checked(check_url);
pub const HTTPS: Param =
    Param::optional(&["https_proxy"], Type::Line).about("The proxy for HTTPS.").checked(check_url);
pub const EXCEPTIONS: Param = Param::optional(&["no_proxy"], Type::List)
    .about("The hosts to reach without the proxy. enlist adds none of its own.")
    .checked(check_exceptions);
const APT_FILE: &str = "/etc/apt/apt.conf.d/90enlist-proxy";
const HEADER: &str = "# Written by enlist.\n";

struct Proxy {
    /// Each scheme that has a proxy, with the proxy's URL.
    urls: Vec<(&'static str, String)>,
    exceptions: Vec<String>,
    drop_ins: Vec<RemotePath>,
}

/// Accepts only characters that sh, systemd and apt all take literally between quotes. No error
/// quotes the URL.
fn check_url(url: &Value) -> Result<(), String> {
    let Some(url) = url.as_str().filter(|url| !url.is_empty()) else { return Ok(()) };
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
    let rest = rest.ok_or("a proxy URL must start with http:// or https://")?;
    let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    if !is_made_of(login, "-._~%:!$&()*+,;=") {
        return Err(
            "percent-encode the special characters in a proxy's login, such as %40 for @".into()
        );
    }
    let address = address.strip_suffix('/').unwrap_or(address);
    let port = address.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
    // Programs disagree on the default port: curl takes 1080, and the others 80.
    if !is_made_of(address, "-._:[]")
        || address.starts_with(':')
        || port.is_none_or(|it| it.parse::<u16>().is_err())
    {
        return Err("a proxy URL must have a host and a port and nothing more, as in \
             http://proxy.example.test:3128"
            .into());
    }
    Ok(())
}

fn is_made_of(text: &str, others: &str) -> bool {
    text.chars().all(|letter| letter.is_ascii_alphanumeric() || others.contains(letter))
}

/// An item may itself be a comma-separated list. `*.domain` becomes `.domain`, since only Go
/// understands the first form.
fn exceptions(list: &Value) -> impl Iterator<Item = &str> {
    let items = list.as_array().into_iter().flatten().filter_map(Value::as_str);
    let entries = items.flat_map(|item| item.split(',')).map(str::trim);
    entries
        .map(|entry| entry.strip_prefix('*').filter(|it| it.starts_with('.')).unwrap_or(entry))
        .filter(|entry| !entry.is_empty())
}

fn check_exceptions(list: &Value) -> Result<(), String> {
    let is_valid = |entry: &&str| match entry.contains('/') {
        true => entry.parse::<ipnet::IpNet>().is_ok(),
        false => is_made_of(entry, "-._:[]"),
    };
    match exceptions(list).find(|entry| !is_valid(entry)) {
        Some(entry) => Err(format!(
            "`no_proxy` takes names, .domains, addresses and subnets, not `{}`",
            hide_passwords(entry)
        )),
        None => Ok(()),
    }
}

fn build(args: &Args<'_>) -> Built {
    let url = |(scheme, name)| Some((scheme, args.string(name).filter(|url| !url.is_empty())?));
    let drop_in = |unit: String| {
        let unit = UnitName::parse(&unit)?;
        RemotePath::parse(&format!("/etc/systemd/system/{}.d/enlist-proxy.conf", unit.as_str()))
    };
    let drop_ins = args.list("units").into_iter().flatten().map(drop_in);
    let listed = exceptions(args.value("no_proxy").unwrap_or(&Value::Null));
    Work::on_host(Proxy {
        urls: [("http", "http_proxy"), ("https", "https_proxy")]
            .into_iter()
            .filter_map(url)
            .collect(),
        exceptions: indexmap::IndexSet::<_>::from_iter(listed)
            .into_iter()
            .map(str::to_owned)
            .collect(),
        drop_ins: drop_ins.collect::<Result<_, _>>().map_err(|why| args.error("units", why))?,
    })
}

impl Resource for Proxy {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let is_set = !self.urls.is_empty();
        let has_login = self.urls.iter().any(|(_, url)| url.contains('@'));
        let mode = if has_login { 0o600 } else { 0o644 };
        let apt = RemotePath::fixed(APT_FILE);
        let has_apt = host.read(&apt).map(|(found, _)| found.missing_parents.is_empty());
        // With `Environment=`, any user could read the password from `systemctl show`.
        let drop_in = format!("{HEADER}[Service]\nEnvironmentFile=-{}\n", proxy::FILE);

        let mut changes = Changes::default();
        let mut own = |path: &RemotePath, text: Option<String>, mode| {
            changes.own(host, path, text.filter(|_| is_set), mode)
        };
        let mut asked = vec![own(&RemotePath::fixed(proxy::FILE), Some(self.environment()), mode)];
        asked.extend(self.drop_ins.iter().map(|path| own(path, Some(drop_in.clone()), 0o644)));
        asked.push(own(&apt, has_apt?.then(|| self.apt_settings()), mode));
        Halt::all(asked)?;

        let mut decision =
            changes.decide(if is_set { "the proxy is set" } else { "there is no proxy" });
        // With a login, the diffs of the files are hidden.
        if has_login && !decision.actions.is_empty() {
            let shown =
                |(name, value): (String, String)| Diff::value(name, "…", hide_passwords(&value));
            decision.diffs.extend(self.variables().map(shown));
        }
        Ok(decision)
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.decide(host)
    }
}

impl Proxy {
    fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let urls = self.urls.iter().map(|(scheme, url)| (format!("{scheme}_proxy"), url.clone()));
        urls.chain([("no_proxy".into(), self.exceptions.join(","))])
    }

    /// Each variable is written in lower and in upper case, since programs differ in which they
    /// read.
    fn environment(&self) -> String {
        let both = |(name, value): (String, String)| {
            format!("{name}='{value}'\n{}='{value}'\n", name.to_uppercase())
        };
        HEADER.to_owned() + &self.variables().map(both).collect::<String>()
    }

    /// These are for an apt that is run by hand or by a timer. apt can make exceptions only for
    /// exact names.
    fn apt_settings(&self) -> String {
        let is_name = |entry: &&String| !entry.starts_with('.') && !entry.contains(['/', ':']);
        let mut text = HEADER.to_owned();
        for (scheme, url) in &self.urls {
            text += &format!("Acquire::{scheme}::Proxy \"{url}\";\n");
            for name in self.exceptions.iter().filter(is_name) {
                text += &format!("Acquire::{scheme}::Proxy::{name} \"DIRECT\";\n");
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ambiguous_url_is_refused_without_being_quoted() {
        for valid in ["", "http://p:3128/", "https://me:p%40$s@[fd00::1]:443"] {
            assert_eq!(check_url(&json!(valid)), Ok(()), "{valid}");
        }
        for wrong in [
            "me:secret@p:3128",
            "http://me:secret@p",
            "http://me:secret'@p:1",
            "http://me:secret@x@p:1",
            "http://me:secret/@p:1",
            "http://me:secret@p:1/path",
            "http://[fd00::1]",
        ] {
            assert!(!check_url(&json!(wrong)).unwrap_err().contains("secret"));
        }
    }

    #[test]
    fn exceptions_may_be_text_or_a_list_but_no_pattern() {
        let list = json!(["a, *.b,", "10.0.0.0/8", "::1"]);
        assert_eq!(Vec::from_iter(exceptions(&list)), ["a", ".b", "10.0.0.0/8", "::1"]);
        assert_eq!(check_exceptions(&list), Ok(()));
        for wrong in ["10.*", "a b", "http://a", "10.0.0.0/33"] {
            assert!(check_exceptions(&json!([wrong])).is_err(), "{wrong}");
        }
    }
}
