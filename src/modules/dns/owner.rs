//! Who writes resolv.conf on a host, and the files through which that program takes settings.

use std::fmt;

use super::settings::{Settings, is_this_host};
use crate::host::files::{Follow, Found, RemotePath};
use crate::host::resolver::Reload;
use crate::host::{Halt, View};
use crate::remote::Script;

pub const RESOLV_CONF: &str = "/etc/resolv.conf";
pub const RESOLVED_STUBS: [&str; 2] = ["127.0.0.53", "127.0.0.54"];
const DISPATCHER: &str = "/etc/NetworkManager/dispatcher.d/99-origin-dns.sh";
const HEADER: &str = "# Written by enlist.\n";

const SURVEY: &str = r#"ip -o addr show 2>/dev/null | while read -r _ _ _ address _; do echo "address ${address%/*}"; done
if [ -d /run/systemd/system ]; then
    set -- $(systemctl is-active NetworkManager systemd-resolved dnsmasq)
    [ "$1" != active ] || { echo runs NetworkManager; NetworkManager --print-config | sed 's/^/manager /'; }
    [ "$2" != active ] || echo runs resolved
    [ "$3" != active ] || echo runs dnsmasq
fi
grep -qsx dhclient /proc/[0-9]*/comm && echo runs dhclient
if command -v dnsmasq >/dev/null; then
    echo has dnsmasq
    grep -hsE '^(server=|resolv-file=)' /etc/dnsmasq.conf /etc/dnsmasq.d/* | sed 's/^/upstream /'
fi"#;

/// The programs on the host that affect name resolution.
pub struct Survey(String);

impl Survey {
    fn values(&self, prefix: &'static str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(prefix))
    }

    pub fn runs(&self, program: &str) -> bool {
        self.values("runs ").any(|running| running == program)
    }

    pub fn is_own(&self, server: &str) -> bool {
        is_this_host(server, self.values("address "))
    }

    /// Whether dnsmasq is installed and knows no server but the host itself and resolv.conf's.
    pub fn dnsmasq_lacks_upstream(&self) -> bool {
        let leads_away = |line: &str| match line.strip_prefix("server=") {
            Some(server) => !self.is_own(server.trim()),
            None => true,
        };
        self.values("has ").any(|program| program == "dnsmasq")
            && !self.values("upstream ").any(leads_away)
    }

    fn manager(&self, key: &str) -> Option<&str> {
        self.values("manager ").find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Owner {
    Nobody,
    NetworkManager,
    Resolved,
    Resolvconf,
    /// OKD's NetworkManager hook, which puts the node's own dnsmasq between it and its servers.
    Dispatcher,
}

impl fmt::Display for Owner {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Nobody => RESOLV_CONF,
            Self::NetworkManager => "NetworkManager",
            Self::Resolved => "systemd-resolved",
            Self::Resolvconf => "resolvconf",
            Self::Dispatcher => "OKD's DNS dispatcher",
        })
    }
}

/// A file, and the text that it should hold.
pub struct Edit {
    pub file: Found,
    pub before: Option<String>,
    pub after: String,
    pub reload: Option<Reload>,
}

impl Edit {
    fn new(
        host: &View<'_>,
        path: &'static str,
        reload: Option<Reload>,
        edit: impl FnOnce(&str) -> String,
    ) -> Result<Self, Halt> {
        let (file, before) = host.read_text(&RemotePath::fixed(path))?;
        Ok(Self { after: edit(before.as_deref().unwrap_or_default()), file, before, reload })
    }

    pub fn changes(&self) -> bool {
        self.before.as_deref().unwrap_or_default() != self.after
    }
}

impl Owner {
    pub fn find(host: &View<'_>) -> Result<(Self, Survey), Halt> {
        let survey = host.query(Script::from_code(SURVEY));
        let file = host.read_text(&RemotePath::fixed(RESOLV_CONF));
        let dispatcher = host.find(&RemotePath::fixed(DISPATCHER), Follow::Yes);
        let ((file, text), dispatcher) = (file?, dispatcher?);
        let survey = Survey(survey?.text().into_owned());
        let owner = match dispatcher.entry {
            Some(_) => Self::Dispatcher,
            None => Self::of(file.path.as_str(), &text.unwrap_or_default(), &survey)?,
        };
        Ok((owner, survey))
    }

    /// `target` is where resolv.conf leads.
    fn of(target: &str, text: &str, survey: &Survey) -> Result<Self, Halt> {
        let first = Settings::parse(text).servers.into_iter().next().unwrap_or_default();
        let manager_writes = survey.runs("NetworkManager")
            && survey.manager("dns") != Some("none")
            && match survey.manager("rc-manager") {
                Some("unmanaged" | "none") => false,
                Some("file") => true,
                _ => target == RESOLV_CONF || target.contains("/NetworkManager/"),
            };
        let uses_resolved =
            target.contains("/systemd/") || RESOLVED_STUBS.contains(&first.as_str());
        let cannot = |why: String| Err(Halt::Fail(format!("{why}, and would undo a change")));
        if target.contains("/resolvconf/") {
            Ok(Self::Resolvconf)
        } else if uses_resolved && survey.runs("resolved") {
            Ok(Self::Resolved)
        } else if manager_writes {
            match survey.manager("dns") {
                Some(plugin @ ("dnsmasq" | "unbound" | "dnsconfd")) => {
                    cannot(format!("NetworkManager runs its own {plugin} (`dns={plugin}`)"))
                }
                _ => Ok(Self::NetworkManager),
            }
        } else if target.starts_with("/run/") {
            Err(Halt::Fail(format!(
                "{RESOLV_CONF} leads to {target}, which does not outlast a reboot; start the \
                 program that writes it, or remove the link"
            )))
        } else if text.starts_with("# Generated by resolvconf") {
            cannot(format!("openresolv writes {RESOLV_CONF} from /etc/resolvconf.conf"))
        } else {
            Ok(Self::Nobody)
        }
    }

    /// The file that lists the servers in use.
    pub fn listing(self) -> &'static str {
        if self == Self::Resolved { "/run/systemd/resolve/resolv.conf" } else { RESOLV_CONF }
    }

    /// The reload that makes the owner write that file, if it writes the file itself.
    pub fn reload(self) -> Option<Reload> {
        match self {
            Self::NetworkManager => Some(Reload::NetworkManager),
            Self::Resolved => Some(Reload::Resolved),
            Self::Resolvconf => Some(Reload::Resolvconf),
            Self::Nobody | Self::Dispatcher => None,
        }
    }

    /// Whether it adds the servers of each link to those that it is given.
    pub fn adds_servers(self) -> bool {
        matches!(self, Self::Resolved | Self::Resolvconf)
    }

    /// `wanted` is what the task asks for, and `all` is that with what is kept of the old settings.
    pub fn edits(
        self,
        host: &View<'_>,
        survey: &Survey,
        wanted: &Settings,
        all: &Settings,
    ) -> Result<Vec<Edit>, Halt> {
        let edit = |path, edit: &dyn Fn(&str) -> String| Edit::new(host, path, self.reload(), edit);
        let edits = match self {
            Self::Nobody => vec![edit(RESOLV_CONF, &|text| all.write_into(text))],
            // Global settings win over each connection's, so no connection has to be restarted.
            Self::NetworkManager => {
                let [servers, search, options] =
                    [&all.servers, &all.search, &all.options].map(|list| list.join(","));
                vec![edit("/etc/NetworkManager/conf.d/90-enlist-dns.conf", &|_| {
                    format!(
                        "{HEADER}[global-dns]\nsearches={search}\noptions={options}\n\n\
                         [global-dns-domain-*]\nservers={servers}\n"
                    )
                })]
            }
            Self::Resolved if !wanted.options.is_empty() => {
                return Err(Halt::Fail("systemd-resolved takes no resolver `options`".into()));
            }
            // The empty line drops earlier global servers, and `~.` prefers ours to a link's.
            Self::Resolved => {
                let (servers, search) = (all.servers.join(" "), wanted.search.join(" "));
                vec![edit("/etc/systemd/resolved.conf.d/90-enlist.conf", &|_| {
                    format!("{HEADER}[Resolve]\nDNS=\nDNS={servers}\nDomains={search} ~.\n")
                })]
            }
            // `head` comes before each link's servers, and `base` is merged with their domains.
            Self::Resolvconf => vec![
                edit("/etc/resolvconf/resolv.conf.d/head", &|text| {
                    let servers = wanted.servers.clone();
                    Settings { servers, ..Settings::parse(text) }.write_into(text)
                }),
                edit("/etc/resolvconf/resolv.conf.d/base", &|text| {
                    let rest = Settings { servers: Vec::new(), ..wanted.clone() };
                    rest.ahead_of(&Settings::parse(text)).write_into(text)
                }),
            ],
            Self::Dispatcher => dispatcher_edits(host, survey, wanted, all),
        };
        edits.into_iter().collect()
    }
}

/// The dispatcher takes NetworkManager's servers as upstreams unless resolv.conf names the script.
/// So that comment goes in, and NetworkManager is kept from writing the file without it.
fn dispatcher_edits(
    host: &View<'_>,
    survey: &Survey,
    wanted: &Settings,
    all: &Settings,
) -> Vec<Result<Edit, Halt>> {
    let if_running = |program, reload| survey.runs(program).then_some(reload);
    let manager = if_running("NetworkManager", Reload::NetworkManager);
    let mut edits = vec![
        Edit::new(host, "/etc/NetworkManager/conf.d/90-enlist-dns.conf", manager, |_| {
            format!("{HEADER}[main]\ndns=none\n")
        }),
        Edit::new(host, RESOLV_CONF, None, |text| {
            let comment = format!("# nameserver updated by {DISPATCHER}\n");
            let is_marked = text.contains("99-origin-dns.sh");
            all.write_into(&format!("{}{text}", if is_marked { "" } else { &comment }))
        }),
    ];
    if !wanted.servers.iter().any(|server| survey.is_own(server)) {
        let lines = |start: &str| -> String {
            wanted.servers.iter().map(|server| format!("{start}{server}\n")).collect()
        };
        let dnsmasq = if_running("dnsmasq", Reload::Dnsmasq);
        edits.extend([
            Edit::new(host, "/etc/dnsmasq.d/origin-upstream-dns.conf", dnsmasq, |_| {
                lines("server=")
            }),
            Edit::new(host, "/etc/origin/node/resolv.conf", None, |_| lines("nameserver ")),
        ]);
    }
    edits
}
