//! `kube_preflight`: finds out what a host is, and every reason why it could not join.

use std::net::IpAddr;

use ipnet::IpNet;
use serde_json::json;

use crate::host::files::RemotePath;
use crate::host::tcp::listens_on;
use crate::host::{Halt, Site, View};
use crate::kube::api::node::{self, Identity, Node};
use crate::kube::distribution::{
    Candidate, Distribution, NodeCheck, PartialJoin, unsupported_node,
};
use crate::kube::endpoint::Endpoint;
use crate::kube::health::kubelet::Health;
use crate::kube::membership::{JoinFiles, Membership, require_root};
use crate::kube::node_name;
use crate::kube::route::{Route, resolves};
use crate::kube::system::System;
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const KUBE_PREFLIGHT: Module = Module {
    names: &["kube_preflight"],
    about: "Sort a host as blank or a member, and report all that would keep it from joining",
    params: &[
        super::NAME,
        Param::required(&["machine_id"], Type::Line).about("This host's machine id."),
        Param::required(&["addresses"], Type::List)
            .checked(formats::addresses)
            .about("This host's addresses."),
        Param::optional(&["peers"], Type::Map)
            .about("Other new hosts to tell it from, as `kube_lookalikes` gives them."),
        System::PARAM,
        Param::optional(&["findings"], Type::Items)
            .about("Findings of the playbook's own, to report with the rest."),
        Param::optional(&["max_clock_skew"], Type::Int)
            .by_default("30")
            .about("Seconds that the clock may be off."),
        Param::optional(&["min_free_mib"], Type::Int)
            .by_default("2048")
            .about("The space that `/var/lib` needs."),
        Param::optional(&["swap"], Type::Choice(&["refuse", "warn", "allow"]))
            .by_default("`refuse`")
            .about("What to do if swap is on."),
        Param::optional(&["turns_swap_off"], Type::Bool)
            .by_default("`false`")
            .about("A later task turns swap off, so it is only a warning whatever `swap` says."),
        Param::optional(&["resolves_later"], Type::Bool)
            .by_default("`false`")
            .about("Skip the API's port if the host cannot resolve its name yet."),
        Param::optional(&["resets"], Type::Bool)
            .by_default("`false`")
            .about("Let a half-joined host pass."),
        Param::optional(&["reserved_subnets"], Type::List).about(
            "Subnets that its addresses must not lie in. It is only a warning if a node's does.",
        ),
        Param::optional(&["node_group"], Type::Line)
            .about("On OKD, the node group that it is to join."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct Preflight {
    me: Identity,
    /// The other new hosts, by inventory name.
    peers: Vec<(String, Identity)>,
    /// What the playbook has already found.
    findings: Vec<String>,
    system: Option<System>,
    max_clock_skew: u64,
    min_free_mib: u64,
    swap: String,
    /// The host's DNS is yet to be set up, so it need not know the endpoint's name.
    resolves_later: bool,
    /// A half-joined host is to be reset, and so is no finding.
    resets: bool,
    /// The cluster's pod and service ranges.
    reserved_subnets: Vec<IpNet>,
    /// On OKD, the group whose configuration the node gets.
    node_group: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    let mut findings = args.list("findings").unwrap_or_default();
    let name = node_name::normalise(args.need("name", Args::text)?).unwrap_or_else(|why| {
        findings.push(format!("{why}; set `node_name` for this host"));
        String::new()
    });
    let system = System::of_task(args)?;
    findings.extend(system.iter().flat_map(System::findings));
    let swap = match args.flag("turns_swap_off") {
        Some(true) => "warn",
        _ => args.text("swap").unwrap_or("refuse"),
    };
    let reserved = args.list("reserved_subnets").unwrap_or_default().into_iter().map(|subnet| {
        subnet
            .parse()
            .map_err(|_| args.error("reserved_subnets", format!("`{subnet}` is no subnet")))
    });
    Work::on_host(Preflight {
        me: Identity {
            name,
            machine_id: args.need("machine_id", Args::string)?,
            addresses: args.need("addresses", Args::list)?,
        },
        peers: super::lookalikes::identities(args, "peers")?,
        findings,
        system,
        max_clock_skew: args.number("max_clock_skew")?.unwrap_or(30),
        min_free_mib: args.number("min_free_mib")?.unwrap_or(2048),
        swap: swap.to_owned(),
        resolves_later: args.flag("resolves_later").unwrap_or(false),
        resets: args.flag("resets").unwrap_or(false),
        reserved_subnets: reserved.collect::<Result<_, _>>()?,
        node_group: args.string("node_group"),
    })
}

impl Resource for Preflight {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let distribution = Distribution::detect(host)?;
        let (endpoint, nodes, files) = (
            distribution.endpoint(host),
            node::identities(host),
            JoinFiles::read(host, distribution.layout()),
        );
        let is_unfinished = Distribution::host_has_unfinished_join(host);
        let (endpoint, nodes) = (endpoint?, nodes?);
        require_root(host)?;
        let is_unfinished = is_unfinished?;
        let nodes = self.lasting(host, nodes, is_unfinished)?;
        let membership = match files?.classify(&self.me, &nodes, &endpoint) {
            Membership::Blank | Membership::Member(_) if is_unfinished => Membership::HalfJoined,
            membership => membership,
        };
        let resets = self.resets || is_unfinished;
        let resumes = membership == Membership::HalfJoined
            && !is_unfinished
            && distribution.after_partial_join(host)? == PartialJoin::Resumes;
        let is_blank = membership == Membership::Blank;
        let needs_reset = membership == Membership::HalfJoined && resets;
        let mut findings = match membership {
            Membership::Member(name) => return self.member(host, name, distribution),
            Membership::Foreign => vec!["it is a node of another cluster: its kubelet trusts another CA. Remove it from that cluster first".into()],
            Membership::HalfJoined if resumes || resets => Vec::new(),
            Membership::HalfJoined => vec![format!(
                "it is half-joined: it has the files of a join, and the cluster has no Node for it. {}. \
                 Scale up with --reset-failed, or run `enlist clear` on it",
                Health::read(host)?.explain().trim_end_matches('.')
            )],
            Membership::Blank => Vec::new(),
        };
        let checks = [self.clock(host), self.disk(host)];
        let route = self.route(host, distribution, &endpoint);
        let (swap, kubelet_port) = (has_swap(host), host.query(listens_on(10250)));
        let (other_kind, health_port) = (unsupported_node(host), host.query(listens_on(10248)));
        let (overlaps, warnings) = self.overlaps(&nodes);
        findings.extend(self.findings.iter().cloned().chain(overlaps).chain(self.clashes(&nodes)));
        for check in checks {
            findings.extend(check?);
        }
        let (kubelet_port, other_kind) = (kubelet_port?.succeeded(), other_kind?);
        let taken = kubelet_port.then_some(10250).or(health_port?.succeeded().then_some(10248));
        if is_blank {
            let in_use = |port| format!("something listens on the kubelet's port, {port}, already");
            findings.extend(other_kind.or(taken.map(in_use)));
        }
        let mut decision = Decision::unchanged("it can join")
            .result("member", false)
            .result("held", false)
            .result("needs_reset", needs_reset)
            .result("unfinished_at", is_unfinished.then(|| self.me.addresses.clone()))
            .result("name", json!(self.me.name));
        decision.warnings = warnings;
        match route? {
            Some(Route::Blocked(finding)) => findings.push(finding),
            Some(Route::Other { endpoint, warning }) => {
                decision = decision.result("endpoint", endpoint.address()).warn(warning)
            }
            Some(Route::Direct(_) | Route::ByHostsLine) | None => {}
        }
        match (swap?, self.swap.as_str()) {
            (true, "refuse") => findings
                .push("swap is on, and the cluster's kubelet does not start with swap".into()),
            (true, "warn") => decision = decision.warn("swap is on, and will be turned off"),
            _ => {}
        }
        let mut check = self.check_by(distribution, host, &self.me.name, self.system.as_ref())?;
        findings.append(&mut check.findings);
        decision = register(decision, distribution, check);
        if findings.is_empty() {
            return Ok(decision);
        }
        Err(Halt::Refuse(
            findings.iter().fold("this host cannot join:".into(), |text, finding| {
                format!("{text}\n- {finding}")
            }),
        ))
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        match self.findings.first() {
            Some(finding) => Err(Halt::Refuse(finding.clone())),
            None => super::script_checks::decide(
                host,
                &self.me.name,
                self.min_free_mib,
                self.swap == "refuse",
            ),
        }
    }
}

/// Adds what later tasks need to know about this distribution's nodes.
fn register(mut decision: Decision, distribution: Distribution, check: NodeCheck) -> Decision {
    let layout = distribution.layout();
    decision.warnings.extend(check.warnings);
    decision.result.extend(check.settings.into_iter().map(|(name, it)| (name.into(), it.into())));
    decision
        .result("runtime", layout.required_runtime)
        .result("supports_roles", layout.supports_roles)
}

impl Preflight {
    /// Leaves out the Nodes that are deleted before the host joins: that of its own unfinished join,
    /// and one that it replaces, which an earlier task of a plan has predicted to be gone.
    fn lasting(
        &self,
        host: &View<'_>,
        nodes: Vec<Identity>,
        is_unfinished: bool,
    ) -> Result<Vec<Identity>, Halt> {
        let me = &self.me;
        let lasting = nodes.into_iter().map(|node| {
            let is_alike = node.name == me.name
                || node.machine_id == me.machine_id
                || node.shares_address_with(me);
            let goes = is_unfinished && node.name == me.name && node.is_node_of(me)
                || is_alike && host.round.planning && Node::find(host, &node.name)?.is_none();
            Ok((!goes).then_some(node))
        });
        Ok(Halt::all(lasting)?.into_iter().flatten().collect())
    }

    fn check_by(
        &self,
        distribution: Distribution,
        host: &View<'_>,
        name: &str,
        system: Option<&System>,
    ) -> Result<NodeCheck, Halt> {
        distribution
            .check_node(host, &Candidate { name, group: self.node_group.as_deref(), system })
    }

    fn member(
        &self,
        host: &View<'_>,
        name: String,
        distribution: Distribution,
    ) -> Result<Decision, Halt> {
        let is_held = Node::find(host, &name)?.is_some_and(|node| node.is_unproven());
        let summary = match is_held {
            true => format!("it has joined as the Node {name}, and is still to be proven"),
            false => format!("it is a member already, as the Node {name}, and is left as it is"),
        };
        // A plan of its drift needs the distribution's settings. It has joined, so a finding is
        // only a warning.
        let mut check = self.check_by(distribution, host, &name, None)?;
        check.warnings = std::mem::take(&mut check.findings);
        let decision = Decision { is_message: true, ..Decision::unchanged(summary) };
        let decision = register(decision, distribution, check);
        Ok(decision.result("member", true).result("held", is_held).result("name", name))
    }

    fn clashes(&self, nodes: &[Identity]) -> Vec<String> {
        let me = &self.me;
        let mut findings = Vec::new();
        if me.machine_id.is_empty() {
            findings.push("it has no machine id; run `systemd-machine-id-setup` on it".into());
        }
        if me.name.split('.').next() == Some("localhost") {
            findings.push("it is called localhost; give it a host name, or set `node_name`".into());
        }
        // A peer that has joined is among the nodes too.
        let new_peers = self.peers.iter().filter(|(_, peer)| {
            nodes
                .iter()
                .all(|node| (&node.name, &node.machine_id) != (&peer.name, &peer.machine_id))
        });
        let others = (nodes.iter().map(|node| (format!("the node {}", node.name), node, true)))
            .chain(new_peers.map(|(host, peer)| (format!("the new host {host}"), peer, false)));
        for (who, other, is_node) in others {
            let same_id = !me.machine_id.is_empty() && other.machine_id == me.machine_id;
            let same_name = !me.name.is_empty() && other.name == me.name;
            let same_address =
                me.addresses.iter().find(|address| other.addresses.contains(address));
            if is_node && same_id && same_name && same_address.is_some() {
                findings.push(format!("the cluster still has {who} for it, though it has been reset; run `enlist remove --dead {}` first", other.name));
                continue;
            }
            if same_name {
                findings.push(format!("its node name, {}, is also that of {who}; change its host name, or set `node_name`", me.name));
            }
            if let Some(address) = same_address {
                findings.push(format!("its address, {address}, is also that of {who}"));
            }
            if same_id {
                findings.push(format!("its machine id is also that of {who}; on a clone, empty /etc/machine-id and reboot"));
            }
        }
        findings
    }

    fn clock(&self, host: &View<'_>) -> Result<Option<String>, Halt> {
        let (here, there) = (host.clock_lead(Site::Host), host.clock_lead(Site::Gateway));
        let lead = here?.saturating_sub(there?);
        let (seconds, way) = (lead.unsigned_abs(), if lead > 0 { "ahead of" } else { "behind" });
        Ok((seconds > self.max_clock_skew)
            .then(|| format!("its clock is {seconds} s {way} the control plane's, so certificates may not be valid for it; set the time")))
    }

    fn disk(&self, host: &View<'_>) -> Result<Option<String>, Halt> {
        let kubelets = Script::words(Distribution::layouts().map(|layout| layout.kubelet_root));
        let script = sh! {
            "for folder in /var/lib ", kubelets, " /var/lib/containerd /var/lib/docker; do ",
            "[ ! -d $folder ] || stat -f -c '%a %S %n' $folder; done",
        };
        let listing = host.query(script)?.text();
        let free = listing.lines().filter_map(|line| {
            let [blocks, size, folder] = line.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((blocks.parse::<u64>().ok()?.saturating_mul(size.parse().ok()?) >> 20, folder))
        });
        let short = free.min().filter(|(mib, _)| *mib < self.min_free_mib);
        Ok(short.map(|(mib, folder)| {
            format!("{folder} has {mib} MiB free, and a node needs {} MiB", self.min_free_mib)
        }))
    }

    /// Returns `None` if the endpoint cannot be tested until the host has its name servers.
    fn route(
        &self,
        host: &View<'_>,
        distribution: Distribution,
        endpoint: &Endpoint,
    ) -> Result<Option<Route>, Halt> {
        if self.resolves_later && endpoint.ip().is_none() && !resolves(host, &endpoint.host)? {
            return Ok(None);
        }
        Route::find(host, distribution, endpoint).map(Some)
    }

    /// Returns the findings and the warnings about addresses in the cluster's own ranges.
    ///
    /// Calico's default pool is 192.168.0.0/16, and many clusters work with their nodes inside it,
    /// since pods get only a few of its blocks.
    fn overlaps(&self, nodes: &[Identity]) -> (Vec<String>, Vec<String>) {
        let parsed = |identity: &Identity| -> Vec<IpAddr> {
            identity.addresses.iter().filter_map(|text| text.parse().ok()).collect()
        };
        let (mut findings, mut warnings) = (Vec::new(), Vec::new());
        for address in parsed(&self.me) {
            for subnet in self.reserved_subnets.iter().filter(|subnet| subnet.contains(&address)) {
                let overlap =
                    format!("lies in {subnet}, which the cluster keeps for pods or services");
                match nodes.iter().any(|node| parsed(node).iter().any(|it| subnet.contains(it))) {
                    true => warnings.push(format!(
                        "its address {overlap}. So do those of existing nodes, but a pod that is given the same address would clash with it"
                    )),
                    false => findings.push(format!("its address, {address}, {overlap}")),
                }
            }
        }
        (findings, warnings)
    }
}

fn has_swap(host: &View<'_>) -> Result<bool, Halt> {
    Ok(host
        .read_text(&RemotePath::fixed("/proc/swaps"))?
        .1
        .is_some_and(|table| table.lines().count() > 1))
}
