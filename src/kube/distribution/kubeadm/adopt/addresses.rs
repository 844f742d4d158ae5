//! Chooses the node's own addresses, one of each of the cluster's IP families, and turns on IPv6
//! forwarding where pods have IPv6 addresses.

use std::net::IpAddr;

use super::super::reference::Reference;
use super::super::reference::interfaces::{Family, Interfaces};
use super::{Adoption, Context, Part, Request};
use crate::host::Halt;

pub(super) fn adopt(context: &Context<'_>, adoption: &mut Adoption) -> Result<(), Halt> {
    let mut families: Vec<Family> = Vec::new();
    for family in context.request.subnets.iter().map(|subnet| Family::of(subnet.addr())) {
        families.extend((!families.contains(&family)).then_some(family));
    }
    if families.is_empty() {
        families.push(Family::V4);
    }
    let theirs = context.reference.as_ref().map(node_addresses).unwrap_or_default();
    // Most clusters need nothing here, and the host is then not asked.
    if families == [Family::V4] && theirs.is_empty() {
        return Ok(());
    }
    let own = Interfaces::parse(&context.host.query(Interfaces::script())?.text());
    if families.contains(&Family::V6) {
        forward_ipv6(&own, adoption);
    }
    let Request { node_ip, node_ip6, .. } = *context.request;
    let wants_second = families.contains(&Family::V6) && node_ip.is_none_or(|it| it.is_ipv4());
    let node_ip6 = node_ip6.filter(|_| wants_second);
    let is_usable = |address: &IpAddr| address.is_ipv6() && own.all().any(|it| it == *address);
    if let Some(address) = node_ip6.filter(|it| !context.is_script && !is_usable(it)) {
        return Err(Halt::Refuse(format!(
            "its `node_ip6`, {address}, is not a lasting IPv6 address of this host"
        )));
    }
    let given: Vec<IpAddr> = node_ip.into_iter().chain(node_ip6).collect();
    // A cloud provider knows a node's addresses, and the flag would override it.
    let has_provider = context.flag(adoption, "cloud-provider") == Some("external");
    let is_left_to_provider = has_provider && theirs.is_empty();
    if given.is_empty() && (is_left_to_provider || context.inventory_sets_flag("node-ip")) {
        return Ok(());
    }
    // A node of an IPv4 cluster has one address, whichever the inventory gives.
    if families == [Family::V4] && !given.is_empty() {
        return Ok(());
    }
    let mut chosen = given.clone();
    // IPv4 comes first, since a host that has only one default route has it there.
    for family in [Family::V4, Family::V6] {
        let is_open =
            families.contains(&family) && !chosen.iter().any(|it| Family::of(*it) == family);
        if !is_open || !context.adopts(Part::Addresses) {
            continue;
        }
        match choose(context, &own, &theirs, &chosen, family) {
            Some(address) => chosen.push(address),
            None if families == [Family::V4] => {}
            None => adoption.warnings.push(missing(family, context.is_script)),
        }
    }
    // The kubelet's first address has to be of the Services' primary family.
    chosen.sort_by_key(|address| families.iter().position(|it| *it == Family::of(*address)));
    let is_kubelets_own_choice =
        !has_provider && chosen == Vec::from_iter(own.by_default_route(Family::V4));
    if chosen.is_empty() || is_kubelets_own_choice && given.is_empty() {
        return Ok(());
    }
    let value = chosen.iter().map(IpAddr::to_string).collect::<Vec<_>>().join(",");
    if chosen != Vec::from_iter(node_ip) {
        let reason = match (&families[..], &context.reference) {
            ([Family::V4], Some(reference)) => format!("as {} has its own there", reference.name),
            ([_], _) => "as the cluster has only that IP family".into(),
            _ => "as the cluster is dual-stack".into(),
        };
        adoption.lines.push(format!("give the kubelet --node-ip={value}, {reason}"));
    }
    adoption.settings.node_ip = Some(value);
    Ok(())
}

fn node_addresses(reference: &Reference) -> Vec<IpAddr> {
    let list = reference.flags.get("node-ip").map_or("", String::as_str);
    let addresses = list.split(',').filter_map(|address| address.parse::<IpAddr>().ok());
    addresses.filter(|address| !address.is_unspecified()).collect()
}

/// The reference node's address is its own, but it shows which network the nodes talk on.
fn choose(
    context: &Context<'_>,
    own: &Interfaces,
    theirs: &[IpAddr],
    chosen: &[IpAddr],
    family: Family,
) -> Option<IpAddr> {
    let in_node_network = || {
        let address = theirs.iter().find(|address| Family::of(**address) == family)?;
        let subnet = context.reference.as_ref()?.interfaces.subnet_of(*address)?;
        let usual = own.by_default_route(family).into_iter();
        usual.chain(own.all()).find(|address| subnet.contains(address))
    };
    in_node_network()
        .or_else(|| own.beside(*chosen.first()?, family))
        .or_else(|| own.by_default_route(family))
}

fn missing(family: Family, is_script: bool) -> String {
    let (name, setting) =
        (family.name(), if family == Family::V4 { "node_ip" } else { "node_ip6" });
    match is_script {
        true => format!(
            "the cluster uses {name}, and a script cannot choose the machine's address; set `{setting}`"
        ),
        false => format!(
            "the cluster uses {name}, and the host has no lasting {name} address on its main \
             interface, so its pods cannot be reached that way; give it one, or set `{setting}`"
        ),
    }
}

/// A kernel that forwards ignores router advertisements and drops the routes that they gave it,
/// unless `accept_ra` is 2. So that setting has to come first.
fn forward_ipv6(own: &Interfaces, adoption: &mut Adoption) {
    let settings = &mut adoption.settings.kernel_settings;
    for interface in own.configured_by_routers() {
        settings
            .insert(format!("net.ipv6.conf.{}.accept_ra", interface.replace('.', "/")), 2.into());
    }
    settings.insert("net.ipv6.conf.all.forwarding".into(), 1.into());
}
