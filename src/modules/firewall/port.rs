//! `firewall_port` opens a port in every firewall that blocks it, in both its live and its saved
//! rules.

use std::net::IpAddr;

use indexmap::IndexSet;

use super::flow::{Flow, Ports, Traffic};
use super::opening::Opening;
use super::store::{Firewall, FlowStatus};
use super::{UNDO_AFTER, WAIT, firewalld, netfilter, nftables, protocols, sources, timeouts};
use crate::host::firewall::{Family, Protocol};
use crate::host::{Halt, View};
use crate::limits::FIREWALL_RULES;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const FIREWALL_PORT: Module = Module {
    names: &["firewall_port"],
    about: "Open a port in iptables, ufw, nftables or firewalld, live and saved",
    params: &[
        Param::required(&["port", "ports"], Type::List)
            .about("A port, a range such as `9000-10000`, or a list of those."),
        Param::optional(&["protocols", "protocol"], Type::List)
            .by_default("`[tcp]`")
            .about("`tcp`, `udp` or both."),
        Param::optional(&["sources", "source"], Type::List)
            .by_default("every address, IPv4 and IPv6")
            .about("Addresses or subnets. An empty list is refused."),
        Param::optional(&["state"], Type::Choice(&["present", "absent"]))
            .by_default("`present`")
            .about(
                "`absent` removes the rule for exactly this traffic. It adds no denial, and \
                 warns if a wider rule still lets it in.",
            ),
        Param::optional(&["zone"], Type::Line)
            .by_default("the zone that the traffic enters")
            .about("The firewalld zone."),
        WAIT,
        UNDO_AFTER,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["zone", "wait", "undo_after"]),
    build,
};

struct Port(Opening);

fn build(args: &Args<'_>) -> Built {
    let ports = args.need("port", Args::list)?;
    let ports: Option<Vec<Ports>> =
        ports.iter().map(|text| Ports::parse(text).filter(|ports| ports.first > 0)).collect();
    let ports = ports.filter(|ports| !ports.is_empty()).ok_or_else(|| {
        args.error("port", "`port` must be from 1 to 65535").hint("write a range as in 9000-10000")
    })?;
    let (sources, from) = sources(args)?;
    let protocols = protocols(args, &[Protocol::Tcp])?;
    if ports.len() * protocols.len() * sources.len() > FIREWALL_RULES {
        let error =
            args.error("sources", format!("this would need more than {FIREWALL_RULES} rules"));
        return Err(error.hint("use wider subnets or ranges of ports").into());
    }
    let (mut flows, mut names) = (Vec::new(), Vec::new());
    for &ports in &ports {
        for &protocol in &protocols {
            names.push(format!("{}/{protocol}", ports.format_with('-')));
            let traffic = Traffic::Ports(protocol, ports);
            flows.extend(sources.iter().map(|&source| Flow { traffic, source }));
        }
    }
    Work::on_host(Port(Opening {
        flows,
        title: format!("{}{from}", names.join(", ")),
        is_wanted: args.text("state") != Some("absent"),
        zone: args.string("zone"),
        timeouts: timeouts(args)?,
    }))
}

impl Resource for Port {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        self.0.decide(host)
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let Opening { flows, title, is_wanted, zone, .. } = &self.0;
        if !is_wanted || zone.is_some() {
            return Err(Halt::Fail(
                "a script can only open ports, and only in firewalld's default zone".into(),
            ));
        }
        let rule = |flow: &Flow| {
            let Traffic::Ports(protocol, ports) = flow.traffic else { return None };
            let ports = ports.format_with('-');
            let family = if flow.family() == Family::Ipv4 { "ipv4" } else { "ipv6" };
            Some(match flow.is_from_anywhere() {
                true => format!("port={ports}/{protocol}"),
                false => format!(
                    "rich-rule=rule family={family} source address={} port port={ports} protocol={protocol} accept",
                    flow.source
                ),
            })
        };
        let rules: IndexSet<String> = flows.iter().filter_map(rule).collect();
        let warning = format!(
            "the script opens {title} only in firewalld; under another firewall, open them yourself"
        );
        Ok(Decision::scripted(rules.iter().map(|rule| firewalld::scripted(rule))).warn(warning))
    }
}

/// Whether a firewall on the host now blocks a connection from this address.
pub fn blocks_tcp_port(host: &View<'_>, from: IpAddr, port: u16) -> Result<bool, Halt> {
    let traffic = Traffic::Ports(Protocol::Tcp, Ports { first: port, last: port });
    let flow = Flow { traffic, source: from.into() };
    let firewalls = [
        netfilter::observe(host, flow.family()),
        nftables::observe(host),
        firewalld::observe(host, None),
    ];
    Ok(Halt::all(firewalls)?.iter().any(|firewall| {
        matches!(firewall, Firewall::InUse { live, .. } if live.backend.status(&live.text, &flow) == FlowStatus::Closed)
    }))
}
