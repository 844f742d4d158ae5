//! `firewall_subnet` lets a subnet that the host routes for, such as that of its containers, through
//! every firewall.

use ipnet::IpNet;

use super::firewalld::{self, Firewalld};
use super::flow::{Flow, Traffic, anywhere};
use super::opening::Opening;
use super::store::{Firewall, FlowStatus};
use super::{UNDO_AFTER, WAIT, firewalld_policy, netfilter, nftables, sources, subnets, timeouts};
use crate::host::firewall::Timeouts;
use crate::host::{Halt, View};
use crate::limits::FIREWALL_RULES;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, formats,
};
use crate::remote::Script;
use crate::sh;

pub const FIREWALL_SUBNET: Module = Module {
    names: &["firewall_subnet"],
    about: "Let the subnets of containers through iptables, ufw, nftables or firewalld, live and saved",
    params: &[
        Param::required(&["subnets"], Type::List)
            .checked(formats::subnets)
            .about("The host forwards what comes from these and what goes to them, and they may reach all its ports."),
        Param::optional(&["sources"], Type::List)
            .by_default("every address, IPv4 and IPv6")
            .about("The other addresses that may reach the subnets, and send IP in IP."),
        Param::optional(&["ip_in_ip"], Type::Bool)
            .by_default("`false`")
            .about("Also accept IP protocol 4, for a tunnel."),
        WAIT,
        UNDO_AFTER,
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["subnets", "sources", "ip_in_ip"]),
    build,
};

struct Subnets {
    subnets: Vec<IpNet>,
    sources: Vec<IpNet>,
    has_ip_in_ip: bool,
    title: String,
    timeouts: Timeouts,
}

fn build(args: &Args<'_>) -> Built {
    let (subnets, (sources, from)) = (subnets(args, "subnets")?, sources(args)?);
    if (subnets.len() + 1) * (sources.len() + 2) > FIREWALL_RULES {
        let error =
            args.error("sources", format!("this would need more than {FIREWALL_RULES} rules"));
        return Err(error.hint("use wider subnets").into());
    }
    let has_ip_in_ip = args.flag("ip_in_ip").unwrap_or(false);
    let names = subnets.iter().map(IpNet::to_string).collect::<Vec<_>>().join(", ");
    let parts = [
        (!subnets.is_empty()).then(|| format!("the traffic of {names}")),
        has_ip_in_ip.then(|| "IP in IP".into()),
    ];
    let title = parts.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    Work::on_host(Subnets {
        subnets: subnets.into_iter().collect(),
        sources: sources.into_iter().collect(),
        has_ip_in_ip,
        title: format!("{title}{from}"),
        timeouts: timeouts(args)?,
    })
}

impl Subnets {
    /// The `shared` subnets get no access to the host itself.
    fn flows(&self, shared: &[IpNet], ip_in_ip: Option<&'static str>) -> Vec<Flow> {
        let mut flows = Vec::new();
        for &subnet in &self.subnets {
            let from_subnet = |traffic| Flow { traffic, source: subnet };
            flows.extend((!shared.contains(&subnet)).then(|| from_subnet(Traffic::Any)));
            flows.push(from_subnet(Traffic::Forwarded(anywhere(subnet))));
            let alike = self.sources.iter().filter(|it| anywhere(**it) == anywhere(subnet));
            flows.extend(alike.map(|&source| Flow { traffic: Traffic::Forwarded(subnet), source }));
        }
        if let Some(name) = ip_in_ip {
            let ipv4 = self.sources.iter().filter(|source| source.addr().is_ipv4());
            flows.extend(ipv4.map(|&source| Flow { traffic: Traffic::IpInIp(name), source }));
        }
        flows
    }
}

/// nftables lists a protocol by the host's name for it, and a rule is found again by its text.
fn ip_in_ip_name(host: &View<'_>) -> Result<&'static str, Halt> {
    let entry = host.query(sh!("getent protocols 4"))?.text();
    let listed = entry.split_whitespace().next();
    Ok(Traffic::IP_IN_IP_NAMES.into_iter().find(|name| Some(*name) == listed).unwrap_or("4"))
}

impl Resource for Subnets {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let ip_in_ip = self.has_ip_in_ip.then(|| ip_in_ip_name(host)).transpose()?;
        let open = |flows: Vec<Flow>| {
            if flows.is_empty() {
                return Ok(Decision::unchanged("there is no traffic to let through"));
            }
            let (title, timeouts) = (self.title.clone(), self.timeouts);
            Opening { flows, title, is_wanted: true, zone: None, timeouts }.decide(host)
        };
        let decision = open(self.flows(&[], ip_in_ip))?;
        if decision.actions.is_empty() {
            return Ok(decision);
        }
        // A subnet that holds the host's own address holds other machines too, and trusting it
        // would open every port to them.
        let replies = Halt::all(self.subnets.iter().map(|it| host.query(has_address_in(*it))))?;
        let shared = self.subnets.iter().zip(replies).filter(|(_, reply)| reply.succeeded());
        let shared: Vec<IpNet> = shared.map(|(subnet, _)| *subnet).collect();
        let mut decision = open(self.flows(&shared, ip_in_ip))?;
        if !decision.actions.is_empty() {
            decision.warnings.extend(shared.iter().map(|subnet| {
                format!("{subnet} holds an address of the host, so it is forwarded, but reaches only the host's open ports")
            }));
        }
        Ok(decision)
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let settings =
            self.flows(&[], self.has_ip_in_ip.then_some("4")).into_iter().filter_map(|flow| {
                let (kind, value) = Firewalld::rule_forms(&flow).into_iter().next()?;
                let step = firewalld::scripted(&format!("{kind}={value}"));
                match flow.traffic {
                    Traffic::Any => Some(step.unless(has_address_in(flow.source))),
                    Traffic::IpInIp(_) => Some(step),
                    Traffic::Ports(..) | Traffic::Forwarded(_) => None,
                }
            });
        Ok(Decision::scripted(settings).warn(format!(
            "the script opens {} only in firewalld's zones; under another firewall, or for other hosts' own addresses, open it yourself",
            self.title
        )))
    }
}

fn has_address_in(subnet: IpNet) -> Script {
    sh!("ip -o address show to ", subnet.to_string(), " | grep -q .")
}

/// Names the running firewalls that do not forward new connections between these addresses.
pub fn dropping_firewalls(host: &View<'_>, from: IpNet, to: IpNet) -> Result<Vec<String>, Halt> {
    let flow = Flow { traffic: Traffic::Forwarded(to), source: from };
    let firewalls = [netfilter::observe(host, flow.family()), nftables::observe(host)];
    let firewalld = firewalld_policy::drops(host, &flow);
    let dropping = Halt::all(firewalls)?.into_iter().filter_map(|firewall| match firewall {
        Firewall::InUse { live, .. } => {
            (live.backend.status(&live.text, &flow) == FlowStatus::Closed).then_some(live.name)
        }
        Firewall::Stopped(_) | Firewall::Unused => None,
    });
    Ok(dropping.chain(firewalld?.then(|| "firewalld".into())).collect())
}
