//! The etcd cluster behind the API servers: its members, their health, and its quorum.

pub mod actions;
mod client;
mod quorum;

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Deserializer};

pub use self::client::Client;
pub use self::quorum::Quorum;
use super::api::node::{self, Identity};
use super::endpoint::host_and_port;
use super::static_pods::{API_SERVER, ETCD, StaticPods};
use crate::host::{Halt, Site, View};
use crate::remote::Script;
use crate::sh;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;

pub struct Etcd {
    pub client: Client,
    /// They are sorted by name.
    pub members: Vec<Member>,
    /// Each control-plane host runs a member as a static pod. Otherwise etcd is external.
    pub is_stacked: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberId(pub u64);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    #[serde(rename = "ID")]
    pub id: MemberId,
    /// It is empty until the member has started.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
    /// Why it is not healthy.
    #[serde(skip)]
    pub fault: Option<String>,
    /// It is `None` if the member does not answer.
    #[serde(skip)]
    pub status: Option<Status>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    header: Header,
    leader: MemberId,
    #[serde(deserialize_with = "number")]
    pub db_size: u64,
    pub version: String,
    errors: Vec<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Header {
    member_id: MemberId,
}

#[derive(Deserialize)]
struct MemberList {
    members: Vec<Member>,
}

/// The gateway writes 64-bit numbers as text.
fn number<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
}

impl<'de> Deserialize<'de> for MemberId {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        number(input).map(Self)
    }
}

/// It is written as `etcdctl` takes it.
impl fmt::Display for MemberId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:x}", self.0)
    }
}

impl Member {
    /// Returns its name, or its ID if it has none yet.
    pub fn label(&self) -> String {
        if self.name.is_empty() { self.id.to_string() } else { self.name.clone() }
    }

    /// Returns the addresses or names at which the other members reach it.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.peer_urls.iter().filter_map(|url| Some(host_and_port(url)?.0))
    }

    /// Whether it belongs to the machine with this name and these addresses.
    pub fn is_on(&self, name: &str, addresses: &[String]) -> bool {
        self.label().eq_ignore_ascii_case(name)
            || self.hosts().any(|host| host == name || addresses.iter().any(|it| it == host))
    }

    pub fn client_url(&self) -> Option<&str> {
        self.client_urls.first().map(String::as_str)
    }

    pub fn is_healthy_voter(&self) -> bool {
        !self.is_learner && self.fault.is_none()
    }

    pub fn is_leader(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.leader == self.id)
    }

    /// Returns a query that prints nothing. A plan that removes the member predicts some output.
    pub fn removal_query(&self) -> Script {
        sh!(": is removed ", self.id.to_string())
    }

    fn examined(mut self, host: &View<'_>, client: &Client) -> Result<Self, Halt> {
        let Some(url) = self.client_url() else {
            return Ok(Self { fault: Some("it has never started".into()), ..self });
        };
        self.fault = match client.post::<Status>(host, url, "/v3/maintenance/status")? {
            Err(why) => Some(why),
            Ok(status) if status.header.member_id != self.id => {
                Some("another member answers at its address".into())
            }
            Ok(status) => {
                let is_corrupt = status.alarms().any(|alarm| alarm == (self.id, "CORRUPT"));
                let fault = match (is_corrupt, status.leader == MemberId::default()) {
                    (true, _) => Some("its data is corrupt".into()),
                    (_, true) => Some("it has no leader".into()),
                    _ if self.is_learner => None,
                    // A member that has just been cut off still names a leader.
                    _ => client.health(host, url)?.err(),
                };
                self.status = Some(status);
                fault
            }
        };
        Ok(self)
    }
}

impl fmt::Display for Member {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} at {}: ", self.label(), Vec::from_iter(self.hosts()).join(", "))?;
        match (&self.fault, self.is_learner) {
            (Some(fault), true) => write!(out, "a learner, and {fault}"),
            (Some(fault), false) => write!(out, "unhealthy, since {fault}"),
            (None, true) => write!(out, "a learner"),
            (None, false) if self.is_leader() => write!(out, "healthy, and the leader"),
            (None, false) => write!(out, "healthy"),
        }
    }
}

impl Status {
    /// Each is an error of the form `memberID:123 alarm:NOSPACE`.
    fn alarms(&self) -> impl Iterator<Item = (MemberId, &str)> {
        self.errors.iter().filter_map(|error| {
            let field = |name| error.split_whitespace().find_map(|word| word.strip_prefix(name));
            let member = field("memberID:").and_then(|id| id.parse().ok()).unwrap_or_default();
            Some((MemberId(member), field("alarm:")?))
        })
    }
}

