//! `kube_join`: makes a prepared host a node of a kubeadm cluster.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde_json::{Map, Value, json};

use super::action::KubeadmJoin;
use super::control_plane::ControlPlaneJoin;
use super::{Kubeadm, KubeletConfiguration, LAYOUT, kubelet_flags};
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::Guarded;
use crate::host::{Action, Halt, View};
use crate::kube::actions::{Taint, kubelet_log};
use crate::kube::api::node::Node;
use crate::kube::distribution::{Distribution, Support, refuse_unsupported_cluster};
use crate::kube::endpoint::Endpoint;
use crate::kube::membership::JoinFiles;
use crate::kube::modules as shared;
use crate::kube::proof::taint;
use crate::kube::version::Version;
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const KUBE_JOIN: Module = Module {
    names: &["kube_join"],
    about: "Join a prepared host to the cluster with kubeadm and a short-lived token",
    params: &[
        shared::NAME,
        shared::TAINTS,
        shared::LABELS
            .about("Labels to register with. Those that a kubelet may not set are left out."),
        Param::optional(&["hold"], Type::Bool)
            .by_default("`false`")
            .about("Also register with `enlist/unproven:NoSchedule`."),
        Param::optional(&["cri_socket"], Type::Line)
            .checked(formats::socket)
            .by_default("kubeadm looks for one")
            .about("The runtime's socket."),
        Param::optional(&["kubelet_arguments"], Type::Map)
            .checked(formats::flags)
            .about("More flags for the kubelet."),
        Param::optional(&["ignore_preflight_errors"], Type::List)
            .about("kubeadm's preflight checks that are allowed to fail."),
        shared::ENDPOINT,
        Param { names: &["kubelet_server"], ..shared::ENDPOINT }
            .by_default("the endpoint")
            .about("The API server's URL for the kubelet once it has joined, such as a local load balancer's."),
        Param::optional(&["control_plane_address"], Type::Line)
            .checked(formats::addresses)
            .by_default("it joins as a worker")
            .about("Join the control plane with this address, and with the static pods of an existing host."),
        Param::optional(&["patches"], Type::Path)
            .about("For the control plane, a directory of kubeadm patches. Those for the kubelet are applied."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["labels", "taints", "hold", "endpoint", "kubelet_server", "control_plane_address"]),
    build,
};

struct Join {
    name: String,
    taints: Vec<Taint>,
    labels: BTreeMap<String, String>,
    /// The labels that only an administrator may set.
    reserved_labels: Vec<String>,
    cri_socket: Option<String>,
    kubelet_arguments: Vec<(String, String)>,
    ignored_checks: Vec<String>,
    endpoint: Option<String>,
    kubelet_server: Option<String>,
    control_plane_address: Option<IpAddr>,
    patches: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    let argument = |(name, value): (&String, &Value)| {
        Some((name.trim_start_matches('-').to_owned(), shared::label_text(value)?))
    };
    // The API refuses two taints with the same key and effect.
    let mut taints: Vec<Taint> = Vec::new();
    for taint in shared::taints(args, "taints") {
        taints.retain(|earlier| !earlier.has_key_and_effect_of(&taint));
        taints.push(taint);
    }
    taints.extend((args.flag("hold") == Some(true)).then(taint::unproven));
    let given = args.map("labels").into_iter().flatten();
    let given = given.filter_map(|(key, value)| Some((key.clone(), shared::label_text(value)?)));
    let (labels, reserved): (BTreeMap<_, _>, _) = given.partition(|(key, _)| kubelet_may_set(key));
    let mut kubelet_arguments: Vec<_> =
        args.map("kubelet_arguments").into_iter().flatten().filter_map(argument).collect();
    if !labels.is_empty() {
        let own = kubelet_arguments
            .extract_if(.., |(name, _)| name == "node-labels")
            .map(|(_, list)| list);
        let all: Vec<String> =
            own.chain(labels.iter().map(|(key, value)| format!("{key}={value}"))).collect();
        kubelet_arguments.push(("node-labels".into(), all.join(",")));
    }
    Work::on_host(Join {
        labels,
        reserved_labels: reserved.iter().map(|(key, value)| format!("{key}={value}")).collect(),
        name: shared::node_name(args)?,
        taints,
        cri_socket: args.string("cri_socket"),
        kubelet_arguments,
        ignored_checks: args.list("ignore_preflight_errors").unwrap_or_default(),
        endpoint: args.string("endpoint"),
        kubelet_server: args.string("kubelet_server"),
        control_plane_address: args.text("control_plane_address").and_then(|it| it.parse().ok()),
        patches: args.string("patches"),
    })
}

/// With any other label in Kubernetes's own domains, the kubelet refuses to start.
fn kubelet_may_set(key: &str) -> bool {
    let domain = format!(".{}", key.split_once('/').map_or("", |(domain, _)| domain));
    let is_in = |domains: [&str; 2]| domains.iter().any(|it| domain.ends_with(it));
    !is_in([".kubernetes.io", ".k8s.io"])
        || is_in([".node.kubernetes.io", ".kubelet.kubernetes.io"])
        || ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"].contains(&key)
}

impl Resource for Join {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (detected, supported) = (Distribution::detect(host), refuse_unsupported_cluster(host));
        let (endpoint, version, files) =
            (Kubeadm.endpoint(host), Version::of_cluster(host), JoinFiles::read(host, &LAYOUT));
        let (node, resolver) = (Node::find(host, &self.name), resolver_file(host));
        let settings = host.read(&RemotePath::fixed(LAYOUT.kubelet_config));
        detected.and(supported)?;
        let (endpoint, version, files, node) = (endpoint?, version?, files?, node?);
        let endpoint = endpoint.or_at(self.endpoint.as_deref());
        match (files.is_empty(), node) {
            (true, None) => {}
            (true, Some(_)) => {
                return Err(Halt::Refuse(format!(
                    "the cluster has a node {} already, and this host is not it",
                    self.name
                )));
            }
            _ if files.trusts_another_cluster(&endpoint) => {
                return Err(Halt::Refuse("this host is a node of another cluster".into()));
            }
            (false, Some(_)) if files.has_credentials => {
                return Ok(Decision::unchanged("it has joined"));
            }
            (false, _) => {
                return Err(Halt::Fail(
                    "this host is half-joined; run `enlist clear` on it first".into(),
                ));
            }
        }
        // The folder may be a link to a disk that holds more.
        if let (found, Some(bytes)) = settings?
            && !bytes.is_empty()
            && !String::from_utf8_lossy(&bytes).contains("KubeletConfiguration")
        {
            return Err(Halt::Refuse(format!(
                "kubeadm would write over {}, which is not a kubelet's; move it away",
                found.path
            )));
        }
        let control_plane = self.control_plane_address.map(|address| {
            ControlPlaneJoin::decide(host, address, self.patches.as_deref(), version)
        });
        let (resolver, control_plane) = (resolver?, control_plane.transpose()?);
        let summary = match &control_plane {
            Some(join) => {
                format!("join the control plane of {} with {}", endpoint.address(), join.summary)
            }
            None => format!(
                "join the cluster at {}, with a token that is revoked afterwards",
                endpoint.address()
            ),
        };
        let action = self.action(&endpoint, version, resolver, control_plane);
        let mut decision = Decision::change(summary, vec![action]);
        decision.diffs.extend(
            self.taints.iter().map(|taint| Diff::value("taint", "none", taint.to_string())),
        );
        decision.diffs.extend(self.labels.iter().map(|(key, value)| {
            Diff::value(format!("label {key}"), "none", format!("\"{value}\""))
        }));
        decision.diffs.extend(self.kubelet_server(&endpoint).map(|server| {
            Diff::value("the kubelet's API server, after the join", endpoint.address(), server)
        }));
        let node = Node {
            labels: self.labels.clone(),
            taints: self.taints.clone(),
            not_ready: Some("it has just joined".into()),
            ..Node::default()
        };
        decision.leaves.push(node.predicted(&self.name));
        Ok(decision)
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.control_plane_address.is_some() {
            return Err(Halt::Fail("a script joins only workers".into()));
        }
        let (endpoint, version) = (Kubeadm.endpoint(host), Version::of_cluster(host));
        let (endpoint, version) = (endpoint?.or_at(self.endpoint.as_deref()), version?);
        let expects_resolved = expects_resolved(host)?;
        let join = |resolver| {
            let action = self.action(&endpoint, version, resolver, None);
            sh!("printf '%s\\n' \"$TOKEN\" | (\n", action.environment(), action.script(), "\n)\n")
        };
        let without_resolved = match expects_resolved {
            true => sh!("elif [ ! -e ", BEHIND_STUB, " ]; then\n", join(Some(PLAIN))),
            false => sh!(""),
        };
        let run = sh! {
            "if grep -Eq '^nameserver[[:space:]]+127[.]0[.]0[.]53' ", PLAIN, "; then\n", join(Some(BEHIND_STUB)),
            without_resolved, "else\n", join(None), "fi",
        };
        let what = format!("join the cluster at {}", endpoint.address());
        let mut decision = Decision::scripted([
            Guarded::step(what, sh!("has_joined"), run),
            self.registration(&endpoint),
        ]);
        decision.warnings.extend((!self.reserved_labels.is_empty()).then(|| {
            format!("a kubelet is not allowed to set some of these labels; once it has joined, run `kubectl label node {} {}`", self.name, self.reserved_labels.join(" "))
        }));
        Ok(decision)
    }
}

