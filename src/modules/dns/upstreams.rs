//! `dns_upstreams`: finds the name servers that a dnsmasq on the host should forward to.

use super::settings::{MAX_SERVERS, is_this_host};
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::{Args, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const DNS_UPSTREAMS: Module = Module {
    names: &["dns_upstreams"],
    about: "Find the name servers, other than the host itself, that a host uses",
    params: &[
        Param::required(&["nameservers"], Type::List).about("The host's current name servers."),
        Param::required(&["own_addresses"], Type::List).about("The host's own addresses."),
        Param::required(&["saved_in"], Type::Path).about(
            "A file in the format of `resolv.conf`. It is read if the host asks only itself, as \
             it does after an earlier run.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |args| {
        Work::on_host(Upstreams {
            nameservers: args.need("nameservers", Args::list)?,
            own_addresses: args.need("own_addresses", Args::list)?,
            saved_in: args.need("saved_in", Args::path)?,
        })
    },
};

struct Upstreams {
    nameservers: Vec<String>,
    own_addresses: Vec<String>,
    saved_in: RemotePath,
}

impl Resource for Upstreams {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let is_own = |server| is_this_host(server, self.own_addresses.iter().map(String::as_str));
        let mut servers: Vec<String> =
            self.nameservers.iter().filter(|&server| !is_own(server)).cloned().collect();
        if servers.is_empty() {
            let saved = host.read_text(&self.saved_in)?.1.unwrap_or_default();
            let server = |line: &str| {
                Some(line.strip_prefix("nameserver ")?.split_whitespace().next()?.to_owned())
            };
            servers.extend(saved.lines().filter_map(server));
        }
        if servers.is_empty() {
            return Err(Halt::Refuse(
                "this host has no name server but itself; set `dns_servers`, or list a host in `dns`"
                    .into(),
            ));
        }
        servers.truncate(MAX_SERVERS);
        let summary = format!("the upstream name servers are {}", servers.join(", "));
        Ok(Decision::unchanged(summary).result("servers", servers))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::modules::testing::TestHost;

    #[test]
    fn the_hosts_own_addresses_are_left_out_and_the_saved_file_is_the_last_resort() {
        let find = |nameservers: &str, saved: &str| {
            let mut host = TestHost::new();
            std::fs::write(host.path("saved"), saved).unwrap();
            let task = format!(
                "dns_upstreams: {{nameservers: [{nameservers}], own_addresses: [10.0.0.9], saved_in: ROOT/saved}}"
            );
            host.plan(&task).map(|decision| decision.result["servers"].clone())
        };
        let saved = "# nameserver 10.0.0.6\nnameserver  10.0.0.7 # the old one\n";
        assert_eq!(
            find("127.0.0.53, 10.0.0.1, 10.0.0.9, 10.0.0.2, 10.0.0.3, 10.0.0.4", saved),
            Ok(json!(["10.0.0.1", "10.0.0.2", "10.0.0.3"]))
        );
        assert_eq!(find("10.0.0.9, '::1'", saved), Ok(json!(["10.0.0.7"])));
        assert!(find("10.0.0.9", "").unwrap_err().contains("no name server but itself"));
    }
}
