//! Facts that may need a directory or DNS server, and so may hang. Local files are tried first.

use serde_json::json;

use super::{Collector, known};
use crate::sh;

pub const USER: Collector = Collector {
    name: "user",
    facts: &["user_gecos", "user_dir", "user_shell"],
    script: || {
        sh!(r#"name=${LOGNAME:-${USER:-$(id -un)}}
while IFS= read -r line; do
case $line in "$name":*) printf '%s\n' "$line"; exit;; esac
done </etc/passwd
exec getent passwd "$name""#)
    },
    parse: |reply, _| {
        let text = reply.text();
        let field = |index| text.trim_end().split(':').nth(index);
        known(json!({ "user_gecos": field(4), "user_dir": field(5), "user_shell": field(6) }))
    },
};

/// Prints the host's name, then its line of the hosts database.
pub const FQDN: Collector = Collector {
    name: "fqdn",
    facts: &["fqdn", "domain"],
    script: || {
        sh!(r#"set -f; read -r name </proc/sys/kernel/hostname; printf '%s\n' "$name"
[ ! -r /etc/hosts ] || while read -r line || [ -n "$line" ]; do
line=${line%%#*}
for word in $line; do [ "$word" != "$name" ] || { printf '%s\n' "$line"; exit; }; done
done </etc/hosts
set -- $(getent ahosts "$name"); [ $# = 0 ] || exec getent hosts "$1""#)
    },
    parse: |reply, _| {
        let text = reply.text();
        let mut lines = text.lines();
        let own = lines.next();
        let mut names = lines.next().unwrap_or_default().split_whitespace().skip(1);
        let fqdn = names.clone().find(|name| name.contains('.')).or(names.next()).or(own);
        let domain = fqdn.map(|name| name.split_once('.').map_or("", |(_, domain)| domain));
        known(json!({ "fqdn": fqdn, "domain": domain }))
    },
};
