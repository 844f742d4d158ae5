//! Symptoms in what every node needs: a runtime, room on its disks, a Node, and a way to the API
//! server.

use std::collections::BTreeMap;

use super::Source;
use crate::host::files::{Follow, RemotePath};
use crate::host::tcp::{CANNOT_TRY, listens_on, tcp_connect};
use crate::host::{Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::api::node::Node;
use crate::kube::distribution::Distribution;
use crate::kube::health::processes::Processes;
use crate::kube::membership::{JoinFiles, MemberStatus};
use crate::kube::node_name::NodeName;
use crate::kube::route::{Route, resolves};
use crate::remote::Script;
use crate::sh;

/// What the inventory says that a host is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Member,
    /// `resolves_later` is true if the scale-up will give it its name servers.
    New {
        resolves_later: bool,
    },
    Other,
}

type Symptoms = Result<Vec<(Source, String)>, Halt>;

pub fn symptoms(host: &View<'_>, name: &NodeName, role: Role) -> Symptoms {
    // A cluster that is down or unsupported is reported once, by its own examination.
    let if_readable = |symptoms: Symptoms| match symptoms {
        Err(Halt::Fail(_) | Halt::Refuse(_)) => Ok(Vec::new()),
        symptoms => symptoms,
    };
    let all = [
        runtime(host, name),
        disks(host),
        membership(host, name, role),
        api_server(host, role),
        kubelet_port(host, name),
    ];
    Ok(Halt::all(all.map(if_readable))?.concat())
}

fn runtime(host: &View<'_>, name: &NodeName) -> Symptoms {
    const RUNTIMES: [&str; 3] = ["containerd://", "cri-o://", "docker://"];
    let (has_joined, processes) = (JoinFiles::any_credentials(host), Processes::read(host));
    let (has_joined, processes) = (has_joined?, processes?);
    let stopped = |named| {
        let units = processes.runtime(named).filter(|(_, lifetime)| lifetime.is_none());
        units.map(|(unit, _)| unit).next()
    };
    if !has_joined || RUNTIMES.into_iter().all(|named| stopped(named).is_none()) {
        return Ok(Vec::new());
    }
    // A host may have a second runtime that nothing uses, and only the Node says which is which.
    let node = match Node::find(host, &name.resolve(host)?.to_lowercase()) {
        Err(Halt::Refuse(_)) => None,
        node => node?,
    };
    let is_running = |named| processes.runtime(named).any(|(_, lifetime)| lifetime.is_some());
    let named = node.and_then(|node| node.machine.runtime);
    let unit = match named.as_deref().filter(|named| processes.runtime(named).next().is_some()) {
        Some(named) => stopped(named),
        None if RUNTIMES.into_iter().any(is_running) => None,
        None => RUNTIMES.into_iter().find_map(stopped),
    };
    Ok(Vec::from_iter(
        unit.map(|unit| {
            (Source::Runtime, format!("{unit}.service is not running, or is suspended"))
        }),
    ))
}

fn disks(host: &View<'_>) -> Symptoms {
    const FOLDERS: [&str; 7] = [
        "/var/lib/containerd",
        "/var/lib/containers",
        "/var/lib/docker",
        "/var/lib/etcd",
        "/var/log",
        "/var/log/pods",
        "/run",
    ];
    let kubelets = Distribution::layouts().map(|layout| layout.kubelet_root);
    // A site may have moved containerd's data.
    let script = sh! {
        r#"moved=$(sed -n "s/^root *= *[\"']\(.*\)[\"'].*/\1/p" /etc/containerd/config.toml 2>/dev/null)
for folder in "$moved" "#, Script::words(FOLDERS.into_iter().chain(kubelets).chain(["/"])), r#"; do
[ ! -d "$folder" ] || timeout 10 stat -f -c '%S %a %b %d %c %n' -- "$folder"; done"#,
    };
    let listing = host.query(script)?.text();
    let mut by_shortage: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (shortage, folder) in listing.lines().filter_map(shortage) {
        let folders = by_shortage.entry(shortage).or_default();
        folders.extend((!folders.contains(&folder)).then_some(folder));
    }
    let symptom = |(shortage, folders): (String, Vec<&str>)| {
        (Source::Disk, format!("the file system of {} has {shortage}", folders.join(", ")))
    };
    Ok(by_shortage.into_iter().map(symptom).collect())
}

/// Reads a line of `stat -f`. A large disk may work for long with a small share free, and a small
/// one with a small amount, so a full one has neither.
fn shortage(line: &str) -> Option<(String, &str)> {
    let fields: Vec<&str> = line.splitn(6, ' ').collect();
    let (folder, numbers) = fields.split_last()?;
    let numbers: Vec<u64> = numbers.iter().map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let [block_size, free_blocks, blocks, free_inodes, inodes] = numbers[..] else { return None };
    let mib = |blocks: u64| blocks.saturating_mul(block_size) >> 20;
    let is_scarce = |free: u64, all: u64| all > 0 && free <= all / 20;
    let shortage = if is_scarce(free_blocks, blocks) && mib(free_blocks) < 1024 {
        format!("{} MiB of {} MiB free", mib(free_blocks), mib(blocks))
    } else if is_scarce(free_inodes, inodes) && free_inodes < 10_000 {
        format!("{free_inodes} of {inodes} inodes free")
    } else {
        return None;
    };
    Some((shortage, folder))
}

