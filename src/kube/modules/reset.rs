//! `kube_reset`: stops a host's kubelet, and takes its pods and its membership away.

use crate::host::guard::{Guarded, Test};
use crate::host::units::UnitName;
use crate::host::{Action, Halt, View};
use crate::kube::actions::Reset;
use crate::kube::standing::Standing;
use crate::modules::undo::{listed, switch_off};
use crate::modules::{Args, Built, Decision, Module, Param, Resource, Type, Work};
use crate::sh;

pub const KUBE_RESET: Module = Module {
    names: &["kube_reset"],
    about: "Stop this host's kubelet, or reset a host that has left the cluster",
    params: &[
        Param::optional(&["name"], Type::Line).about("The name that its Node would have."),
        Param::optional(&["state"], Type::Choice(&["stopped", "reset"]))
            .by_default("`reset`")
            .about("`stopped` only stops and disables the kubelet."),
        Param::optional(&["unmount_below"], Type::List)
            .about("Folders whose mounts are undone first."),
        Param::optional(&["links"], Type::List).about("Network interfaces to delete."),
    ],
    build,
};

struct KubeReset {
    name: Option<String>,
    /// Empty if the kubelet is only to stop.
    steps: Vec<Reset>,
}

fn build(args: &Args<'_>) -> Built {
    let list = |name| args.list(name).unwrap_or_default();
    let steps = vec![
        Reset::Unmount(list("unmount_below")),
        Reset::Kubeadm,
        Reset::Containers,
        Reset::Links(list("links")),
    ];
    let only_stops = args.text("state") == Some("stopped");
    Work::on_host(KubeReset {
        name: args.string("name"),
        steps: if only_stops { Vec::new() } else { steps },
    })
}

impl Resource for KubeReset {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let refuse = |why: &str| Err(Halt::Refuse(why.into()));
        if host.identity().uid != 0 {
            return refuse("this needs root: log in as root, or set `ansible_become = true`");
        }
        // An enabled kubelet would register again at the next boot.
        let kubelets = ["kubelet.service", "origin-node.service", "atomic-openshift-node.service"]
            .map(UnitName::fixed);
        let (stops, is_master) = (switch_off(host, &kubelets), Standing::runs_control_plane(host));
        let found = Halt::all(self.steps.iter().map(|step| host.query(step.query())));
        let foreign = (!self.steps.is_empty()).then(|| host.query(Reset::foreign_containers()));
        let needs_cluster = !self.steps.is_empty() && Standing::needs_cluster(host)?;
        let (mut actions, found) = (stops?, found?);
        let foreign = foreign.transpose()?.map(|reply| reply.text()).unwrap_or_default();
        if is_master? {
            return refuse("this is a control-plane host, and enlist resets only workers");
        }
        if needs_cluster {
            match Standing::read(host, self.name.as_deref())? {
                Standing { is_member: true, node: Some(node), .. } => {
                    return refuse(&format!(
                        "it is a member of the cluster, as the Node {node}; take it out with `enlist remove {node}`"
                    ));
                }
                Standing { is_foreign: true, .. }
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
        // need, and lists the present mounts and links where a saved plan does not compare them.
        let may_gain_pods = host.round.planning && needs_cluster;
        let mut details = String::new();
        for (step, reply) in self.steps.iter().zip(found) {
            let (fate, depends_on_pods) = match step {
                Reset::Unmount(_) => (Some("unmounted, with its data kept"), true),
                Reset::Links(_) => (Some("a link, deleted"), true),
                Reset::Containers => (None, true),
                Reset::Kubeadm => (None, false),
            };
            if let Some(fate) = fate {
                details.extend(reply.text().lines().map(|line| format!("\n{line}: {fate}")));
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
        let is_off = sh!("! systemctl -q is-active kubelet && ! systemctl -q is-enabled kubelet");
        let stop =
            Guarded::step("stop the kubelet", is_off, sh!("systemctl disable --now kubelet"));
        let steps = self.steps.iter().map(|step| {
            let is_done = sh!("[ -z \"$(\n", step.query(), "\n)\" ]");
            Guarded::with_test(&Action::plugin(step.clone()), Test::Script(is_done))
        });
        Ok(Decision::scripted([stop].into_iter().chain(steps)))
    }
}
