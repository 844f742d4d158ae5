//! `kube_host_check`: looks for the faults in `kube::faults`. It changes nothing.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::host::files::{Follow, RemotePath};
use crate::host::images::Runtime;
use crate::host::units::UnitName;
use crate::host::{Halt, View};
use crate::kube::distribution::Distribution;
use crate::kube::faults::{self, Cluster, Fault, Handling, Stage, Wanted};
use crate::kube::membership::{identify, require_root};
use crate::kube::node_name::NodeName;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work, kernel,
};

pub const KUBE_HOST_CHECK: Module = Module {
    names: &["kube_host_check"],
    about: "Find what a host has that would override or break a node's set-up",
    params: &[
        Param::required(&["stage"], Type::Choice(&["preflight", "prepared", "doctor"])).about(
            "`preflight` registers `refusals`, `prepared` fails on any fault, and `doctor` registers `findings`.",
        ),
        NodeName::PARAM,
        Param::optional(&["cluster"], Type::Map)
            .about("The result of `kube_cluster`. Without it, the checks that need it are left out."),
        Param::optional(&["resets"], Type::Bool)
            .by_default("`false`")
            .about("Preflight also checks a host that has a kubelet's credentials."),
        Param::optional(&["runtime"], Type::Choice(&["containerd", "crio", "docker", "auto"]))
            .by_default("`auto`")
            .about("The runtime to use."),
        Param::optional(&["cri_socket"], Type::Line).by_default("the runtime's").about("Its socket."),
        Param::optional(&["kubelet_arguments"], Type::Map).about("The flags that the join adds."),
        Param::optional(&["kernel_modules"], Type::List).about("More modules that must load."),
        Param::optional(&["kernel_settings"], Type::Map).about("More parameters that must stay set."),
        Param::optional(&["units"], Type::List).about("More services that must not be masked."),
        Param::optional(&["pod_subnets"], Type::List)
            .by_default("the cluster's")
            .about("The pod ranges that the firewall must forward."),
        Param::optional(&["time_units"], Type::List)
            .about("The time services. If none can be used, a masked chrony gives a warning."),
        Param::optional(&["repository_url"], Type::Line)
            .by_default("pkgs.k8s.io")
            .about("The apt repository of Kubernetes."),
        Param::optional(&["repository_key_url"], Type::Line).about("Its key."),
        Param::optional(&["moves_repo_files"], Type::Bool)
            .by_default("`false`")
            .about("Sources that apt cannot read are not refused, since some are moved aside."),
        Param::optional(&["warns_of_selinux"], Type::Bool)
            .by_default("`false`")
            .about("Warn if SELinux is enforcing."),
        Param::optional(&["sets_proxy"], Type::Bool)
            .by_default("`false`")
            .about("The services get a proxy from the inventory, so their own is not checked."),
        Param::optional(&["ignore_preflight_errors"], Type::List)
            .about("kubeadm's preflight checks that are allowed to fail."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build,
};

struct HostCheck {
    name: NodeName,
    resets: bool,
    wanted: Wanted,
}

fn build(args: &Args<'_>) -> Built {
    let units = |param| {
        let names = args.list(param).unwrap_or_default();
        let parsed: Result<Vec<_>, _> = names.iter().map(|name| UnitName::parse(name)).collect();
        parsed.map_err(|why| args.error(param, why))
    };
    let argument = |(name, value): (&String, &Value)| {
        Some((name.trim_start_matches('-').to_owned(), super::label_text(value)?))
    };
    let wanted = Wanted {
        stage: match args.need("stage", Args::text)? {
            "preflight" => Stage::Preflight,
            "prepared" => Stage::Prepared,
            _ => Stage::Doctor,
        },
        cluster: args.value("cluster").and_then(|result| Cluster::deserialize(result).ok()),
        runtime: args.text("runtime").and_then(Runtime::named),
        cri_socket: args.string("cri_socket"),
        kubelet_arguments: args
            .map("kubelet_arguments")
            .into_iter()
            .flatten()
            .filter_map(argument)
            .collect(),
        kernel_modules: args.list("kernel_modules").unwrap_or_default(),
        kernel_settings: args.map("kernel_settings").map(kernel::settings).unwrap_or_default(),
        units: units("units")?,
        pod_subnets: args.list("pod_subnets").unwrap_or_default(),
        time_units: units("time_units")?,
        repository_url: args.string("repository_url"),
        repository_key_url: args.string("repository_key_url").filter(|url| !url.is_empty()),
        moves_repo_files: args.flag("moves_repo_files").unwrap_or(false),
        warns_of_selinux: args.flag("warns_of_selinux").unwrap_or(false),
        sets_proxy: args.flag("sets_proxy").unwrap_or(false),
        ignored_checks: args.list("ignore_preflight_errors").unwrap_or_default(),
        ..Wanted::default()
    };
    let resets = args.flag("resets").unwrap_or(false);
    Work::on_host(HostCheck { name: NodeName::of_task(args)?, resets, wanted })
}

fn is_node(host: &View<'_>) -> Result<bool, Halt> {
    let paths = Distribution::layouts().flat_map(|it| [it.kubelet_kubeconfig, it.admin_kubeconfig]);
    let paths = paths.chain(Distribution::layouts().filter_map(|it| it.unfinished_join));
    let found = Halt::all(paths.map(|path| host.find(&RemotePath::fixed(path), Follow::Yes)))?;
    Ok(found.iter().any(|it| it.entry.is_some()))
}

impl Resource for HostCheck {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let stage = self.wanted.stage;
        if stage == Stage::Preflight {
            require_root(host)?;
        }
        let (me, is_node) = (identify(host, &self.name), is_node(host));
        if stage == Stage::Prepared && host.expected_after().is_some() {
            return Ok(Decision::unchanged("the host will be checked once it is prepared"));
        }
        if me.is_err() || is_node.is_err() {
            // The checks ask much the same of any host, so their probes join this batch.
            let _ = faults::find(host, &self.wanted);
        }
        let (me, is_node) = (me?, is_node?);
        if stage == Stage::Preflight && is_node && !self.resets {
            return Ok(Decision::unchanged("it is a node already").result("refusals", json!([])));
        }
        let (name, addresses) = (me.name.to_lowercase(), me.addresses);
        let wanted = Wanted { is_node, name, addresses, ..self.wanted.clone() };
        let (faults, mut warnings) = faults::find(host, &wanted)?;
        let with = |handling| faults.iter().filter(move |fault| fault.handling == handling);
        let certain = || faults.iter().filter(|fault| fault.handling != Handling::Warning);
        let summary = if certain().count() == 0 { "found nothing" } else { "found faults" };
        let decision = Decision::unchanged(summary);
        let decision = match stage {
            Stage::Preflight => {
                warnings.extend(with(Handling::Warning).map(Fault::to_string));
                decision.result(
                    "refusals",
                    Vec::from_iter(with(Handling::Refusal).map(Fault::to_string)),
                )
            }
            // The drift of a node is reported, and must not end its plan.
            Stage::Prepared if is_node => {
                warnings.extend(certain().map(Fault::to_string));
                decision
            }
            Stage::Prepared if certain().count() > 0 => {
                let lines: String = certain().map(|fault| format!("\n- {fault}")).collect();
                return Err(Halt::Fail(format!("this host is prepared, but cannot join:{lines}")));
            }
            Stage::Prepared => decision,
            Stage::Doctor => {
                let name = self.name.presumed().to_lowercase();
                decision.result(
                    "findings",
                    json!(Vec::from_iter(certain().map(|it| it.finding(&name)))),
                )
            }
        };
        Ok(Decision { warnings, ..decision })
    }

    /// Only preflight comes before every change, which would outdate the answers.
    fn looks_ahead(&self) -> bool {
        self.wanted.stage == Stage::Preflight
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("a script is for a blank machine").result("refusals", json!([])))
    }
}
