//! `kube_compare`: warns of what sets a new host apart from the nodes. It changes nothing, and
//! never fails a host.

use std::collections::BTreeSet;

use crate::host::{Halt, Site, View};
use crate::kube::api::node::{self, System};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::{Reply, Script};
use crate::sh;

pub const KUBE_COMPARE: Module = Module {
    names: &["kube_compare"],
    about: "Warn of what differs between this host and the cluster's nodes",
    params: &[
        // A plan asks the program of this name for its version.
        Param::required(&["runtime"], Type::Choice(&["containerd", "cri-o", "crio", "docker"]))
            .about("The runtime that the host will have."),
        Param::optional(&["address"], Type::Line)
            .by_default("the default route's")
            .about("The MTU of the network interface with this address is compared."),
        Param::optional(&["compare"], Type::Choice(&["host", "runtime_version"]))
            .by_default("`host`")
            .about("`runtime_version` compares only that, if the runtime is installed."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct Compare {
    runtime: String,
    address: Option<String>,
    /// The version is known only once the runtime is installed, so it is compared separately.
    only_runtime_version: bool,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(Compare {
        // A Node spells it this way.
        runtime: args.need("runtime", Args::text)?.replace("crio", "cri-o"),
        address: args.string("address"),
        only_runtime_version: args.text("compare") == Some("runtime_version"),
    })
}

impl Resource for Compare {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let nodes = node::systems(host);
        let warnings = match self.only_runtime_version {
            true => self.runtime_version(host, nodes)?.into_iter().collect(),
            false => self.host(host, nodes)?,
        };
        let summary = if warnings.is_empty() { "nothing differs" } else { "see the warnings" };
        Ok(Decision { warnings, ..Decision::unchanged(summary) })
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("a script compares nothing"))
    }
}

impl Compare {
    fn host(&self, host: &View<'_>, nodes: Result<Vec<System>, Halt>) -> Result<Vec<String>, Halt> {
        let own = host.query(sh!(
            "uname -r; uname -m; for file in /etc/os-release /usr/lib/os-release; do\n",
            "[ ! -r $file ] || { (. $file; printf '%s\\n' \"$PRETTY_NAME\"); break; }; done"
        ));
        let (interfaces, reference) =
            (host.query(interfaces()), host.query_at(Site::Reference, interfaces()));
        let (own, nodes, interfaces, reference) = (own?.text(), nodes?, interfaces?, reference?);
        let mut own = own.lines();
        let [kernel, machine, os] = [(); 3].map(|()| own.next().unwrap_or_default());
        let peers = workers(&nodes);
        let theirs = |field: fn(&System) -> &Option<String>| {
            peers.iter().filter_map(move |node| field(node).as_deref())
        };
        let differences = [
            differs("OS", os, theirs(|node| &node.os)),
            differs("kernel", kernel, theirs(|node| &node.kernel)),
            differs("architecture", go_name(machine), theirs(|node| &node.architecture)),
            differs("runtime", &self.runtime, theirs(|node| &node.runtime)),
            self.mtu(interfaces, reference, &nodes),
        ];
        Ok(differences.into_iter().flatten().collect())
    }

    fn mtu(&self, own: &Reply, reference: &Reply, nodes: &[System]) -> Option<String> {
        if !reference.succeeded() {
            let output = reference.error_text();
            let why = output.lines().next().unwrap_or_default();
            return Some(format!(
                "its MTU was not compared, since the reference node could not be read: {why}"
            ));
        }
        let (own, reference) = (own.text(), reference.text());
        let is_node_address =
            |address: &str| nodes.iter().any(|it| it.addresses.iter().any(|it| it == address));
        let (interface, mtu) =
            interface_in_use(&own, |address| self.address.as_deref() == Some(address))?;
        let (_, theirs) = interface_in_use(&reference, is_node_address)?;
        let name = reference.lines().next()?;
        (mtu != theirs).then(|| {
            format!("its MTU is {mtu} on {interface}, and that of {name} is {theirs}, so large packets between them may be lost")
        })
    }

    fn runtime_version(
        &self,
        host: &View<'_>,
        nodes: Result<Vec<System>, Halt>,
    ) -> Result<Option<String>, Halt> {
        let program = if self.runtime == "cri-o" { "crio" } else { &self.runtime };
        let output = host.query(sh!(program, " --version"));
        let (output, nodes) = (output?.text(), nodes?);
        let alike =
            workers(&nodes).into_iter().filter(|node| node.runtime.as_ref() == Some(&self.runtime));
        let theirs = alike.filter_map(|node| minor_version(node.runtime_version.as_ref()?));
        let own = output.split_whitespace().find_map(minor_version);
        Ok(own.and_then(|own| differs(&self.runtime, own, theirs)))
    }
}

/// Control-plane hosts are often built otherwise, so they count only where there is nothing else.
fn workers(nodes: &[System]) -> Vec<&System> {
    let has_workers = nodes.iter().any(|node| !node.is_control_plane);
    nodes.iter().filter(|node| node.is_control_plane != has_workers).collect()
}

/// A cluster that is mixed already gives no cause to warn of one more of a kind.
fn differs<'a>(what: &str, own: &str, theirs: impl Iterator<Item = &'a str>) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let theirs: BTreeSet<&str> = theirs.collect();
    if own.is_empty() || theirs.is_empty() || theirs.contains(own) {
        return None;
    }
    let more = if theirs.len() > MOST_NAMED { " and others" } else { "" };
    let named: Vec<_> = theirs.into_iter().take(MOST_NAMED).collect();
    Some(format!("its {what} is {own}, and the nodes have {}{more}", named.join(", ")))
}

