//! `kube_control_plane_leave`: the steps by which a host leaves the control plane. Each of them first
//! checks that the cluster can do without the host.

mod departure;
mod stop;

use std::time::Duration;

use self::departure::Departure;
use self::stop::{Move, StopApiServer};
use super::existing::ExistingHost;
use super::{MANIFESTS, STOPPED_MANIFESTS, require_etcd};
use crate::host::files::{Follow, RemotePath};
use crate::host::tcp::listens_on;
use crate::host::units::UnitName;
use crate::host::{Action, Halt, Site, View};
use crate::kube::actions::kubectl;
use crate::kube::etcd::actions::{EtcdAction, EtcdOp};
use crate::kube::modules::{NAME, node_name};
use crate::kube::static_pods::{API_SERVER, StaticPods};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const KUBE_CONTROL_PLANE_LEAVE: Module = Module {
    names: &["kube_control_plane_leave"],
    about: "Take a host out of a kubeadm cluster's control plane, one step at a time, and never at the cost of the quorum",
    params: &[
        NAME.about("The Node's name. Without a Node, it is the etcd member's name or ID."),
        Param::required(&["state"], Type::Choice(&["checked", "follower", "stopped", "absent"])).about(
            "`checked` lists the members, and registers `is_member`. `follower` moves etcd's leadership away. \
             `stopped` stops the API server and kube-vip. `absent` removes the etcd member.",
        ),
        Param::optional(&["dead"], Type::Bool)
            .by_default("`false`")
            .about("The host is gone for good. The task fails if its member still answers."),
        Param::optional(&["successor"], Type::Line)
            .about("A Node that joins earlier in the same run, and that a plan counts on."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["state", "dead", "successor"]),
    build,
};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Checked,
    Follower,
    Stopped,
    Absent,
}

struct Leave {
    name: String,
    state: State,
    is_dead: bool,
    successor: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    Work::on_host(Leave {
        name: node_name(args)?,
        state: match args.text("state") {
            Some("checked") => State::Checked,
            Some("follower") => State::Follower,
            Some("stopped") => State::Stopped,
            _ => State::Absent,
        },
        is_dead: args.flag("dead").unwrap_or(false),
        successor: args.string("successor"),
    })
}

impl Resource for Leave {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.state == State::Stopped && host.round.acted {
            return self.wait_until_stopped(host);
        }
        let decided = self.step(host);
        match decided {
            // An election takes a moment, and so does the news of a removal.
            Err(Halt::Refuse(why)) if host.round.acted && !host.round.overdue => Err(settling(why)),
            Ok(Decision { ref actions, .. })
                if host.round.acted && !actions.is_empty() && !host.round.overdue =>
            {
                Err(settling("etcd to confirm the change".into()))
            }
            decided => decided,
        }
    }

    fn reads_live_state(&self) -> bool {
        true
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn needs_its_host(&self) -> bool {
        !self.is_dead
    }
}

fn settling(waiting_for: String) -> Halt {
    let waiting_for =
        if waiting_for.contains('\n') { "etcd to settle".into() } else { waiting_for };
    Halt::NotYet { waiting_for, interval: Duration::from_secs(1), timeout: Duration::from_secs(60) }
}

impl Leave {
    fn step(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let successor = self.successor.as_deref().filter(|_| host.round.planning);
        let departure =
            Departure::read(host, require_etcd(host)?, &self.name, self.is_dead, successor)?;
        let warnings = departure.check(host)?;
        let decision = match self.state {
            State::Checked => {
                let decision = Decision {
                    is_message: true,
                    warnings,
                    ..Decision::unchanged(departure.summary())
                };
                decision.result("is_member", departure.is_member())
            }
            State::Follower => follow(host, &departure),
            State::Stopped if self.is_dead => Decision::unchanged("the host is dead"),
            State::Stopped => stop(host)?,
            State::Absent => remove(&departure),
        };
        // The leader changes by itself.
        Ok(Decision { is_volatile: true, ..decision })
    }

    /// The API server ends by itself, so that it can first take its address out of the cluster's
    /// Service. A load balancer then needs a moment to notice.
    fn wait_until_stopped(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let port = ExistingHost::of(StaticPods::read(host, Site::Host)?).map_or(6443, |me| me.port);
        let kubelet = UnitName::parse(super::super::LAYOUT.kubelet_unit).map_err(Halt::Fail)?;
        let (listens, kubelet) = (host.query(listens_on(port)), host.unit(&kubelet));
        let is_stopping = listens?.succeeded() && kubelet?.is_running();
        let ready = kubectl(["get", "--raw", "/readyz", "--request-timeout=5s"]);
        let steady = sh!("for try in 1 2 3 4; do ", ready, " >/dev/null || exit; done");
        let waiting_for = match is_stopping {
            true => "the API server to stop",
            false if host.query_at(Site::Gateway, steady)?.succeeded() => {
                return Ok(Decision::default());
            }
            false => "the cluster's endpoint to answer without it",
        };
        Err(Halt::NotYet {
            waiting_for: waiting_for.into(),
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(120),
        })
    }
}

/// A plan always has the action, since the member may be the leader by the time of the apply.
fn follow(host: &View<'_>, departure: &Departure) -> Decision {
    let Some(member) = departure.member.as_ref().filter(|member| member.is_healthy_voter()) else {
        return Decision::unchanged("it has no healthy voter in etcd");
    };
    if !member.is_leader() && !host.round.planning {
        return Decision::unchanged("its member is not the leader");
    }
    let others = departure.etcd.members.iter().filter(|it| it.id != member.id);
    let to = others.filter(|it| it.is_healthy_voter()).map(|it| it.id).next().unwrap_or_default();
    let url = member.client_url().unwrap_or_default().to_owned();
    let op = EtcdOp::MoveLeader { from: member.label(), url, to };
    let action = Action::plugin(EtcdAction { client: departure.etcd.client.clone(), op });
    let summary = if member.is_leader() {
        action.describe()
    } else {
        format!("{}, if it has it by then", action.describe())
    };
    Decision::change(summary, vec![action]).rechecked()
}

fn stop(host: &View<'_>) -> Result<Decision, Halt> {
    let pods = StaticPods::read(host, Site::Host)?;
    let serving = pods.component(API_SERVER).into_iter().chain(pods.kube_vip());
    let find = |path: &str| host.find(&RemotePath::parse(path).map_err(Halt::Fail)?, Follow::No);
    let moves = serving.filter(|pod| pod.path.starts_with(&format!("{MANIFESTS}/"))).map(|pod| {
        let (from, to) =
            (find(&pod.path), find(&format!("{STOPPED_MANIFESTS}/{}", pod.file_name())));
        Ok(Move { from: from?, to: to? })
    });
    let manifests = Halt::all(moves)?;
    if manifests.is_empty() {
        return Ok(Decision::unchanged("it runs no API server"));
    }
    let action = Action::plugin(StopApiServer { manifests });
    Ok(Decision::change(action.describe(), vec![action]).rechecked())
}

fn remove(departure: &Departure) -> Decision {
    let Some(member) = &departure.member else {
        return Decision::unchanged("etcd has no member to remove");
    };
    let op = EtcdOp::Remove {
        label: member.label(),
        id: member.id,
        urls: departure.etcd.healthy_urls(Some(member.id)),
        majority: departure.quorum_after().majority(),
    };
    let action = Action::plugin(EtcdAction { client: departure.etcd.client.clone(), op });
    let mut decision = Decision::change(action.describe(), vec![action]);
    decision.leave_output(member.removal_query(), "removed".into());
    decision.pin(member.id.to_string()).rechecked()
}
