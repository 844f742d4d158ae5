//! Symptoms that show only on a node itself.

use std::net::IpAddr;

use super::control_plane::certificates;
use super::essentials::{self, Role};
use super::nodes::{MAX_SKEW, describe_drift};
use super::{Finding, Rules, Source};
use crate::host::dns::{Name, Question, Record, Response};
use crate::host::firewall::Protocol;
use crate::host::{Halt, Site, View};
use crate::kube::distribution::{Distribution, Layout};
use crate::kube::health::kubelet::Health;
use crate::kube::node_name::NodeName;
use crate::remote::Script;
use crate::sh;

/// A node that is full of pods has only a few thousand mounts.
const MANY_MOUNTS: u64 = 10_000;

type Observed = Result<Option<(Source, String)>, Halt>;

/// `dns_servers` are the DNS servers that the node should use.
pub fn examine_host(
    host: &View<'_>,
    name: &NodeName,
    role: Role,
    dns_servers: &[IpAddr],
) -> Result<Vec<Finding>, Halt> {
    let fixed = [
        kubelet(host),
        dnsmasq(host),
        upstreams(host, dns_servers),
        mounts(host),
        clock(host),
        certificates(host),
    ];
    let observed =
        Halt::all(fixed.into_iter().chain(dns_servers.iter().map(|it| resolver(host, *it))));
    let essentials = essentials::symptoms(host, name, role);
    let subject = format!("node {}", name.presumed().to_lowercase());
    let symptoms = essentials?.into_iter().chain(observed?.into_iter().flatten());
    let mut findings =
        Rules::new(None).diagnose(symptoms.map(|(source, text)| source.symptom(&subject, text)));
    // A kubelet that does not run explains why it has not registered, and may name the runtime.
    let kubelet =
        findings.iter().map(|it| it.rule.clone()).find(|rule| rule.starts_with("kubelet-"));
    findings.retain(|it| {
        !matches!(
            (it.rule.as_str(), kubelet.as_deref()),
            ("not-a-member", Some(_)) | ("runtime-down", Some("kubelet-runtime"))
        )
    });
    Ok(findings)
}

fn kubelet(host: &View<'_>) -> Observed {
    let configs = Script::words(Distribution::layouts().map(|layout| layout.kubelet_config));
    let configured = host.query(sh!("ls -d ", configs, " 2>/dev/null | grep -q ."));
    let units = Layout::all_kubelet_units();
    let (health, units) = (Health::read(host), Halt::all(units.iter().map(|it| host.unit(it))));
    // A failed join stops the kubelet on purpose.
    if Distribution::host_has_unfinished_join(host)? {
        return Ok(Some((Source::UnfinishedJoin, "`kubeadm join` has not succeeded on it".into())));
    }
    if !configured?.succeeded() {
        return Ok(None);
    }
    let (health, units) = (health?, units?);
    // Its log still has the crashes of an hour ago, so the unit's state decides.
    if units.iter().any(|it| it.is_running() && !it.is_between_crashes()) {
        return Ok(None);
    }
    let is_restarting =
        units.iter().any(|it| it.is_between_crashes() || it.get("ActiveState") == "failed");
    let why = health.last_error.filter(|_| is_restarting);
    Ok(Some((
        Source::Kubelet,
        why.unwrap_or(
            if is_restarting { "it keeps exiting" } else { "its unit is stopped" }.into(),
        ),
    )))
}

fn dnsmasq(host: &View<'_>) -> Observed {
    let log = host.query(sh!(
        "systemctl -q is-active dnsmasq || journalctl -q -b -u dnsmasq -n 30 -o cat --no-pager"
    ))?;
    Ok(Some((Source::Dnsmasq, log.text().into_owned())))
}

fn upstreams(host: &View<'_>, wanted: &[IpAddr]) -> Observed {
    let lines = host.query(sh!("grep -H '^server=[^/]' /etc/dnsmasq.d/*upstream*.conf"))?.text();
    let is_unwanted = |line: &&str| {
        let server = line.split_once(":server=").and_then(|(_, it)| it.split(['#', '@']).next());
        server
            .and_then(|it| it.trim().parse().ok())
            .is_some_and(|it| !wanted.is_empty() && !wanted.contains(&it))
    };
    Ok(lines.lines().find(is_unwanted).map(|line| (Source::Upstream, line.into())))
}

fn resolver(host: &View<'_>, server: IpAddr) -> Observed {
    let protocols = [Protocol::Udp, Protocol::Tcp];
    let ask = |protocol| {
        host.ask_dns(&Question { server, protocol, name: Name::reserved(), record: Record::A })
    };
    let responses = match Halt::all(protocols.map(ask)) {
        Err(Halt::Fail(_)) => return Ok(None),
        other => other?,
    };
    let silent = protocols.iter().zip(responses).find(|(_, it)| matches!(it, Response::Silence(_)));
    Ok(silent.map(|(protocol, silence)| {
        (Source::Resolver, format!("{server} gives {silence} on port 53/{protocol}"))
    }))
}

fn mounts(host: &View<'_>) -> Observed {
    let count: u64 =
        host.query(sh!("wc -l </proc/self/mounts"))?.text().trim().parse().unwrap_or(0);
    Ok((count >= MANY_MOUNTS).then(|| (Source::Mounts, format!("it has {count} mounts"))))
}

fn clock(host: &View<'_>) -> Observed {
    let (here, there) = (host.clock_lead(Site::Host), host.clock_lead(Site::Gateway));
    let lead = here?.saturating_sub(there?);
    Ok((lead.saturating_abs() > MAX_SKEW).then(|| (Source::Clock, describe_drift(lead))))
}