fn membership(host: &View<'_>, name: &NodeName, role: Role) -> Symptoms {
    if role != Role::Member {
        return Ok(Vec::new());
    }
    let (status, has_joined) = (MemberStatus::read(host, name), JoinFiles::any_credentials(host));
    let why = match (status?, has_joined?) {
        (MemberStatus { is_member: true, .. }, _) => return Ok(Vec::new()),
        (MemberStatus { is_foreign: true, .. }, _) => {
            "its kubelet trusts another cluster's CA".into()
        }
        (MemberStatus { node: Some(node), .. }, _) => {
            format!(
                "the cluster still has its Node {node}, but the host has no kubelet credentials"
            )
        }
        (_, true) => "it has a kubelet's credentials, but the cluster has no Node for it".into(),
        (_, false) => "it has no kubelet credentials, and the cluster has no Node for it".into(),
    };
    Ok(vec![(Source::Membership, why)])
}

/// A kubelet reports by its own connection, so its Node is Ready even if nothing can reach it.
fn kubelet_port(host: &View<'_>, name: &NodeName) -> Symptoms {
    if !JoinFiles::any_credentials(host)? {
        return Ok(Vec::new());
    }
    let (status, listens) = (MemberStatus::read(host, name), host.query(listens_on(10250)));
    let (MemberStatus { is_member: true, node: Some(node), .. }, true) =
        (status?, listens?.succeeded())
    else {
        return Ok(Vec::new());
    };
    let request = kubectl([
        "get",
        "--raw",
        &format!("/api/v1/nodes/{node}/proxy/healthz"),
        "--request-timeout=12s",
    ]);
    let said = host.query_at(Site::Gateway, sh!(request, " 2>&1 >/dev/null || :"))?.text();
    let is_cut_off =
        ["dial tcp", "deadline exceeded", "Client.Timeout"].iter().any(|it| said.contains(it));
    Ok(Vec::from_iter(is_cut_off.then(|| (Source::KubeletPort, said.trim().to_owned()))))
}

fn api_server(host: &View<'_>, role: Role) -> Symptoms {
    let kubeconfigs =
        Distribution::layouts().map(|layout| RemotePath::fixed(layout.kubelet_kubeconfig));
    let joined =
        Halt::all(kubeconfigs.map(|path| Ok(host.find(&path, Follow::Yes)?.entry.map(|_| path))))?;
    let finding = match (joined.into_iter().flatten().next(), role) {
        // Its kubeconfig names its own API server, which the failed join has stopped.
        (Some(_), _) if Distribution::host_has_unfinished_join(host)? => None,
        (Some(kubeconfig), _) => kubelets_server(host, &kubeconfig)?,
        (None, Role::New { resolves_later }) => {
            let distribution = Distribution::detect(host)?;
            let endpoint = distribution.endpoint(host)?;
            if resolves_later && endpoint.ip().is_none() && !resolves(host, &endpoint.host)? {
                return Ok(Vec::new());
            }
            match Route::find(host, distribution, &endpoint)? {
                Route::Blocked(finding) => Some(finding),
                _ => None,
            }
        }
        (None, _) => None,
    };
    Ok(Vec::from_iter(finding.map(|finding| (Source::Route, finding))))
}

/// A node may use another address than the published one, such as that of a local balancer. The
/// file holds the kubelet's key, so only that one line is read.
fn kubelets_server(host: &View<'_>, kubeconfig: &RemotePath) -> Result<Option<String>, Halt> {
    let lines = host
        .query(sh!(r"sed -n 's|^ *server: *https://\([^/ ]*\).*|\1|p' ", kubeconfig.as_str()))?
        .text();
    let Some(address) = lines.lines().next() else { return Ok(None) };
    let with_port =
        address.rsplit_once(':').and_then(|(name, port)| Some((name, port.parse().ok()?)));
    let (name, port) = with_port.unwrap_or((address, 443));
    let reply = host.query(tcp_connect(name, port, 5))?;
    let said = reply.error_text();
    let cause = said.lines().next().and_then(|line| line.rsplit(": ").next()).unwrap_or_default();
    Ok((!reply.succeeded() && reply.status != CANNOT_TRY)
        .then(|| format!("its kubelet cannot reach the API server at {address}: {cause}")))
}

#[cfg(test)]
mod tests {
    use super::shortage;

    #[test]
    fn a_disk_is_full_only_if_both_its_share_and_its_amount_are_small() {
        for (line, expected) in [
            ("4096 0 262144 900 1000 /a b", Some("0 MiB of 1024 MiB free")),
            ("4096 200000 262144 3 1000 /a b", Some("3 of 1000 inodes free")),
            ("4096 2621440 262144000 0 0 /a b", None),
            ("4096 4000 4096 900 1000 /a b", None),
            ("4096 x /a b", None),
        ] {
            assert_eq!(shortage(line), expected.map(|it| (it.into(), "/a b")), "{line}");
        }
    }
}