impl Join {
    fn action(
        &self,
        endpoint: &Endpoint,
        version: Version,
        resolver: Option<&str>,
        control_plane: Option<ControlPlaneJoin>,
    ) -> Action {
        let mut configuration = self.configuration(version, resolver, control_plane.as_ref());
        control_plane.iter().for_each(|join| join.configure(&mut configuration));
        Action::plugin(KubeadmJoin {
            node: self.name.clone(),
            endpoint: endpoint.address(),
            configuration: configuration.to_string(),
            flags_record: kubelet_flags::Record::of_join(self.kubelet_flags(resolver).into_iter())
                .stored(),
            control_plane,
            discovery: discovery(endpoint).to_string(),
            kubelet_server: self.kubelet_server(endpoint),
        })
    }

    fn kubelet_server(&self, endpoint: &Endpoint) -> Option<String> {
        Some(endpoint.at(self.kubelet_server.as_ref()?)?.address())
    }

    /// `kubeadm join` can succeed while the kubelet cannot run. The node has no client but curl.
    fn registration(&self, endpoint: &Endpoint) -> Guarded {
        let ask = sh! {
            "! command -v curl || curl -sf -m 10 -o /dev/null --noproxy '*' --cacert /etc/kubernetes/pki/ca.crt ",
            "--cert /var/lib/kubelet/pki/kubelet-client-current.pem -g ",
            format!("https://{}/api/v1/nodes/{}", endpoint.address(), self.name),
        };
        let wait = sh! {
            "for _ in $(seq 60); do if ", ask, "; then exit; fi >/dev/null; sleep 1; done\n",
            "echo 'The node did not register. The kubelet says:'; { ", kubelet_log(), "; } | tail -n 10; exit 1",
        };
        Guarded::step("wait for the node to register", ask, wait)
    }

