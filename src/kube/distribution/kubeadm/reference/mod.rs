//! Reads how a working node is set up: its kubelet, static pods, `/etc/hosts` and runtime.
//!
//! The replies may contain secrets. They stay in these types, and other code takes single values
//! from them.

pub mod files;
pub mod interfaces;
pub mod runtime;

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::Value;

use self::interfaces::Interfaces;
use self::runtime::RuntimeConfig;
use super::LAYOUT;
use crate::host::{Halt, Site, View};
use crate::kube::endpoint::share_a_certificate;
use crate::remote::sections::{self, Sections};
use crate::remote::{Reply, Script};
use crate::sh;
use crate::source::{Source, yaml};

pub struct Reference {
    /// Its host name.
    pub name: String,
    /// Where to ask for more of its files.
    pub site: Site,
    pub is_control_plane: bool,
    /// Without root, some files may be missing from what was read.
    pub is_read_as_root: bool,
    /// Why the control-plane host was read in place of the inventory's reference node.
    pub replaces: Option<String>,
    /// The flags of the running kubelet, without their dashes.
    pub flags: BTreeMap<String, String>,
    /// The file that the kubelet's `--config` names.
    pub config: Value,
    /// The top-level settings of the files in its `--config-dir`, which `config` includes.
    pub dropped_in: Vec<String>,
    /// Whether its runtime pulls through a proxy.
    pub uses_proxy: bool,
    /// The URL at which its kubelet reaches the API server.
    pub server: Option<String>,
    /// The paths of its static pods' manifests.
    pub manifests: Vec<String>,
    pub interfaces: Interfaces,
    pub runtime: RuntimeConfig,
    hosts: String,
}

impl Reference {
    /// Reads the reference node, or the control-plane host if that is not a working node of the
    /// cluster with this CA. The inner error says why neither could be used.
    pub fn read(host: &View<'_>, authority: &str) -> Result<Result<Self, String>, Halt> {
        let at = |site| Ok::<_, Halt>(Self::parse(host.query_at(site, script())?, site, authority));
        Ok(match at(Site::Reference)? {
            Ok(reference) => Ok(reference),
            Err(why) => match at(Site::Gateway)? {
                Ok(control_plane) => Ok(Self { replaces: Some(why), ..control_plane }),
                Err(_) => Err(why),
            },
        })
    }

    fn parse(reply: &Reply, site: Site, authority: &str) -> Result<Self, String> {
        let text = reply.text();
        let sections = Sections::new(&text);
        let Some(name) = sections.get("name") else {
            return Err(reply.error_text().lines().next().unwrap_or("it gave no answer").into());
        };
        let command = sections.get("command").filter(|command| !command.is_empty());
        let command = command.ok_or_else(|| format!("{name} runs no kubelet"))?;
        let trusted = sections.get(LAYOUT.ca_certificate);
        if trusted.is_some_and(|trusted| !share_a_certificate(trusted, authority)) {
            return Err(format!("{name} is a node of another cluster"));
        }
        let settings = |text: &str| {
            let config =
                yaml::parse(&Source::new("the kubelet's file", text)).map(|it| it.to_value());
            config.ok().and_then(|it| it.as_object().cloned()).unwrap_or_default()
        };
        let drop_ins: BTreeMap<&str, &str> =
            sections.all().filter(|it| it.0.starts_with("drop-in ")).collect();
        let dropped_in: serde_json::Map<_, _> = drop_ins.into_values().flat_map(settings).collect();
        let mut config = settings(sections.text("config"));
        config.extend(dropped_in.clone());
        Ok(Self {
            name: name.into(),
            site,
            is_control_plane: sections.get("control plane").is_some(),
            is_read_as_root: sections.get("root").is_some(),
            replaces: None,
            flags: parse_flags(command),
            config: config.into(),
            dropped_in: dropped_in.keys().cloned().collect(),
            uses_proxy: sections.get("proxy").is_some(),
            server: sections.text("server").lines().next().map(|it| it.trim_matches('"').into()),
            manifests: sections.text("manifests").lines().map(str::to_owned).collect(),
            interfaces: Interfaces::parse(sections.text("interfaces")),
            runtime: RuntimeConfig::parse(&sections),
            hosts: sections.text("hosts").into(),
        })
    }

    /// Returns the address that its `/etc/hosts` gives a name, unless that is a loopback address,
    /// which would lead another host to itself.
    pub fn address_of(&self, name: &str) -> Option<IpAddr> {
        let address = self.hosts.lines().find_map(|line| {
            let mut words = line.split('#').next()?.split_whitespace();
            let address: IpAddr = words.next()?.parse().ok()?;
            words.any(|word| word.eq_ignore_ascii_case(name)).then_some(address)
        })?;
        (!address.is_loopback() && !address.is_unspecified()).then_some(address)
    }
}

/// The flags come from the process, because each installer keeps them in another file.
fn script() -> Script {
    const KUBELET: &str = r#"pid=$(systemctl show -p MainPID kubelet 2>/dev/null); pid=${pid#*=}
[ "${pid:-0}" != 0 ] || exit 0
words=$(tr '\0' '\n' <"/proc/$pid/cmdline"); section command; printf '%s\n' "$words"
config= drop_ins= previous= IFS='
'; set -f; for word in $words; do
case $word in --config=*) config=${word#*=};; --config-dir=*) drop_ins=${word#*=};; esac
[ "$previous" != --config-dir ] || drop_ins=$word
[ "$previous" != --config ] || config=$word; previous=$word; done; set +f
section config; cat "$config"
[ -z "$drop_ins" ] || for file in "$drop_ins"/*.conf; do section "drop-in $file"; cat "$file"; done
for pid in $(systemctl show -p MainPID containerd crio docker 2>/dev/null); do
! grep -qsiaz '^https_proxy=.' "/proc/${pid#*=}/environ" || section proxy; done
[ ! -w / ] || section root
section manifests; for file in /etc/kubernetes/manifests/*; do [ ! -f "$file" ] || echo "$file"; done
section hosts; cat /etc/hosts
"#;
    sh! {
        "(", sections::prelude(), "section name; uname -n\n",
        Script::from_code(KUBELET),
        "section server; sed -n 's/^ *server: *//p' ", LAYOUT.kubelet_kubeconfig, "\n",
        "show ", LAYOUT.ca_certificate, "\n",
        "for file in ", Script::words(LAYOUT.control_plane_files),
        "; do [ ! -e \"$file\" ] || section 'control plane'; done\n",
        "section interfaces; ", Interfaces::addresses_script(), "\n",
        RuntimeConfig::script(), "\n:)",
    }
}

/// Parses a command line that has one word on each line. A flag without a value is a switch.
pub fn parse_flags(command: &str) -> BTreeMap<String, String> {
    let mut words = command.lines().skip(1).peekable();
    let mut flags = BTreeMap::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-') else { continue };
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            (flag, words.next_if(|next| !next.starts_with('-')).unwrap_or("true"))
        });
        flags.insert(name.trim_start_matches('-').replace('_', "-"), value.to_owned());
    }
    flags
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_flag_may_have_its_value_in_the_next_word_and_the_last_one_wins() {
        let command = "/usr/bin/kubelet\n--v=2\n--max_pods\n50\n--fail-swap-on\n-v=4\n--a=b=c";
        let flags = super::parse_flags(command);
        let flags: Vec<_> = flags.iter().map(|(name, value)| format!("{name}:{value}")).collect();
        assert_eq!(flags, ["a:b=c", "fail-swap-on:true", "max-pods:50", "v:4"]);
    }
}