impl Etcd {
    /// Returns `None` if the control-plane host has no API server's manifest to say where etcd is.
    pub fn read(host: &View<'_>) -> Result<Option<Self>, Halt> {
        let pods = StaticPods::read(host, Site::Gateway)?;
        let Some(api_server) = pods.component(API_SERVER) else { return Ok(None) };
        let (client, is_stacked) = (Client::of(api_server), pods.component(ETCD).is_some());
        let servers = api_server.flag("etcd-servers").unwrap_or_default();
        let listed = match first_list(host, &client, servers.split(',').map(str::to_owned))? {
            Err(why) if is_stacked => {
                first_list(host, &client, urls_of_control_plane_nodes(host)?)?.map_err(|_| why)
            }
            listed => listed,
        };
        let listed = listed.map_err(|why| {
            Halt::Refuse(format!("no etcd member answers {}, since {why}", pods.host_name))
        })?;
        let examine = |listed: Vec<Member>| {
            Halt::all(listed.into_iter().map(|member| member.examined(host, &client)))
        };
        let mut members = examine(listed)?;
        // Another member's list may be out of date.
        let leader = members.iter().find(|it| it.is_leader() && it.is_healthy_voter());
        if let Ok(listed) =
            first_list(host, &client, leader.map_or(Vec::new(), |it| it.client_urls.clone()))?
        {
            members = examine(listed)?;
        }
        members.sort_by_key(Member::label);
        Ok(Some(Self { client, members, is_stacked }))
    }

    pub fn quorum(&self) -> Quorum {
        Quorum::of(&self.members)
    }

    /// Returns the URLs of the healthy voters, with the leader's first.
    pub fn healthy_urls(&self, except: Option<MemberId>) -> Vec<String> {
        let healthy =
            self.members.iter().filter(|it| it.is_healthy_voter() && Some(it.id) != except);
        let mut healthy: Vec<&Member> = healthy.collect();
        healthy.sort_by_key(|member| !member.is_leader());
        healthy.into_iter().filter_map(Member::client_url).map(str::to_owned).collect()
    }

    /// Returns a sentence for each alarm. While there is one, etcd takes no writes.
    pub fn alarms(&self) -> BTreeSet<String> {
        let statuses = self.members.iter().filter_map(|member| member.status.as_ref());
        let sentence = |(id, alarm): (MemberId, &str)| {
            let member = self.members.iter().find(|member| member.id == id);
            let label = member.map_or_else(|| id.to_string(), Member::label);
            format!("etcd's member {label} has raised the alarm {alarm}")
        };
        statuses.flat_map(Status::alarms).map(sentence).collect()
    }

    /// Returns a line for each member, each after a line break.
    pub fn member_lines(&self) -> String {
        self.members.iter().map(|member| format!("\n- {member}")).collect()
    }

    /// Returns each member as the machine that it runs on.
    pub fn machines(&self) -> Vec<Identity> {
        let machine = |member: &Member| Identity {
            name: member.label().to_lowercase(),
            machine_id: String::new(),
            addresses: member.hosts().map(str::to_owned).collect(),
        };
        self.members.iter().map(machine).collect()
    }

    /// Says that etcd has no quorum, if that is so.
    pub fn lost_quorum(&self) -> Option<String> {
        let Quorum { voters, .. } = self.quorum();
        (!self.quorum().holds()).then(|| {
            format!(
                "etcd has lost its quorum, which takes {} of its {voters} voters. Bring members back, or restore a snapshot:{}",
                self.quorum().majority(),
                self.member_lines()
            )
        })
    }
}

/// Adds to a refusal from the API that etcd has lost its quorum, if that is the cause.
pub fn explain_refusal(host: &View<'_>, halt: Halt) -> Halt {
    let Halt::Refuse(why) = halt else { return halt };
    match Etcd::read(host).map(|etcd| etcd?.lost_quorum()) {
        Ok(Some(cause)) => Halt::Refuse(format!("{why}\n{cause}")),
        Err(Halt::Unobserved) => Halt::Unobserved,
        _ => Halt::Refuse(why),
    }
}

fn first_list(
    host: &View<'_>,
    client: &Client,
    urls: impl IntoIterator<Item = String>,
) -> client::Answer<Vec<Member>> {
    let mut failure = "none is known".to_owned();
    for url in urls {
        match client.post(host, &url, "/v3/cluster/member/list")? {
            Ok(MemberList { members }) => return Ok(Ok(members)),
            Err(why) => failure = format!("at {url} {why}"),
        }
    }
    Ok(Err(failure))
}

/// The control-plane host's own member may be the one that is down.
fn urls_of_control_plane_nodes(host: &View<'_>) -> Result<Vec<String>, Halt> {
    let nodes = match node::control_plane_identities(host) {
        Err(Halt::Refuse(_)) => Vec::new(),
        nodes => nodes?,
    };
    let addresses = nodes.iter().filter_map(|node| node.addresses.first()?.parse::<IpAddr>().ok());
    Ok(addresses
        .map(|address| format!("https://{}", SocketAddr::new(address, CLIENT_PORT)))
        .collect())
}
