//! The first and last actions of a change of name servers. The file actions between them make the
//! change. The first saves what they replace, and the last restores it if names stop resolving.

use serde::{Deserialize, Serialize};

use super::files::RealPath;
use super::{Effect, Footprint};
use crate::host::journal::Record;
use crate::remote::Script;
use crate::sh;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResolverAction {
    Keep { files: Vec<RealPath> },
    Activate { files: Vec<RealPath>, reloads: Vec<Reload>, check: Check },
}

/// How to make a program reload its settings. None of these takes a network interface down.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reload {
    NetworkManager,
    Resolved,
    Resolvconf,
    Dnsmasq,
}

/// What must be true after the change.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Check {
    /// The file that shows the setting. It must name `first_server` first.
    pub listing: String,
    pub first_server: String,
    pub name: Option<String>,
}

impl Reload {
    pub fn command(self) -> &'static str {
        match self {
            Self::NetworkManager => "systemctl reload NetworkManager",
            Self::Resolved => "systemctl restart systemd-resolved",
            Self::Resolvconf => "resolvconf -u",
            Self::Dnsmasq => "dnsmasq --test && systemctl restart dnsmasq",
        }
    }
}

const PRELUDE: &str = r#"kept=/run/enlist-resolver
resolves() {
    if command -v getent >/dev/null; then timeout 10 getent hosts "$1"; else timeout 10 nslookup "$1"; fi >/dev/null 2>&1
}
"#;

/// `sudo` and the kubelet look up the host's own name, so it must resolve if it did before.
const KEEP: &str = r#"set -e; rm -rf "$kept"; mkdir -m 700 "$kept"; number=0
for file do
    number=$((number + 1))
    [ ! -e "$file" ] || cp "$file" "$kept/$number"
done
! resolves "$(uname -n)" || : >"$kept/own-name"
"#;

/// A daemon takes a moment to write its file, so the check is tried for a while.
const ACTIVATE: &str = r#"works() {
    why="$listing does not name $server first"
    [ "$(sed -n 's/^nameserver[[:space:]]*\([^[:space:]]*\).*/\1/p' "$listing" | head -n 1)" = "$server" ] || return
    why="$name does not resolve"
    [ -z "$name" ] || resolves "$name" || return
    why="the host's own name no longer resolves"
    [ ! -e "$kept/own-name" ] || resolves "$(uname -n)"
}
trap 'rm -rf "$kept"' EXIT
if why=$(reload 2>&1); then
    deadline=$(($(date +%s) + 5))
    while :; do
        works && exit 0
        [ "$(date +%s)" -lt "$deadline" ] || break
        sleep 0.2
    done
fi
number=0 outcome='the old setting is back'
for file do
    number=$((number + 1))
    if [ -e "$kept/$number" ]; then cat "$kept/$number" >"$file"; else rm -f "$file"; fi ||
        outcome="$file could not be put back"
done
reload >/dev/null 2>&1 || outcome="$outcome, but did not load"
printf '%s\n' "after the switch, $why; $outcome" >&2
exit 1
"#;

impl Effect for ResolverAction {
    fn describe(&self) -> String {
        match self {
            Self::Keep { .. } => "keep the old resolver setting".into(),
            Self::Activate { reloads, .. } => {
                let commands = reloads.iter().map(|reload| reload.command());
                commands.chain(["check that names resolve"]).collect::<Vec<_>>().join("; ")
            }
        }
    }

    fn script(&self) -> Script {
        let (Self::Keep { files } | Self::Activate { files, .. }) = self;
        let files = Script::words(files.iter().map(RealPath::as_str));
        let mut script = sh!(Script::from_code(PRELUDE), "set -- ", files, "\n");
        match self {
            Self::Keep { .. } => script.code(KEEP),
            Self::Activate { reloads, check, .. } => {
                script.code("reload() { :");
                for reload in reloads {
                    script.code(" && ").code(reload.command());
                }
                let name = check.name.as_deref().unwrap_or_default();
                script.line(sh!("; }\nlisting=", check.listing, " server=", check.first_server));
                script.line(sh!("name=", name)).code(ACTIVATE)
            }
        };
        script
    }

    fn record(&self) -> Option<Record> {
        Some(Record::Resolver(self.clone()))
    }

    fn footprint(&self) -> Footprint {
        match self {
            Self::Activate { reloads, .. } if !reloads.is_empty() => Footprint::Service,
            _ => Footprint::Exact,
        }
    }
}
