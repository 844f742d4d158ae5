//! Tests the ports between a new control-plane host and the existing ones.

use std::net::IpAddr;

use super::existing::ExistingHost;
use crate::host::tcp::{listens_on, tcp_connect};
use crate::host::{Halt, Site, View};
use crate::kube::endpoint::host_and_port;
use crate::kube::etcd::{CLIENT_PORT, Etcd, PEER_PORT};
use crate::modules::firewall::blocks_tcp_port;
use crate::sh;

/// Returns the ports on which the other hosts reach a control-plane host.
pub fn public(existing: &ExistingHost) -> Vec<u16> {
    let of_etcd = [CLIENT_PORT, PEER_PORT].into_iter().filter(|_| existing.has_stacked_etcd());
    [existing.port].into_iter().chain(of_etcd).collect()
}

/// Returns a finding for each port that the control plane needs, and that is in use on the host.
pub fn taken(host: &View<'_>, existing: &ExistingHost) -> Result<Vec<String>, Halt> {
    const OF_CONTROLLERS: [u16; 2] = [10257, 10259];
    let tried = public(existing).into_iter().chain(OF_CONTROLLERS).map(|port| {
        let finding = format!("something listens on its port {port} already; stop that");
        Ok(host.query(listens_on(port))?.succeeded().then_some(finding))
    });
    Ok(Halt::all(tried)?.into_iter().flatten().collect())
}

pub fn closed_outbound(host: &View<'_>, etcd: &Etcd) -> Result<Vec<String>, Halt> {
    let members = etcd.members.iter().filter(|member| member.is_healthy_voter());
    let urls = members.flat_map(|member| {
        let peer = member.peer_urls.first().map(String::as_str).filter(|_| etcd.is_stacked);
        member.client_url().into_iter().chain(peer).map(move |url| (member, url))
    });
    let tried = urls.map(|(member, url)| {
        let Some((address, port)) = host_and_port(url) else { return Ok(None) };
        let reply = host.query(tcp_connect(address, port, 5))?;
        Ok((reply.status == 1).then(|| {
            format!("it cannot reach etcd's member {} on TCP port {port} of {address}; open that port to it", member.label())
        }))
    });
    Ok(Halt::all(tried)?.into_iter().flatten().collect())
}

/// Nothing listens there yet, so a refused connection shows that the way is open. `opens_later`
/// leaves out the ports that the host's own firewall blocks.
pub fn closed_inbound(
    host: &View<'_>,
    existing: &ExistingHost,
    address: IpAddr,
    opens_later: bool,
) -> Result<Vec<String>, Halt> {
    let tried = public(existing).into_iter().map(|port| {
        if opens_later && blocks_tcp_port(host, existing.address, port)? {
            return Ok(None);
        }
        let connect = tcp_connect(&address.to_string(), port, 5);
        let reply = host.query_at(Site::Gateway, sh!("(export LC_ALL=C; ", connect, ") 2>&1"))?;
        Ok((reply.status == 1 && !reply.text().contains("refused")).then(|| {
            format!("{} cannot reach it on TCP port {port} of {address}; open that port between the control-plane hosts", existing.name)
        }))
    });
    Ok(Halt::all(tried)?.into_iter().flatten().collect())
}
