//! Finds a pod's network namespace on its host, and opens connections from inside it.

use std::net::SocketAddr;

use crate::host::tcp::{CANNOT_TRY, tcp_connect};
use crate::host::{Halt, Site, View};
use crate::kube::api::pod::Pod;
use crate::remote::Script;
use crate::sh;

/// Prints the number of the first of these patterns that a pod has, a process of that pod, and its
/// resolv.conf. Every runtime puts a pod's or a container's id in the path of its cgroup, where its
/// own helpers may be too, but those are in the host's namespace.
const FIND: &str = r#"own=$(readlink /proc/self/ns/net); number=0
for pattern; do
    for file in $(grep -lE "$pattern" /proc/[0-9]*/cgroup 2>/dev/null); do
        process=${file%/cgroup}
        theirs=$(readlink "$process/ns/net") && [ "$theirs" != "$own" ] || continue
        echo "$number ${process#/proc/}"; cat "$process/root/etc/resolv.conf"; exit 0
    done
    number=$((number + 1))
done 2>/dev/null"#;

/// Where a connection starts.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    site: Site,
    /// A process of the pod, or `None` for the host's own network.
    process: Option<u32>,
}

pub struct Namespace<'a> {
    pub pod: &'a Pod,
    pub origin: Origin,
    pub resolv_conf: String,
}

#[derive(Debug, PartialEq)]
pub enum Connection {
    Opened,
    /// A closed port has answered, or a firewall has.
    Refused,
    Failed(String),
}

impl<'a> Namespace<'a> {
    /// Finds the first of these pods that runs on a machine. Only root can.
    pub fn find(host: &View<'_>, site: Site, pods: &[&'a Pod]) -> Result<Option<Self>, Halt> {
        if pods.is_empty() {
            return Ok(None);
        }
        let patterns = Script::words(pods.iter().map(|pod| cgroup_pattern(pod)));
        let script = sh!("set -- ", patterns, "\n", Script::from_code(FIND));
        let text = host.query_at(site, script)?.text();
        let found = text.split_once('\n').and_then(|(first, resolv_conf)| {
            let (number, process) = first.split_once(' ')?;
            let origin = Origin { site, process: Some(process.parse().ok()?) };
            let pod = pods.get(number.parse::<usize>().ok()?)?;
            Some(Self { pod, origin, resolv_conf: resolv_conf.into() })
        });
        Ok(found)
    }
}

/// The systemd cgroup driver writes a pod's id with underscores.
fn cgroup_pattern(pod: &Pod) -> String {
    let containers = pod.status.container_statuses.iter().flat_map(|it| &it.container_id);
    let containers = containers.filter_map(|id| Some(id.split_once("://")?.1));
    let ids = [pod.metadata.uid.as_str()].into_iter().chain(containers);
    let patterns = ids.map(|id| id.replace(|it: char| !it.is_ascii_alphanumeric(), "."));
    patterns.filter(|it| !it.is_empty()).collect::<Vec<_>>().join("|")
}

impl Origin {
    pub fn host(site: Site) -> Self {
        Self { site, process: None }
    }

    /// Returns the words that run a command here.
    pub fn launcher(self) -> Vec<String> {
        let enter = |process| ["nsenter".into(), format!("--net=/proc/{process}/ns/net")];
        self.process.into_iter().flat_map(enter).collect()
    }

    /// Opens a TCP connection, and sends nothing.
    pub fn connect(self, host: &View<'_>, to: SocketAddr) -> Result<Connection, Halt> {
        const SECONDS: u32 = 3;
        let connect = tcp_connect(&to.ip().to_string(), to.port(), SECONDS);
        // The reference node answers each script only once, so each round's is different. On stderr,
        // a refusal would pass for an API server that is down.
        let reply = host.query_at(
            self.site,
            sh! {
                ": ", host.round.waited.as_millis().to_string(), "; LC_ALL=C ",
                Script::words(self.launcher()), " sh -c ", connect.as_str(), " 2>&1",
            },
        )?;
        let (said, error) = (reply.text(), reply.error_text());
        let line = said.lines().chain(error.lines()).next().unwrap_or("it gives no reason");
        Ok(match reply.status {
            0 => Connection::Opened,
            1 if line.contains("refused") => Connection::Refused,
            1 if !line.starts_with("nsenter") => {
                Connection::Failed(line.rsplit(": ").next().unwrap_or(line).to_lowercase())
            }
            CANNOT_TRY => Connection::Failed(line.into()),
            _ => Connection::Failed(format!("the host cannot try it: {line}")),
        })
    }

    /// Counts the TCP resets that the pod has sent, in both families. `reading` tells one reading of
    /// a round from the next.
    pub fn resets_sent(self, host: &View<'_>, reading: usize) -> Result<Option<u64>, Halt> {
        let Some(process) = self.process else { return Ok(None) };
        let script = sh!(": ", reading.to_string(), "; cat ", format!("/proc/{process}/net/snmp"));
        let table = host.query_at(self.site, script)?.text();
        let mut rows =
            table.lines().filter(|line| line.starts_with("Tcp:")).map(str::split_whitespace);
        let cells = rows.next().zip(rows.next());
        let cell = cells.and_then(|(names, values)| names.zip(values).find(|it| it.0 == "OutRsts"));
        Ok(cell.and_then(|(_, count)| count.parse().ok()))
    }
}

impl Connection {
    /// Says why it did not open.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Opened => None,
            Self::Refused => Some("connection refused"),
            Self::Failed(why) => Some(why),
        }
    }
}
