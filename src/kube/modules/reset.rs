//! `kube_reset`: stops a host's kubelet, and removes its pods.

use crate::host::guard::{Guarded, Test};
use crate::host::{Action, Halt, Site, View};
use crate::kube::actions::Reset;
use crate::kube::distribution::{Distribution, Layout, unsupported_node};
use crate::kube::etcd::Etcd;
use crate::kube::membership::{JoinFiles, MemberStatus, own_addresses, require_root};
use crate::kube::node_name::NodeName;
use crate::kube::static_pods::{ETCD, StaticPods};
use crate::modules::undo::{listed, switch_off};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const KUBE_RESET: Module = Module {
    names: &["kube_reset"],
    about: "Stop this host's kubelet, or reset a host that has left the cluster",
    params: &[
        NodeName::PARAM,
        Param::optional(&["state"], Type::Choice(&["stopped", "reset"]))
            .by_default("`reset`")
            .about("`stopped` only stops and disables the kubelet."),
        Param::optional(&["unmount_below"], Type::List)
            .by_default("the folders of the pods' volumes")
            .about("Everything below these folders is unmounted first."),
        Param::optional(&["links"], Type::List).about("Network interfaces to delete."),
        Param::optional(&["control_plane"], Type::Bool)
            .by_default("`false`")
            .about("Allow a control-plane host, once etcd no longer has its member."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct KubeReset {
    name: NodeName,
    /// It is empty if the task only stops the kubelet.
    steps: Vec<Reset>,
    allows_control_plane: bool,
}

fn build(args: &Args<'_>) -> Built {
    let volume_folders = Distribution::layouts().flat_map(|layout| layout.volume_folders);
    let folders = args.list("unmount_below");
    let folders = folders.unwrap_or_else(|| volume_folders.map(|it| (*it).to_owned()).collect());
    let commands = Distribution::layouts().filter_map(|layout| layout.reset_command.as_ref());
    let mut steps = vec![Reset::Unmount(folders)];
    steps.extend(commands.map(Reset::Command));
    steps.extend([Reset::Containers, Reset::Links(args.list("links").unwrap_or_default())]);
    let only_stops = args.text("state") == Some("stopped");
    Work::on_host(KubeReset {
        name: NodeName::of_task(args)?,
        allows_control_plane: args.flag("control_plane").unwrap_or(false),
        steps: if only_stops { Vec::new() } else { steps },
    })
}

/// Stopping a member that etcd still counts could cost the quorum, and deleting another cluster's
/// could cost all its data.
fn check_has_left(host: &View<'_>, name: &NodeName) -> Result<(), Halt> {
    let (status, addresses, etcd) =
        (MemberStatus::read(host, name), own_addresses(host), Etcd::read(host));
    let (status, addresses, etcd) = (status?, addresses?, etcd?);
    let Some(etcd) = etcd.filter(|_| !status.is_foreign) else {
        return Err(Halt::Refuse(
            "it is not known to be a control-plane host of this kubeadm cluster, so it is left as it is".into(),
        ));
    };
    let runs_etcd = StaticPods::read(host, Site::Host)?.component(ETCD).is_some();
    for member in etcd.members.iter().filter(|member| runs_etcd && member.is_on("", &addresses)) {
        if host.query(member.removal_query())?.stdout.is_empty() {
            let label = member.label();
            return Err(Halt::Refuse(format!(
                "it is still etcd's member {label}; take it out with `enlist remove {label} --control-plane`"
            )));
        }
    }
    Ok(())
}

impl Resource for KubeReset {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let refuse = |why: &str| Err(Halt::Refuse(why.into()));
        require_root(host)?;
        // An enabled kubelet would register again at the next boot.
        let kubelets = Layout::all_kubelet_units();
        let (stops, is_control_plane) =
            (switch_off(host, &kubelets), Distribution::host_runs_control_plane(host));
        let unsupported = unsupported_node(host);
        let found = Halt::all(self.steps.iter().map(|step| host.query(step.query())));
        let foreign = (!self.steps.is_empty()).then(|| host.query(Reset::foreign_containers()));
        let has_credentials = JoinFiles::any_credentials(host)?;
        // A host that has no credentials can be reset even if its cluster is gone.
        let needs_cluster = !self.steps.is_empty() && has_credentials;
        let (mut actions, found) = (stops?, found?);
        let foreign = foreign.transpose()?.map(|reply| reply.text()).unwrap_or_default();
        // Such a node keeps its pods and their network in the same places.
        if let Some(what) = unsupported?.filter(|_| !has_credentials) {
            return refuse(&format!(
                "{what}. enlist cannot reset such a node; use that distribution's own tools"
            ));
        }
        if is_control_plane? {
            if !self.allows_control_plane {
                return refuse("this is a control-plane host, which takes --control-plane");
            }
            check_has_left(host, &self.name)?;
        }
        if needs_cluster {
            match MemberStatus::read(host, &self.name)? {
                MemberStatus { is_member: true, node: Some(node), .. } => {
                    return refuse(&format!(
                        "it is a member of the cluster, as the Node {node}; take it out with `enlist remove {node}`"
                    ));
                }
                MemberStatus { is_foreign: true, .. }
                    if Halt::all(kubelets.iter().map(|it| host.unit(it)))?
                        .iter()
                        .any(|it| it.is_running()) =>
                {
                    return refuse(
                        "it is a running node of another cluster; remove it from that one, or stop its kubelet if that cluster is gone",
                    );
                }
                _ => {}
            }
        }
        // A node's pods come and go until it is drained. So its plan has each step that a pod could
        // need, and lists the present mounts and interfaces where a saved plan does not compare them.
        let may_gain_pods = host.round.planning && needs_cluster;
        let mut details = String::new();
        for (step, reply) in self.steps.iter().zip(found) {
            let (outcome, depends_on_pods) = match step {
                Reset::Unmount(_) => (Some("unmounted, with its data kept"), true),
                Reset::Links(_) => (Some("a network interface, deleted"), true),
                Reset::Containers => (None, true),
                Reset::Command(_) => (None, false),
            };
            if let Some(outcome) = outcome {
                details.extend(reply.text().lines().map(|line| format!("\n{line}: {outcome}")));
            }
            if !reply.stdout.is_empty() || may_gain_pods && depends_on_pods {
                actions.push(Action::plugin(step.clone()));
            }
        }
        let mut decision = listed(actions, "no kubelet or pod runs here");
        decision.summary += &details;
        decision.is_volatile = true;
        Ok(decision.result("foreign_containers", Vec::from_iter(foreign.lines())).undoing())
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let layouts = Distribution::layouts().filter(|layout| layout.supports_scripts);
        let stops = layouts.map(|&Layout { kubelet_unit: unit, .. }| {
            let is_off =
                sh!("! systemctl -q is-active ", unit, " && ! systemctl -q is-enabled ", unit);
            Guarded::step("stop the kubelet", is_off, sh!("systemctl disable --now ", unit))
        });
        let steps = self.steps.iter().map(|step| {
            let is_done = sh!("[ -z \"$(\n", step.query(), "\n)\" ]");
            Guarded::with_test(&Action::plugin(step.clone()), Test::Script(is_done))
        });
        Ok(Decision::scripted(stops.chain(steps)))
    }
}
