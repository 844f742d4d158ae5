//! `kube_control_plane_ready`: waits until a host does its share of the control plane's work.

use std::net::SocketAddr;
use std::time::Duration;

use super::existing::ExistingHost;
use super::{api_server_fault, require_etcd};
use crate::host::{Halt, Site, View};
use crate::kube::api::pod::Pod;
use crate::kube::modules::{NAME, node_name};
use crate::kube::static_pods::StaticPods;
use crate::modules::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const KUBE_CONTROL_PLANE_READY: Module = Module {
    names: &["kube_control_plane_ready"],
    about: "Wait until this host's etcd member votes, its static pods are Ready, and its API server reads Secrets",
    params: &[
        NAME,
        Param::optional(&["timeout"], Type::Int).by_default("300").about("Seconds to wait."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        let timeout = Duration::from_secs(args.number("timeout")?.unwrap_or(300));
        Work::on_host(Ready { name: node_name(args)?, timeout })
    },
};

struct Ready {
    name: String,
    timeout: Duration,
}

impl Resource for Ready {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let fault = match host.may_gain_software() {
            true => String::new(),
            false => match self.check(host) {
                Ok(summary) => {
                    return Ok(Decision {
                        is_message: true,
                        is_volatile: true,
                        ..Decision::unchanged(summary)
                    });
                }
                Err(Halt::Fail(why) | Halt::Refuse(why)) => why,
                Err(other) => return Err(other),
            },
        };
        if host.round.overdue {
            return Err(Halt::Fail(format!("its control plane is not ready: {fault}")));
        }
        Err(Halt::NotYet {
            waiting_for: "its etcd member, static pods and API server".into(),
            interval: Duration::from_secs(2),
            timeout: self.timeout,
        })
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}

impl Ready {
    /// Returns what holds, or fails with the first thing that does not.
    fn check(&self, host: &View<'_>) -> Result<String, Halt> {
        let me = ExistingHost::of(StaticPods::read(host, Site::Host)?)?;
        let pods = Pod::selected_on(host, &self.name, "")?;
        for (component, _) in me.components() {
            let name = format!("kube-system/{component}-{}", self.name);
            match pods.iter().find(|pod| pod.name() == name) {
                None => return Err(Halt::Fail(format!("the cluster has no pod {name}"))),
                Some(pod) if pod.is_ready() => {}
                Some(pod) => {
                    return Err(Halt::Fail(format!("{name}: {}", pod.why_not_ready(host)?)));
                }
            }
        }
        let server = SocketAddr::new(me.address, me.port).to_string();
        // With a limit, the list comes from etcd, and so has to be decrypted.
        let requests =
            [("/readyz", "is not ready"), ("/api/v1/secrets?limit=20", "cannot read Secrets")];
        let faults = requests.map(|(path, fault)| {
            Ok(api_server_fault(host, &server, path)?
                .map(|why| format!("its API server {fault}: {why}")))
        });
        if let Some(fault) = Halt::all(faults)?.into_iter().flatten().next() {
            return Err(Halt::Fail(fault));
        }
        let summary = format!("its static pods are Ready, and its API server answers at {server}");
        if !me.has_stacked_etcd() {
            return Ok(summary);
        }
        let etcd = require_etcd(host)?;
        match etcd.members.iter().find(|member| member.is_on(&self.name, &[me.address.to_string()]))
        {
            None => Err(Halt::Fail("etcd has no member for it".into())),
            Some(member) if !member.is_healthy_voter() => {
                Err(Halt::Fail(format!("etcd's member {member}")))
            }
            Some(_) => Ok(format!("{summary}; {}", etcd.quorum())),
        }
    }
}