    fn kubelet_flags(&self, resolver: Option<&str>) -> Vec<(String, String)> {
        let is_given = self.kubelet_arguments.iter().any(|(name, _)| name == "resolv-conf");
        let resolver =
            resolver.filter(|_| !is_given).map(|file| ("resolv-conf".to_owned(), file.to_owned()));
        self.kubelet_arguments.iter().cloned().chain(resolver).collect()
    }

    /// The taints go in at registration, so that no pod lands on the node before them.
    fn configuration(
        &self,
        version: Version,
        resolver: Option<&str>,
        control_plane: Option<&ControlPlaneJoin>,
    ) -> Value {
        let flags = self.kubelet_flags(resolver);
        let arguments = flags.iter();
        let as_map = || {
            arguments
                .clone()
                .map(|(name, value)| (name.clone(), json!(value)))
                .collect::<Map<_, _>>()
                .into()
        };
        let (api, arguments): (_, Value) = match (version.0, version.1) {
            (1, ..22) => ("v1beta2", as_map()),
            (1, 22..31) => ("v1beta3", as_map()),
            _ => (
                "v1beta4",
                arguments
                    .clone()
                    .map(|(name, value)| json!({ "name": name, "value": value }))
                    .collect(),
            ),
        };
        // Older releases of kubeadm refuse a worker that has a static pod already.
        let for_balancer =
            self.kubelet_server.iter().map(|_| "DirAvailable--etc-kubernetes-manifests");
        let own_checks = self.ignored_checks.iter().map(String::as_str);
        let ignores_all = self.ignored_checks.iter().any(|name| name.eq_ignore_ascii_case("all"));
        let for_etcd = control_plane.iter().flat_map(|it| &it.ignored_checks).map(String::as_str);
        let ignored: Vec<&str> =
            own_checks.chain(for_balancer.chain(for_etcd).filter(|_| !ignores_all)).collect();
        json!({
            "apiVersion": format!("kubeadm.k8s.io/{api}"),
            "kind": "JoinConfiguration",
            "discovery": { "file": { "kubeConfigPath": KubeadmJoin::DISCOVERY_FILE } },
            "nodeRegistration": {
                "name": self.name,
                "criSocket": self.cri_socket,
                "taints": self.taints,
                "kubeletExtraArgs": arguments,
                "ignorePreflightErrors": ignored,
            },
        })
    }
}

pub(super) const PLAIN: &str = "/etc/resolv.conf";
pub(super) const BEHIND_STUB: &str = "/run/systemd/resolve/resolv.conf";

/// Returns the file that pods get their name servers from, if the cluster's setting for all nodes
/// does not suit this one. Inside a pod, systemd-resolved's stub address leads nowhere.
fn resolver_file(host: &View<'_>) -> Result<Option<&'static str>, Halt> {
    let (own, behind) = (
        host.read_text(&RemotePath::fixed(PLAIN)),
        host.find(&RemotePath::fixed(BEHIND_STUB), Follow::Yes),
    );
    let is_stub = |line: &str| line.split_whitespace().eq(["nameserver", "127.0.0.53"]);
    if own?.1.is_some_and(|text| text.lines().any(is_stub)) {
        return Ok(Some(BEHIND_STUB));
    }
    let expects_resolved = expects_resolved(host)?;
    Ok((expects_resolved && behind?.entry.is_none()).then_some(PLAIN))
}

/// Whether the cluster's kubelets read systemd-resolved's list of upstream servers.
fn expects_resolved(host: &View<'_>) -> Result<bool, Halt> {
    Ok(KubeletConfiguration::read(host)?.resolv_conf.as_deref() == Some(BEHIND_STUB))
}

/// The CA came over SSH from the control plane, so kubeadm need not discover it and pin a hash.
fn discovery(endpoint: &Endpoint) -> Value {
    endpoint.kubeconfig(&json!({ "token": KubeadmJoin::TOKEN }))
}