/// A Node has Go's name for what `uname -m` says.
fn go_name(machine: &str) -> &str {
    match machine {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "armv6l" | "armv7l" => "arm",
        "i386" | "i686" => "386",
        "loongarch64" => "loong64",
        same => same,
    }
}

/// `1.7` of `v1.7.24~ds1`.
fn minor_version(word: &str) -> Option<&str> {
    let version = word.trim_start_matches('v');
    let (second_dot, _) = version.match_indices('.').nth(1)?;
    let minor = version.get(..second_dot)?;
    minor.split('.').all(|number| number.parse::<u32>().is_ok()).then_some(minor)
}

/// Prints the host's name, and then its network interfaces, addresses and default routes.
fn interfaces() -> Script {
    sh!(
        "uname -n; ip -o link && ip -o address && { ip route; ip -6 route; } | sed -n '/^default/p'"
    )
}

/// Returns the name and the MTU of the interface with the node's address or the default route.
fn interface_in_use(listing: &str, is_node_address: impl Fn(&str) -> bool) -> Option<(&str, &str)> {
    let lines: Vec<Vec<&str>> = listing.lines().map(|it| it.split_whitespace().collect()).collect();
    let by_address = lines.iter().find_map(|words| match words[..] {
        [_, interface, "inet" | "inet6", address, ..]
            if is_node_address(address.split('/').next()?) =>
        {
            Some(interface)
        }
        _ => None,
    });
    let mut defaults = lines.iter().filter(|words| words.first() == Some(&"default"));
    let interface = by_address.or_else(|| defaults.find_map(|words| word_after(words, "dev")))?;
    let is_interface = |words: &&Vec<&str>| {
        words.get(1).is_some_and(|name| name.split(['@', ':']).next() == Some(interface))
    };
    Some((interface, lines.iter().filter(is_interface).find_map(|words| word_after(words, "mtu"))?))
}

fn word_after<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().skip_while(|word| **word != key).nth(1).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::testing::TestHost;

    #[test]
    fn the_card_with_the_nodes_address_counts_before_the_default_route() {
        let listing = "n1\n2: eth0@if7: <UP> mtu 1500 qdisc noqueue\n3: bond0: <UP> mtu 9000 qdisc noqueue\n\
            2: eth0    inet 10.0.0.5/24 scope global eth0\n3: bond0    inet 10.1.0.5/24 scope global\n\
            default via 10.0.0.1 dev eth0\n";
        assert_eq!(interface_in_use(listing, |_| false), Some(("eth0", "1500")));
        assert_eq!(
            interface_in_use(listing, |address| address == "10.1.0.5"),
            Some(("bond0", "9000"))
        );
    }

    #[test]
    fn a_host_is_compared_with_the_workers_and_one_like_it_is_enough() {
        let mut host = TestHost::new();
        for (part, reply) in [
            ("uname -r", "6.1.0\naarch64\nDebian 12\n"),
            ("ip -o link", "n1\n"),
            (
                "containerd --version",
                "containerd github.com/containerd/containerd/v2 v2.0.4 1a43\n",
            ),
            ("node-role", "cp"),
            (
                "osImage",
                "cp||10.0.0.1|||||6.1.0|arm64|containerd://2.0.1|Debian 12\n\
                 a||10.0.0.2|||||5.10.0|amd64|containerd://1.7.24~ds1|Debian 12\n\
                 b||10.0.0.3|||||5.14.0|amd64|cri-o://1.30.1|Rocky 9\n",
            ),
        ] {
            host.answer(part, Reply::success(reply.to_owned()));
        }
        let mut warnings =
            |arguments| host.plan(&format!("kube_compare: {{{arguments}}}")).unwrap().warnings;
        assert_eq!(
            warnings("runtime: docker"),
            [
                "its kernel is 6.1.0, and the nodes have 5.10.0, 5.14.0",
                "its architecture is arm64, and the nodes have amd64",
                "its runtime is docker, and the nodes have containerd, cri-o",
            ]
        );
        assert_eq!(
            warnings("runtime: containerd, compare: runtime_version"),
            ["its containerd is 2.0, and the nodes have 1.7"]
        );
    }
}
